//! Accepts the admin listener's connections, and routes its requests.

use std::convert::Infallible;
use std::sync::Arc;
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

use super::state::{Admin, Answer, whole};
use super::{guard, metrics, page};
use crate::http::{self, Failure, Reply};
use crate::input::replay::replay;
use crate::sys::watchdog;

const MAX_CONNECTIONS: usize = 24;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(120);

impl Admin {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::spawn(self.clone().sample_rates());
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let slot = slots.clone().acquire_owned().await;
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let admin = self.clone();
            tokio::spawn(async move {
                match admin.policy.acceptor() {
                    None => admin.speak(socket).await,
                    Some(acceptor) => {
                        if let Ok(Ok(stream)) =
                            tokio::time::timeout(IDLE_TIMEOUT, acceptor.accept(socket)).await
                        {
                            admin.speak(stream).await;
                        }
                    }
                }
                drop(slot);
            });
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
        // The error is ignored, because a broken connection affects only its own client.
        let _ = http.serve_connection(TokioIo::new(io), service).await;
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Result<Answer, Failure> {
        let (uri, unavailable) =
            (request.uri(), |why| Failure::new(StatusCode::SERVICE_UNAVAILABLE, why));
        // The health checks skip the guard, because a load balancer has no credentials.
        if !matches!(uri.path(), "/healthz" | "/readyz") {
            guard::admit(&request, &self.policy, &self.hosts)?;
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
            "/healthz" => match watchdog::stalled() {
                None => text("text/plain", "ok\n"),
                Some(thread) => return Err(unavailable(format!("{thread} is stalled"))),
            },
            "/readyz" => self
                .not_ready()
                .map_or(Ok(text("text/plain", "ready\n")), |why| Err(unavailable(why)))?,
            "/metrics" => {
                let page =
                    metrics::render(&self.status(), &self.pipeline.workers).expect("valid metrics");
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

    async fn replay(&self) -> Result<Reply, Failure> {
        let (pipeline, streams, runtime) =
            (self.pipeline.clone(), self.streams.clone(), tokio::runtime::Handle::current());
        let replayed = tokio::task::spawn_blocking(move || replay(&pipeline, &streams, &runtime));
        let replayed = replayed.await.expect("replay does not panic");
        let replayed = replayed
            .map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.message))?;
        Ok(http::json(StatusCode::OK, &replayed))
    }

    async fn flush(&self) -> Reply {
        let outcome = self.pipeline.flush(FLUSH_PATIENCE).await;
        let mut status = json!(self.status());
        let Err(error) = outcome else { return http::json(StatusCode::OK, &status) };
        status["error"] = error.to_string().into();
        http::json(StatusCode::SERVICE_UNAVAILABLE, &status)
    }
}
