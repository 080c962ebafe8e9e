//! Reads the ways in which senders spell a time. It takes what has one meaning and guesses nothing.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Month, NaiveDate, NaiveTime};

use super::rules::{DateOrder, Rules};
use super::stamp::{Offset, Stamp};
use super::zone::Zone;
use crate::frame::Reason;
use crate::frame::text::{digits, number, trim_start};

/// A year of two digits is in the last century from this one on.
const FIRST_SHORT_YEAR: u32 = 70;

impl<'a> Stamp<'a> {
    pub fn parse(field: &'a [u8], rules: &Rules) -> Result<Self, Reason> {
        if let Some(stamp) = unix(field, rules) {
            return Ok(stamp);
        }
        let mut text = Cursor(field);
        let date = text.date(rules.date_order)?;
        let stamp = text.time_on(date).ok_or(Reason::Time)?;
        if text.0.is_empty() { Ok(stamp) } else { stamp.with_zone_name(text.0, rules.zone) }
    }

    /// Takes in the `EDT`, `(EDT)` or `[America/New_York]` that follows a time.
    #[cold]
    fn with_zone_name(self, rest: &[u8], zone: Zone) -> Result<Self, Reason> {
        let (name, is_bracketed) = match trim_start(rest) {
            [b'(', name @ .., b')'] | [b'[', name @ .., b']'] => (name, true),
            name => (name, false),
        };
        let is_abbreviation =
            (3..=5).contains(&name.len()) && name.iter().all(u8::is_ascii_alphabetic);
        match self.offset {
            Offset::Unstated if name.eq_ignore_ascii_case(b"utc") => {
                Ok(Self { offset: Offset::Utc, ..self })
            }
            Offset::Unstated if is_abbreviation => {
                Ok(self
                    .with_offset(zone.offset_called(name, self.local).ok_or(Reason::Abbreviation)?))
            }
            Offset::Stated { .. } | Offset::Utc if is_abbreviation || is_bracketed => Ok(self),
            _ => Err(Reason::Time),
        }
    }

    /// Whether `format` is one for strftime.
    pub fn is_format(format: &str) -> bool {
        format.contains('%') && StrftimeItems::new(format).all(|item| item != Item::Error)
    }

    /// Reads a date with no time of day, as its midnight.
    pub fn parse_day(field: &[u8], rules: &Rules) -> Result<Self, Reason> {
        let mut text = Cursor(field);
        let date = text.date(rules.date_order)?;
        // A spreadsheet may add midnight to a date.
        let bare = text.0.iter().all(|byte| b"T 0:.".contains(byte));
        bare.then(|| Self::midnight(date)).ok_or(Reason::Time)
    }

    /// Reads a strftime `format`, which may lack the offset or the time of day.
    pub fn parse_as(
        field: &[u8],
        format: &str,
        zone: Zone,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Self, Reason> {
        let text = String::from_utf8_lossy(field);
        let spelled = match format.contains("%Z") {
            false => respell(&text, format),
            // chrono skips an abbreviation unread, so each word is tried in its place.
            true => text.split(|c: char| !c.is_ascii_alphabetic()).find_map(|word| {
                Some(format!("{} {word}", respell(&text, &format.replace("%Z", word))?))
            }),
        };
        *buffer = spelled.ok_or(Reason::TimeFormat)?.into();
        Self::parse(buffer, &Rules { zone, ..Rules::default() })
    }
}

/// Spells in ISO 8601 what `format` reads from `text`.
fn respell(text: &str, format: &str) -> Option<String> {
    let mut parsed = Parsed::new();
    let spelled = chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(format))
        .and_then(|()| {
            if parsed.timestamp().is_some() {
                return Ok(format!("{:?}", parsed.to_datetime_with_timezone(&chrono::Utc)?));
            } else if parsed.hour_mod_12().is_none() {
                parsed.set_hour(0)?;
            }
            parsed.set_minute(parsed.minute().unwrap_or(0).into())?;
            match parsed.offset() {
                Some(_) => parsed.to_datetime().map(|time| format!("{time:?}")),
                None => parsed.to_naive_datetime_with_offset(0).map(|time| format!("{time:?}")),
            }
        });
    spelled.ok()
}

/// How many of a Unix time's whole digits are a fraction of a second. The number of digits tells the
/// unit: twelve digits of seconds would be after the year 5000, and eleven of milliseconds before
/// 1974. Fourteen digits are a date and time.
fn unix_decimals(digits: &[u8]) -> Option<usize> {
    match digits.len() {
        1..=11 => Some(0),
        12 | 13 => Some(3),
        15 | 16 => Some(6),
        18 | 19 => Some(9),
        _ => None,
    }
}

fn unix<'a>(field: &'a [u8], rules: &Rules) -> Option<Stamp<'a>> {
    let mut text = Cursor(field);
    let (whole, fraction) = (text.digits(), text.fraction());
    let decimals = unix_decimals(whole).filter(|_| text.0.is_empty())?;
    let (seconds, parts) = whole.split_at(whole.len() - decimals);
    let stamp = Stamp::from_unix(number(seconds) as i64, rules.zone)?;
    Some(Stamp { fraction: [parts, fraction], ..stamp })
}

/// One of a date's three parts.
#[derive(Clone, Copy)]
enum DatePart {
    Year(u32),
    Short(u32),
    Month(u32),
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) =
            self.0.split_first().filter(|(first, _)| any_of.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    fn eat_word(&mut self, word: &[u8]) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn skip_padding(&mut self) {
        // Java and browsers put a narrow no-break space before AM and PM.
        self.0 = trim_start(self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0));
    }

    fn digits(&mut self) -> &'a [u8] {
        let (run, rest) = digits(self.0);
        self.0 = rest;
        run
    }

    /// Takes exactly `len` digits.
    #[inline(always)]
    fn fixed(&mut self, len: usize) -> Option<u32> {
        let run = self.0.get(..len).filter(|run| run.iter().all(u8::is_ascii_digit))?;
        self.0 = &self.0[len..];
        Some(number(run) as u32)
    }

    fn fraction(&mut self) -> &'a [u8] {
        match self.0 {
            [b'.' | b',', b'0'..=b'9', ..] => {
                self.0 = &self.0[1..];
                self.digits()
            }
            _ => b"",
        }
    }

    fn part(&mut self) -> Option<DatePart> {
        match self.digits() {
            run @ ([_] | [_, _]) => Some(DatePart::Short(number(run) as u32)),
            run @ [_, _, _, _] => Some(DatePart::Year(number(run) as u32)),
            [] => {
                let len = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
                let (name, rest) = self.0.split_at(len);
                self.0 = rest;
                let month: Month = std::str::from_utf8(name).ok()?.parse().ok()?;
                Some(DatePart::Month(month.number_from_month()))
            }
            _ => None,
        }
    }

    fn parts(&mut self) -> Option<[DatePart; 3]> {
        // The usual spelling, without the search for each part's kind.
        if let [a, b, c, d, b'-' | b'/', e, f, b'-' | b'/', g, h, ref rest @ ..] = *self.0
            && [a, b, c, d, e, f, g, h].iter().all(u8::is_ascii_digit)
            && !rest.first().is_some_and(u8::is_ascii_digit)
        {
            self.0 = rest;
            let [year, month, day] =
                [&[a, b, c, d][..], &[e, f], &[g, h]].map(|run| number(run) as u32);
            return Some([DatePart::Year(year), DatePart::Short(month), DatePart::Short(day)]);
        }
        if matches!(digits(self.0).0.len(), 8 | 14) {
            let (year, month, day) = (self.fixed(4)?, self.fixed(2)?, self.fixed(2)?);
            return Some([DatePart::Year(year), DatePart::Short(month), DatePart::Short(day)]);
        }
        let first = self.part()?;
        let mut next = || {
            let before = self.0.len();
            self.eat(b"-/.,");
            self.skip_padding();
            (self.0.len() < before).then(|| self.part())?
        };
        Some([first, next()?, next()?])
    }

    fn date(&mut self, order: DateOrder) -> Result<NaiveDate, Reason> {
        use DatePart::{Month, Short, Year};
        let (text, mut parts) = (self.0, self.parts().ok_or(Reason::Time)?);
        if let [Short(_) | Month(_), _, Short(year)] = parts
            && order != DateOrder::Ymd
        {
            parts[2] = Year(year + if year < FIRST_SHORT_YEAR { 2000 } else { 1900 });
        }
        let (year, month, day) = match (parts, order) {
            ([Year(y), Short(m) | Month(m), Short(d)], _)
            | ([Short(d), Month(m), Year(y)] | [Month(m), Short(d), Year(y)], _)
            | ([Short(d), Short(m), Year(y)], DateOrder::Dmy)
            | ([Short(m), Short(d), Year(y)], DateOrder::Mdy) => (y, m, d),
            ([Short(_), Short(_), _], DateOrder::Ymd) => return Err(Reason::DateOrder),
            ([Short(_) | Month(_), _, Short(_)], _) => return Err(Reason::ShortYear),
            _ => return Err(Reason::Time),
        };
        NaiveDate::from_ymd_opt(year as i32, month, day).ok_or_else(|| {
            let fits_other = DateOrder::shown_by(text).is_some_and(|shown| shown != order);
            if fits_other { Reason::OtherOrder } else { Reason::Time }
        })
    }

    fn time_on(&mut self, date: NaiveDate) -> Option<Stamp<'a>> {
        self.eat(b"Tt:,");
        self.skip_padding();
        let (mut hour, minute, second) = match digits(self.0).0.len() {
            len @ (1 | 2) => {
                let hour = self.fixed(len)?;
                self.eat(b":")?;
                (hour, self.fixed(2)?, self.eat(b":").map(|_| self.fixed(2)))
            }
            4 => (self.fixed(2)?, self.fixed(2)?, None),
            6 => (self.fixed(2)?, self.fixed(2)?, Some(self.fixed(2))),
            _ => return None,
        };
        // A fraction is read only after seconds: in `10:30.5` it would be part of a minute.
        let fraction = if second.is_some() { self.fraction() } else { b"" };
        let second = second.unwrap_or(Some(0))?;
        self.skip_padding();
        let afternoon = self.eat_word(b"pm");
        if afternoon || self.eat_word(b"am") {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * u32::from(afternoon))?;
            self.skip_padding();
        }
        let local = match (hour, minute, second) {
            (24, 0, 0) if fraction.iter().all(|&digit| digit == b'0') => date.succ_opt()?.into(),
            _ => date.and_time(NaiveTime::from_hms_opt(hour, minute, second)?),
        };
        Some(Stamp { local, fraction: [fraction, b""], offset: self.offset()? })
    }

    fn offset(&mut self) -> Option<Offset> {
        if self.eat_word(b"z") {
            return Some(Offset::Utc);
        }
        let named = self.eat_word(b"utc") || self.eat_word(b"gmt");
        let Some(sign) = self.eat(b"+-") else {
            return Some(if named { Offset::Utc } else { Offset::Unstated });
        };
        let hours = self.fixed(2)?;
        let has_minutes =
            self.eat(b":").is_some() || self.0.first().is_some_and(u8::is_ascii_digit);
        let minutes = if has_minutes { self.fixed(2)? } else { 0 };
        let offset = Offset::Stated { negative: sign == b'-', minutes: hours * 60 + minutes };
        (hours < 24 && minutes < 60).then_some(offset)
    }
}
