//! The ingest threads: accepting, the limit on connections, and stopping.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use slab::Slab;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::body::Pools;
use super::connection::{self, Deadline};
use super::counters::Counters;
use super::handler::{Handler, Shared};
use super::stream::Stream;
use crate::vital;

/// Every meter reports on the quarter hour. The kernel caps this at `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// At a stop, how long an idle connection stays open for a request that is already on its way.
const STOP_IDLE: Duration = Duration::from_millis(500);
/// At a stop, how long the requests under way may take.
const STOP_BUSY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Limits {
    pub threads: usize,
    pub max_body: usize,
    pub connections: usize,
    pub request_seconds: u32,
    pub idle_seconds: u32,
    pub wait_for_sync: bool,
}

pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub struct Ingest {
    pub counters: Arc<[Counters]>,
    stop: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

impl Ingest {
    pub fn start(
        listener: std::net::TcpListener,
        stream: Stream,
        limits: Limits,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        // Accepted sockets inherit it, which saves a call on each.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        let counters: Arc<[Counters]> = (0..limits.threads).map(|_| Counters::default()).collect();
        let shared = Arc::new(Shared {
            stream,
            max_body: limits.max_body,
            wait_for_sync: limits.wait_for_sync,
            pools: Pools::new(limits.max_body),
            parsing: Arc::new(Semaphore::new(limits.max_body)),
            counters: counters.clone(),
        });
        let stop = CancellationToken::new();
        let start = |thread| {
            let (listener, shared, stop) = (listener.try_clone()?, shared.clone(), stop.clone());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(2)
                .build()?;
            Ok(vital::spawn(&format!("ingest-{thread}"), move || {
                LocalSet::new().block_on(&runtime, async {
                    let listener = TcpListener::from_std(listener).expect("a listening socket");
                    Worker::new(Handler::new(shared, thread), limits).run(listener, stop).await;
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
    connections: RefCell<Slab<Rc<Deadline>>>,
    /// Seconds, as of the last sweep. It stands still while there is no connection.
    now: Cell<u32>,
    stopping: Cell<bool>,
    opened: Notify,
    closed: Notify,
}

impl Worker {
    fn new(handler: Handler, limits: Limits) -> Rc<Self> {
        let (connections, now, stopping, opened, closed) = Default::default();
        Rc::new(Self { handler, limits, connections, now, stopping, opened, closed })
    }

    pub fn now(&self) -> u32 {
        self.now.get()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    fn open(&self) -> usize {
        self.connections.borrow().len()
    }

    async fn run(self: Rc<Self>, listener: TcpListener, stop: CancellationToken) {
        spawn_local(self.clone().sweep());
        let accepting = spawn_local(self.clone().accept(listener));
        stop.cancelled().await;
        accepting.abort();
        self.stopping.set(true);
        let began = Instant::now();
        while self.open() > 0 && began.elapsed() < STOP_BUSY {
            sleep(Duration::from_millis(10)).await;
            if began.elapsed() >= STOP_IDLE {
                self.expire(Deadline::is_idle);
            }
        }
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) {
        let most = self.limits.connections.div_ceil(self.limits.threads);
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                // Out of descriptors or memory, or the peer has gone already.
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let deadline = Rc::new(Deadline::default());
            deadline.set(self.now(), self.limits.request_seconds);
            let key = self.connections.borrow_mut().insert(deadline.clone());
            self.handler.counters().connections.store(self.open() as u64, Relaxed);
            if self.open() == 1 {
                self.opened.notify_one();
            }
            let seat = Seat { worker: self.clone(), key };
            spawn_local(async move {
                connection::serve(&seat.worker, socket, peer.ip().to_canonical(), &deadline).await;
                drop(seat);
            });
            while self.open() >= most.max(2) {
                self.make_room();
                let _ = timeout(Duration::from_millis(100), self.closed.notified()).await;
            }
        }
    }

    /// Ends some of the connections that have waited longest for their peers. One that has not had
    /// a full second is spared: in a burst it is better that others wait in the kernel's queue.
    fn make_room(&self) {
        let connections = self.connections.borrow();
        let waiting = connections
            .iter()
            .filter_map(|(_, deadline)| Some((deadline.waiting_since()?, deadline)));
        let mut stale: Vec<_> = waiting.filter(|(since, _)| since + 1 < self.now()).collect();
        stale.sort_unstable_by_key(|(since, _)| *since);
        stale.iter().take(connections.len() / 16 + 1).for_each(|(_, deadline)| deadline.expire());
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            if self.open() == 0 {
                self.opened.notified().await;
            }
            sleep(Duration::from_secs(1)).await;
            self.now.set(self.now() + 1);
            self.expire(|deadline| deadline.is_past(self.now()));
        }
    }

    fn expire(&self, due: impl Fn(&Deadline) -> bool) {
        self.connections
            .borrow()
            .iter()
            .filter(|(_, deadline)| due(deadline))
            .for_each(|(_, deadline)| deadline.expire());
    }
}

/// A connection's place in its worker, given up even if serving it panics.
struct Seat {
    worker: Rc<Worker>,
    key: usize,
}

impl Drop for Seat {
    fn drop(&mut self) {
        let worker = &self.worker;
        worker.connections.borrow_mut().remove(self.key);
        worker.handler.counters().connections.store(worker.open() as u64, Relaxed);
        worker.closed.notify_waiters();
    }
}
