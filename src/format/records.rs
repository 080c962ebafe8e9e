//! The lines to store for one unit of a body, in buffers that the next unit reuses.

use std::ops::Range;

use crate::frame::Frame;
use crate::frame::time::Stamp;

#[derive(Default)]
pub struct Records {
    text: Vec<u8>,
    items: Vec<(Range<usize>, Range<usize>, Stamp<'static>)>,
    device_len: usize,
}

pub struct StoredLine<'a> {
    pub source: &'a [u8],
    /// With its line end.
    pub line: &'a [u8],
    /// Without its fraction.
    pub time: &'a Stamp<'static>,
}

impl Records {
    pub fn clear(&mut self) {
        self.text.clear();
        self.items.clear();
    }

    pub fn frame(&mut self, frame: &Frame) {
        self.named_frame(frame, "", b"");
    }

    /// A frame of the source `<id><suffix>`, with a flag as its fourth field if there is one.
    pub fn named_frame(&mut self, frame: &Frame, suffix: &str, flag: &[u8]) {
        let start = self.text.len();
        frame.write_as(suffix, flag, &mut self.text);
        self.device_len = frame.id.len();
        let source = start..start + frame.id.len() + suffix.len();
        self.items.push((source, start..self.text.len(), frame.time.whole_seconds()));
    }

    /// Stores `line` as it came, except that its line breaks are removed.
    pub fn whole(&mut self, source: &str, time: &Stamp, line: &[u8]) {
        let (start, middle) = (self.text.len(), self.text.len() + source.len());
        self.text.extend_from_slice(source.as_bytes());
        crate::frame::text::flatten(line, &mut self.text);
        self.text.push(b'\n');
        self.device_len = source.len();
        self.items.push((start..middle, middle..self.text.len(), time.whole_seconds()));
    }

    /// The id as it was sent, without the name of a value: what credentials must allow.
    pub fn device(&self) -> Option<&[u8]> {
        self.iter().next().map(|record| &record.source[..self.device_len])
    }

    pub fn iter(&self) -> impl Iterator<Item = StoredLine<'_>> {
        let text = |range: &Range<usize>| &self.text[range.clone()];
        self.items.iter().map(move |(source, line, time)| StoredLine {
            source: text(source),
            line: text(line),
            time,
        })
    }
}
