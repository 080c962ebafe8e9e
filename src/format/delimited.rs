//! Delimited text, with columns known by their names in a header or by their numbers.

use super::Context;
use super::mapping::{Fields, Mapping};
use crate::frame::native::field;
use crate::frame::{Reason, text};

/// The separators in order of preference. Comma and space come late, because a field may contain a
/// decimal comma or a space.
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];
/// How far down a header is looked for.
const TITLE_LINES: usize = 100;

pub struct Table {
    /// The column of each of the mapping's fields; `None` if a name was not found.
    columns: Option<Vec<usize>>,
    header: Option<HeaderLine>,
}

struct HeaderLine {
    line: Vec<u8>,
    separator: u8,
    width: usize,
}

fn number(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

fn split<'a>(line: &'a [u8], separator: u8, cells: &mut Vec<&'a [u8]>) {
    cells.clear();
    let mut rest = Some(line);
    while let Some(text) = rest {
        let cell;
        (cell, rest) = field(if separator == b' ' { text::trim(text) } else { text }, separator);
        cells.push(cell);
    }
}

fn width(cells: &[&[u8]]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// The first of the separators that stands outside quotes.
fn guess_separator(line: &[u8]) -> u8 {
    let outside = |separator| {
        text::trim(line).split(|&byte| byte == b'"').step_by(2).any(|part| part.contains(separator))
    };
    SEPARATORS.iter().find(|&separator| outside(separator)).copied().unwrap_or(b',')
}

impl Table {
    /// Takes the header from `context`, or else from the top of `body`. Failing that, `context`
    /// gets the likeliest line, with which a reject can be read once the names are put right.
    pub fn find(mapping: &Mapping, body: &[u8], context: &mut Context) -> Self {
        if let Some(columns) = mapping.fields.iter().map(|field| number(field)).collect() {
            return Self { columns: Some(columns), header: None };
        }
        let top = || {
            text::lines(body).take(TITLE_LINES).filter(|line| line.len() <= text::MAX_LINE_BYTES)
        };
        let known = context.header.take();
        let mut candidates = known.iter().map(String::as_bytes).chain(top());
        if let Some((table, line)) =
            candidates.find_map(|line| Some((Self::headed_by(mapping, line)?, line)))
        {
            context.header = Some(Self::remembered(line));
            return table;
        }
        let mut cells = Vec::new();
        let likeliest = top().min_by_key(|line| {
            split(line, mapping.separator.unwrap_or_else(|| guess_separator(line)), &mut cells);
            // A title has spaces too, so lines with another separator are preferred.
            std::cmp::Reverse((guess_separator(line) != b' ', width(&cells)))
        });
        context.header = known.clone().or(likeliest.map(Self::remembered));
        Self { columns: None, header: None }
    }

    /// The table of which `line` is the header, if it names every column.
    pub fn headed_by(mapping: &Mapping, line: &[u8]) -> Option<Self> {
        let name = mapping.fields.iter().find(|field| number(field).is_none())?;
        let (lower, mut cells) = (String::from_utf8_lossy(line).to_lowercase(), Vec::new());
        lower.find(&name.to_lowercase())?;
        let separators = mapping.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        separators.iter().find_map(|&separator| {
            split(lower.as_bytes(), separator, &mut cells);
            let place = |name: &String| {
                number(name).or_else(|| {
                    cells.iter().position(|cell| *cell == name.to_lowercase().as_bytes())
                })
            };
            let columns = Some(mapping.fields.iter().map(place).collect::<Option<_>>()?);
            Some(Self {
                columns,
                header: Some(HeaderLine {
                    line: text::trim(line).into(),
                    separator,
                    width: width(&cells),
                }),
            })
        })
    }

    /// The header as a `Context` keeps it. It is not trimmed, because a leading tab stands for a
    /// column with no name.
    pub fn remembered(header: &[u8]) -> String {
        String::from_utf8_lossy(header).trim_start_matches('\u{feff}').into()
    }

    /// Fills `fields` from `line`, and gives its separator; `None` for the header itself.
    pub fn pick<'a>(
        &self,
        mapping: &Mapping,
        line: &'a [u8],
        cells: &mut Vec<&'a [u8]>,
        fields: &mut Fields<'a>,
    ) -> Result<Option<u8>, Reason> {
        let (columns, header) =
            (self.columns.as_ref().ok_or(Reason::NoHeader)?, self.header.as_ref());
        if header.is_some_and(|header| header.line == text::trim(line)) {
            return Ok(None);
        }
        let separator = header
            .map(|header| header.separator)
            .or(mapping.separator)
            .unwrap_or_else(|| guess_separator(line));
        split(line, separator, cells);
        // A row that is too long has shifted its columns, and one that is too short may be torn.
        if header.is_some_and(|header| width(cells) > header.width || cells.len() < header.width) {
            return Err(Reason::Columns);
        }
        fields.clear();
        for &column in columns {
            fields.push(Some((*cells.get(column).ok_or(Reason::Columns)?).into()));
        }
        Ok(Some(separator))
    }
}
