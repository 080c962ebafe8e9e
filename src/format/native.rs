//! Native frames in a body, where an id's other values may show what its `1.234` means.

use super::mapping::{Mapping, check_flag};
use super::number::{Number, Shows};
use super::workspace::Workspace;
use crate::frame::context::Context;
use crate::frame::native::{self, NativeFields};
use crate::frame::time::{Clock, DateOrder, Stamp};
use crate::frame::value::Value;
use crate::frame::{Frame, Reason};

#[inline]
pub fn read(
    mapping: &Mapping,
    line: &[u8],
    context: &Context,
    clock: &Clock,
    workspace: &mut Workspace,
) -> Result<(), Reason> {
    let (line, flag) =
        match context.flagged.then(|| memchr::memchr_iter(b',', line).nth(2)).flatten() {
            Some(at) => (&line[..at], check_flag(&line[at + 1..])?),
            None => (line, &b""[..]),
        };
    let NativeFields { id, time, value, separator } = native::split(line)?;
    if clock.rules.date_order != DateOrder::Ymd {
        workspace.survey.times.note_date(time, clock.rules.date_order);
    }
    let time = mapping.timing.place(
        (Stamp::parse(time, clock.rules)?, 0),
        id,
        context,
        clock,
        workspace,
    )?;
    if separator == b',' {
        workspace.records.named_frame(&Frame { id, time, value: Value::parse(value)? }, "", flag);
        return Ok(());
    }
    let mut number = Number::read(value)?;
    // A frame stands alone, so nothing would show that its unit differs from that of the last.
    if !number.unit.is_empty() || matches!(value, b"true" | b"false") {
        return Err(Reason::Value);
    }
    match (&context.findings, number.shows) {
        (None, _) => workspace.survey.note_frame(id, &number),
        (Some(findings), Shows::Doubt(found)) => {
            number.settle(findings.decimal_mark(id).unwrap_or(found))?
        }
        _ => {}
    }
    workspace.records.named_frame(&Frame { id, time, value: number.value()? }, "", flag);
    Ok(())
}
