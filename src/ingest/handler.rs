//! Answers one request.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use hyper::body::{Body as _, Incoming};
use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tokio::sync::Semaphore;

use super::body::{Body, Encoding, Receiver, SMALL_BYTES};
use super::commit::Committer;
use super::counters::Counters;
use super::crowd::Seat;
use super::stream::{Origin, Receipt, Scratch, Stream};
use crate::access::{Door, Grant};
use crate::frame::Reason;
use crate::frame::time::now_ms;
use crate::http::{self, Failure, Reply};
use crate::journal::record::Batch;
use crate::journal::{Class, Refusal};

/// What all ingest threads share.
pub struct Shared {
    pub stream: Stream,
    pub max_body: usize,
    pub wait_for_sync: bool,
    pub receiver: Receiver,
    /// Counts the bytes of bulk bodies being parsed, which grow about fourfold on the way.
    pub parsing: Arc<Semaphore>,
    pub counters: Arc<[Counters]>,
}

/// The other end of a connection.
pub struct Peer<'a> {
    pub address: IpAddr,
    pub door: &'a Door,
    /// What its certificate allows.
    pub certified: Option<Grant>,
    pub seat: &'a Seat,
}

pub struct Handler {
    shared: Arc<Shared>,
    thread: usize,
    committer: Rc<Committer>,
    scratch: RefCell<Scratch>,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        // The cause may name local paths; it is in the log and the status.
        let message = match refusal {
            Refusal::Full => "the journal is full; nothing of this request was kept",
            Refusal::Disk(_) => "the journal cannot be written; nothing of this request was kept",
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl Handler {
    pub fn new(shared: Arc<Shared>, thread: usize) -> Self {
        let committer = Committer::start(shared.stream.log.clone(), shared.wait_for_sync);
        Self { shared, thread, committer, scratch: RefCell::default() }
    }

    pub fn counters(&self) -> &Counters {
        &self.shared.counters[self.thread]
    }

    pub async fn answer(&self, mut request: Request<Incoming>, peer: &Peer<'_>) -> Reply {
        let reply = match self.keep(&mut request, peer).await {
            Ok(receipt) => self.acknowledge(&receipt),
            Err(failure) => {
                let mut reply = failure.reply();
                if failure.status == StatusCode::METHOD_NOT_ALLOWED {
                    reply.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
                }
                reply
            }
        };
        self.counters().count_request(reply.status());
        reply
    }

    async fn keep(
        &self,
        request: &mut Request<Incoming>,
        peer: &Peer<'_>,
    ) -> Result<Receipt, Failure> {
        let (shared, seat) = (&*self.shared, peer.seat);
        let grant = peer.door.admit(request, peer.certified.as_ref())?;
        if !matches!(request.uri().path(), "/raw-data" | "/raw-data/") {
            return Err(Failure::new(StatusCode::NOT_FOUND, "frames are posted to /raw-data"));
        } else if request.method() != Method::POST {
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
        }
        let declared = request.body().size_hint().lower();
        let bulk = (SMALL_BYTES as u64 + 1..=shared.max_body as u64).contains(&declared);
        if bulk && !shared.stream.log.quota().has_room(Class::Bulk, 0) {
            return Err(Refusal::Full.into());
        }
        let headers = std::mem::take(request.headers_mut());
        let body = shared.receiver.receive(&headers, request.body_mut(), seat).await?;
        seat.stop_waiting();
        let encoding = Encoding::of(&headers, &body.bytes)?;
        let origin = Origin { sender: peer.address, grant, now_ms: now_ms() };
        let Some(plain) = encoding.decode(&body.bytes, SMALL_BYTES.min(shared.max_body))? else {
            return Box::pin(self.keep_bulk(body, encoding, origin)).await;
        };
        let read = |batch: &mut Batch| {
            shared.stream.read(&plain, &origin, &mut self.scratch.borrow_mut(), batch)
        };
        Ok(self.committer.commit(read).await?)
    }

    async fn keep_bulk(
        &self,
        body: Body,
        encoding: Encoding,
        origin: Origin,
    ) -> Result<Receipt, Failure> {
        let shared = self.shared.clone();
        // Text seldom shrinks more than this; a body that did is decoded again with full room.
        let likely =
            if encoding == Encoding::Plain { body.bytes.len() } else { body.bytes.len() * 32 };
        let body = Arc::new(body);
        for room in [likely.min(shared.max_body), shared.max_body] {
            let permit = shared.parsing.clone().acquire_many_owned(room as u32).await;
            let (shared, body, origin) = (shared.clone(), body.clone(), origin.clone());
            let kept = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                let plain = encoding.decode(&body.bytes, room)?;
                plain.map(|plain| append_bulk(&shared.stream, &plain, &origin)).transpose()
            });
            if let Some((receipt, position)) = kept.await.expect("parsing does not panic")? {
                self.committer.settle(position).await;
                return Ok(receipt);
            }
        }
        Err(shared.receiver.too_large())
    }

    fn acknowledge(&self, receipt: &Receipt) -> Reply {
        if receipt.errors.is_empty() {
            return Reply::default();
        }
        for (&reason, &count) in Reason::ALL.iter().zip(&receipt.by_reason) {
            self.counters().count_rejects(reason, count);
        }
        let error =
            |(line, reason): &(u64, Reason)| json!({ "line": line, "reason": reason.message() });
        let errors: Vec<_> = receipt.errors.iter().map(error).collect();
        let lines = receipt.lines;
        http::json(
            StatusCode::OK,
            &json!({ "accepted": lines.frames, "rejected": lines.rejects, "errors": errors }),
        )
    }
}

fn append_bulk(stream: &Stream, plain: &[u8], origin: &Origin) -> Result<(Receipt, u64), Failure> {
    let mut batch = Batch::default();
    let receipt = stream.read(plain, origin, &mut Scratch::default(), &mut batch);
    if batch.size() == 0 {
        return Ok((receipt, 0));
    } else if batch.size() as u64 > stream.log.quota().ceiling(Class::Bulk) {
        let message = "the body would not fit into an empty journal; see journal_limit";
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok((receipt, stream.log.append(&mut batch, Class::Bulk, origin.now_ms)?))
}
