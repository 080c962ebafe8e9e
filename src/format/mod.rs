//! Reads a body in any format into the lines to store. The gateway, `send` and replay all use this.
//! No I/O.

mod access_log;
mod delimited;
mod influx;
pub mod json;
mod likeness;
mod mapping;
mod query;
mod records;
mod settings;
pub mod template;

pub use self::access_log::Hit;
use self::likeness::Likeness;
pub use self::likeness::Patience;
use self::mapping::Mapping;
pub use self::query::{SECRET_PARAMETERS, parameter};
pub use self::records::Records;
pub use self::settings::{Kind, Shape, StreamSettings};
pub use crate::frame::reject::Context;
use crate::frame::time::{Clock, Rules, Stamp};
use crate::frame::{Reason, native, text};

/// Takes each unit of a body: a line, or a JSON value. A unit is stored whole or not at all.
pub trait Sink {
    /// No records means that the unit is left out on purpose. Returning `false` ends the reading.
    fn unit(
        &mut self,
        line: u64,
        original: &[u8],
        context: &Context,
        outcome: Result<&Records, Reason>,
    ) -> bool;

    /// The units that follow have another context than those so far.
    fn context_ends(&mut self, _context: &Context) {}

    /// May take a frame, without its line end, of the same day as the last unit's only one. It
    /// begins with its id, which with a value's name is its source, and needs no escaping.
    fn take_sibling(&mut self, _frame: &[u8], _id_len: usize, _source_len: usize) -> bool {
        false
    }

    /// May take native lines off the front of `text` by a faster way, and says how many.
    fn take_clean(&mut self, _text: &mut &[u8]) -> u64 {
        0
    }
}

pub struct Format {
    pub kind: Kind,
    pub rules: Rules,
    mapping: Mapping,
    pointers: json::Pointers,
}

impl Format {
    /// `rules` apply where the settings have none of their own.
    pub fn new(settings: &StreamSettings, rules: Rules) -> Result<Self, String> {
        let zone = settings.timezone.unwrap_or(rules.zone);
        let rules =
            Rules { zone, date_order: settings.date_order.unwrap_or(rules.date_order), ..rules };
        let (kind, mapping) = (settings.kind(), Mapping::new(settings)?);
        let by_pointer = matches!(kind, Kind::Json | Kind::Events);
        let pointers = json::Pointers::new(if by_pointer { &mapping.fields } else { &[] })?;
        Ok(Self { kind, rules, mapping, pointers })
    }

    /// The time that a stored event states, if it states one.
    pub fn event_time<'a, 'b: 'a>(
        &self,
        event: &'b str,
        fields: &'a mut mapping::Fields<'b>,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Stamp<'a>> {
        self.pointers.pick(event, fields).ok()?;
        self.mapping.stated_time(fields, &self.rules, buffer)
    }

    /// `records` is only a buffer. The header that is found is left in `context`.
    pub fn read(
        &self,
        body: &[u8],
        now_ms: u64,
        context: &mut Context,
        records: &mut Records,
        sink: &mut impl Sink,
    ) {
        let (body, mapping) = (text::utf8(body), &self.mapping);
        let clock = &Clock { rules: &self.rules, now_ms };
        let mut table =
            (self.kind == Kind::Delimited).then(|| delimited::Table::find(mapping, &body, context));
        let (mut fields, mut patience, mut buffer) = (Vec::new(), Patience::default(), Vec::new());
        if matches!(self.kind, Kind::Json | Kind::Events) {
            let mut units = json::Units::new(&body);
            while let Some(unit) = units.next() {
                records.clear();
                let outcome = unit
                    .value
                    .and_then(|value| self.pointers.pick(value, &mut fields))
                    .and_then(|()| match self.kind {
                        Kind::Events => mapping.event(&fields, unit.text, context, clock, records),
                        _ => mapping.frames(&fields, None, context, clock, records),
                    });
                if !sink.unit(unit.line, unit.text, context, outcome.map(|()| &*records)) {
                    return;
                }
                if outcome.is_ok()
                    && !units.rest().is_empty()
                    && patience.worth_trying()
                    && !unit.text.contains(&b'\n')
                    && let Some(parts) = mapping.parts(unit.text, &fields)
                    && let Some(likeness) = Likeness::of(unit.text, &parts, records, clock)
                {
                    while let Some(rest) =
                        likeness.take(units.rest(), |rest| Some(rest), &mut buffer, sink)
                    {
                        units.skip_to(rest);
                        patience.reward();
                    }
                }
            }
            return;
        }
        let (mut rest, mut number, mut cells) = (&body[..], 0, Vec::new());
        loop {
            number += sink.take_clean(&mut rest) + 1;
            if rest.is_empty() {
                return;
            }
            let line;
            (line, rest) = text::line(rest);
            if text::is_blank(line) {
                continue;
            }
            records.clear();
            let public = (self.kind == Kind::Query).then(|| query::without_secrets(line));
            let mut parts = None;
            let mut outcome = match (self.kind, &table) {
                _ if line.len() > text::MAX_LINE_BYTES => Err(Reason::TooLong),
                (_, Some(table)) => {
                    table.pick(mapping, line, &mut cells, &mut fields).and_then(|separator| {
                        separator.map_or(Ok(()), |separator| {
                            mapping.frames(&fields, Some(separator), context, clock, records)
                        })
                    })
                }
                (Kind::Query, _) => {
                    query::pick(mapping, line, &mut fields);
                    mapping.frames(&fields, None, context, clock, records)
                }
                (Kind::Influx, _) => {
                    influx::read(mapping, line, context, clock, records).map(|found| parts = found)
                }
                (Kind::AccessLog, _) => access_log::read(line, clock, records),
                _ => native::parse(line, clock).map(|frame| records.frame(&frame)),
            };
            // Files that were joined may have their columns in different orders.
            if outcome.is_err()
                && table.is_some()
                && line.len() <= text::MAX_LINE_BYTES
                && let Some(next) = delimited::Table::headed_by(mapping, line)
            {
                sink.context_ends(context);
                (table, context.header, outcome) =
                    (Some(next), Some(delimited::Table::remembered(line)), Ok(()));
                records.clear();
            }
            if !sink.unit(
                number,
                public.as_deref().unwrap_or(line),
                context,
                outcome.map(|()| &*records),
            ) {
                return;
            }
            if let Some(parts) = parts.filter(|_| !rest.is_empty() && patience.worth_trying())
                && let Some(likeness) = Likeness::of(line, &parts, records, clock)
            {
                while let Some(after) = likeness.take(rest, skip_line_end, &mut buffer, sink) {
                    (rest, number) = (after, number + 1);
                    patience.reward();
                }
            }
        }
    }
}

fn skip_line_end(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"\n").or_else(|| text.strip_prefix(b"\r\n"))
}

#[cfg(test)]
mod tests;
