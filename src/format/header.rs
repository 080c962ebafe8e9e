//! The cells of a delimited line, and the columns that a header gives to a mapping's fields.

use super::mapping::Mapping;
use super::number::is_unit;
use crate::frame::native::field;
use crate::frame::{Reason, text};

/// The separators in order of preference. Comma and space come late, because a field may contain a
/// decimal comma or a space.
pub const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];

const NO_SEPARATOR: u8 = u8::MAX;
/// Each byte's place in `SEPARATORS`.
const RANKS: [u8; 256] = {
    let (mut ranks, mut rank) = ([NO_SEPARATOR; 256], 0);
    while rank < SEPARATORS.len() {
        ranks[SEPARATORS[rank] as usize] = rank as u8;
        rank += 1;
    }
    ranks
};

/// The column of a field that is given by its number.
pub fn numbered(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

pub fn split<'a>(line: &'a [u8], separator: u8, cells: &mut Vec<&'a [u8]>) {
    cells.clear();
    let mut rest = Some(line);
    while let Some(text) = rest {
        let cell;
        (cell, rest) = field(if separator == b' ' { text::trim(text) } else { text }, separator);
        cells.push(cell);
    }
}

/// The number of cells, without the empty ones at the end.
pub fn width(cells: &[&[u8]]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// The setting, or else the first of the separators that stands outside quotes.
pub fn separator_of(mapping: &Mapping, line: &[u8]) -> u8 {
    mapping.separator.unwrap_or_else(|| {
        let (mut best, mut is_quoted) = (NO_SEPARATOR, false);
        for &byte in text::trim(line) {
            is_quoted ^= byte == b'"';
            best = best.min(if is_quoted { NO_SEPARATOR } else { RANKS[usize::from(byte)] });
        }
        SEPARATORS.get(usize::from(best)).copied().unwrap_or(b',')
    })
}

/// Whether a cell begins like a number, a date or a time.
pub fn is_data(cell: &[u8]) -> bool {
    matches!(cell, [b'0'..=b'9', ..] | [b'+' | b'-' | b'.' | b',' | b'=', b'0'..=b'9', ..])
}

/// Whether a cell gives the unit of its column, as `kWh` or `[m³]` does below the header.
pub fn is_unit_cell(cell: &[u8]) -> bool {
    matches!(cell, [b'(', .., b')'] | [b'[', .., b']']) || str::from_utf8(cell).is_ok_and(is_unit)
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

pub struct HeaderLine {
    /// Without its padding.
    pub line: Vec<u8>,
    pub separator: u8,
    pub names: Vec<String>,
}

impl HeaderLine {
    pub fn new(line: &[u8], separator: u8) -> Self {
        let mut cells = Vec::new();
        split(line, separator, &mut cells);
        // A name that a spreadsheet has wrapped is the same name.
        let name = |cell: &&[u8]| {
            String::from_utf8_lossy(cell)
                .replace("\r\n", " ")
                .replace(['\r', '\n'], " ")
                .replace("\"\"", "\"")
        };
        let names = cells[..width(&cells)].iter().map(name).collect();
        Self { line: text::trim(line).into(), separator, names }
    }

    /// Reads `line` as a header, if it has every name that the mapping asks for.
    pub fn naming_all(mapping: &Mapping, line: &[u8]) -> Option<Self> {
        let names = || mapping.fields.iter().filter(|field| numbered(field).is_none());
        let word = names().next()?.split([' ', '"']).next()?.to_lowercase();
        String::from_utf8_lossy(line).to_lowercase().find(&word)?;
        let separators = mapping.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let mut headers = separators.iter().map(|&separator| Self::new(line, separator));
        headers.find(|header| names().all(|name| header.has(name)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| is_same_name(known, name))
    }

    /// The columns that are called `name`. Letter case matters only where it tells them apart.
    pub fn columns_called(&self, name: &str) -> Vec<usize> {
        let matching = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|&column| is_match(&self.names[column])).collect()
        };
        Some(matching(&|known| known == name))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| matching(&|known| is_same_name(known, name)))
    }

    /// The column of each of the mapping's fields. A number counts in the header `first`, if this one
    /// came later, and its column is found here by the name that it had there.
    pub fn columns(&self, mapping: &Mapping, first: Option<&Self>) -> Result<Vec<usize>, Reason> {
        let by_name = |name: &str| match self.columns_called(name)[..] {
            [] => Err(Reason::NoHeader),
            [column] => Ok(column),
            _ => Err(Reason::SameName),
        };
        let column = |field: &String| {
            let Some(column) = numbered(field) else { return by_name(field) };
            let Some((first, was)) =
                first.and_then(|first| Some((first, first.names.get(column)?)))
            else {
                return Ok(column);
            };
            match self.names.get(column) {
                Some(now) if is_same_name(now, was) || !(self.has(was) || first.has(now)) => {
                    Ok(column)
                }
                _ => by_name(was),
            }
        };
        mapping.fields.iter().map(column).collect()
    }

    /// Whether `other` is a header too, to judge by the names that the two share.
    pub fn is_like(&self, other: &Self) -> bool {
        let shared = other.names.iter().filter(|name| !name.is_empty() && self.has(name)).count();
        let has_data = other.names.iter().any(|name| is_data(name.as_bytes()) && !self.has(name));
        let is_full = other.names.len() > 1 && other.names.iter().all(|name| !name.is_empty());
        !has_data && (shared > 1 || (shared == 1 && is_full))
    }
}
