//! Readings. A number stays text, so that no digit changes.

use super::Reason;

const MISSING: [&[u8]; 5] = [b"", b"null", b"nan", b"n/a", b"?"];

/// A decimal number's text; empty if the reading is missing.
#[derive(Clone, Copy)]
pub struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// `field` is already cut from its line, so a comma in it is a decimal comma.
    pub fn parse(field: &'a [u8]) -> Result<Self, Reason> {
        if is_number(field) {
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

fn is_number(text: &[u8]) -> bool {
    let (whole, rest) = super::text::digits(unsigned(text));
    let (fraction, rest) = match rest {
        [b'.' | b',', rest @ ..] => super::text::digits(rest),
        _ => (&[][..], rest),
    };
    let ends_well = match rest {
        [] => true,
        [b'e' | b'E', exponent @ ..] => {
            matches!(super::text::digits(unsigned(exponent)), ([_, ..], []))
        }
        _ => false,
    };
    ends_well && whole.len() + fraction.len() > 0
}

fn unsigned(text: &[u8]) -> &[u8] {
    match text {
        [b'+' | b'-', rest @ ..] => rest,
        _ => text,
    }
}
