//! Timestamps: how they are spelled when stored, and which are believable.

mod moment;
mod spelling;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use chrono::NaiveDate as Date;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDateTime, Offset as _, TimeZone, Timelike};
pub use chrono_tz::Tz as Zone;
use serde::Deserialize;

pub use self::moment::{Moment, days_after};
pub use self::spelling::unix_decimals;
use super::Reason;

/// No zone is further from UTC.
pub const MAX_OFFSET_SECONDS: i64 = 24 * 3600;

/// How to read a date that does not begin with its year.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Refuse it.
    #[default]
    Ymd,
    Dmy,
    Mdy,
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub zone: Zone,
    pub date_order: DateOrder,
    pub earliest: Date,
    pub max_ahead: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            zone: Zone::UTC,
            date_order: DateOrder::Ymd,
            earliest: Date::from_ymd_opt(1990, 1, 1).expect("a date"),
            max_ahead: Duration::from_secs(2 * 24 * 3600),
        }
    }
}

/// The rules, at the moment a request arrived.
pub struct Clock<'a> {
    pub rules: &'a Rules,
    pub now_ms: u64,
}

impl Clock<'_> {
    /// The time of receipt. Its digits go in `buffer`.
    pub fn now<'a>(&self, buffer: &'a mut Vec<u8>) -> Stamp<'a> {
        *buffer = self.now_ms.to_string().into();
        Stamp::from_count(buffer, 3, self.rules.zone).expect("the present")
    }

    pub fn check(&self, time: &Stamp) -> Result<(), Reason> {
        let latest = (self.now_ms / 1000).saturating_add(self.rules.max_ahead.as_secs());
        let latest = i64::try_from(latest).unwrap_or(i64::MAX);
        // The zone is looked up only where it can decide.
        let near = time.local.and_utc().timestamp() + MAX_OFFSET_SECONDS > latest;
        if time.local.date() < self.rules.earliest {
            Err(Reason::TooOld)
        } else if near && time.unix_seconds(self.rules.zone) > latest {
            Err(Reason::TooNew)
        } else {
            Ok(())
        }
    }
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Offset {
    Unstated,
    Utc,
    /// The sign stands apart, so that `-00:00` stays as it was sent.
    Stated {
        negative: bool,
        minutes: u32,
    },
}

/// A time as its sender spelled it: wall-clock time, every digit of the fraction, and the offset.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    local: NaiveDateTime,
    /// Two runs of digits, because Unix milliseconds may have a point among theirs.
    fraction: [&'a [u8]; 2],
    offset: Offset,
}

impl<'a> Stamp<'a> {
    pub fn parse(field: &'a [u8], rules: &Rules) -> Result<Self, Reason> {
        spelling::parse(field, rules)
    }

    /// Midnight of a date with no time of day.
    pub fn parse_day(field: &[u8], rules: &Rules) -> Result<Self, Reason> {
        spelling::day(field, rules).map(Self::midnight)
    }

    pub fn midnight(date: Date) -> Self {
        Self { local: date.into(), fraction: [b"", b""], offset: Offset::Unstated }
    }

    /// Reads a strftime `format`, which may lack the offset or the time of day.
    pub fn parse_as(field: &[u8], format: &str, buffer: &'a mut Vec<u8>) -> Result<Self, Reason> {
        let (text, mut parsed) = (String::from_utf8_lossy(field), Parsed::new());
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
        *buffer = spelled.map_err(|_| Reason::TimeFormat)?.into();
        Self::parse(buffer, &Rules::default())
    }

    /// A Unix time as digits, of which the last `decimals` are a fraction of a second.
    pub fn from_count(digits: &'a [u8], decimals: usize, zone: Zone) -> Option<Self> {
        let (seconds, fraction) = digits.split_at(digits.len().checked_sub(decimals)?);
        let valid = seconds.len() <= 11 && digits.iter().all(u8::is_ascii_digit);
        let stamp = Self::from_unix(valid.then(|| spelling::number(seconds))? as i64, zone)?;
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

    /// The Unix time at which the day of an instant begins in `zone`, and that day's last second.
    /// `None` if the clocks change on it.
    pub fn steady_day(seconds: i64, zone: Zone) -> Option<(u64, Self)> {
        let stamp = Self::from_unix(seconds, zone)?;
        let midnight = seconds - i64::from(stamp.local.num_seconds_from_midnight());
        let (first, last) =
            (Self::from_unix(midnight, zone)?, Self::from_unix(midnight + 86_399, zone)?);
        (first.offset == stamp.offset && last.offset == stamp.offset)
            .then_some((midnight.try_into().ok()?, last))
    }

    pub fn at_hour(date: Date, hour: u32) -> Option<Self> {
        Some(Self { local: date.and_hms_opt(hour, 0, 0)?, ..Self::midnight(date) })
    }

    pub fn date(&self) -> Date {
        self.local.date()
    }

    pub fn hour(&self) -> [u8; 2] {
        two_digits(self.local.hour())
    }

    pub fn whole_seconds(&self) -> Stamp<'static> {
        Stamp { local: self.local, fraction: [b"", b""], offset: self.offset }
    }

    /// The wall-clock time of an instant in `zone`, with its offset.
    pub fn from_unix(seconds: i64, zone: Zone) -> Option<Self> {
        let time = DateTime::from_timestamp(seconds, 0)?.with_timezone(&zone);
        let east = time.offset().fix().local_minus_utc();
        let offset = match zone {
            Zone::UTC | Zone::Etc__UTC => Offset::Utc,
            _ => Offset::Stated { negative: east < 0, minutes: east.unsigned_abs() / 60 },
        };
        Some(Self { local: time.naive_local(), fraction: [b"", b""], offset })
    }

    /// The instant. A time without an offset is in `zone`; if it occurs twice, the first counts.
    pub fn unix_seconds(&self, zone: Zone) -> i64 {
        let east = match self.offset {
            Offset::Utc => 0,
            Offset::Stated { negative, minutes } => {
                minutes as i32 * if negative { -60 } else { 60 }
            }
            Offset::Unstated => zone
                .offset_from_local_datetime(&self.local)
                .earliest()
                // In the hour that spring skips, the sender's clock has not been moved yet.
                .unwrap_or_else(|| {
                    zone.offset_from_utc_datetime(&(self.local - chrono::Days::new(1)))
                })
                .fix()
                .local_minus_utc(),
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

pub fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

/// An instant of the gateway's own, in UTC to the millisecond.
pub fn spell_ms(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}

/// The reverse of [`spell_ms`].
pub fn parse_ms(text: &str) -> Option<u64> {
    Some(humantime::parse_rfc3339(text).ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
}
