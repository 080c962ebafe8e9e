//! What a frame is: ids, times, values and the lines that hold them. No I/O.

pub mod clean;
pub mod id;
pub mod native;
mod reason;
pub mod reject;
pub mod text;
pub mod time;
pub mod value;

pub use reason::Reason;

/// One reading, checked and ready to be spelled as it is stored.
pub struct Frame<'a> {
    pub id: &'a str,
    pub time: time::Stamp<'a>,
    pub value: value::Value<'a>,
}

impl Frame<'_> {
    /// Appends the stored line, with its CRLF.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.id.as_bytes());
        out.push(b',');
        self.time.write(out);
        out.push(b',');
        self.value.write(out);
        out.extend_from_slice(b"\r\n");
    }
}
