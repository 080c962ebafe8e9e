//! Cuts a body into units, and reads each in its stream's format.

use super::mapping::{self, Mapping};
use super::records::Records;
use super::settings::{Kind, StreamSettings};
use super::sink::{Sink, UnitText};
use super::{access_log, delimited, influx, json, query, url};
use crate::frame::reject::Context;
use crate::frame::time::{Clock, Rules, Stamp};
use crate::frame::{Reason, native, text};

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

    /// Its rules on times, for a body that arrived at `now_ms`.
    pub fn clock(&self, now_ms: u64) -> Clock<'_> {
        Clock { rules: &self.rules, now_ms }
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
        clock: &Clock,
        context: &mut Context,
        records: &mut Records,
        sink: &mut impl Sink,
    ) {
        let (body, mapping) = (text::utf8(body), &self.mapping);

        let mut table =
            (self.kind == Kind::Delimited).then(|| delimited::Table::find(mapping, &body, context));
        let mut fields = Vec::new();
        if matches!(self.kind, Kind::Json | Kind::Events) {
            for unit in json::Units::new(&body) {
                records.clear();
                let outcome = unit
                    .value
                    .and_then(|value| self.pointers.pick(value, &mut fields))
                    .and_then(|()| match self.kind {
                        Kind::Events => mapping.event(&fields, unit.text, context, clock, records),
                        _ => mapping.frames(&fields, None, context, clock, records),
                    });
                if !sink.unit(
                    UnitText {
                        line: unit.line,
                        start: unit.end - unit.text.len(),
                        original: unit.text,
                    },
                    context,
                    outcome.map(|()| &*records),
                ) {
                    return;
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
            let (start, line);
            start = body.len() - rest.len();
            (line, rest) = text::line(rest);
            if text::is_blank(line) {
                continue;
            }
            records.clear();
            let public = (self.kind == Kind::Query).then(|| url::without_secrets(line));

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
                (Kind::Influx, _) => influx::read(mapping, line, context, clock, records),
                (Kind::AccessLog, _) => access_log::read(line, false, clock, records),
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
                UnitText { line: number, start, original: public.as_deref().unwrap_or(line) },
                context,
                outcome.map(|()| &*records),
            ) {
                return;
            }
        }
    }
}
