//! Source ids, and the directory names that stand for them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Reason;

pub const MAX_BYTES: usize = 80;

/// `%` is escaped too, so no two ids share a name. No id begins with `.` or `_`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub fn parse(field: &[u8]) -> Result<&str, Reason> {
    let id = std::str::from_utf8(field).map_err(|_| Reason::Id)?;
    let forbidden = |c: char| c.is_control() || matches!(c, ',' | ';' | '"' | '\'');
    let valid =
        id.len() <= MAX_BYTES && id.starts_with(char::is_alphanumeric) && !id.contains(forbidden);
    valid.then_some(id).ok_or(Reason::Id)
}

pub fn write_directory(id: &str, out: &mut Vec<u8>) {
    for piece in percent_encode(id.as_bytes(), ESCAPED) {
        out.extend_from_slice(piece.as_bytes());
    }
}
