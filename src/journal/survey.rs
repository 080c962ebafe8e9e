//! Reads a whole log for what is pending and what is damaged. It changes nothing and takes no lock.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::checkpoint::Checkpoint;
use super::reader::{Item, Reader};
use super::record::{Entries, Lines};
use super::segment::Segments;

#[derive(Default)]
pub struct Survey {
    /// `None` if both copies are damaged.
    pub checkpoint: Option<Checkpoint>,
    pub damaged_copies: Vec<PathBuf>,
    /// The undelivered lines, both in the log and parked.
    pub pending: Lines,
    pub bytes: u64,
    pub oldest_ms: Option<u64>,
    pub newest_ms: Option<u64>,
    /// Each damaged range, as a segment's path and byte offsets in that file.
    pub damage: Vec<(PathBuf, Range<u64>)>,
    pub torn_records: u64,
}

pub fn survey(files: &Segments) -> io::Result<Survey> {
    let (mirror, checkpoint) = super::recovery::read_checkpoint(files)?;
    let mut survey = Survey { damaged_copies: mirror.damaged, ..Survey::default() };
    let start = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.at.position);
    for segment in files.list()? {
        survey.bytes += segment.end - segment.start;
        let mut reader = Reader::new(files, &[segment], start..segment.end);
        while let Some(item) = reader.read()? {
            match item {
                Item::Record(header, payload) => {
                    Entries(payload).for_each(|entry| survey.pending += entry.lines);
                    survey.saw(header.written_ms);
                }
                Item::Torn => survey.torn_records += 1,
                Item::Damage(range) => survey.damage.push((
                    files.path(segment.start, segment.kind),
                    range.start - segment.start..range.end - segment.start,
                )),
            }
        }
    }
    for piece in checkpoint.iter().flat_map(Checkpoint::pieces) {
        survey.pending += piece.lines;
        survey.bytes += piece.bytes;
        survey.saw(piece.since_ms);
    }
    Ok(Survey { checkpoint, ..survey })
}

impl Survey {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && self.damaged_copies.is_empty()
    }

    fn saw(&mut self, time_ms: u64) {
        self.oldest_ms = Some(self.oldest_ms.map_or(time_ms, |oldest| oldest.min(time_ms)));
        self.newest_ms = self.newest_ms.max(Some(time_ms));
    }
}
