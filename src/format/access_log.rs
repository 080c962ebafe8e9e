//! Apache's common and combined log formats. A line is stored as it came.

use std::sync::LazyLock;

use regex::Regex;

use super::Records;
use crate::frame::time::{Clock, Stamp};
use crate::frame::{Reason, id, text};

/// A whole line, with a group for each of [`LogLine::FIELDS`]. Java and RE2 read it the same way.
const PATTERN: &str = r#"^([^ ]+) ([^ ]+) ([^ ]+) \[([0-9]{2}/[A-Za-z]{3}/[0-9]{4}:[0-9:]{8} [-+][0-9]{4})\] "((?:[^"\\]|\\.)*)" ([0-9]{3}) ([0-9]+|-)(?: "((?:[^"\\]|\\.)*)" "((?:[^"\\]|\\.)*)")?$"#;

static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a valid pattern"));

pub struct LogLine<'a> {
    line: &'a str,
    /// The user, or the host if there is none that fits in an id.
    pub who: &'a str,
    pub time: &'a str,
}

impl<'a> LogLine<'a> {
    pub const PATTERN: &'static str = PATTERN;
    pub const FIELDS: [&'static str; 9] =
        ["host", "ident", "user", "time", "request", "status", "bytes", "referer", "agent"];

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        // Matching is far cheaper than capturing.
        let line = str::from_utf8(text::trim(line)).ok().filter(|line| LINE.is_match(line))?;
        let mut words = line.splitn(4, ' ');
        let (host, user, rest) = (words.next()?, words.nth(1)?, words.next()?);
        Some(Self {
            line,
            who: if user == "-" || user.len() >= id::MAX_BYTES || user.contains(id::is_forbidden) {
                host
            } else {
                user
            },
            time: &rest[1..27],
        })
    }

    /// One of [`Self::FIELDS`].
    pub fn field(&self, name: &str) -> Option<&'a str> {
        let group = Self::FIELDS.iter().position(|field| *field == name)? + 1;
        Some(LINE.captures(self.line)?.get(group)?.as_str())
    }
}

pub fn read(line: &[u8], clock: &Clock, records: &mut Records) -> Result<(), Reason> {
    let hit = LogLine::parse(line).ok_or(Reason::LogLine)?;
    let time = Stamp::parse(hit.time.as_bytes(), clock.rules)?;
    clock.check(&time)?;
    // An id must begin with a letter or digit, so `0` is put in front of any other. For an IPv6
    // host that changes nothing: `0::1` is the same address as `::1`.
    let padded = (!hit.who.starts_with(char::is_alphanumeric)).then(|| format!("0{}", hit.who));
    let source = id::parse(padded.as_deref().unwrap_or(hit.who).as_bytes())?;
    records.whole(source, &time, hit.line.as_bytes());
    Ok(())
}
