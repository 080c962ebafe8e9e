//! A timestamp, and its stored spelling.

use chrono::{DateTime, Datelike, NaiveDate as Date, NaiveDateTime, TimeDelta, Timelike};

use super::zone::Zone;
use crate::frame::text::number;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Offset {
    Unstated,
    Utc,
    /// The sign is stored separately, so that `-00:00` stays as it was sent.
    Stated {
        negative: bool,
        minutes: u32,
    },
}

impl Offset {
    pub(super) fn east(seconds: i32) -> Self {
        Self::Stated { negative: seconds < 0, minutes: seconds.unsigned_abs() / 60 }
    }
}

/// A time as its sender spelled it: wall-clock time, every digit of the fraction, and the offset.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub(super) local: NaiveDateTime,
    /// The fraction's digits, in two runs because Unix milliseconds can have a fraction too:
    /// `1367012212050.5` gives `050` and `5`.
    pub(super) fraction: [&'a [u8]; 2],
    pub(super) offset: Offset,
}

impl<'a> Stamp<'a> {
    pub fn midnight(date: Date) -> Self {
        Self { local: date.into(), fraction: [b"", b""], offset: Offset::Unstated }
    }

    /// A Unix time as digits, of which the last `decimals` are a fraction of a second.
    pub fn from_count(digits: &'a [u8], decimals: usize, zone: Zone) -> Option<Self> {
        let (seconds, fraction) = digits.split_at(digits.len().checked_sub(decimals)?);
        let valid = seconds.len() <= 11 && digits.iter().all(u8::is_ascii_digit);
        let stamp = Self::from_unix(valid.then(|| number(seconds))? as i64, zone)?;
        Some(Self { fraction: [fraction, b""], ..stamp })
    }

    /// The start of this day's `hour`th hour. A day on which the clocks change has 23 or 25.
    pub fn start_of_hour(&self, hour: u8, zone: Zone) -> Option<Stamp<'static>> {
        let since_midnight = i64::from(hour.checked_sub(1)?) * 3600;
        let start = Stamp::from_unix(
            Stamp::midnight(self.date()).unix_seconds(zone) + since_midnight,
            zone,
        )?;
        // With no zone set, nothing says that these are hours of UTC.
        let offset = if start.offset == Offset::Utc { Offset::Unstated } else { start.offset };
        (start.date() == self.date()).then_some(Stamp { offset, ..start })
    }

    pub fn at_hour(date: Date, hour: u32) -> Option<Self> {
        Some(Self { local: date.and_hms_opt(hour, 0, 0)?, ..Self::midnight(date) })
    }

    pub fn date(&self) -> Date {
        self.local.date()
    }

    pub fn has_offset(&self) -> bool {
        self.offset != Offset::Unstated
    }

    pub fn without_offset(self) -> Self {
        Self { offset: Offset::Unstated, ..self }
    }

    /// The same wall-clock time, so many seconds east of UTC.
    pub fn with_offset(self, east: i32) -> Self {
        Self { offset: Offset::east(east), ..self }
    }

    /// Moves the wall-clock time, and keeps the offset.
    pub fn plus(self, seconds: i64) -> Self {
        let local = self.local.checked_add_signed(TimeDelta::seconds(seconds));
        Self { local: local.unwrap_or(self.local), ..self }
    }

    /// Another instant in `zone`, with this one's fraction of a second.
    pub fn moved_to(self, unix_seconds: i64, zone: Zone) -> Option<Self> {
        Some(Self { fraction: self.fraction, ..Self::from_unix(unix_seconds, zone)? })
    }

    pub fn hour(&self) -> [u8; 2] {
        two_digits(self.local.hour())
    }

    pub fn whole_seconds(&self) -> Stamp<'static> {
        Stamp { local: self.local, fraction: [b"", b""], offset: self.offset }
    }

    /// The wall-clock time of an instant in `zone`, with its offset.
    pub fn from_unix(seconds: i64, zone: Zone) -> Option<Self> {
        let east = zone.offset_at(seconds)?;
        let local = DateTime::from_timestamp(seconds + i64::from(east), 0)?.naive_utc();
        let offset = if zone == Zone::UTC { Offset::Utc } else { Offset::east(east) };
        Some(Self { local, fraction: [b"", b""], offset })
    }

    /// The instant. A time without an offset is in `zone`; if it occurs twice, the first counts.
    pub fn unix_seconds(&self, zone: Zone) -> i64 {
        let east = match self.offset {
            Offset::Utc => 0,
            Offset::Stated { negative, minutes } => {
                minutes as i32 * if negative { -60 } else { 60 }
            }
            Offset::Unstated => zone.offsets_of(self.local).0,
        };
        self.local.and_utc().timestamp() - i64::from(east)
    }

    pub fn last_second_of_day(&self) -> Stamp<'static> {
        let local = self.local.date().and_hms_opt(23, 59, 59).expect("a time of day");
        Stamp { local, fraction: [b"", b""], offset: self.offset }
    }

    /// `YYYYMMDD`, as the timestamp spells it.
    pub fn day(&self) -> [u8; 8] {
        let year = self.local.year() as u32;
        let [[a, b], [c, d], [e, f], [g, h]] =
            [year / 100, year % 100, self.local.month(), self.local.day()].map(two_digits);
        [a, b, c, d, e, f, g, h]
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let [a, b, c, d, e, f, g, h] = self.day();
        let [[i, j], [k, l], [m, n]] =
            [self.local.hour(), self.local.minute(), self.local.second()].map(two_digits);
        out.extend_from_slice(&[
            a, b, c, d, b'-', e, f, b'-', g, h, b'T', i, j, b':', k, l, b':', m, n,
        ]);
        if self.fraction.iter().any(|run| run.iter().any(|&digit| digit != b'0')) {
            out.push(b'.');
            self.fraction.iter().for_each(|run| out.extend_from_slice(run));
            while out.pop_if(|digit| *digit == b'0').is_some() {}
        }
        match self.offset {
            Offset::Unstated => {}
            Offset::Utc => out.push(b'Z'),
            Offset::Stated { negative, minutes } => {
                let [[a, b], [c, d]] = [minutes / 60, minutes % 60].map(two_digits);
                out.extend_from_slice(&[if negative { b'-' } else { b'+' }, a, b, b':', c, d]);
            }
        }
    }
}

fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}
