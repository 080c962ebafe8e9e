//! Readings. A number stays text, so that no digit changes.

use super::Reason;
use super::text::digits;

const MISSING: [&[u8]; 8] = [b"", b"null", b"nan", b"n/a", b"#n/a", b"?", b"-", "–".as_bytes()];

/// A decimal number's text; empty if the reading is missing.
#[derive(Clone, Copy)]
pub struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// `field` is already cut from its line, so a comma in it is a decimal comma.
    pub fn parse(field: &'a [u8]) -> Result<Self, Reason> {
        if number_len(field, b".,") == Some(field.len()) {
            Ok(Self(field))
        } else if MISSING.iter().any(|word| field.eq_ignore_ascii_case(word)) {
            Ok(Self(b""))
        } else {
            Err(Reason::Value)
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
    }
}

/// The length of the number that `text` begins with, such as `-12.5` or `.5e+3`. `marks` are the
/// decimal marks that it may have. This is the only grammar of numbers.
#[inline]
pub fn number_len(text: &[u8], marks: &[u8]) -> Option<usize> {
    let (whole, rest) = digits(unsigned(text));
    let (fraction, mut rest) = match rest {
        [mark, rest @ ..] if marks.contains(mark) => digits(rest),
        _ => (&[][..], rest),
    };
    if let [b'e' | b'E', exponent @ ..] = rest
        && let ([_, ..], after) = digits(unsigned(exponent))
    {
        rest = after;
    }
    (whole.len() + fraction.len() > 0).then_some(text.len() - rest.len())
}

#[inline]
fn unsigned(text: &[u8]) -> &[u8] {
    match text {
        [b'+' | b'-', rest @ ..] => rest,
        _ => text,
    }
}
