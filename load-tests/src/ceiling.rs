//! A hyper server that reads each body and drops it: the most that a gateway on hyper could do.

use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;

async fn drop_body(mut request: Request<Incoming>) -> hyper::Result<Response<Empty<Bytes>>> {
    while request.frame().await.transpose()?.is_some() {}
    Ok(Response::default())
}

pub async fn serve(address: SocketAddr) -> anyhow::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(65_535)?;
    let accept = async move {
        loop {
            let (socket, _) = listener.accept().await?;
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(drop_body)),
            );
        }
    };
    tokio::spawn(accept).await?
}
