//! The admin listener: what an operator or a load balancer asks of a running gateway.

mod status;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::status::Status;
use crate::gateway::Gateway;
use crate::http::{self, Failure, Reply};
use crate::ingest::Counters;

const MAX_CONNECTIONS: usize = 24;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(120);

pub struct Admin {
    pub gateway: Arc<Gateway>,
    pub counters: Arc<[Counters]>,
    pub stopping: CancellationToken,
}

impl Admin {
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
                let service = service_fn(|request| async {
                    Ok::<_, Infallible>(
                        admin.answer(request).await.unwrap_or_else(|failure| failure.reply()),
                    )
                });
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).half_close(true);
                // A broken connection is its client's concern.
                let _ = http.serve_connection(TokioIo::new(socket), service).await;
                drop(seat);
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Reply, Failure> {
        let reading = matches!(*request.method(), Method::GET | Method::HEAD);
        let text = |body| http::reply(StatusCode::OK, "text/plain", body);
        match request.uri().path() {
            "/healthz" if reading => Ok(text("ok\n")),
            "/readyz" if reading => match self.not_ready() {
                None => Ok(text("ready\n")),
                Some(why) => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)),
            },
            "/api/status" if reading => Ok(http::json(StatusCode::OK, &self.status())),
            "/api/flush" if request.method() == Method::POST => Ok(self.flush().await),
            "/api/flush" => Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use POST")),
            _ if !reading => Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use GET")),
            _ => Err(Failure::new(StatusCode::NOT_FOUND, "no such page; try /api/status")),
        }
    }

    /// Why a frame would not be kept now. A store that is down is no reason.
    fn not_ready(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("stopping".into());
        }
        self.gateway
            .lanes
            .iter()
            .find_map(|lane| lane.log.refusal())
            .map(|refusal| refusal.to_string())
    }

    async fn flush(&self) -> Reply {
        let outcome = self.gateway.flush(FLUSH_PATIENCE).await;
        let mut status = json!(self.status());
        let Err(error) = outcome else { return http::json(StatusCode::OK, &status) };
        status["error"] = error.to_string().into();
        http::json(StatusCode::SERVICE_UNAVAILABLE, &status)
    }
}
