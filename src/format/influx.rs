//! InfluxDB's line protocol: `measurement,tag=a field=1.5,other=2i 1367012212000000000`.
//!
//! Each field is a frame of `<id>.<measurement>[.<other tags' values>][.<field>]`, so that the
//! series of a device stay apart. A field called `value` adds nothing to the name.

use std::cell::RefCell;

use super::mapping::Mapping;
use super::{Context, Records};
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
    while at < text.len() && !stops.contains(&text[at]) {
        at += 1 + usize::from(text[at] == b'\\');
    }
    let (part, stop) = (&text[..at.min(text.len())], text.get(at).copied());
    *text = text.get(at + 1..).unwrap_or_default();
    (part, stop)
}

fn unescape(mut part: &[u8], out: &mut Vec<u8>) {
    while let [b'\\', byte @ (b' ' | b',' | b'='), rest @ ..] | [byte, rest @ ..] = part {
        out.push(*byte);
        part = rest;
    }
}

/// The next field's name and value, and whether another follows.
fn field<'a>(text: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8], bool), Reason> {
    let (name @ [_, ..], Some(b'=')) = until(text, *b"= ") else {
        return Err(Reason::LineProtocol);
    };
    let start = *text;
    if let [b'"', rest @ ..] = start {
        *text = rest;
        until(text, *b"\"\"");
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
        let (measurement, mut stop) = until(&mut rest, *b", ");
        suffix.push(b'.');
        unescape(measurement, suffix);
        while stop == Some(b',') {
            let ((key, Some(b'=')), tag) = (until(&mut rest, *b"= "), until(&mut rest, *b", "))
            else {
                return Err(Reason::LineProtocol);
            };
            stop = tag.1;
            if mapping.id.is_some_and(|place| mapping.fields[place].as_bytes() == key) {
                unescape(tag.0, device);
            } else {
                suffix.push(b'.');
                unescape(tag.0, suffix);
            }
        }
        let mut fields = rest;
        while field(&mut rest)?.2 {}
        let (mut buffer, stamp) = (Vec::new(), text::trim(rest));
        let decimals = match context.precision.as_deref() {
            None | Some("ns" | "n") => 9,
            Some("us" | "u") => 6,
            Some("ms") => 3,
            Some("s") => 0,
            Some(_) => return Err(Reason::Precision),
        };
        let time = match stamp {
            [] => clock.now(&mut buffer),
            _ => Stamp::from_count(stamp, decimals, clock.rules.zone).ok_or(Reason::Precision)?,
        };
        clock.check(&time)?;
        let id = mapping.source(Some(&device[..]).filter(|device| !device.is_empty()), context)?;
        let series = suffix.len();
        loop {
            let (name, text, more) = field(&mut fields)?;
            let wanted = |(place, _): &(usize, String)| mapping.fields[*place].as_bytes() == name;
            if mapping.values.is_empty() || mapping.values.iter().any(wanted) {
                suffix.truncate(series);
                if name != b"value" {
                    suffix.push(b'.');
                    unescape(name, suffix);
                }
                records.named_frame(
                    &Frame { id, time, value: value(text)? },
                    id::parse_suffix(id, suffix)?,
                    b"",
                );
            }
            if !more {
                return records.device().map(drop).ok_or(Reason::NoValue);
            }
        }
    })
}
