//! Answers as JSON or CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::{Day, Error, Query, Record, Result, Shelf};
use crate::format::Shape;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Encoding {
    Json,
    Csv,
}

/// Keeps a spreadsheet from running a sender's text as a formula.
fn inert(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.len() > 1 {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

fn csv(out: &mut dyn Write) -> csv::Writer<&mut dyn Write> {
    csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out)
}

fn write_csv<R: IntoIterator<Item: AsRef<[u8]>>>(
    out: &mut dyn Write,
    header: &[&str],
    rows: impl Iterator<Item = R>,
) -> io::Result<()> {
    let mut table = csv(out);
    table.write_record(header)?;
    rows.into_iter().try_for_each(|row| table.write_record(row))?;
    table.flush()
}

fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

#[derive(Serialize)]
struct Frame<'a> {
    id: &'a str,
    time: &'a str,
    /// Text, so that no digit changes.
    value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flag: Option<&'a str>,
}

impl Shelf<'_> {
    pub fn write_sources(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
        encoding: Encoding,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (sources, more) = self.sources(prefix, after, limit)?;
        Ok(match encoding {
            Encoding::Json => write_json(
                out,
                &json!({ "sources": sources, "next": sources.last().filter(|_| more) }),
            ),
            Encoding::Csv => write_csv(out, &["id"], sources.iter().map(|id| [id])),
        }?)
    }
}

impl Query<'_> {
    /// Writes nothing until the first record is known, so that an early error comes alone.
    pub fn write_records(&self, encoding: Encoding, out: &mut dyn Write) -> Result<()> {
        let mut first = true;
        self.each(|record| {
            let before = if std::mem::take(&mut first) {
                self.opening(encoding, Some(&record))
            } else if encoding == Encoding::Json {
                ",\n"
            } else {
                ""
            };
            out.write_all(before.as_bytes())?;
            Ok(self.write_record(&record, encoding, out)?)
        })?;
        let opening = if first { self.opening(encoding, None) } else { "" };
        Ok(write!(out, "{opening}{}", if encoding == Encoding::Json { "]\n" } else { "" })?)
    }

    fn opening(&self, encoding: Encoding, first: Option<&Record>) -> &'static str {
        match (encoding, self.shape()) {
            (Encoding::Json, _) => "[",
            (_, Shape::Frames)
                if self.shelf.route.flagged
                    || first.is_some_and(|record| record.frame().2.is_some()) =>
            {
                "id,time,value,flag\r\n"
            }
            (_, Shape::Frames) => "id,time,value\r\n",
            _ => "time,line\r\n",
        }
    }

    fn write_record(
        &self,
        record: &Record,
        encoding: Encoding,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (line, time) = (&record.line, || record.moment.to_string());
        match (encoding, self.shape()) {
            (Encoding::Csv, Shape::Frames) => {
                [line.as_bytes(), b"\r\n"].iter().try_for_each(|part| out.write_all(part))
            }
            (Encoding::Csv, _) => {
                write!(out, "{},\"{}\"\r\n", time(), inert(line).replace('"', "\"\""))
            }
            (Encoding::Json, Shape::Frames) => {
                let (time, value, flag) = record.frame();
                let frame = Frame {
                    id: self.source,
                    time,
                    value: Some(value).filter(|value| !value.is_empty()),
                    flag,
                };
                Ok(serde_json::to_writer(out, &frame)?)
            }
            (Encoding::Json, _) => {
                Ok(serde_json::to_writer(out, &json!({ "time": time(), "line": line }))?)
            }
        }
    }

    pub fn write_days(
        &self,
        by: Option<&str>,
        encoding: Encoding,
        out: &mut dyn Write,
    ) -> Result<()> {
        Ok(match (self.shape(), encoding) {
            (Shape::Frames, _) if by.is_some() => {
                return Err(Error::Invalid("by is for streams of events and logs".into()));
            }
            (Shape::Frames, Encoding::Json) => write_json(out, &self.days()?),
            (Shape::Frames, Encoding::Csv) => {
                write_csv(out, &Day::COLUMNS, self.days()?.iter().map(Day::cells))
            }
            (_, Encoding::Json) => write_json(out, &self.counts(by)?),
            (_, Encoding::Csv) => {
                let rows = self.counts(by)?.into_iter().map(|row| {
                    [row.day.to_string(), inert(&row.value).into(), row.count.to_string()]
                });
                write_csv(out, &["day", "value", "count"], rows)
            }
        }?)
    }
}
