//! Serves one connection.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::IpAddr;

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::crowd::Seat;
use super::server::Worker;
use super::socket::Forgiving;

/// The longest request head, and the most that a connection buffers.
const BUFFER_BYTES: usize = 16 << 10;
/// How long a refused sender may go on sending: closing on unread bytes would reset the
/// connection, and the refusal might never be read.
const LINGER_SECONDS: u32 = 3;

pub async fn serve(worker: &Worker, mut socket: TcpStream, sender: IpAddr, seat: &Seat) {
    seat.wait(worker.limits.request_seconds, false);
    // Until it speaks, a connection has no buffers.
    if seat.bound(socket.readable()).await.is_err() {
        return;
    }
    let refused = Cell::new(false);
    let service = service_fn(|request| async {
        seat.wait(worker.limits.request_seconds, true);
        let mut reply = worker.handler.answer(request, sender, seat).await;
        refused.set(!reply.status().is_success());
        if worker.stopping.get() {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        seat.wait(worker.limits.idle_seconds, false);
        Ok::<_, Infallible>(reply)
    });
    let connection = http1::Builder::new()
        // A meter may close its side as soon as it has sent.
        .half_close(true)
        .ignore_invalid_headers(true)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Forgiving(&mut socket)), service);
    let Ok(outcome) = seat.bound(connection).await else { return };
    let unreadable = outcome.is_err_and(|error| error.is_parse());
    if unreadable {
        worker.handler.counters().count_request(StatusCode::BAD_REQUEST);
    }
    if (refused.get() || unreadable) && socket.shutdown().await.is_ok() {
        seat.wait(LINGER_SECONDS, false);
        let _ = seat.bound(discard(&socket)).await;
    }
}

/// Reads to the end, with no buffer of its own between reads.
async fn discard(socket: &TcpStream) {
    while socket.readable().await.is_ok() {
        let read = socket.try_read(&mut [0; BUFFER_BYTES]);
        match read {
            Ok(1..) => tokio::task::yield_now().await,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
