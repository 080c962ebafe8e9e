//! Reads a piece of a file under mapping flags, into the frames to post.

use std::path::Path;

use super::state::Resumed;
use super::summary::ImportSummary;
use super::text_file::PIECE_BYTES;
use crate::config::Route;
use crate::format::{Context, Records, Sink, UnitText};
use crate::frame::Reason;

const DRY_RUN_FRAMES: u64 = 10;

pub struct Mapper<'a> {
    pub route: &'a Route,
    pub file: &'a Path,
    /// Where in the file the piece begins.
    pub offset: u64,
    pub lines_before: u64,
    pub resumed: Option<&'a Resumed>,
    pub summary: &'a mut ImportSummary,
    pub dry_run: bool,
    /// A piece may grow to many times its size, so its frames are posted in parts.
    pub parts: Vec<MappedPart>,
    /// The reason of the last reject.
    pub reason: Option<Reason>,
}

#[derive(Default)]
pub struct MappedPart {
    /// Where in the file it begins.
    pub start: u64,
    /// The frames, or in a dry run the lines to show.
    pub out: Vec<u8>,
    /// The stretches of the file that were rejected.
    pub rejected: Vec<(u64, u64)>,
    /// Some unit was not one that an earlier run had rejected, and is rejected again.
    pub progressed: bool,
    last_was_rejected: bool,
}

impl Sink for Mapper<'_> {
    fn unit(&mut self, text: UnitText, _: &Context, outcome: Result<&Records, Reason>) -> bool {
        let start = self.offset + text.start as u64;
        if self.parts.last().is_none_or(|part| part.out.len() >= PIECE_BYTES) {
            self.parts.push(MappedPart {
                start: if self.parts.is_empty() { self.offset } else { start },
                ..MappedPart::default()
            });
        }
        let part = self.parts.last_mut().expect("one has been added");
        let follows_reject = std::mem::take(&mut part.last_was_rejected);
        let earlier = self.resumed.filter(|resumed| start < resumed.sent.offset);
        let waits = |resumed: &Resumed| {
            resumed.waiting.range(..=start).next_back().is_some_and(|(_, &end)| start < end)
        };
        if earlier.is_some_and(|resumed| !waits(resumed)) {
            return true;
        }
        let outcome = outcome.and_then(|records| self.route.check_names(records).map(|()| records));
        part.progressed |= outcome.is_ok() || earlier.is_none();
        match outcome {
            Ok(records) if records.is_empty() => self.summary.filtered += 1,
            Ok(records) if self.dry_run => {
                for record in records.iter() {
                    self.summary.frames += 1;
                    if self.summary.frames <= DRY_RUN_FRAMES {
                        let mut path = Vec::new();
                        self.route.template.write(record.source, record.time, &mut path);
                        part.out.extend(
                            [&path, &b"  "[..], record.line.trim_ascii_end(), b"\n"].concat(),
                        );
                    }
                }
            }
            Ok(records) => {
                records.iter().for_each(|record| part.out.extend_from_slice(record.line))
            }
            Err(reason) => {
                let first =
                    part.rejected.pop_if(|_| follows_reject).map_or(start, |(first, _)| first);
                part.rejected.push((first, start + text.original.len() as u64));
                part.last_was_rejected = true;
                self.reason = Some(reason);
                self.summary.waiting += u64::from(self.resumed.is_some());
                self.summary.rejected_before +=
                    u64::from(earlier.is_some_and(|resumed| !resumed.sent.nothing_stored));
                *self.summary.rejects.entry(reason.message().into()).or_default() += 1;
                self.summary.note(self.file, self.lines_before + text.line, reason.message());
            }
        }
        true
    }

    fn takes_elements(&self) -> bool {
        true
    }
}
