//! Takes the records out of a form, such as `data=m1,…` or an uploaded file.
//!
//! curl and many devices label every body as a form. So a body counts as URL-encoded only if it
//! also begins like one, and any other body is passed on untouched.

use std::borrow::Cow;

use bytes::Bytes;
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use super::body::Compression;
use super::form_fields::{self, FormField};
use crate::format::{Context, Kind, url};
use crate::frame::text;
use crate::http::Failure;

/// A field that stands for a parameter may be as long as a request's head.
const MAX_PARAMETER_BYTES: usize = 16 << 10;
/// The text of the reject for a form of which no field can be kept.
const EMPTY_FORM: &[u8] = b"(an empty form)";

/// What a request's `Content-Type` says that its body is.
#[derive(Clone)]
pub enum FormType {
    None,
    UrlEncoded,
    Multipart { boundary: String },
}

impl FormType {
    #[inline]
    pub fn of(headers: &HeaderMap) -> Result<Self, Failure> {
        let Some(value) = headers.get(CONTENT_TYPE) else { return Ok(Self::None) };
        let is = |name: &[u8]| {
            value.as_bytes().get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        if is(b"application/x-www-form-urlencoded") {
            Ok(Self::UrlEncoded)
        } else if is(b"multipart/form-data") {
            let boundary = multer::parse_boundary(String::from_utf8_lossy(value.as_bytes()));
            Ok(Self::Multipart { boundary: boundary.map_err(form_fields::broken)? })
        } else {
            Ok(Self::None)
        }
    }

    /// Returns what a stream of this `kind` should read, or `None` if that is longer than `limit`.
    /// Fields fill in what the URL has left out of `context`.
    #[inline]
    pub fn unpack(
        &self,
        body: Bytes,
        kind: Kind,
        context: &mut Context,
        limit: usize,
    ) -> Result<Option<Bytes>, Failure> {
        match self {
            Self::UrlEncoded if kind == Kind::Query => {
                take_parameters(&form_fields::url_encoded(&body), kind, context)?;
                Ok(Some(body))
            }
            Self::UrlEncoded if form_fields::begins_like_a_form(&body) => {
                let fields = form_fields::url_encoded(&body);
                take_parameters(&fields, kind, context)?;
                let rejected = || match url::parameters(&body).any(|one| one.is_secret()) {
                    true => url::without_secrets(&body),
                    false => body.to_vec(),
                };
                join_records(&fields, kind, limit, rejected)
            }
            Self::Multipart { boundary } => {
                let fields = form_fields::multipart(body, boundary)?;
                take_parameters(&fields, kind, context)?;
                if kind == Kind::Query {
                    let query = as_query(&fields);
                    return Ok((query.len() <= limit).then(|| query.into()));
                }
                join_records(&fields, kind, limit, || as_query(&fields))
            }
            _ => Ok(Some(body)),
        }
    }
}

fn take_parameters(fields: &[FormField], kind: Kind, context: &mut Context) -> Result<(), Failure> {
    // A native frame has its own id and time, so its URL's parameters are ignored too.
    if kind == Kind::Native {
        return Ok(());
    }
    for (name, place) in [("source", &mut context.source), ("precision", &mut context.precision)] {
        let Some(field) = fields.iter().find(|field| field.is_parameter(name)) else { continue };
        if field.value.len() > MAX_PARAMETER_BYTES {
            let message = format!("the form's field `{name}` is longer than 16 KiB");
            return Err(Failure::new(StatusCode::BAD_REQUEST, message));
        }
        place.get_or_insert_with(|| String::from_utf8_lossy(field.value.trim_ascii()).into());
    }
    Ok(())
}

/// Joins the files, and the fields that hold records. If there are none, it gives the text of
/// `rejected`, so that the sender is told and the form is kept.
fn join_records(
    fields: &[FormField],
    kind: Kind,
    limit: usize,
    rejected: impl FnOnce() -> Vec<u8>,
) -> Result<Option<Bytes>, Failure> {
    let mut joined = Vec::new();
    for field in fields {
        if field.is_parameter("source") || field.is_parameter("precision") {
            continue;
        }
        let room = limit.saturating_sub(joined.len());
        let compression = Compression::by_content(&field.value);
        let Some(plain) = compression.decode(&field.value, room)? else { return Ok(None) };
        let plain = text::utf8(&plain);
        // A byte order mark would otherwise end up in the middle of the text.
        let bare = plain.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&plain);
        if bare.is_empty() || !(field.is_file || holds_a_record(bare, kind)) {
            continue;
        }
        if joined.last().is_some_and(|last| !b"\r\n".contains(last)) {
            joined.push(b'\n');
        }
        joined.extend_from_slice(if joined.is_empty() { &plain } else { bare });
    }
    if joined.is_empty() {
        joined = Some(rejected()).filter(|text| !text.is_empty()).unwrap_or(EMPTY_FORM.into());
    }
    Ok((joined.len() <= limit).then(|| joined.into()))
}

/// Judges by shape alone, so that a faulty record becomes a reject and is not dropped.
fn holds_a_record(value: &[u8], kind: Kind) -> bool {
    let value = value.trim_ascii();
    let has = |bytes: &[u8]| value.iter().any(|byte| bytes.contains(byte));
    let has_columns = || has(b",;\t|\r\n") || value.split(|&byte| byte == b' ').count() > 2;
    matches!(value, [b'{' | b'[', ..])
        || (kind == Kind::Influx && has(b" ") && has(b"="))
        || (has(b"0123456789") && has_columns())
}

fn as_query(fields: &[FormField]) -> Vec<u8> {
    let pair = |field: &FormField| {
        // The query format compares names as they stand, so only what would end one is encoded.
        let name = field.name.replace('&', "%26").replace('=', "%3D");
        let value: Cow<str> = percent_encode(&field.value, NON_ALPHANUMERIC).into();
        format!("{name}={value}")
    };
    fields.iter().map(pair).collect::<Vec<_>>().join("&").into_bytes()
}
