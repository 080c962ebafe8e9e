//! A number as people write it: with either decimal mark, grouped digits and a unit.

use std::borrow::Cow;

use crate::frame::context::DecimalMark;
use crate::frame::value::{Value, number_len};
use crate::frame::{Reason, text};

/// Any other word after a number may change its meaning, as `k` or `est` does.
const UNITS: &str = "w wh va vah var varh v a hz j cal pa bar l l/h l/min l/s m3 m³ m3/h m³/h \
                     ft3 cf ccf gal therm therms btu °c °f % ppm lx";
const GROUP_MARKS: [&str; 7] = [".", ",", " ", "'", "\u{a0}", "\u{202f}", "’"];

/// What a number shows of its column's decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Shows {
    Nothing,
    /// It has so many digits, and no mark.
    Digits(usize),
    Mark(DecimalMark),
    /// It has this mark before three digits, as `1.234` does.
    Doubt(DecimalMark),
}

pub struct Number<'a> {
    /// With at most one mark. It may be a word for a missing value.
    text: Cow<'a, [u8]>,
    pub shows: Shows,
    pub unit: &'a [u8],
}

fn mark(byte: u8) -> DecimalMark {
    if byte == b',' { DecimalMark::Comma } else { DecimalMark::Point }
}

impl<'a> Number<'a> {
    #[inline]
    pub fn read(field: &'a [u8]) -> Result<Self, Reason> {
        Self::plain(field).or_else(|| Self::dressed(text::trim(field))).ok_or(Reason::Value)
    }

    pub fn exact(text: &'a [u8]) -> Self {
        Self { text: text.into(), shows: Shows::Nothing, unit: b"" }
    }

    #[inline]
    pub fn plain(field: &'a [u8]) -> Option<Self> {
        number_len(field, b".,").filter(|&len| len == field.len())?;
        let shows = match text::digits(&field[usize::from(matches!(field[0], b'+' | b'-'))..]) {
            (whole, []) => Shows::Digits(whole.len()),
            (whole @ [b'1'..=b'9', ..], &[byte @ (b'.' | b','), a, b, c])
                if whole.len() <= 3 && [a, b, c].iter().all(u8::is_ascii_digit) =>
            {
                Shows::Doubt(mark(byte))
            }
            (_, &[byte @ (b'.' | b','), ..]) => Shows::Mark(mark(byte)),
            _ => Shows::Nothing,
        };
        Some(Self { shows, ..Self::exact(field) })
    }

    #[cold]
    fn dressed(field: &'a [u8]) -> Option<Self> {
        match field {
            b"true" => return Some(Self::exact(b"1")),
            b"false" => return Some(Self::exact(b"0")),
            // A formula that is only a number has a decimal point in every language.
            [b'=', number @ ..] if number_len(number, b".") == Some(number.len()) => {
                return Some(Self::exact(number));
            }
            _ => {}
        }
        if let Some(number) = Self::plain(field) {
            return Some(number);
        } else if Value::parse(field).is_ok() {
            return Some(Self::exact(field));
        }
        let field = str::from_utf8(field).ok()?;
        if let Some(unsigned) =
            field.strip_prefix('−').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            let number = Self::dressed(unsigned.as_bytes())?;
            return Some(Self { text: [b"-", &*number.text].concat().into(), ..number });
        }
        let unit_at = field.find(|c: char| c.is_alphabetic() || "°%".contains(c));
        let (digits, unit) = field.split_at(unit_at.unwrap_or(field.len()));
        let digits = digits.trim_end();
        let number = Self::plain(digits.as_bytes()).or_else(|| Self::grouped(digits))?;
        (unit.is_empty() || is_unit(unit)).then_some(Self { unit: unit.as_bytes(), ..number })
    }

    /// Reads `1.234,5`, `1 234` or `1,23,456`.
    fn grouped(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let after_digits = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        let group_mark = GROUP_MARKS.into_iter().find(|mark| after_digits.starts_with(mark))?;
        let is_decimal_mark = |c: char| ".,".contains(c) && !group_mark.contains(c);
        let (whole, fraction) =
            unsigned.split_at(unsigned.find(is_decimal_mark).unwrap_or(unsigned.len()));
        let groups: Vec<_> = whole.split(group_mark).collect();
        let [first, middle @ .., last] = &groups[..] else { return None };
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle
                .iter()
                .all(|group| group.len() == 3 || (group.len() == 2 && group_mark == ","))
            && last.len() == 3;
        let shows = match (fraction.as_bytes(), group_mark) {
            (&[byte, ..], _) => Shows::Mark(mark(byte)),
            (_, ".") => Shows::Mark(DecimalMark::Comma),
            (_, ",") => Shows::Mark(DecimalMark::Point),
            _ => Shows::Nothing,
        };
        let text = [&text[..text.len() - unsigned.len()], &groups.concat(), fraction].concat();
        let is_number = number_len(text.as_bytes(), b".,") == Some(text.len());
        (is_grouped && is_number).then(|| Self { text: text.into_bytes().into(), shows, unit: b"" })
    }

    /// Takes a mark that is in doubt as its column's decimal mark says.
    pub fn settle(&mut self, decimal: DecimalMark) -> Result<(), Reason> {
        match self.shows {
            Shows::Doubt(_) if decimal == DecimalMark::Unknown => return Err(Reason::DecimalMark),
            Shows::Doubt(found) if found != decimal => {
                self.text.to_mut().retain(|byte| !b".,".contains(byte));
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub fn value(&self) -> Result<Value<'_>, Reason> {
        Value::parse(&self.text)
    }
}

pub fn is_unit(word: &str) -> bool {
    let word = word.to_lowercase();
    let unprefixed = word.strip_prefix(['k', 'm', 'g', 'h']);
    UNITS.split(' ').any(|unit| unit == word || Some(unit) == unprefixed)
}

/// Letter case matters only where it tells mega from milli.
pub fn is_same_unit(one: &[u8], other: &[u8]) -> bool {
    one.eq_ignore_ascii_case(other) && (one[0] == other[0] || !one[0].eq_ignore_ascii_case(&b'm'))
}
