//! Cuts JSON into its values, whether they stand alone, in an array or one on each line.

use jiter::{JiterErrorType, JsonErrorType};

use super::fields::Fields;
use super::pointers::Pointers;
use crate::frame::{Reason, text};

/// What a stream takes as a value.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// `NaN` is a missing value, as Python writes it. An event is stored whole, so it may have none.
    pub allows_nan: bool,
    /// An array is a record, unless it begins with another array or an object.
    pub has_tuples: bool,
    /// A value holds many records, so it may be as long as the body.
    pub has_documents: bool,
}

/// One JSON value, or the rest of a line on which no valid value begins.
pub struct Unit<'a> {
    pub line: u64,
    pub text: &'a [u8],
    pub validity: Result<(), Reason>,
    /// Where in the body it begins.
    pub start: usize,
    /// An array has ended since the last unit.
    pub follows_array: bool,
}

pub struct Units<'a> {
    body: &'a [u8],
    dialect: Dialect,
    at: usize,
    line: u64,
    /// Once a torn value is seen, each later value must end on its own line, and this is that
    /// line's end. Searching the rest of the body every time would be quadratic.
    line_end: Option<usize>,
}

impl<'a> Units<'a> {
    pub fn new(body: &'a [u8], dialect: Dialect) -> Self {
        Self { body, dialect, at: 0, line: 1, line_end: None }
    }

    /// What follows, from the next value on, and whether an array ends before it. An array's brackets
    /// and commas only separate, so any piece of one can be read by itself.
    #[inline]
    fn rest(&mut self) -> (&'a [u8], bool) {
        let (mut rest, mut follows_array) = (text::trim_start(&self.body[self.at..]), false);
        while let [byte @ (b'\n' | b'\r' | b'[' | b']' | b','), after @ ..] = rest {
            if *byte == b'['
                && self.dialect.has_tuples
                && !matches!(after.trim_ascii_start(), [b'[' | b'{' | b']', ..])
            {
                break;
            }
            self.line += u64::from(*byte == b'\n');
            follows_array |= *byte == b']';
            rest = text::trim_start(after);
        }
        self.at = self.body.len() - rest.len();
        (rest, follows_array)
    }

    /// The next unit. What it has at `pointers` goes into `fields`, which are all cleared first.
    #[inline]
    pub fn next(&mut self, pointers: &Pointers, fields: &mut Fields<'a>) -> Option<Unit<'a>> {
        let (rest, follows_array) = Some(self.rest()).filter(|(rest, _)| !rest.is_empty())?;
        let start = self.at;
        let reach = match &mut self.line_end {
            None => rest,
            Some(end) => {
                if *end <= start {
                    *end = start + text::line(rest).0.len();
                }
                &self.body[start..*end]
            }
        };
        fields.fill(None);
        let (text, validity) = match pointers.pick(reach, self.dialect.allows_nan, fields) {
            Ok(len) if len > text::MAX_LINE_BYTES && !self.dialect.has_documents => {
                (&rest[..len], Err(Reason::TooLong))
            }
            Ok(len) if matches!(rest[0], b'{' | b'[') => {
                (&rest[..len], str::from_utf8(&rest[..len]).map(drop).map_err(|_| Reason::Json))
            }
            // An array's `null` or number.
            Ok(len) if matches!(rest.get(len), Some(b',' | b']')) => {
                (&rest[..len], Err(Reason::Json))
            }
            _ => {
                let broken = balanced(reach).unwrap_or_else(|| {
                    self.line_end = Some(0);
                    text::line(rest).0
                });
                (broken, Err(Reason::Json))
            }
        };
        let line = self.line;
        self.line += memchr::memchr_iter(b'\n', text).count() as u64;
        self.at = start + text.len();
        Some(Unit { line, text, validity, start, follows_array })
    }
}

/// How much of `text` is whole values. A broken value counts, unless it may be just the beginning of
/// a valid one.
pub fn whole_len(text: &[u8], dialect: Dialect) -> usize {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    let (mut units, none, mut len) = (Units::new(text, dialect), Pointers::default(), 0);
    let is_cut_off = |rest| {
        none.pick(rest, dialect.allows_nan, &mut Vec::new()).is_err_and(|error| {
            matches!(
                error.error_type,
                JiterErrorType::JsonError(
                    EofWhileParsingList
                        | EofWhileParsingObject
                        | EofWhileParsingString
                        | EofWhileParsingValue
                )
            )
        })
    };
    while let Some(unit) = units.next(&none, &mut Vec::new()) {
        let end = unit.start + unit.text.len();
        if unit.validity.is_err() && (end == text.len() || is_cut_off(&text[unit.start..])) {
            break;
        }
        len = end;
    }
    len
}

/// Finds the end of an invalid object by its closing brace, so that a fault in it does not cost the
/// objects around it. If a line begins with a brace first, that is another object and this one is
/// torn, so the result is `None`.
fn balanced(text: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    text.first().filter(|&&byte| byte == b'{')?;
    for (at, &byte) in text.iter().enumerate().take(text::MAX_LINE_BYTES) {
        match byte {
            b'\n' if quoted || text.get(at + 1) == Some(&b'{') => break,
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b'{' if !quoted => depth += 1,
            b'}' if !quoted && depth == 1 => return Some(&text[..=at]),
            b'}' if !quoted => depth -= 1,
            _ => {}
        }
    }
    None
}
