//! The ingest threads: accepting, the limit on connections, and stopping.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, LocalSet, spawn_local};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::body::Receiver;
use super::connection;
use super::counters::Counters;
use super::crowd::Crowd;
use super::handler::{Handler, Peer, Shared};
use super::stream::Stream;
use crate::access::Door;
use crate::vital;

/// The memory for small bodies that are still arriving.
const UNFINISHED_BYTES: usize = 32 << 20;
/// At a stop, how long an idle connection stays open for a request that is already on its way.
const STOP_IDLE: Duration = Duration::from_millis(500);
/// At a stop, how long the requests under way may take.
const STOP_BUSY: Duration = Duration::from_secs(5);
/// How often a thread shows that its loop is turning.
const PULSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Limits {
    pub threads: usize,
    pub max_body: usize,
    pub connections: usize,
    pub request_seconds: u32,
    pub idle_seconds: u32,
    pub wait_for_sync: bool,
}

pub struct Ingest {
    pub counters: Arc<[Counters]>,
    stop: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

impl Ingest {
    pub fn start(
        sockets: Vec<(std::net::TcpListener, Door)>,
        streams: Arc<[Stream]>,
        limits: Limits,
    ) -> io::Result<Self> {
        let counters: Arc<[Counters]> = (0..limits.threads).map(|_| Counters::default()).collect();
        let shared = Arc::new(Shared {
            streams,
            max_body: limits.max_body,
            wait_for_sync: limits.wait_for_sync,
            receiver: Receiver::new(limits.max_body),
            parsing: Arc::new(Semaphore::new(limits.max_body)),
            counters: counters.clone(),
        });
        let stop = CancellationToken::new();
        let start = |thread| {
            let copies =
                sockets.iter().map(|(socket, door)| Ok((socket.try_clone()?, door.clone())));
            let (sockets, shared, stop) =
                (copies.collect::<io::Result<_>>()?, shared.clone(), stop.clone());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(2)
                .build()?;
            Ok(vital::spawn(&format!("ingest-{thread}"), move || {
                LocalSet::new().block_on(&runtime, async {
                    Worker::new(Handler::new(shared, thread), limits).run(sockets, stop).await;
                });
            }))
        };
        let threads = (0..limits.threads).map(start).collect::<io::Result<_>>()?;
        Ok(Self { counters, stop, threads })
    }

    /// Stops accepting, and waits a bounded time for the requests under way.
    pub fn stop(self) {
        self.stop.cancel();
        self.threads
            .into_iter()
            .for_each(|thread| thread.join().expect("a panic ends the process"));
    }
}

pub struct Worker {
    pub handler: Handler,
    pub limits: Limits,
    pub stopping: Cell<bool>,
    crowd: Rc<Crowd>,
}

impl Worker {
    fn new(handler: Handler, limits: Limits) -> Rc<Self> {
        let crowd = Crowd::start((UNFINISHED_BYTES / limits.threads).max(1 << 20));
        Rc::new(Self { handler, limits, stopping: Cell::new(false), crowd })
    }

    async fn run(
        self: Rc<Self>,
        sockets: Vec<(std::net::TcpListener, Door)>,
        stop: CancellationToken,
    ) {
        let mut accepting = JoinSet::new();
        for (socket, door) in sockets {
            let listener = TcpListener::from_std(socket).expect("a listening socket");
            accepting.spawn_local(self.clone().accept(listener, Rc::new(door)));
        }
        loop {
            vital::beat(6 * PULSE);
            tokio::select! {
                () = stop.cancelled() => break,
                () = sleep(PULSE) => {}
                _ = accepting.join_next() => panic!("a listener has stopped accepting"),
            }
        }
        self.stopping.set(true);
        accepting.shutdown().await;
        let began = Instant::now();
        while self.crowd.size() > 0 && began.elapsed() < STOP_BUSY {
            sleep(Duration::from_millis(10)).await;
            if began.elapsed() >= STOP_IDLE {
                self.crowd.close_idle();
            }
        }
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, door: Rc<Door>) {
        loop {
            self.crowd.make_room(self.limits.connections.div_ceil(self.limits.threads)).await;
            let Ok((socket, peer)) = listener.accept().await else {
                // Out of descriptors or memory, or the peer has gone already.
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let (worker, door, seat) = (self.clone(), door.clone(), self.crowd.seat());
            spawn_local(async move {
                worker.count_connections();
                let peer = Peer {
                    address: peer.ip().to_canonical(),
                    door: &door,
                    certified: None,
                    seat: &seat,
                };
                connection::serve(&worker, socket, peer).await;
                drop(seat);
                worker.count_connections();
            });
        }
    }

    fn count_connections(&self) {
        self.handler.counters().connections.store(self.crowd.size() as u64, Relaxed);
    }
}
