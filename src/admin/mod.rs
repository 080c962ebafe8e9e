//! The admin listener: what an operator or a load balancer asks of a running gateway.

mod guard;
mod metrics;
mod status;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub use self::status::Status;
use crate::access::Door;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::http::{self, Failure, Reply};
use crate::ingest::{Counters, Stream};
use crate::{rejects, vital};

const MAX_CONNECTIONS: usize = 24;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(120);

pub struct Admin {
    gateway: Arc<Gateway>,
    counters: Arc<[Counters]>,
    streams: Arc<[Stream]>,
    door: Door,
    hosts: Vec<String>,
    pub stopping: AtomicBool,
    pub reload_failed: AtomicBool,
}

impl Admin {
    pub fn new(
        config: &Config,
        gateway: Arc<Gateway>,
        counters: Arc<[Counters]>,
        streams: Arc<[Stream]>,
        door: Door,
    ) -> Self {
        let (stopping, reload_failed) = Default::default();
        Self {
            gateway,
            counters,
            streams,
            door,
            hosts: config.admin_hosts.clone(),
            stopping,
            reload_failed,
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let seat = seats.clone().acquire_owned().await;
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let admin = self.clone();
            tokio::spawn(async move {
                match admin.door.acceptor() {
                    None => admin.speak(socket).await,
                    Some(acceptor) => {
                        if let Ok(Ok(stream)) =
                            tokio::time::timeout(IDLE_TIMEOUT, acceptor.accept(socket)).await
                        {
                            admin.speak(stream).await;
                        }
                    }
                }
                drop(seat);
            });
        }
    }

    async fn speak(&self, io: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| async {
            let mut reply = self.answer(request).await.unwrap_or_else(|failure| failure.reply());
            guard::shield(&mut reply);
            Ok::<_, Infallible>(reply)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).half_close(true);
        // A broken connection is its client's concern.
        let _ = http.serve_connection(TokioIo::new(io), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Reply, Failure> {
        let reading = matches!(*request.method(), Method::GET | Method::HEAD);
        let text = |body| http::reply(StatusCode::OK, "text/plain", body);
        let verdict = |trouble: Option<String>, well| {
            trouble.map_or(Ok(text(well)), |why| {
                Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why))
            })
        };
        // A load balancer has no credentials.
        match request.uri().path() {
            "/healthz" => {
                return verdict(
                    vital::stalled().map(|thread| format!("{thread} is stalled")),
                    "ok\n",
                );
            }
            "/readyz" => return verdict(self.not_ready(), "ready\n"),
            _ => guard::admit(&request, &self.door, &self.hosts)?,
        }
        match request.uri().path() {
            "/metrics" if reading => {
                let page =
                    metrics::render(&self.status(), &self.gateway.lanes).expect("valid metrics");
                Ok(http::reply(StatusCode::OK, prometheus::TEXT_FORMAT, page))
            }
            "/api/status" if reading => Ok(http::json(StatusCode::OK, &self.status())),
            "/api/flush" if request.method() == Method::POST => Ok(self.flush().await),
            "/api/rejects/replay" if request.method() == Method::POST => self.replay().await,
            "/api/flush" | "/api/rejects/replay" => {
                Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use POST"))
            }
            _ if !reading => Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use GET")),
            _ => Err(Failure::new(StatusCode::NOT_FOUND, "no such page; try /api/status")),
        }
    }

    /// Why a frame would not be kept now. A store that is down is no reason.
    fn not_ready(&self) -> Option<String> {
        if self.stopping.load(Relaxed) {
            return Some("stopping".into());
        }
        self.gateway
            .lanes
            .iter()
            .find_map(|lane| lane.log.refusal())
            .map(|refusal| refusal.to_string())
    }

    async fn replay(&self) -> Result<Reply, Failure> {
        let (gateway, streams, runtime) =
            (self.gateway.clone(), self.streams.clone(), tokio::runtime::Handle::current());
        let replayed =
            tokio::task::spawn_blocking(move || rejects::replay(&gateway, &streams, &runtime));
        let replayed = replayed.await.expect("replay does not panic");
        let replayed = replayed
            .map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.message))?;
        Ok(http::json(StatusCode::OK, &replayed))
    }

    async fn flush(&self) -> Reply {
        let outcome = self.gateway.flush(FLUSH_PATIENCE).await;
        let mut status = json!(self.status());
        let Err(error) = outcome else { return http::json(StatusCode::OK, &status) };
        status["error"] = error.to_string().into();
        http::json(StatusCode::SERVICE_UNAVAILABLE, &status)
    }
}
