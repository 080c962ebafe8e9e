//! Reads records in order, stepping over torn and damaged bytes.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::record::{HEADER_BYTES, Header, MAGIC};
use super::segment::{Segment, SegmentKind, Segments};
use crate::sys::disk::{self, File, Open};

/// Small enough to stay in the CPU's cache while its entries are sorted.
const READ_BYTES: usize = 256 << 10;

pub enum Item<'a> {
    Record(Header, &'a [u8]),
    /// A record cut short by the end of its segment, because a crash interrupted the write.
    Torn,
    /// Log positions that fail their checksum.
    Damage(Range<u64>),
}

pub struct Reader {
    files: Segments,
    /// The segments still to be read, in reverse order.
    segments: Vec<Segment>,
    file: Option<Box<dyn File>>,
    position: u64,
    buffer: Vec<u8>,
    /// The log positions that `buffer` holds.
    buffered: Range<u64>,
}

impl Reader {
    /// Reads `range`, whose ends are record boundaries, from those of `segments` that it touches.
    pub fn new(files: &Segments, segments: &[Segment], range: Range<u64>) -> Self {
        let clipped = segments.iter().map(|s| Segment { end: s.end.min(range.end), ..*s });
        Self {
            files: files.clone(),
            segments: clipped.filter(|s| s.end > s.start.max(range.start)).rev().collect(),
            file: None,
            position: range.start,
            buffer: Vec::new(),
            buffered: 0..0,
        }
    }

    /// Where the next item begins.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn read(&mut self) -> io::Result<Option<Item<'_>>> {
        let Some(end) = self.enter_segment()? else { return Ok(None) };
        let start = self.position;
        let head = self.bytes(start..end.min(start + HEADER_BYTES as u64))?;
        let cut_header = head.len() < HEADER_BYTES && head.iter().zip(MAGIC).all(|(a, b)| *a == b);
        let header = Header::parse(head);
        let payload = start + HEADER_BYTES as u64;
        let payload = payload..payload + header.as_ref().map_or(0, |h| h.payload_len as u64);
        let cut_payload = header.is_some() && payload.end > end;
        if let Some(mut header) = header
            && !cut_payload
            && header.covers(self.bytes(payload.clone())?)
        {
            (header.position, self.position) = (start, payload.end);
            if let Some(Segment { kind: SegmentKind::Batch { first_line }, .. }) =
                self.segments.last()
            {
                header.first_line += first_line;
            }
            return Ok(Some(Item::Record(header, self.bytes(payload)?)));
        }
        self.position = self.next_header(start + 1, end)?;
        Ok(Some(match (cut_header || cut_payload) && self.position == end {
            true => Item::Torn,
            false => Item::Damage(start..self.position),
        }))
    }

    /// Copies the damage that was just read into `damaged/`, and says where.
    pub fn set_aside(&mut self, damage: Range<u64>) -> io::Result<PathBuf> {
        let disk = self.files.disk.clone();
        let path = self.files.damaged(&format!("{:016x}.bin", damage.start))?;
        disk.write_synced(&path, self.bytes(damage)?).map_err(disk::at(&path))?;
        self.files.sync_damaged()?;
        Ok(path)
    }

    /// Opens the segment that holds the position, and gives its end.
    fn enter_segment(&mut self) -> io::Result<Option<u64>> {
        while let Some(segment) = self.segments.last_mut() {
            self.position = self.position.max(segment.start);
            if self.file.is_none() {
                self.file = self.files.open(segment, Open::Read)?;
                // Someone may have cut or removed the file; line numbers then tell what is lost.
                let size = self.file.as_ref().map_or(Ok(0), |file| file.size())?;
                segment.end = segment.end.min(segment.start + size);
            }
            if self.position < segment.end {
                return Ok(Some(segment.end));
            }
            self.segments.pop();
            self.file = None;
        }
        Ok(None)
    }

    fn next_header(&mut self, mut from: u64, end: u64) -> io::Result<u64> {
        while from + HEADER_BYTES as u64 <= end {
            let window = self.bytes(from..end.min(from + 4096))?;
            let mut candidates = memchr::memchr_iter(MAGIC[0], window);
            if let Some(at) = candidates.find(|&at| Header::parse(&window[at..]).is_some()) {
                return Ok(from + at as u64);
            }
            from += (window.len() - HEADER_BYTES + 1) as u64;
        }
        Ok(end)
    }

    /// The bytes at the log positions `range`, which must lie in the current segment.
    fn bytes(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        if range.start < self.buffered.start || range.end > self.buffered.end {
            let segment = self.segments.last().expect("a segment was entered");
            let end = range.end.max(segment.end.min(range.start + READ_BYTES as u64));
            let len = (end - range.start) as usize;
            self.buffer.resize(self.buffer.len().max(len), 0);
            self.buffered = 0..0;
            let file = self.file.as_ref().expect("a segment was entered");
            file.read_at(&mut self.buffer[..len], range.start - segment.start)
                .map_err(disk::at(&self.files.path(segment.start, segment.kind)))?;
            self.buffered = range.start..end;
        }
        let skip = (range.start - self.buffered.start) as usize;
        Ok(&self.buffer[skip..][..(range.end - range.start) as usize])
    }
}
