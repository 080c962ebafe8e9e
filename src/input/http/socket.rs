//! A socket whose peer may have hung up without reading.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Discards replies once the peer has hung up, so that the requests it already sent are still read.
pub struct IgnoreBrokenPipe<S>(pub S);

fn ignore_broken_pipe<T>(outcome: Poll<io::Result<T>>, done: T) -> Poll<io::Result<T>> {
    outcome.map(|outcome| match outcome {
        Err(e) if matches!(e.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
            Ok(done)
        }
        other => other,
    })
}

impl<S: AsyncRead + Unpin> AsyncRead for IgnoreBrokenPipe<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for IgnoreBrokenPipe<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ignore_broken_pipe(Pin::new(&mut self.0).poll_write(cx, bytes), bytes.len())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ignore_broken_pipe(Pin::new(&mut self.0).poll_flush(cx), ())
    }

    /// Only flushes. `connection::serve` closes the socket, because it knows whether to linger
    /// first.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
