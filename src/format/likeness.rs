//! The fast path for JSON and line protocol: a record that is, byte for byte, the one before but for
//! a plain id, a Unix time of the same day and a plain number must be read just as that one was.

use super::{Records, Sink};
use crate::frame::id;
use crate::frame::text::digits;
use crate::frame::time::{Clock, Stamp};

/// Where a record's only frame came from. Each is a part of the record's own bytes.
pub struct Parts<'a> {
    pub id: &'a [u8],
    pub time: &'a [u8],
    /// How many of the time's digits are a fraction of a second.
    pub decimals: usize,
    pub value: &'a [u8],
}

const ID: usize = 0;
const TIME: usize = 1;
const VALUE: usize = 2;

pub struct Likeness<'a> {
    /// Each part that varies, with the text before it.
    holes: [(&'a [u8], usize); 3],
    tail: &'a [u8],
    time_len: usize,
    decimals: usize,
    /// The day's first second, in Unix time.
    midnight: u64,
    /// What is stored between id and time of day, and between that and the value.
    before_time: Vec<u8>,
    offset: Vec<u8>,
    suffix_len: usize,
}

impl<'a> Likeness<'a> {
    /// `records` is what the general reader made of `record`.
    pub fn of(record: &'a [u8], parts: &Parts, records: &Records, clock: &Clock) -> Option<Self> {
        let frame = records.iter().next().filter(|_| records.iter().count() == 1)?;
        let suffix = frame
            .source
            .strip_prefix(parts.id)
            .filter(|suffix| suffix.iter().all(|&byte| id::is_plain(byte)))?;
        let place = |part: &[u8]| {
            part.as_ptr()
                .addr()
                .checked_sub(record.as_ptr().addr())
                .filter(|at| at + part.len() <= record.len())
        };
        let mut found = [
            (place(parts.id)?, parts.id, ID),
            (place(parts.time)?, parts.time, TIME),
            (place(parts.value)?, parts.value, VALUE),
        ];
        found.sort();
        let (mut holes, mut end) = ([(&record[..0], 0); 3], 0);
        for (hole, (at, part, role)) in holes.iter_mut().zip(found) {
            // What ends a part must not be able to continue it.
            let next = record.get(at + part.len()).copied().unwrap_or(b'\n');
            *hole =
                (record.get(end..at).filter(|_| !part.is_empty() && !id::is_plain(next))?, role);
            end = at + part.len();
        }
        let zone = clock.rules.zone;
        let seconds = Stamp::from_count(parts.time, parts.decimals, zone)?.unix_seconds(zone);
        let (midnight, spelled) =
            Stamp::steady_day(seconds, zone).filter(|(_, last)| clock.check(last).is_ok())?;
        let mut text = [suffix, b","].concat();
        spelled.write(&mut text);
        let offset = [&text[suffix.len() + 20..], b","].concat();
        text.truncate(suffix.len() + 12);
        let (time_len, decimals) = (parts.time.len(), parts.decimals);
        let (tail, suffix_len) = (&record[end..], suffix.len());
        Some(Self {
            holes,
            tail,
            time_len,
            decimals,
            midnight,
            before_time: text,
            offset,
            suffix_len,
        })
    }

    /// Gives `sink` the frame of the record that `text` begins with, if that is alike and
    /// `skip_end` finds its end. Gives what follows. `line` is only a buffer.
    #[inline]
    pub fn take<'t>(
        &self,
        mut text: &'t [u8],
        skip_end: fn(&[u8]) -> Option<&[u8]>,
        line: &mut Vec<u8>,
        sink: &mut impl Sink,
    ) -> Option<&'t [u8]> {
        let mut parts = [&text[..0]; 3];
        for &(before, role) in &self.holes {
            text = text.strip_prefix(before)?;
            let len = match role {
                ID => text.iter().position(|&byte| !id::is_plain(byte))?,
                TIME => self.time_len,
                _ => number_len(text)?,
            };
            (parts[role], text) = text.split_at_checked(len)?;
        }
        let (rest, [id, time, value]) = (skip_end(text.strip_prefix(self.tail)?)?, parts);
        let (seconds, mut fraction) = time.split_at(self.time_len - self.decimals);
        let fits = id.first()?.is_ascii_alphanumeric()
            && id.len() + self.suffix_len <= id::MAX_BYTES
            && time[0] != b'0'
            && time.iter().all(u8::is_ascii_digit);
        let seconds =
            fits.then(|| seconds.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))?;
        let second = seconds.checked_sub(self.midnight).filter(|&second| second < 86_400)? as u32;
        let [[a, b], [c, d], [e, f]] =
            [second / 3600, second / 60 % 60, second % 60].map(crate::frame::time::two_digits);
        line.clear();
        line.extend_from_slice(id);
        line.extend_from_slice(&self.before_time);
        line.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
        while let [shorter @ .., b'0'] = fraction {
            fraction = shorter;
        }
        if !fraction.is_empty() {
            line.push(b'.');
            line.extend_from_slice(fraction);
        }
        line.extend_from_slice(&self.offset);
        line.extend_from_slice(value);
        sink.take_sibling(line, id.len(), id.len() + self.suffix_len).then_some(rest)
    }
}

/// The length of a short number without an exponent that is one in JSON too.
#[inline]
fn number_len(text: &[u8]) -> Option<usize> {
    let text = &text[..text.len().min(64)];
    let rest = match digits(text.strip_prefix(b"-").unwrap_or(text)) {
        ([] | [b'0', _, ..], _) => return None,
        (_, [b'.', rest @ ..]) => {
            Some(digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?.1
        }
        (_, rest) => rest,
    };
    Some(text.len() - rest.len())
}

/// After a few records that were not alike, a likeness is looked for only now and then.
#[derive(Default)]
pub struct Patience(u32);

impl Patience {
    pub fn worth_trying(&mut self) -> bool {
        self.0 += 1;
        self.0 < 5 || self.0.is_multiple_of(16)
    }

    pub fn reward(&mut self) {
        self.0 = 0;
    }
}
