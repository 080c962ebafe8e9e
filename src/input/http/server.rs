//! The ingest threads: accepting, the limit on connections, and stopping.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, LocalSet, spawn_local};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::body::BodyReceiver;
use super::connection;
use super::counters::Counters;
use super::handler::{Handler, Peer, SharedState};
use super::proxies::TrustedProxies;
use super::thread::{HttpLimits, HttpThread};
use crate::http::ListenerPolicy;
use crate::intake::{LiveStreams, Retries};
use crate::sys::watchdog;

/// At a stop, how long an idle connection stays open for a request that is already on its way.
const STOP_IDLE: Duration = Duration::from_millis(500);
/// At a stop, how long the requests under way may take.
const STOP_BUSY: Duration = Duration::from_secs(5);
/// How often a thread tells the watchdog that its event loop is still running.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub struct HttpInput {
    pub counters: Arc<[Counters]>,
    stop: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

impl HttpInput {
    pub fn start(
        sockets: Vec<(std::net::TcpListener, ListenerPolicy)>,
        streams: Arc<LiveStreams>,
        retries: Arc<Retries>,
        trusted_proxies: Vec<IpNet>,
        limits: HttpLimits,
    ) -> io::Result<Self> {
        let counters: Arc<[Counters]> = (0..limits.threads).map(|_| Counters::default()).collect();
        let shared = Arc::new(SharedState {
            streams,
            retries,
            proxies: TrustedProxies(trusted_proxies),
            max_body: limits.max_body,
            wait_for_sync: limits.wait_for_sync,
            receiver: BodyReceiver::new(limits.max_body),
            parsing: Arc::new(Semaphore::new(limits.max_body)),
            counters: counters.clone(),
        });
        let stop = CancellationToken::new();
        let start = |thread| {
            let copies =
                sockets.iter().map(|(socket, policy)| Ok((socket.try_clone()?, policy.clone())));
            let (sockets, shared, stop) =
                (copies.collect::<io::Result<_>>()?, shared.clone(), stop.clone());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(2)
                .build()?;
            Ok(watchdog::spawn(&format!("ingest-{thread}"), move || {
                LocalSet::new().block_on(&runtime, async {
                    HttpThread::new(Handler::new(shared, thread), limits).run(sockets, stop).await;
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

impl HttpThread {
    async fn run(
        self: Rc<Self>,
        sockets: Vec<(std::net::TcpListener, ListenerPolicy)>,
        stop: CancellationToken,
    ) {
        let mut accepting = JoinSet::new();
        for (socket, policy) in sockets {
            let listener = TcpListener::from_std(socket).expect("a listening socket");
            accepting.spawn_local(self.clone().accept(listener, Rc::new(policy)));
        }
        loop {
            watchdog::beat(6 * HEARTBEAT);
            tokio::select! {
                () = stop.cancelled() => break,
                () = sleep(HEARTBEAT) => {}
                _ = accepting.join_next() => panic!("a listener has stopped accepting"),
            }
        }
        self.stopping.set(true);
        accepting.shutdown().await;
        let began = Instant::now();
        while self.table.size() > 0 && began.elapsed() < STOP_BUSY {
            sleep(Duration::from_millis(10)).await;
            if began.elapsed() >= STOP_IDLE {
                self.table.close_idle();
            }
        }
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, policy: Rc<ListenerPolicy>) {
        loop {
            self.table.make_room(self.limits.connections.div_ceil(self.limits.threads)).await;
            let Ok((socket, peer)) = listener.accept().await else {
                // The process is out of descriptors or memory, or the peer has already gone.
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let (thread, policy, slot) = (self.clone(), policy.clone(), self.table.slot());
            spawn_local(async move {
                thread.count_connections();
                let peer = Peer {
                    address: peer.ip().to_canonical().to_string().into(),
                    is_proxy: thread.handler.trusts(peer.ip()),
                    policy: &policy,
                    certified: None,
                    slot: &slot,
                };
                connection::serve(&thread, socket, peer).await;
                drop(slot);
                thread.count_connections();
            });
        }
    }

    fn count_connections(&self) {
        self.handler.counters().connections.store(self.table.size() as u64, Relaxed);
    }
}
