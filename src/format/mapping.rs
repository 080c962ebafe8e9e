//! Makes records out of fields, wherever a format found them.

use std::borrow::Cow;

use super::url::SECRET_PARAMETERS;
use super::{Context, Kind, Records, StreamSettings};
use crate::frame::time::{Clock, Rules, Stamp};
use crate::frame::value::Value;
use crate::frame::{Frame, Reason, id, text};

/// What a record has at each of a mapping's `fields`.
pub type Fields<'a> = Vec<Option<Cow<'a, [u8]>>>;

/// Says which field plays each role. `id`, `time` and the other roles are indexes into `fields`.
pub struct Mapping {
    pub fields: Vec<String>,
    pub id: Option<usize>,
    pub time: Option<usize>,
    date: Option<usize>,
    flag: Option<usize>,
    require: Option<usize>,
    filter: Option<usize>,
    /// Each value's index in `fields`, and the suffix that it adds to the id.
    pub values: Vec<(usize, String)>,
    pub separator: Option<u8>,
    settings: StreamSettings,
}

impl Mapping {
    pub fn new(settings: &StreamSettings) -> Result<Self, String> {
        check(settings)?;
        let mut fields: Vec<String> = Vec::new();
        let mut place = |field: &str| {
            fields.iter().position(|known| known == field.trim()).unwrap_or_else(|| {
                fields.push(field.trim().into());
                fields.len() - 1
            })
        };
        let StreamSettings { id, time, date, flag, require, filter, .. } = settings;
        let [id, time, date, flag, require, filter] =
            [id, time, date, flag, require, filter].map(|field| field.as_deref().map(&mut place));
        let mut values: Vec<(usize, String)> = Vec::new();
        for value in &settings.values {
            let last_part =
                || value.rsplit('/').next().filter(|_| value.starts_with('/')).unwrap_or(value);
            let (suffix, field) = match value.split_once('=') {
                Some((name, field)) => (format!(".{}", name.trim()), field),
                None if settings.values.len() == 1 => (String::new(), value.as_str()),
                None => (format!(".{}", last_part().trim()), value.as_str()),
            };
            if id::parse(format!("a{suffix}").as_bytes()).is_err()
                || values.iter().any(|(_, other)| *other == suffix)
            {
                return Err(format!(
                    "values: {value} needs a name of its own that fits in an id: NAME={field}"
                ));
            }
            values.push((place(field), suffix));
        }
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
        Ok(Self {
            fields,
            id,
            time,
            date,
            flag,
            require,
            filter: filter.or(id),
            values,
            separator,
            settings: settings.clone(),
        })
    }

    /// `separator` is that of a delimited line.
    pub fn frames(
        &self,
        fields: &Fields,
        separator: Option<u8>,
        context: &Context,
        clock: &Clock,
        records: &mut Records,
    ) -> Result<(), Reason> {
        let get = |place: Option<usize>| fields[place?].as_deref();
        if self.leaves_out(fields) {
            return Ok(());
        }
        let (id, mut buffer) = (self.source(get(self.id), context)?, Vec::new());
        let time = self.stamp(get(self.date), get(self.time), clock, &mut buffer)?;
        let flag = get(self.flag).unwrap_or_default();
        // People open stored files in spreadsheets, so a flag must not look like a formula.
        let formula = matches!(flag, [b'=' | b'+' | b'-' | b'@', _, ..]);
        if formula
            || flag.len() > id::MAX_BYTES
            || !str::from_utf8(flag).is_ok_and(|flag| !flag.contains(id::is_forbidden))
        {
            return Err(Reason::Flag);
        }
        for (place, suffix) in &self.values {
            let Some(value) = get(Some(*place)) else { continue };
            if id.len() + suffix.len() > id::MAX_BYTES {
                return Err(Reason::Id);
            }
            records.named_frame(
                &Frame { id, time, value: self.value(value, separator)? },
                suffix,
                flag,
            );
        }
        records.device().map(drop).ok_or(Reason::NoValue)
    }

    pub fn event(
        &self,
        fields: &Fields,
        event: &[u8],
        context: &Context,
        clock: &Clock,
        records: &mut Records,
    ) -> Result<(), Reason> {
        let get = |place: Option<usize>| fields[place?].as_deref();
        if !self.leaves_out(fields) {
            let (source, mut buffer) = (self.source(get(self.id), context)?, Vec::new());
            records.whole(
                source,
                &self.stamp(get(self.date), get(self.time), clock, &mut buffer)?,
                event,
            );
        }
        Ok(())
    }

    fn leaves_out(&self, fields: &Fields) -> bool {
        let StreamSettings { include, exclude, .. } = &self.settings;
        let text = self.filter.and_then(|place| fields[place].as_deref());
        let among = |list: &[String]| list.iter().any(|item| Some(item.as_bytes()) == text);
        self.require.is_some_and(|place| fields[place].is_none())
            || among(exclude)
            || !(include.is_empty() || among(include))
    }

    pub fn source<'a>(
        &'a self,
        field: Option<&'a [u8]>,
        context: &'a Context,
    ) -> Result<&'a str, Reason> {
        let given = self.settings.source.as_ref().or(context.source.as_ref()).map(String::as_bytes);
        id::parse(text::trim(field.or(given).ok_or(Reason::NoId)?))
    }

    pub fn stated_time<'a>(
        &self,
        fields: &'a Fields,
        rules: &Rules,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Stamp<'a>> {
        let get = |place: Option<usize>| fields[place?].as_deref();
        self.parse_time(get(self.date), get(self.time)?, rules, buffer).ok()
    }

    fn stamp<'a>(
        &self,
        date: Option<&[u8]>,
        time: Option<&'a [u8]>,
        clock: &Clock,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Stamp<'a>, Reason> {
        let stamp = match time.filter(|time| !time.is_empty()) {
            Some(time) => self.parse_time(date, time, clock.rules, buffer)?,
            None if self.settings.receipt_time => clock.now(buffer),
            None => return Err(Reason::NoTime),
        };
        clock.check(&stamp).map(|()| stamp)
    }

    fn parse_time<'a>(
        &self,
        date: Option<&[u8]>,
        time: &'a [u8],
        rules: &Rules,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Stamp<'a>, Reason> {
        let format = self.settings.time_format.as_deref();
        if self.settings.hour_ending {
            let hour = text::trim(time).strip_suffix(b":00").unwrap_or(time);
            // A spreadsheet may have turned the hour `1` into `1.0`.
            let hour = str::from_utf8(hour).ok().and_then(|hour| hour.parse::<f32>().ok());
            let hour = hour.filter(|hour| hour.fract() == 0.0).ok_or(Reason::Hour)? as u8;
            let date = date.ok_or(Reason::NoTime)?;
            let midnight = match format {
                Some(format) => Stamp::parse_as(date, format, buffer)?,
                None => Stamp::parse_day(date, rules)?,
            };
            return midnight.start_of_hour(hour, rules.zone).ok_or(Reason::Hour);
        }
        match (date, format) {
            (None, None) => Stamp::parse(time, rules),
            (None, Some(format)) => Stamp::parse_as(time, format, buffer),
            (Some(date), Some(format)) => {
                Stamp::parse_as(&[date, time].join(&b' '), format, buffer)
            }
            (Some(date), None) => {
                [date, b" ", time].iter().for_each(|part| buffer.extend_from_slice(part));
                Stamp::parse(buffer, rules)
            }
        }
    }

    /// Parses a value, and rejects one such as `1,234` whose mark may group thousands. By default,
    /// a comma is taken as decimal where semicolons separate the fields.
    fn value<'a>(&self, field: &'a [u8], separator: Option<u8>) -> Result<Value<'a>, Reason> {
        let could_group = |mark: u8| {
            let digits = field.strip_prefix(b"-").or(field.strip_prefix(b"+")).unwrap_or(field);
            matches!(text::digits(digits), (whole @ [b'1'..=b'9', ..], [found, _, _, _]) if *found == mark && whole.len() <= 3)
        };
        let doubtful = match self.settings.decimal_comma {
            None => separator != Some(b';') && could_group(b','),
            Some(true) => could_group(b'.'),
            Some(false) => field.contains(&b','),
        };
        match field {
            _ if doubtful => Err(Reason::DecimalMark),
            b"true" => Value::parse(b"1"),
            b"false" => Value::parse(b"0"),
            _ => Value::parse(text::trim(field)),
        }
    }
}

/// Checks the settings. A key that the format would ignore is refused as a likely mistake.
fn check(settings: &StreamSettings) -> Result<(), String> {
    let kind = settings.kind();
    let mapped = matches!(kind, Kind::Delimited | Kind::Json | Kind::Query);
    let (timed, sourced) =
        (mapped || kind == Kind::Events, !matches!(kind, Kind::Native | Kind::AccessLog));
    let lists = !settings.include.is_empty() || !settings.exclude.is_empty();
    for (key, given, applies) in [
        ("id", settings.id.is_some(), sourced),
        ("source", settings.source.is_some(), sourced),
        ("time", settings.time.is_some(), timed),
        ("date", settings.date.is_some(), timed),
        ("time_format", settings.time_format.is_some(), timed),
        ("hour_ending", settings.hour_ending, timed),
        ("receipt_time", settings.receipt_time, timed),
        ("require", settings.require.is_some(), timed),
        ("filter, include or exclude", lists || settings.filter.is_some(), timed),
        ("values", !settings.values.is_empty(), mapped || kind == Kind::Influx),
        ("flag", settings.flag.is_some(), mapped),
        ("decimal_comma", settings.decimal_comma.is_some(), mapped),
        ("separator", settings.separator.is_some(), kind == Kind::Delimited),
    ] {
        if given && !applies {
            let hint = if settings.format.is_none() { "; say where the values are" } else { "" };
            return Err(
                format!("{key} has no meaning for the format {kind:?}{hint}").to_lowercase()
            );
        }
    }
    let fault = if mapped && settings.values.is_empty() {
        "values is missing"
    } else if timed && settings.time.is_none() && !settings.receipt_time {
        "time is missing; for senders with no clock, set receipt_time"
    } else if settings.hour_ending && settings.date.is_none() {
        "hour_ending needs date"
    } else if settings.time_format.as_ref().is_some_and(|format| format.contains("%Z")) {
        "time_format: a zone's abbreviation is ambiguous; use %z, or spell it out and set timezone"
    } else if kind == Kind::Influx && settings.values.iter().any(|value| value.contains('=')) {
        "values: line protocol's fields keep their own names"
    } else if lists && settings.filter.is_none() && settings.id.is_none() {
        "include and exclude need filter or id"
    } else if settings.source.as_ref().is_some_and(|source| id::parse(source.as_bytes()).is_err()) {
        return Err(format!("source: {}", Reason::Id.message()));
    } else {
        return Ok(());
    };
    Err(fault.into())
}
