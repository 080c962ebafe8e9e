//! Receives a whole body within bounded memory. Nothing is parsed until its last byte is here.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::{HeaderMap, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::table::ConnectionSlot;
use crate::http::Failure;

/// A larger body is bulk: it is parsed off the ingest threads, and yields to meters.
pub const SMALL_BYTES: usize = 64 << 10;
const MIN_BULK_POOL_BYTES: usize = 32 << 20;
/// How long a body waits for memory before its sender is told to come back.
const QUEUE_TIME: Duration = Duration::from_secs(15);
/// A body's deadline is extended by one second each time this many bytes arrive.
const SLOWEST_BYTES_PER_SECOND: usize = 16 << 10;
const GZIP_START: [u8; 2] = [0x1F, 0x8B];

pub struct BodyReceiver {
    max_body: usize,
    /// The memory for bulk bodies, which wait their turn for it.
    bulk: Arc<Semaphore>,
}

pub struct Body {
    pub bytes: Bytes,
    _memory: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Plain,
    Gzip,
    Deflate,
}

impl BodyReceiver {
    pub fn new(max_body: usize) -> Self {
        Self { max_body, bulk: Arc::new(Semaphore::new(MIN_BULK_POOL_BYTES.max(max_body))) }
    }

    pub fn too_large(&self) -> Failure {
        let limit = bytesize::ByteSize(self.max_body as u64);
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than max_body, {limit}"),
        )
    }

    pub async fn receive(
        &self,
        headers: &HeaderMap,
        body: &mut Incoming,
        optional: bool,
        slot: &ConnectionSlot,
    ) -> Result<Body, Failure> {
        let declared =
            body.size_hint().exact().map(|len| usize::try_from(len).unwrap_or(usize::MAX));
        let framed =
            || headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING);
        match declared {
            // With neither header, HTTP treats the request as having no body, so a 200 would
            // acknowledge data that was never read.
            Some(0) if !optional && !framed() => {
                return Err(Failure::new(StatusCode::LENGTH_REQUIRED, "Content-Length is missing"));
            }
            Some(len) if len > self.max_body => return Err(self.too_large()),
            _ => {}
        }
        let (mut whole, mut memory) = (Vec::new(), None);
        while let Some(frame) = slot.bound(body.frame()).await? {
            let frame = frame.map_err(|_| {
                Failure::new(StatusCode::BAD_REQUEST, "the body is cut short or broken")
            })?;
            let Ok(bytes) = frame.into_data() else { continue };
            let len = whole.len() + bytes.len();
            if whole.is_empty() && declared == Some(len) {
                return Ok(Body { bytes, _memory: None });
            } else if len > self.max_body {
                return Err(self.too_large());
            }
            // Bulk memory is reserved only after more than `SMALL_BYTES` have arrived, so a sender
            // cannot tie it up just by declaring a large body.
            if len > SMALL_BYTES && memory.is_none() {
                let most = declared.unwrap_or(self.max_body);
                slot.hold(len);
                memory = Some(slot.bound(reserve(&self.bulk, most, slot)).await??);
                slot.hold(0);
                whole.reserve_exact(most - whole.len());
            }
            slot.extend(
                (len / SLOWEST_BYTES_PER_SECOND - whole.len() / SLOWEST_BYTES_PER_SECOND) as u32,
            );
            whole.extend_from_slice(&bytes);
            if memory.is_none() {
                slot.hold(whole.capacity());
            }
        }
        Ok(Body { bytes: whole.into(), _memory: memory })
    }
}

async fn reserve(
    pool: &Arc<Semaphore>,
    bytes: usize,
    slot: &ConnectionSlot,
) -> Result<OwnedSemaphorePermit, Failure> {
    if let Ok(permit) = pool.clone().try_acquire_many_owned(bytes as u32) {
        return Ok(permit);
    }
    slot.extend(QUEUE_TIME.as_secs() as u32);
    let permit =
        tokio::time::timeout(QUEUE_TIME, pool.clone().acquire_many_owned(bytes as u32)).await;
    permit.ok().and_then(Result::ok).ok_or_else(|| {
        Failure::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "too many large bodies are arriving; try again",
        )
    })
}

impl Compression {
    /// For an uploaded file, which has no `Content-Encoding` of its own.
    pub fn by_content(file: &[u8]) -> Self {
        if file.starts_with(&GZIP_START) { Self::Gzip } else { Self::Plain }
    }

    /// Gzip is also recognised by its first two bytes, because a `.gz` file may be posted without
    /// `Content-Encoding`. No text begins with those bytes.
    pub fn of(headers: &HeaderMap, body: &[u8]) -> Result<Self, Failure> {
        let named =
            headers.get(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
        match named.as_deref() {
            _ if body.starts_with(&GZIP_START) => Ok(Self::Gzip),
            Some(b"gzip" | b"x-gzip") if !body.is_empty() => Ok(Self::Gzip),
            Some(b"deflate") => Ok(Self::Deflate),
            Some(b"br" | b"zstd" | b"compress" | b"snappy") => Err(Failure::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body plain or as gzip",
            )),
            // An unknown encoding is read as plain, because some devices put a character set in
            // this header, and a meter does not retry a refused request.
            _ => Ok(Self::Plain),
        }
    }

    /// Returns the decompressed body, or `None` if it is longer than `limit`.
    pub fn decode(self, body: &Bytes, limit: usize) -> Result<Option<Bytes>, Failure> {
        let decoder: Box<dyn Read> = match self {
            Self::Plain => return Ok((body.len() <= limit).then(|| body.clone())),
            _ if body.len() > limit => return Ok(None),
            Self::Gzip => Box::new(MultiGzDecoder::new(&body[..])),
            Self::Deflate => Box::new(ZlibDecoder::new(&body[..])),
        };
        let mut plain = Vec::new();
        decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(|error| {
            Failure::new(StatusCode::BAD_REQUEST, format!("the body does not decompress: {error}"))
        })?;
        Ok((plain.len() <= limit).then(|| plain.into()))
    }
}
