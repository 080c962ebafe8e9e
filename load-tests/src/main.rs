//! A hyper server that reads each body and drops it: the most that a gateway on hyper could do.

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

async fn drop_body(mut request: Request<Incoming>) -> hyper::Result<Response<Empty<Bytes>>> {
    while request.frame().await.transpose()?.is_some() {}
    Ok(Response::default())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).expect("an address")).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(drop_body)),
        );
    }
}
