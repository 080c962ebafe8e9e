//! Serves one connection, and ends it when its time is up.
//!
//! Deadlines are whole seconds in a cell, which the thread's sweep looks at. A timer for each
//! request would cost a noticeable share of the request.

use std::cell::{Cell, OnceCell};
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::task::{Poll, Waker};

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::server::Worker;
use super::socket::Forgiving;
use crate::http::Failure;

/// The longest request head, and the most that a connection buffers.
const BUFFER_BYTES: usize = 16 << 10;
/// How long a refused sender may go on sending: closing on unread bytes would reset the
/// connection, and the refusal might never be read.
const LINGER_SECONDS: u32 = 3;

/// The second, on the thread's clock, after which a connection has waited too long for its peer.
#[derive(Default)]
pub struct Deadline {
    second: Cell<u32>,
    /// When it began to wait.
    since: Cell<u32>,
    expired: Cell<bool>,
    in_request: Cell<bool>,
    waker: OnceCell<Waker>,
}

impl Deadline {
    const NEVER: u32 = u32::MAX;

    pub fn set(&self, now: u32, seconds: u32) {
        self.since.set(now);
        self.second.set(now.saturating_add(seconds));
        self.expired.set(false);
    }

    pub fn extend(&self, seconds: u32) {
        self.second.set(self.second.get().saturating_add(seconds));
    }

    /// The request is whole, so it is we who are being waited for.
    pub fn lift(&self) {
        self.set(Self::NEVER, 0);
    }

    /// Since when it has waited for its peer, if it does.
    pub fn waiting_since(&self) -> Option<u32> {
        Some(self.since.get()).filter(|&since| since != Self::NEVER && !self.expired.get())
    }

    pub fn is_idle(&self) -> bool {
        !self.in_request.get()
    }

    pub fn is_past(&self, now: u32) -> bool {
        now > self.second.get()
    }

    pub fn expire(&self) {
        self.expired.set(true);
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    /// Awaits `future` until the deadline. It is polled first, so what has arrived is still served.
    pub async fn bound<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending if self.expired.get() => Poll::Ready(Err(Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request came too slowly",
            ))),
            Poll::Pending => {
                self.waker.get_or_init(|| context.waker().clone());
                Poll::Pending
            }
        })
        .await
    }
}

pub async fn serve(worker: &Worker, mut socket: TcpStream, sender: IpAddr, deadline: &Deadline) {
    // Until it speaks, a connection has no buffers.
    if deadline.bound(socket.readable()).await.is_err() {
        return;
    }
    let refused = Cell::new(false);
    let service = service_fn(|request| async {
        deadline.set(worker.now(), worker.limits.request_seconds);
        deadline.in_request.set(true);
        let mut reply = worker.handler.answer(request, sender, deadline).await;
        deadline.in_request.set(false);
        refused.set(!reply.status().is_success());
        if worker.is_stopping() {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        deadline.set(worker.now(), worker.limits.idle_seconds);
        Ok::<_, Infallible>(reply)
    });
    let connection = http1::Builder::new()
        // A meter may close its side as soon as it has sent.
        .half_close(true)
        .ignore_invalid_headers(true)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Forgiving(&mut socket)), service);
    let Ok(outcome) = deadline.bound(connection).await else { return };
    let unreadable = outcome.is_err_and(|error| error.is_parse());
    if unreadable {
        worker.handler.counters().count_request(StatusCode::BAD_REQUEST);
    }
    if (refused.get() || unreadable) && socket.shutdown().await.is_ok() {
        deadline.set(worker.now(), LINGER_SECONDS);
        let _ =
            deadline.bound(Box::pin(tokio::io::copy(&mut socket, &mut tokio::io::sink()))).await;
    }
}
