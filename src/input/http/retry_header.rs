//! The headers by which a sender marks a request that it may repeat.

use hyper::header::HeaderName;
use hyper::{HeaderMap, StatusCode};

use crate::access::Grant;
use crate::http::{Failure, SEQUENCE_HEADER};
use crate::intake::{RetryId, Stream};

const MAX_KEY_BYTES: usize = 255;

static KEY: HeaderName = HeaderName::from_static("idempotency-key");
static SEQUENCE: HeaderName = HeaderName::from_static(SEQUENCE_HEADER);

#[inline]
pub fn read(
    headers: &HeaderMap,
    stream: &Stream,
    grant: &Grant,
) -> Result<Option<RetryId>, Failure> {
    let invalid = |message| Failure::new(StatusCode::BAD_REQUEST, message);
    if let Some(value) = headers.get(&SEQUENCE) {
        let parts = value.to_str().ok().and_then(|text| text.split_once('/'));
        let id = parts.and_then(|(sender, number)| {
            Some(RetryId::Sequence(sender.parse().ok()?, number.parse().ok()?))
        });
        return id.map(Some).ok_or(invalid("Metergate-Sequence: expected UUID/NUMBER"));
    }
    // The header's standard has the key in quotes, and most clients send it without.
    match headers.get(&KEY).map(|value| value.as_bytes()) {
        None => Ok(None),
        Some([b'"', key @ .., b'"'] | key)
            if (1..=MAX_KEY_BYTES).contains(&key.len()) && key != b"\"\"" =>
        {
            Ok(Some(RetryId::key(key, stream, grant.credential)))
        }
        Some(_) => Err(invalid("Idempotency-Key: expected 1 to 255 characters")),
    }
}
