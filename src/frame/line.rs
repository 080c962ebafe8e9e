//! A frame, and the line that stores it.

use std::ops::Range;

use super::time::Stamp;
use super::value::Value;

/// One reading, checked and ready to be spelled as it is stored.
pub struct Frame<'a> {
    pub id: &'a str,
    pub time: Stamp<'a>,
    pub value: Value<'a>,
}

impl Frame<'_> {
    /// Appends the stored line of the source `<id><suffix>`, with its CRLF. A flag that is not empty
    /// becomes the fourth field. Gives the place of the time in `out`.
    ///
    /// `same_time` is such a place of an earlier frame with this time, from which it is copied.
    #[inline]
    pub fn write_as(
        &self,
        suffix: &[u8],
        flag: &[u8],
        same_time: Option<Range<usize>>,
        out: &mut Vec<u8>,
    ) -> Range<usize> {
        out.extend_from_slice(self.id.as_bytes());
        out.extend_from_slice(suffix);
        out.push(b',');
        let start = out.len();
        match same_time {
            Some(place) => out.extend_from_within(place),
            None => self.time.write(out),
        }
        let time = start..out.len();
        out.push(b',');
        self.value.write(out);
        if !flag.is_empty() {
            out.push(b',');
            out.extend_from_slice(flag);
        }
        out.extend_from_slice(b"\r\n");
        time
    }
}
