//! InfluxDB's line protocol: `measurement,tag=a field=1.5,other=2i 1367012212000000000`.
//!
//! Each number is a frame of `<id>.<measurement>[.<other tags' values>][.<field>]`, so that the
//! series of a device stay apart. A field called `value` adds nothing to the name.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::mapping::Mapping;
use super::records::Records;
use crate::frame::context::Context;
use crate::frame::time::{Clock, Stamp};
use crate::frame::value::Value;
use crate::frame::{Frame, Reason, id, text};

thread_local! {
    /// Buffers for the id and the rest of the source's name, so that a line allocates nothing.
    static NAMES: RefCell<[Vec<u8>; 2]> = RefCell::default();
}

/// Splits at the first of `stops` that is not escaped, and gives that byte.
#[inline]
fn until<'a>(text: &mut &'a [u8], stops: [u8; 2]) -> (&'a [u8], Option<u8>) {
    let mut at = 0;
    while let Some(&byte) = text.get(at).filter(|&&byte| byte != stops[0] && byte != stops[1]) {
        // As a branch, this lets the next byte be loaded before this one is known.
        if byte == b'\\' {
            std::hint::cold_path();
            at += 1;
        }
        at += 1;
    }
    let (part, stop) = (&text[..at.min(text.len())], text.get(at).copied());
    *text = text.get(at + 1..).unwrap_or_default();
    (part, stop)
}

/// Whether a line has any backslash, so that one search serves all its parts.
#[derive(Clone, Copy)]
struct Escapes(bool);

impl Escapes {
    #[inline]
    fn of(line: &[u8]) -> Self {
        Self(memchr::memchr(b'\\', line).is_some())
    }

    #[inline]
    fn undo(self, mut part: &[u8]) -> Cow<'_, [u8]> {
        if !self.0 {
            return part.into();
        }
        std::hint::cold_path();
        let mut plain = Vec::new();
        while let [b'\\', byte @ (b' ' | b',' | b'='), rest @ ..] | [byte, rest @ ..] = part {
            plain.push(*byte);
            part = rest;
        }
        plain.into()
    }
}

/// The next field's name and value, and whether another follows.
#[inline]
fn field<'a>(text: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8], bool), Reason> {
    let (name @ [_, ..], Some(b'=')) = until(text, *b"= ") else {
        return Err(Reason::LineProtocol);
    };
    let start = *text;
    if let [b'"', rest @ ..] = start {
        *text = rest;
        until(text, *b"\"\"").1.ok_or(Reason::LineProtocol)?;
    }
    let quoted = start.len() - text.len();
    let (rest, stop) = until(text, *b", ");
    Some((name, &start[..quoted + rest.len()], stop == Some(b',')))
        .filter(|(_, value, _)| !value.is_empty())
        .ok_or(Reason::LineProtocol)
}

fn value(text: &[u8]) -> Result<Value<'_>, Reason> {
    Value::parse(match text {
        [number @ .., b'i' | b'u'] if !number.is_empty() => number,
        b"t" | b"T" | b"true" | b"True" | b"TRUE" => b"1",
        b"f" | b"F" | b"false" | b"False" | b"FALSE" => b"0",
        other => other,
    })
}

/// Splits off the first line, with the line breaks in its strings. A string that nothing closes ends
/// with its line. The flag says that more text could still close one.
pub fn line(text: &[u8]) -> (&[u8], &[u8], bool) {
    let (first, rest) = text::line(text);
    if memchr::memchr(b'"', first).is_none() || text::trim_start(first).starts_with(b"#") {
        return (first, rest, false);
    }
    let reach = &text[..text.len().min(text::MAX_LINE_BYTES).max(first.len())];
    let (mut at, mut end) = (first.len() - text::trim_start(first).len(), first.len());
    at += until(&mut &first[at..], *b"  ").0.len();
    // Each step goes past one field's `=`, and past its string if it has one.
    while let (name, Some(_)) = until(&mut &reach[at..end], *b"==") {
        at += name.len() + 1;
        if let [b'"', string @ ..] = &reach[at..] {
            let (string, quote) = until(&mut &*string, *b"\"\"");
            at += string.len() + 2;
            if quote.is_none() || reach.get(at).is_some_and(|next| !b", \r\n".contains(next)) {
                return (first, rest, quote.is_none() && reach.len() < text::MAX_LINE_BYTES);
            }
            end = end.max(at + if at > end { text::line(&reach[at..]).0.len() } else { 0 });
        }
    }
    let (more, rest) = text::line(&text[end..]);
    (&text[..end + more.len()], rest, false)
}

/// Reads a timestamp in the unit that any version of InfluxDB calls `precision`.
fn time<'a>(count: &'a [u8], precision: Option<&str>, clock: &Clock) -> Option<Stamp<'a>> {
    let zone = clock.rules.zone;
    let in_steps = |seconds: i64| {
        Stamp::from_unix(
            str::from_utf8(count).ok()?.parse::<u32>().ok().map(i64::from)? * seconds,
            zone,
        )
    };
    let decimals = match precision.unwrap_or("") {
        "" | "n" | "ns" | "nanosecond" => 9,
        "u" | "us" | "µ" | "µs" | "microsecond" => 6,
        "ms" | "millisecond" => 3,
        "s" | "second" => 0,
        "m" => return in_steps(60),
        "h" => return in_steps(3600),
        "auto" => (count.len().saturating_sub(9) / 3 * 3).min(9),
        _ => return None,
    };
    Stamp::from_count(count, decimals, zone)
}

/// A key and its value, without their escapes.
type Tag<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// Appends the values of `tags` to a source's name, and gives a hash of the keys that it leaves out.
fn write_tags(tags: &mut [Tag], chosen: Option<&[String]>, name: &mut Vec<u8>) -> u64 {
    let Some(chosen) = chosen else {
        tags.sort();
        return tags.iter().fold(0, |keys, (key, value)| {
            name.push(b'.');
            name.extend_from_slice(value);
            xxh3_64_with_seed(key, keys)
        });
    };
    let find = |wanted: &String| tags.iter().find(|(key, _)| **key == *wanted.as_bytes());
    // If a tag is missing, a value's place no longer shows whose it is.
    let has_all = chosen.iter().all(|key| find(key).is_some());
    for (key, value) in chosen.iter().filter_map(find) {
        name.push(b'.');
        if !has_all {
            name.extend(key.iter().chain(b"="));
        }
        name.extend_from_slice(value);
    }
    0
}

/// Takes the measurement and the tags off the front of `rest`. The id's tag goes into `device`, and
/// the others into `suffix`. Gives the hash of the keys that `suffix` leaves out.
#[inline]
fn read_series(
    mapping: &Mapping,
    rest: &mut &[u8],
    escapes: Escapes,
    device: &mut Vec<u8>,
    suffix: &mut Vec<u8>,
) -> Result<u64, Reason> {
    let ((measurement, mut stop), mut tags) = (until(rest, *b", "), Vec::new());
    suffix.push(b'.');
    suffix.extend_from_slice(&escapes.undo(measurement));
    while stop == Some(b',') {
        let ((key, Some(b'=')), tag) = (until(rest, *b"= "), until(rest, *b", ")) else {
            return Err(Reason::LineProtocol);
        };
        let (key, value) = (escapes.undo(key), escapes.undo(tag.0));
        stop = tag.1;
        if mapping.id.is_some_and(|place| *mapping.fields[place].as_bytes() == *key) {
            device.extend_from_slice(&value);
        } else {
            tags.push((key, value));
        }
    }
    Ok(write_tags(&mut tags, mapping.settings.tags.as_deref(), suffix))
}

/// The id of a line that may be broken after the id's tag.
pub fn source(mapping: &Mapping, line: &[u8], context: &Context) -> Option<String> {
    let mut device = Vec::new();
    _ = read_series(
        mapping,
        &mut text::trim(line),
        Escapes::of(line),
        &mut device,
        &mut Vec::new(),
    );
    mapping.source(Some(&device[..]).filter(|id| !id.is_empty()), context).ok().map(Into::into)
}

pub fn read(
    mapping: &Mapping,
    line: &[u8],
    context: &Context,
    clock: &Clock,
    records: &mut Records,
) -> Result<(), Reason> {
    let mut rest = text::trim(line);
    if rest.starts_with(b"#") {
        return Ok(());
    }
    NAMES.with_borrow_mut(|[device, suffix]| {
        device.clear();
        suffix.clear();
        let escapes = Escapes::of(rest);
        let keys = read_series(mapping, &mut rest, escapes, device, suffix)?;
        let mut fields = rest;
        // Without a string or an escape, the fields end at the first space and need no first pass.
        match memchr::memchr3(b' ', b'"', b'\\', rest) {
            Some(at)
                if rest[at] == b' '
                    && rest[..at].contains(&b'=')
                    && rest[at + 1..].iter().all(u8::is_ascii_digit) =>
            {
                rest = &rest[at..]
            }
            _ => while field(&mut rest)?.2 {},
        }
        let (mut buffer, count) = (Vec::new(), text::trim(rest));
        let time = match count {
            [] => clock.now(&mut buffer),
            _ => time(count, context.precision.as_deref(), clock).ok_or(Reason::Precision)?,
        };
        clock.check(&time)?;
        let id = mapping.source(Some(&device[..]).filter(|device| !device.is_empty()), context)?;
        records.series =
            (keys != 0).then(|| (xxh3_64_with_seed(suffix, xxh3_64(id.as_bytes())), keys));
        let (series, is_fit) = (suffix.len(), id::may_follow(suffix));
        loop {
            let (name, text, more) = field(&mut fields)?;
            let name = escapes.undo(name);
            let is_wanted = match &mapping.values[..] {
                [] => text[0] != b'"',
                values => {
                    values.iter().any(|value| *mapping.fields[value.place].as_bytes() == *name)
                }
            };
            if is_wanted {
                suffix.truncate(series);
                if *name != *b"value" {
                    suffix.push(b'.');
                    suffix.extend_from_slice(&name);
                }
                let frame = Frame { id, time, value: value(text)? };
                if !is_fit || !id::may_follow(&name) || id.len() + suffix.len() > id::MAX_BYTES {
                    return Err(Reason::Id);
                }
                records.value_of_record(&frame, suffix, b"", true);
            }
            if !more {
                // A line with only text is left out, unless the stream asks for certain fields.
                return if records.is_empty() && !mapping.values.is_empty() {
                    Err(Reason::NoValue)
                } else {
                    Ok(())
                };
            }
        }
    })
}

/// Remembers which tag keys a source's name stands for, so that `phase=1` and `tariff=1` cannot both
/// become `.1`. It has a fixed size: a series is forgotten when another takes its slot.
#[derive(Default)]
pub struct SeriesKeys(Box<[AtomicU64]>);

impl SeriesKeys {
    const SLOTS: usize = 1 << 18;

    pub fn allocate() -> Self {
        Self((0..Self::SLOTS).map(|_| AtomicU64::default()).collect())
    }

    pub fn check(&self, (name, keys): (u64, u64)) -> Result<(), Reason> {
        const KEY_BITS: u64 = (1 << 24) - 1;
        let (slot, entry) =
            (&self.0[name as usize % Self::SLOTS], (name & !KEY_BITS) | (keys & KEY_BITS));
        match slot.load(Relaxed) ^ entry {
            0 => {}
            1..=KEY_BITS => return Err(Reason::Series),
            _ => slot.store(entry, Relaxed),
        }
        Ok(())
    }
}
