//! Cuts a URL-encoded or multipart body into its fields. Fields that hold a token are left out.

use std::convert::Infallible;
use std::fmt::Display;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use hyper::StatusCode;
use percent_encoding::percent_decode;

use crate::format::url;
use crate::http::Failure;

pub struct FormField {
    /// It is empty if the sender gave only a value.
    pub name: String,
    pub value: Bytes,
    pub is_file: bool,
}

impl FormField {
    pub fn is_parameter(&self, name: &str) -> bool {
        !self.is_file && self.name.eq_ignore_ascii_case(name)
    }

    fn is_secret(&self) -> bool {
        url::SECRET_PARAMETERS.iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }
}

pub fn broken(cause: impl Display) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, format!("the multipart body is broken: {cause}"))
}

pub fn multipart(body: Bytes, boundary: &str) -> Result<Vec<FormField>, Failure> {
    let mut parts = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let read = async {
        let mut fields = Vec::new();
        while let Some(part) = parts.next_field().await? {
            let (name, is_file) = (part.name().unwrap_or("").into(), part.file_name().is_some());
            fields.push(FormField { name, is_file, value: part.bytes().await? });
        }
        fields.retain(|field| !field.is_secret());
        Ok(fields)
    };
    // The whole body is here, so the parser could wait only for bytes that will never come.
    read.now_or_never().unwrap_or(Err(multer::Error::IncompleteStream)).map_err(broken)
}

/// Splits off the leading bytes that an encoder could have written as one name or value.
#[inline]
fn encoded_start(text: &[u8]) -> (&[u8], &[u8]) {
    let is_encoded = |byte: &u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'%' | b'+' | b'-' | b'_' | b'.' | b'~' | b'*' | b'/')
            || matches!(byte, b'!' | b'\'' | b'(' | b')' | b'[' | b']')
    };
    text.split_at(text.iter().position(|byte| !is_encoded(byte)).unwrap_or(text.len()))
}

/// The name and the value of `name=value`.
#[inline]
fn named(text: &[u8]) -> Option<(&[u8], &[u8])> {
    match encoded_start(text) {
        (name @ [_, ..], [b'=', value @ ..]) => Some((name, value)),
        _ => None,
    }
}

/// For a bare frame, this looks no further than the end of its id.
#[inline]
pub fn begins_like_a_form(body: &[u8]) -> bool {
    match encoded_start(body) {
        ([], _) => false,
        // This is an id that ends in base64's padding, or a spreadsheet's `sep=;`.
        (name, [b'=', b'=' | b',' | b';' | b'\t' | b'|', ..]) => {
            url::parameters(name).any(|parameter| parameter.is_secret())
        }
        (_, [b'=', ..]) => true,
        (value, [] | [b'&', ..] | b"\n" | b"\r\n") => value.contains(&b'%'),
        _ => false,
    }
}

pub fn url_encoded(body: &[u8]) -> Vec<FormField> {
    let field = |text| {
        let (name, value) = match named(text) {
            // Some libraries send a lone value as a name with nothing after it.
            Some((value, [])) if value.contains(&b'%') => (&[][..], value),
            pair => pair.unwrap_or((&[], text)),
        };
        let name = String::from_utf8_lossy(&decode(name)).into();
        FormField { name, value: decode(value).into(), is_file: false }
    };
    cut(body.trim_ascii_end()).into_iter().map(field).filter(|field| !field.is_secret()).collect()
}

/// Cuts at each `&`, except at one that a sender who encoded nothing has left inside a record.
fn cut(body: &[u8]) -> Vec<&[u8]> {
    let last_quote = memchr::memrchr(b'"', body).unwrap_or(0);
    let (mut fields, mut start, mut at) = (Vec::new(), 0, 0);
    let (mut quoted, mut in_record) = (false, false);
    for piece in body.split(|&byte| byte == b'&') {
        let end = at + piece.len();
        let quotes = memchr::memchr_iter(b'"', piece).filter(|&at| !piece[..at].ends_with(b"\\"));
        quoted ^= quotes.count() % 2 == 1;
        in_record |= url::parameters(piece).any(|one| {
            let is_parameter = one.is_secret() || one.is("source") || one.is("precision");
            one.is("data") || (is_raw(piece) && !is_parameter)
        });
        let goes_on = body
            .get(end + 1..)
            .is_some_and(|rest| (quoted && end < last_quote) || (in_record && is_mid_record(rest)));
        at = end + 1;
        if !goes_on {
            fields.extend(Some(&body[start..end]).filter(|field| !field.is_empty()));
            (start, quoted, in_record) = (at, false, false);
        }
    }
    fields
}

/// Whether the text after an `&` is the rest of a record, as in `data=R&D,…`.
fn is_mid_record(rest: &[u8]) -> bool {
    !matches!(encoded_start(rest).1, [] | [b'&' | b'=', ..])
}

/// Whether `text` has what a form encoder would have escaped.
fn is_raw(text: &[u8]) -> bool {
    text.iter().any(|byte| b",;:{}\" \t\r\n".contains(byte))
}

fn decode(value: &[u8]) -> Vec<u8> {
    if !is_raw(value) {
        let spaced: Vec<_> = value.iter().map(|&b| if b == b'+' { b' ' } else { b }).collect();
        percent_decode(&spaced).collect()
    } else if value.iter().any(|byte| b"{}\" \t\r\n".contains(byte)) {
        value.to_vec()
    } else {
        // As in a URL, some senders escape a space or a line end and leave commas and colons.
        percent_decode(value).collect()
    }
}
