//! Lines and padding, on bytes.

use std::borrow::Cow;

pub const MAX_LINE_BYTES: usize = 64 << 10;

/// Transcodes what a byte order mark declares to be UTF-16. Other bytes stay as they came, so
/// that a reject keeps its original.
pub fn utf8(body: &[u8]) -> Cow<'_, [u8]> {
    match body {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            Cow::Owned(encoding_rs::UTF_8.decode(body).0.into_owned().into_bytes())
        }
        _ => Cow::Borrowed(body),
    }
}

/// Splits off the first line, which ends at LF, CRLF, CR or the end of `text`.
pub fn line(text: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = text.split_at(memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
    match rest {
        [b'\r', b'\n', rest @ ..] | [_, rest @ ..] => (line, rest),
        [] => (line, rest),
    }
}

pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let first;
        (first, text) = Some(text).filter(|text| !text.is_empty()).map(line)?;
        Some(first)
    })
}

/// Appends `text` without its line ends, which in JSON are only padding.
pub fn flatten(text: &[u8], out: &mut Vec<u8>) {
    lines(text).for_each(|line| out.extend_from_slice(line));
}

/// Drops spaces, tabs, no-break spaces and byte order marks from the front.
#[inline]
pub fn trim_start(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [0xC2, 0xA0, rest @ ..] | [0xEF, 0xBB, 0xBF, rest @ ..] =
        text
    {
        text = rest;
    }
    text
}

#[inline]
pub fn trim(text: &[u8]) -> &[u8] {
    let mut text = trim_start(text);
    while let [rest @ .., b' ' | b'\t'] | [rest @ .., 0xC2, 0xA0] = text {
        text = rest;
    }
    text
}

/// Whether a line holds nothing: a spreadsheet saves an empty row as its separators.
pub fn is_blank(line: &[u8]) -> bool {
    trim(line).iter().all(|byte| matches!(byte, b' ' | b'\t' | b',' | b';' | b'"'))
}

/// Splits off the leading ASCII digits.
#[inline]
pub fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// The number that a run of ASCII digits spells.
#[inline]
pub fn number(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}
