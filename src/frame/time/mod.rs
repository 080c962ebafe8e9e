//! Timestamps: how they are spelled when stored, and which are believable.

mod spelling;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use chrono::NaiveDate as Date;
use chrono::{DateTime, Datelike, NaiveDateTime, Offset as _, TimeZone, Timelike};
pub use chrono_tz::Tz as Zone;
use serde::Deserialize;

use super::Reason;

/// No zone is further from UTC.
pub const MAX_OFFSET_SECONDS: i64 = 24 * 3600;

/// How to read a date that does not begin with its year.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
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

fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

/// An instant of the gateway's own, in UTC to the millisecond.
pub fn spell_ms(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}
