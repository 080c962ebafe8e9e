//! The admin listener: what an operator or a load balancer asks of a running gateway.

mod guard;
mod metrics;
mod page;
mod queries;
mod status;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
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
use crate::{query, rejects, vital};

const MAX_CONNECTIONS: usize = 24;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(120);
/// How far back the page shows the rate, and in what steps.
const HISTORY_SECONDS: f64 = 600.0;
const SAMPLE_EVERY: Duration = Duration::from_secs(2);

type Answer = Response<UnsyncBoxBody<Bytes, query::Error>>;

fn whole(reply: Reply) -> Answer {
    reply.map(|body| body.map_err(|never| match never {}).boxed_unsync())
}

pub struct Admin {
    gateway: Arc<Gateway>,
    counters: Arc<[Counters]>,
    streams: Arc<[Stream]>,
    door: Door,
    hosts: Vec<String>,
    queries: Arc<Semaphore>,
    /// Unix seconds, and the frames a second that were accepted just before.
    rates: Mutex<VecDeque<(f64, f64)>>,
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
            queries: Arc::new(Semaphore::new(queries::AT_ONCE)),
            rates: Mutex::default(),
            stopping,
            reload_failed,
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::spawn(self.clone().sample_rates());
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

    async fn sample_rates(self: Arc<Self>) {
        let sample = || {
            let accepted: u64 =
                self.gateway.lanes.iter().map(|lane| lane.log.taken().1.frames).sum();
            (accepted, std::time::Instant::now())
        };
        let mut last = sample();
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            let ((before, then), now) = (
                std::mem::replace(&mut last, sample()),
                crate::frame::time::now_ms() as f64 / 1000.0,
            );
            let mut rates = self.rates.lock();
            rates.push_back((now, (last.0 - before) as f64 / (last.1 - then).as_secs_f64()));
            rates.retain(|(second, _)| now - second < HISTORY_SECONDS - SAMPLE_EVERY.as_secs_f64());
        }
    }

    async fn speak(self: &Arc<Self>, io: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| async {
            let mut reply =
                self.answer(request).await.unwrap_or_else(|failure| whole(failure.reply()));
            guard::shield(&mut reply);
            Ok::<_, Infallible>(reply)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).half_close(true);
        // A broken connection is its client's concern.
        let _ = http.serve_connection(TokioIo::new(io), service).await;
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Result<Answer, Failure> {
        let (uri, unavailable) =
            (request.uri(), |why| Failure::new(StatusCode::SERVICE_UNAVAILABLE, why));
        // A load balancer has no credentials.
        if !matches!(uri.path(), "/healthz" | "/readyz") {
            guard::admit(&request, &self.door, &self.hosts)?;
        }
        let changes = matches!(uri.path(), "/api/flush" | "/api/rejects/replay");
        if changes != (request.method() == Method::POST) {
            return Err(Failure::new(
                StatusCode::METHOD_NOT_ALLOWED,
                if changes { "use POST" } else { "use GET" },
            ));
        }
        let text =
            |content_type, body: &'static str| http::reply(StatusCode::OK, content_type, body);
        Ok(whole(match uri.path() {
            "/healthz" => match vital::stalled() {
                None => text("text/plain", "ok\n"),
                Some(thread) => return Err(unavailable(format!("{thread} is stalled"))),
            },
            "/readyz" => self
                .not_ready()
                .map_or(Ok(text("text/plain", "ready\n")), |why| Err(unavailable(why)))?,
            "/metrics" => {
                let page =
                    metrics::render(&self.status(), &self.gateway.lanes).expect("valid metrics");
                http::reply(StatusCode::OK, prometheus::TEXT_FORMAT, page)
            }
            "/api/status" => http::json(StatusCode::OK, &self.status()),
            "/api/flush" => self.flush().await,
            "/api/rejects/replay" => self.replay().await?,
            "/openapi.yaml" => text("application/yaml", include_str!("../../docs/openapi.yaml")),
            "/style.css" => text("text/css", page::STYLE),
            "/" | "/search" | "/source" => return self.page(uri).await,
            path if path.starts_with("/api/sources") => return self.sources_api(uri).await,
            _ => {
                return Err(Failure::new(
                    StatusCode::NOT_FOUND,
                    "no such page; /openapi.yaml lists them",
                ));
            }
        }))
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
