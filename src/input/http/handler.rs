//! Answers one request.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use hyper::body::{Body as _, Incoming};
use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tokio::sync::Semaphore;

use super::body::{Body, BodyReceiver, Compression, SMALL_BYTES};
use super::counters::Counters;
use super::retry_header;
use super::table::ConnectionSlot;
use crate::access::Grant;
use crate::format::{Context, Description, Kind, url};
use crate::frame::Reason;
use crate::http::{self, Failure, ListenerPolicy, Reply};
use crate::intake::{
    Committer, KeepError, Origin, Receipt, Retries, RetryId, RetryTurn, Scratch, Stream,
};
use crate::journal::record::Batch;
use crate::journal::{Class, Refusal};
use crate::sys::clock::now_ms;

/// What all ingest threads share.
pub struct SharedState {
    pub streams: Arc<[Stream]>,
    pub retries: Arc<Retries>,
    pub max_body: usize,
    pub wait_for_sync: bool,
    pub receiver: BodyReceiver,
    /// Counts the bytes of the bulk bodies that are being parsed.
    pub parsing: Arc<Semaphore>,
    pub counters: Arc<[Counters]>,
}

/// The other end of a connection.
pub struct Peer<'a> {
    pub address: Arc<str>,
    pub policy: &'a ListenerPolicy,
    /// The sources that the peer's client certificate allows.
    pub certified: Option<Grant>,
    pub slot: &'a ConnectionSlot,
}

pub struct Handler {
    shared: Arc<SharedState>,
    thread: usize,
    /// There is one committer for each root, indexed by `Stream::root_index`.
    committers: Vec<Rc<Committer>>,
    scratch: RefCell<Scratch>,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        // The reply omits the cause, which may name local paths. The log and the status show it.
        let message = match refusal {
            Refusal::Full => "the journal is full; nothing of this request was kept",
            Refusal::Disk(_) => "the journal cannot be written; nothing of this request was kept",
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl From<KeepError> for Failure {
    fn from(error: KeepError) -> Self {
        match error {
            KeepError::TooLarge(message) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, message),
            KeepError::OtherBody(Some(digest)) => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("this number has been stored with the body whose XXH3 is {digest:016x}"),
            ),
            KeepError::OtherBody(None) => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "another body has been stored under this key",
            ),
            KeepError::Outdated => {
                Self::new(StatusCode::CONFLICT, "this sender has already sent later requests")
            }
            KeepError::Refused(refusal) => refusal.into(),
        }
    }
}

impl Handler {
    pub fn new(shared: Arc<SharedState>, thread: usize) -> Self {
        let first_of = |root| shared.streams.iter().find(|stream| stream.root_index == root);
        let committers = (0..)
            .map_while(first_of)
            .map(|stream| Committer::start(stream.log.clone(), shared.wait_for_sync))
            .collect();
        Self { shared, thread, committers, scratch: RefCell::default() }
    }

    pub fn counters(&self) -> &Counters {
        &self.shared.counters[self.thread]
    }

    pub async fn answer(&self, mut request: Request<Incoming>, peer: &Peer<'_>) -> Reply {
        let reply = self.keep(&mut request, peer).await.unwrap_or_else(|failure| {
            let mut reply = failure.reply();
            if failure.status == StatusCode::METHOD_NOT_ALLOWED {
                reply.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            }
            reply
        });
        self.counters().count_request(reply.status());
        reply
    }

    /// The stream that a request is for, and what its URL says about the body.
    fn route(&self, request: &Request<Incoming>) -> Result<(usize, Context), Failure> {
        let (streams, uri) = (&self.shared.streams, request.uri());
        let found = streams
            .iter()
            .enumerate()
            .find_map(|(index, stream)| Some((index, stream.route.matches(uri.path())?)));
        let not_found = || {
            Failure::new(
                StatusCode::NOT_FOUND,
                "no stream has this path; frames are posted to /raw-data",
            )
        };
        let (index, in_path) = found.ok_or_else(not_found)?;
        let kind = streams[index].route.format.kind;
        if request.method() != Method::POST
            && (request.method(), kind) != (&Method::GET, Kind::Query)
        {
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
        } else if kind == Kind::Native {
            return Ok((index, Context::default()));
        }
        Ok((index, url::context(in_path, uri.query())))
    }

    async fn keep(
        &self,
        request: &mut Request<Incoming>,
        peer: &Peer<'_>,
    ) -> Result<Reply, Failure> {
        let (shared, slot) = (&*self.shared, peer.slot);
        let grant = peer.policy.admit(request, peer.certified.as_ref())?;
        let (index, context) = self.route(request)?;
        let (stream, declared) = (&shared.streams[index], request.body().size_hint().lower());
        if declared == 0
            && request.headers().get("prefer").is_some_and(|value| value == "return=description")
        {
            return Ok(http::json(StatusCode::OK, &Description::of(&stream.route.format)));
        }
        let bulk = (SMALL_BYTES as u64 + 1..=shared.max_body as u64).contains(&declared);
        let retry = retry_header::read(request.headers(), stream, &grant)?;
        // A repeat needs no room, so a full journal must not refuse it unread.
        if bulk && retry.is_none() && !stream.log.quota().has_room(Class::Bulk, 0) {
            return Err(Refusal::Full.into());
        }
        let (headers, in_url) =
            (std::mem::take(request.headers_mut()), stream.route.format.kind == Kind::Query);
        let body = shared.receiver.receive(&headers, request.body_mut(), in_url, slot).await?;
        slot.stop_waiting();
        let compression = Compression::of(&headers, &body.bytes)?;
        let origin =
            Origin { sender: peer.address.clone(), grant, now_ms: now_ms(), context, replay: None };
        let receipt = match compression.decode(&body.bytes, SMALL_BYTES.min(shared.max_body))? {
            None if in_url => {
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "a form may have 64 KiB"));
            }
            None => Box::pin(self.keep_bulk(index, body, compression, origin, retry)).await?,
            Some(mut plain) => {
                if let Some(query) = request.uri().query().filter(|_| in_url) {
                    plain = [query.as_bytes(), b"&", &plain].concat().into();
                }
                let read = |batch: &mut Batch| {
                    stream.read(&plain, &origin, &mut self.scratch.borrow_mut(), batch, usize::MAX)
                };
                match retry {
                    None => self.committers[stream.root_index].commit(read).await?,
                    Some(id) => Box::pin(self.keep_once(index, &plain, &origin, id)).await?,
                }
            }
        };
        let full = headers.get("prefer").is_some_and(|value| value == "return=representation");
        Ok(self.acknowledge(stream, &receipt, full))
    }

    /// Keeps a small body that its sender may repeat.
    async fn keep_once(
        &self,
        index: usize,
        body: &[u8],
        origin: &Origin,
        id: RetryId,
    ) -> Result<Receipt, Failure> {
        let (shared, stream) = (self.shared.clone(), &self.shared.streams[index]);
        let turn = shared.retries.turn(id, &stream.log).await?;
        let batch = stream.prepare(body, origin, Some(turn), shared.max_body)?;
        let may_block = batch.may_block();
        let append = move || batch.append(&shared.streams[index], Class::Meter);
        let (receipt, written) = match may_block {
            true => tokio::task::spawn_blocking(append).await.expect("appending does not panic")?,
            false => append()?,
        };
        self.committers[stream.root_index].settle(written).await?;
        Ok(receipt)
    }

    async fn keep_bulk(
        &self,
        index: usize,
        body: Body,
        compression: Compression,
        origin: Origin,
        retry: Option<RetryId>,
    ) -> Result<Receipt, Failure> {
        let shared = &self.shared;
        // Text seldom compresses by more than 32 to 1. A body that does is decoded a second time,
        // with room for `max_body`.
        let likely = body.bytes.len() * if compression == Compression::Plain { 1 } else { 32 };
        let body = Arc::new(body);
        for room in [likely.min(shared.max_body), shared.max_body] {
            let permit = shared.parsing.clone().acquire_many_owned(room as u32).await;
            let turn: Option<RetryTurn> = match retry {
                Some(id) => Some(shared.retries.turn(id, &shared.streams[index].log).await?),
                None => None,
            };
            let (moved, body, origin) = (shared.clone(), body.clone(), origin.clone());
            let kept = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                let stream = &moved.streams[index];
                compression
                    .decode(&body.bytes, room)?
                    .map(|plain| {
                        Ok::<_, Failure>(
                            stream
                                .prepare(&plain, &origin, turn, moved.max_body)?
                                .append(stream, Class::Bulk)?,
                        )
                    })
                    .transpose()
            });
            if let Some((receipt, written)) = kept.await.expect("parsing does not panic")? {
                self.committers[shared.streams[index].root_index].settle(written).await?;
                return Ok(receipt);
            }
        }
        Err(shared.receiver.too_large())
    }

    /// `full` asks for a 200 with the whole receipt, whatever the stream's status.
    fn acknowledge(&self, stream: &Stream, receipt: &Receipt, full: bool) -> Reply {
        let reasons =
            || Reason::ALL.iter().zip(&receipt.by_reason).filter(|(_, count)| **count > 0);
        if receipt.repeated {
            self.counters().count_repeat();
        } else {
            reasons().for_each(|(&reason, &count)| self.counters().count_rejects(reason, count));
            receipt.sample.iter().for_each(|reject| self.counters().remember(reject));
            self.counters().count_filtered(receipt.filtered);
        }
        let status =
            StatusCode::from_u16(if full { 200 } else { stream.route.status }).expect("checked");
        if !full && (receipt.errors.is_empty() || status == StatusCode::NO_CONTENT) {
            let mut reply = Reply::default();
            *reply.status_mut() = status;
            return reply;
        }
        let error =
            |(line, reason): &(u64, Reason)| json!({ "line": line, "reason": reason.message() });
        let errors: Vec<_> = receipt.errors.iter().map(error).collect();
        let mut body = json!({ "accepted": receipt.lines.frames, "rejected": receipt.lines.rejects, "errors": errors });
        if full {
            body["filtered"] = receipt.filtered.into();
            body["reasons"] = reasons().map(|(reason, &count)| (reason.message(), count)).collect();
        }
        if let Some(hint) = &receipt.hint {
            body["hint"] = hint.as_str().into();
        }
        http::json(status, &body)
    }
}
