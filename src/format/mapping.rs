//! Makes records out of fields, wherever a format found them.

use std::borrow::Cow;

use super::checks::check;
use super::fields::{Field, Row};
use super::number::{Number, Shows};
use super::settings::{Kind, StreamSettings};
use super::survey::{BodySurvey, assumed_mark};
use super::timing::{TimeFields, Timing};
use super::url::SECRET_PARAMETERS;
use super::workspace::Workspace;
use crate::frame::context::{Context, DecimalMark};
use crate::frame::time::{Clock, Rules, Stamp};
use crate::frame::{Frame, Reason, id, text};

/// The most columns that a range in `values` may have.
const MAX_RANGE: usize = 5000;

/// Says which field plays each role. `id`, `time` and the other roles are indexes into `fields`.
pub struct Mapping {
    pub fields: Vec<String>,
    pub id: Option<usize>,
    /// If only a date is given, it is here.
    pub time: Option<usize>,
    pub date: Option<usize>,
    pub channel: Option<usize>,
    flag: Option<usize>,
    require: Option<usize>,
    filter: Option<usize>,
    pub values: Vec<MappedValue>,
    /// The names under which findings know the values. A day's intervals count as one column.
    pub columns: Vec<String>,
    pub separator: Option<u8>,
    pub timing: Timing,
    pub settings: StreamSettings,
}

pub struct MappedValue {
    /// Its index in `fields`.
    pub place: usize,
    /// What it adds to the id.
    pub suffix: String,
    naming: Naming,
}

#[derive(PartialEq)]
enum Naming {
    /// The settings say `NAME=FIELD`.
    Given,
    Field,
    /// It is one of a range of columns, and is named by the header.
    Header,
}

/// The columns of `2..49`; `None` if `value` is no range.
fn range(value: &str) -> Option<Result<std::ops::RangeInclusive<usize>, String>> {
    let (first, last) = value.split_once("..")?;
    let (first, last): (usize, usize) =
        (first.trim().parse().ok()?, last.trim().parse().unwrap_or(0));
    let fault = || {
        format!(
            "values: {value} must go from one column's number to a later one's, with at most {MAX_RANGE} columns"
        )
    };
    Some(
        (first >= 1 && (first..first.saturating_add(MAX_RANGE)).contains(&last))
            .then_some(first..=last)
            .ok_or_else(fault),
    )
}

fn mapped_values(
    settings: &StreamSettings,
    mut place: impl FnMut(&str) -> usize,
) -> Result<Vec<MappedValue>, String> {
    let mut values: Vec<MappedValue> = Vec::new();
    for value in &settings.values {
        if let Some(columns) = range(value).filter(|_| settings.kind() == Kind::Delimited) {
            values.extend(columns?.map(|column| MappedValue {
                place: place(&column.to_string()),
                suffix: format!(".{column}"),
                naming: Naming::Header,
            }));
            continue;
        }
        let last_part =
            || value.rsplit('/').next().filter(|_| value.starts_with('/')).unwrap_or(value);
        let (suffix, field, naming) = match value.split_once('=') {
            Some((name, field)) => (format!(".{}", name.trim()), field, Naming::Given),
            None if settings.values.len() == 1 => (String::new(), value.as_str(), Naming::Field),
            None => (format!(".{}", last_part().trim()), value.as_str(), Naming::Field),
        };
        let is_unfit = id::parse(format!("a{suffix}").as_bytes()).is_err()
            || values.iter().any(|other| other.suffix == suffix);
        if is_unfit && settings.interval.is_none() && settings.kind() != Kind::Influx {
            return Err(format!(
                "values: {value} needs a name of its own that fits in an id: NAME={field}"
            ));
        }
        values.push(MappedValue { place: place(field), suffix, naming });
    }
    Ok(values)
}

impl Mapping {
    pub fn new(settings: &StreamSettings, rules: &Rules) -> Result<Self, String> {
        check(settings)?;
        let mut fields: Vec<String> = Vec::new();
        let mut place = |field: &str| {
            fields.iter().position(|known| known == field.trim()).unwrap_or_else(|| {
                fields.push(field.trim().into());
                fields.len() - 1
            })
        };
        let StreamSettings { id, time, date, channel, flag, require, filter, .. } = settings;
        let [id, time, date, channel, flag, require, filter] =
            [id, time, date, channel, flag, require, filter]
                .map(|field| field.as_deref().map(&mut place));
        let values = mapped_values(settings, place)?;
        if let Some(name) = SECRET_PARAMETERS
            .iter()
            .find(|name| fields.iter().any(|field| field.eq_ignore_ascii_case(name)))
            .filter(|_| settings.kind() == Kind::Query)
        {
            return Err(format!(
                "the parameter {name} is for tokens, and is never stored; use another name"
            ));
        }
        let separator = match settings.separator.as_deref().map(str::as_bytes) {
            None => None,
            Some(b"tab" | b"\\t") => Some(b'\t'),
            Some(b"space") => Some(b' '),
            Some(&[byte]) => Some(byte),
            Some(_) => return Err("separator: expected one character, \"tab\" or \"space\"".into()),
        };
        let columns = match settings.interval {
            Some(_) => vec!["*".into()],
            None => values.iter().map(|value| fields[value.place].clone()).collect(),
        };
        Ok(Self {
            fields,
            id,
            time: time.or(date),
            date: date.filter(|_| time.is_some()),
            channel,
            flag,
            require,
            filter: filter.or(id),
            values,
            columns,
            separator,
            timing: Timing::new(settings, rules),
            settings: settings.clone(),
        })
    }

    /// Whether each value's column is a meter, with the column's header as its id.
    pub fn has_column_per_meter(&self, context: &Context) -> bool {
        self.id.is_none()
            && self.settings.source.is_none()
            && context.source.is_none()
            && self.settings.interval.is_none()
            && self.settings.kind() == Kind::Delimited
            && (self.values.len() > 1 || self.values[0].naming == Naming::Header)
    }

    /// Whether the header gives the name of a source, or a part of it.
    pub fn takes_names_from_header(&self, context: &Context) -> bool {
        let has_range = self.values.iter().any(|value| value.naming == Naming::Header);
        self.has_column_per_meter(context) || (has_range && self.settings.interval.is_none())
    }

    #[inline]
    pub fn frames(
        &self,
        row: Row,
        context: &Context,
        clock: &Clock,
        workspace: &mut Workspace,
    ) -> Result<(), Reason> {
        if self.leaves_out(row) {
            return Ok(());
        }
        let mut next = 0;
        let outcome = self.write_frames(row, &mut next, context, clock, workspace);
        // A rejected row's values say as much about their columns as any others.
        for index in next..self.values.len() {
            _ = self.number(row, index, context, &mut workspace.survey);
        }
        outcome
            .and_then(|()| if workspace.records.is_empty() { Err(Reason::NoValue) } else { Ok(()) })
    }

    /// `next` is moved past each value that has been surveyed.
    #[inline]
    fn write_frames(
        &self,
        row: Row,
        next: &mut usize,
        context: &Context,
        clock: &Clock,
        workspace: &mut Workspace,
    ) -> Result<(), Reason> {
        let id = match self.source(row.get(self.id), context) {
            Err(Reason::NoId) if self.has_column_per_meter(context) => None,
            id => Some(id.and_then(not_rounded)?),
        };
        let channel = self.channel.map(|_| channel_suffix(row.get(self.channel))).transpose()?;
        let (channel, mut buffer) = (channel.as_deref().unwrap_or(""), Vec::new());
        let (time, mut intervals) = match self.settings.interval {
            None => {
                let fields = TimeFields { date: row.get(self.date), time: row.get(self.time) };
                let stated =
                    self.timing.read(fields, context, clock, &mut workspace.survey, &mut buffer)?;
                (self.timing.place(stated, (id, channel), context, clock, workspace)?, None)
            }
            Some(length) => {
                let date = row.get(self.time).ok_or(Reason::NoTime)?;
                self.timing.check_order(date, context, &mut workspace.survey)?;
                let midnight = self.timing.day(date, clock.rules)?;
                clock.check(&midnight)?;
                let is_filled = |value: &MappedValue| {
                    row.get(Some(value.place)).is_some_and(|text| !is_missing(text))
                };
                let filled = self.values.iter().rposition(is_filled).map_or(0, |last| last + 1);
                (midnight, Some(self.timing.intervals(midnight, length.0, filled)))
            }
        };
        let flag = check_flag(row.get(self.flag).unwrap_or_default())?;
        for (index, mapped) in self.values.iter().enumerate() {
            *next = index + 1;
            let start =
                intervals.as_mut().map_or(Some(time), |intervals| intervals.next().flatten());
            let Some(number) = self.number(row, index, context, &mut workspace.survey)? else {
                continue;
            };
            let value = number.value()?;
            let Some(time) = start else {
                // Exports fill the hour that spring skips with blanks or zeros.
                let text = row.get(Some(mapped.place)).unwrap_or_default();
                if is_missing(text) || text.iter().all(|byte| b"0.,".contains(byte)) {
                    continue;
                }
                return Err(Reason::Intervals);
            };
            let (id, suffix) = self.name(id, channel, mapped, row)?;
            if id.len() + suffix.len() > id::MAX_BYTES {
                return Err(Reason::Id);
            }
            let frame = Frame { id, time, value };
            workspace.records.value_of_record(&frame, suffix.as_bytes(), flag, intervals.is_none());
        }
        Ok(())
    }

    /// The id of a value's source, and what follows it.
    #[inline]
    fn name<'a>(
        &'a self,
        id: Option<&'a str>,
        channel: &'a str,
        mapped: &'a MappedValue,
        row: Row<'a>,
    ) -> Result<(&'a str, Cow<'a, str>), Reason> {
        let heading = row.names.get(mapped.place).map(|name| name.as_bytes());
        let own: Cow<str> = match (id, &mapped.naming, heading) {
            (None, Naming::Given, _) => {
                return Ok((id::parse(&mapped.suffix.as_bytes()[1..])?, channel.into()));
            }
            (None, ..) => {
                return Ok((
                    id::parse(id::unprotected(heading.ok_or(Reason::NoId)?))?,
                    channel.into(),
                ));
            }
            _ if self.settings.interval.is_some() => "".into(),
            (_, Naming::Header, Some(heading)) => {
                format!(".{}", id::parse_suffix("", heading)?).into()
            }
            _ => mapped.suffix.as_str().into(),
        };
        Ok((
            id.unwrap_or_default(),
            if channel.is_empty() { own } else { [channel, &own].concat().into() },
        ))
    }

    /// Reads the `index`th value, if the record has it.
    #[inline]
    fn number<'a>(
        &self,
        row: Row<'a>,
        index: usize,
        context: &Context,
        survey: &mut BodySurvey,
    ) -> Result<Option<Number<'a>>, Reason> {
        let Some(Field { text, is_number }) = &row.fields[self.values[index].place] else {
            return Ok(None);
        };
        if *is_number {
            return Ok(Some(Number::exact(text)));
        }
        let (mut number, column) = (Number::read(text)?, index.min(self.columns.len() - 1));
        survey.note_value(column, &number, row.separator);
        let (findings, name) = (context.findings.as_deref(), &self.columns[column]);
        if findings.is_some_and(|findings| findings.has_mixed_units(name)) {
            return Err(Reason::Units);
        }
        match (number.shows, self.settings.decimal_comma) {
            (Shows::Mark(DecimalMark::Comma), Some(false)) => return Err(Reason::DecimalMark),
            (Shows::Doubt(_), Some(true)) => number.settle(DecimalMark::Comma)?,
            (Shows::Doubt(_), Some(false)) => number.settle(DecimalMark::Point)?,
            (Shows::Doubt(found), None) => {
                let several = findings.is_some_and(|findings| findings.several);
                let known = findings.and_then(|findings| findings.decimal_mark(name));
                number.settle(known.unwrap_or(assumed_mark(found, row.separator, several)))?;
            }
            _ => {}
        }
        Ok(Some(number))
    }

    pub fn event(
        &self,
        row: Row,
        event: &[u8],
        context: &Context,
        clock: &Clock,
        workspace: &mut Workspace,
    ) -> Result<(), Reason> {
        if !self.leaves_out(row) {
            let (source, mut buffer) = (self.source(row.get(self.id), context)?, Vec::new());
            let fields = TimeFields { date: row.get(self.date), time: row.get(self.time) };
            let (time, _) =
                self.timing.read(fields, context, clock, &mut workspace.survey, &mut buffer)?;
            clock.check(&time)?;
            workspace.records.whole(source, &time, event);
        }
        Ok(())
    }

    #[inline]
    fn leaves_out(&self, row: Row) -> bool {
        let StreamSettings { include, exclude, .. } = &self.settings;
        let text = row.get(self.filter).map(id::unprotected);
        let among = |list: &[String]| list.iter().any(|item| Some(item.as_bytes()) == text);
        self.require.is_some_and(|place| row.fields[place].is_none())
            || among(exclude)
            || !(include.is_empty() || among(include))
    }

    #[inline]
    pub fn source<'a>(
        &'a self,
        field: Option<&'a [u8]>,
        context: &'a Context,
    ) -> Result<&'a str, Reason> {
        let given = self.settings.source.as_ref().or(context.source.as_ref()).map(String::as_bytes);
        id::parse(id::unprotected(text::trim(field.or(given).ok_or(Reason::NoId)?)))
    }

    /// The id and channel of a record whose other fields may be wrong or missing.
    pub fn row_source(&self, row: Row, context: &Context) -> Option<String> {
        let id = self.source(row.get(self.id), context).ok()?;
        Some(id.to_owned() + &channel_suffix(row.get(self.channel)).unwrap_or_default())
    }

    /// The time that a stored event states. It is read alone, because its body's findings are not kept.
    pub fn stated_time<'a>(
        &self,
        row: Row<'a>,
        rules: &Rules,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Stamp<'a>> {
        // Only a record without a time would need the time of receipt.
        let time = row.get(self.time).filter(|time| !time.is_empty())?;
        let fields = TimeFields { date: row.get(self.date), time: Some(time) };
        let (clock, mut survey) = (Clock { rules, now_ms: 0 }, BodySurvey::default());
        Some(self.timing.read(fields, &Context::default(), &clock, &mut survey, buffer).ok()?.0)
    }
}

fn is_missing(text: &[u8]) -> bool {
    !text.iter().any(u8::is_ascii_digit)
}

/// Refuses an id such as `5.414E+17`, which a spreadsheet has made of many meters' ids.
#[inline]
fn not_rounded(id: &str) -> Result<&str, Reason> {
    match id.as_bytes() {
        [b'1'..=b'9', b'.', digits @ .., b'E' | b'e', b'+', b'1'..=b'9', b'0'..=b'9']
            if digits.iter().all(u8::is_ascii_digit) =>
        {
            Err(Reason::RoundedId)
        }
        _ => Ok(id),
    }
}

fn channel_suffix(field: Option<&[u8]>) -> Result<String, Reason> {
    let channel = field.map(text::trim).filter(|channel| !channel.is_empty());
    let channel = channel.and_then(|channel| id::parse_suffix("", id::unprotected(channel)).ok());
    Ok(format!(".{}", channel.ok_or(Reason::Channel)?.replace('\u{a0}', " ")))
}

#[inline]
pub fn check_flag(flag: &[u8]) -> Result<&[u8], Reason> {
    // People open stored files in spreadsheets, so a flag must not look like a formula.
    let is_formula = matches!(flag, [b'=' | b'+' | b'-' | b'@', _, ..]);
    let is_text = || str::from_utf8(flag).is_ok_and(|flag| !flag.contains(id::is_forbidden));
    (flag.is_empty() || (!is_formula && flag.len() <= id::MAX_BYTES && is_text()))
        .then_some(flag)
        .ok_or(Reason::Flag)
}
