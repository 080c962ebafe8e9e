//! Writes query results as JSON or CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::{Day, Query, QueryError, QueryResult, StoredRecord, StreamReader};
use crate::layout::Shape;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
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
struct JsonFrame<'a> {
    id: &'a str,
    time: &'a str,
    /// The value is a JSON string, so that no digit changes.
    value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flag: Option<&'a str>,
}

impl StreamReader<'_> {
    pub fn write_sources(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
        format: OutputFormat,
        out: &mut dyn Write,
    ) -> QueryResult<()> {
        let (sources, more) = self.sources(prefix, after, limit)?;
        Ok(match format {
            OutputFormat::Json => write_json(
                out,
                &json!({ "sources": sources, "next": sources.last().filter(|_| more) }),
            ),
            OutputFormat::Csv => write_csv(out, &["id"], sources.iter().map(|id| [id])),
        }?)
    }
}

impl Query<'_> {
    /// Writes nothing until the first record is known, so that an early error is not preceded by
    /// partial output.
    pub fn write_records(&self, format: OutputFormat, out: &mut dyn Write) -> QueryResult<()> {
        let mut first = true;
        self.each(|record| {
            let before = if std::mem::take(&mut first) {
                self.opening(format, Some(&record))
            } else if format == OutputFormat::Json {
                ",\n"
            } else {
                ""
            };
            out.write_all(before.as_bytes())?;
            Ok(self.write_record(&record, format, out)?)
        })?;
        let opening = if first { self.opening(format, None) } else { "" };
        Ok(write!(out, "{opening}{}", if format == OutputFormat::Json { "]\n" } else { "" })?)
    }

    fn opening(&self, format: OutputFormat, first: Option<&StoredRecord>) -> &'static str {
        match (format, self.shape()) {
            (OutputFormat::Json, _) => "[",
            (_, Shape::Frames)
                if self.reader.route.flagged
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
        record: &StoredRecord,
        format: OutputFormat,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (line, time) = (&record.line, || record.moment.to_string());
        match (format, self.shape()) {
            (OutputFormat::Csv, Shape::Frames) => {
                [line.as_bytes(), b"\r\n"].iter().try_for_each(|part| out.write_all(part))
            }
            (OutputFormat::Csv, _) => {
                write!(out, "{},\"{}\"\r\n", time(), inert(line).replace('"', "\"\""))
            }
            (OutputFormat::Json, Shape::Frames) => {
                let (time, value, flag) = record.frame();
                let frame = JsonFrame {
                    id: self.source,
                    time,
                    value: Some(value).filter(|value| !value.is_empty()),
                    flag,
                };
                Ok(serde_json::to_writer(out, &frame)?)
            }
            (OutputFormat::Json, _) => {
                Ok(serde_json::to_writer(out, &json!({ "time": time(), "line": line }))?)
            }
        }
    }

    pub fn write_days(
        &self,
        by: Option<&str>,
        format: OutputFormat,
        out: &mut dyn Write,
    ) -> QueryResult<()> {
        Ok(match (self.shape(), format) {
            (Shape::Frames, _) if by.is_some() => {
                return Err(QueryError::Invalid("by is for streams of events and logs".into()));
            }
            (Shape::Frames, OutputFormat::Json) => write_json(out, &self.days()?),
            (Shape::Frames, OutputFormat::Csv) => {
                write_csv(out, &Day::COLUMNS, self.days()?.iter().map(Day::cells))
            }
            (_, OutputFormat::Json) => write_json(out, &self.counts(by)?),
            (_, OutputFormat::Csv) => {
                let rows = self.counts(by)?.into_iter().map(|row| {
                    [row.day.to_string(), inert(&row.value).into(), row.count.to_string()]
                });
                write_csv(out, &["day", "value", "count"], rows)
            }
        }?)
    }
}
