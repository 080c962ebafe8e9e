//! The lines to store for one unit of a body, in buffers that the next unit reuses.

use std::ops::Range;

use crate::frame::Frame;
use crate::frame::time::Stamp;

#[derive(Default)]
pub struct Records {
    text: Vec<u8>,
    items: Vec<LinePlace>,
    /// Where `text` has the last frame's time.
    last_time: Option<Range<usize>>,
    /// For line protocol, hashes of the series' name and of the tag keys that the name leaves out.
    pub(super) series: Option<(u64, u64)>,
}

struct LinePlace {
    source: Range<usize>,
    /// How much of the source is the id as it was sent.
    device_len: usize,
    line: Range<usize>,
    time: Stamp<'static>,
}

pub struct StoredLine<'a> {
    pub source: &'a [u8],
    /// The id as it was sent, without the name of a value: what credentials must allow.
    pub device: &'a [u8],
    /// With its line end.
    pub line: &'a [u8],
    /// Without its fraction.
    pub time: &'a Stamp<'static>,
}

impl Records {
    pub fn clear(&mut self) {
        self.text.clear();
        self.items.clear();
        (self.series, self.last_time) = (None, None);
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// A frame of the source `<id><suffix>`, with a flag as its fourth field if there is one.
    pub fn named_frame(&mut self, frame: &Frame, suffix: &str, flag: &[u8]) {
        self.value_of_record(frame, suffix.as_bytes(), flag, false);
    }

    /// Like [`Self::named_frame`]. With `shares_time`, all the unit's frames have the same time.
    #[inline]
    pub fn value_of_record(
        &mut self,
        frame: &Frame,
        suffix: &[u8],
        flag: &[u8],
        shares_time: bool,
    ) {
        let (start, same_time) = (self.text.len(), self.last_time.take().filter(|_| shares_time));
        self.last_time = Some(frame.write_as(suffix, flag, same_time, &mut self.text));
        let source = start..start + frame.id.len() + suffix.len();
        let (line, time) = (start..self.text.len(), frame.time.whole_seconds());
        self.items.push(LinePlace { source, device_len: frame.id.len(), line, time });
    }

    /// Stores `line` as it came, except that its line breaks are removed.
    pub fn whole(&mut self, source: &str, time: &Stamp, line: &[u8]) {
        let (start, middle) = (self.text.len(), self.text.len() + source.len());
        self.text.extend_from_slice(source.as_bytes());
        crate::frame::text::flatten(line, &mut self.text);
        self.text.push(b'\n');
        let (line, time) = (middle..self.text.len(), time.whole_seconds());
        self.items.push(LinePlace { source: start..middle, device_len: source.len(), line, time });
    }

    pub fn iter(&self) -> impl Iterator<Item = StoredLine<'_>> {
        let text = |range: &Range<usize>| &self.text[range.clone()];
        self.items.iter().map(move |LinePlace { source, device_len, line, time }| StoredLine {
            device: &text(source)[..*device_len],
            source: text(source),
            line: text(line),
            time,
        })
    }
}
