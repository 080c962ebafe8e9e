//! Source ids, and the directory names that stand for them.

use percent_encoding::percent_encode_byte;

use super::Reason;

pub const MAX_BYTES: usize = 80;

const PLAIN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
        byte += 1;
    }
    table
};

/// Whether a byte stands for itself in a directory name. `%` does not, so no two ids share a name.
#[inline]
pub fn is_plain(byte: u8) -> bool {
    PLAIN[usize::from(byte)]
}

/// No id begins with `.` or `_`, so none leaves the root or takes a name of the gateway's.
pub fn parse(field: &[u8]) -> Result<&str, Reason> {
    let id = std::str::from_utf8(field).map_err(|_| Reason::Id)?;
    let forbidden = |c: char| c.is_control() || matches!(c, ',' | ';' | '"' | '\'');
    let valid = id.len() <= MAX_BYTES
        && id.starts_with(char::is_alphanumeric)
        && (field.iter().all(|&byte| is_plain(byte)) || !id.contains(forbidden));
    valid.then_some(id).ok_or(Reason::Id)
}

pub fn write_directory(id: &str, out: &mut Vec<u8>) {
    out.reserve(3 * id.len());
    for byte in id.bytes() {
        match is_plain(byte) {
            true => out.push(byte),
            false => out.extend_from_slice(&percent_encode_byte(byte).as_bytes()[..3]),
        }
    }
}
