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

#[inline]
pub fn is_all_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |all, &byte| all & is_plain(byte))
}

/// No id begins with `.` or `_`, so none leaves the root or takes a name of the gateway's.
pub fn parse(field: &[u8]) -> Result<&str, Reason> {
    let id = std::str::from_utf8(field).map_err(|_| Reason::Id)?;
    let valid = id.len() <= MAX_BYTES && id.starts_with(char::is_alphanumeric) && may_follow(field);
    valid.then_some(id).ok_or(Reason::Id)
}

/// Drops what keeps a spreadsheet from taking an id for a number: `="007"` or `'007`.
#[inline]
pub fn unprotected(field: &[u8]) -> &[u8] {
    match field {
        // Inside a quoted field, the quotes are doubled.
        [b'=', b'"', b'"', id @ .., b'"', b'"']
        | [b'=', b'"', id @ .., b'"']
        | [b'\'', id @ ..] => id,
        _ => field,
    }
}

pub fn is_forbidden(c: char) -> bool {
    c.is_control() || matches!(c, ',' | ';' | '"' | '\'')
}

/// Checks that `id` followed by `suffix` is an id too.
pub fn parse_suffix<'a>(id: &str, suffix: &'a [u8]) -> Result<&'a str, Reason> {
    let fits = id.len() + suffix.len() <= MAX_BYTES && may_follow(suffix);
    std::str::from_utf8(suffix).ok().filter(|_| fits).ok_or(Reason::Id)
}

/// Whether `text` may stand in an id, after its beginning.
#[inline]
pub fn may_follow(text: &[u8]) -> bool {
    is_all_plain(text) || std::str::from_utf8(text).is_ok_and(|text| !text.contains(is_forbidden))
}

pub fn write_directory(id: &[u8], out: &mut Vec<u8>) {
    if is_all_plain(id) {
        return out.extend_from_slice(id);
    }
    for &byte in id {
        match is_plain(byte) {
            true => out.push(byte),
            false => out.extend_from_slice(&percent_encode_byte(byte).as_bytes()[..3]),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_directory_name_stays_under_the_root_and_gives_its_id_back(id in "[a-z0-9é][ -~é]{0,30}") {
            let mut name = Vec::new();
            write_directory(id.as_bytes(), &mut name);
            prop_assert!(!name.contains(&b'/') && !name.contains(&b':') && !b"._".contains(&name[0]));
            prop_assert_eq!(percent_encoding::percent_decode(&name).decode_utf8().unwrap(), id);
        }
    }
}
