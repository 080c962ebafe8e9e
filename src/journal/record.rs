//! The records of the log. docs/formats.md has the layout.
//!
//! An entry's bytes are UTF-8 and so never hold the 0xFF that begins a record: no sender can plant
//! something that a search for the next record would take for one.

use std::ops::{AddAssign, Range};

use crate::sys::mirrored::VERSION;
use crc32c::crc32c;
use serde::{Deserialize, Serialize};

/// The format version follows these bytes.
pub const MAGIC: [u8; 3] = [0xFF, b'M', b'G'];
pub const HEADER_BYTES: usize = 36;
/// A record is closed at this size, which bounds what one flipped bit can cost.
const RECORD_BYTES: usize = 64 << 10;

/// The flags in an entry's first number.
const REJECTS: usize = 1;
const SIBLING: usize = 2;
/// The first number of an entry that holds no lines but something of a stated type. An entry of
/// lines never has it, because that would be an entry of no rejects.
const TYPED: usize = REJECTS | SIBLING;
/// The types of such entries.
const POSITION: usize = 1;

/// A number of senders' lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lines {
    pub frames: u64,
    pub rejects: u64,
}

impl Lines {
    pub const FRAME: Self = Self { frames: 1, rejects: 0 };

    pub fn total(self) -> u64 {
        self.frames + self.rejects
    }
}

impl AddAssign for Lines {
    fn add_assign(&mut self, other: Self) {
        self.frames += other.frames;
        self.rejects += other.rejects;
    }
}

/// A place between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub position: u64,
    /// How many lines the log took before it.
    pub line: u64,
}

/// The file that an entry belongs in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// Relative to the store's root.
    pub path: &'a [u8],
    /// The part of `path` that picks the shard: the source id, or all of it.
    pub key: Range<usize>,
}

/// How an entry names its file.
pub enum Address<'a> {
    Whole(Target<'a>),
    /// The same file as the previous entry.
    Same,
    /// The record's last whole target, with this in place of its key.
    Sibling(&'a [u8]),
    /// The entry is for no file. Its bytes are an input's [`super::Position`].
    Position,
}

pub struct Entry<'a> {
    pub address: Address<'a>,
    /// Frames or rejects, never both.
    pub lines: Lines,
    pub bytes: &'a [u8],
}

pub struct Header {
    /// Where in the log the record begins. It is not stored; the reader fills it in.
    pub position: u64,
    pub payload_len: usize,
    pub lines: u64,
    /// How many lines the log took before this record.
    pub first_line: u64,
    pub written_ms: u64,
    payload_crc: u32,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_BYTES>()?;
        let intact = bytes.starts_with(&MAGIC)
            && (1..=VERSION).contains(&bytes[3])
            && word(bytes, 32) == crc32c(&bytes[..32]);
        let long = |at| u64::from(word(bytes, at)) | u64::from(word(bytes, at + 4)) << 32;
        intact.then(|| Self {
            position: 0,
            payload_len: word(bytes, 4) as usize,
            lines: word(bytes, 8).into(),
            payload_crc: word(bytes, 12),
            first_line: long(16),
            written_ms: long(24),
        })
    }

    pub fn covers(&self, payload: &[u8]) -> bool {
        crc32c(payload) == self.payload_crc
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("inside a header"))
}

/// Records on their way into the log, which takes all of them or none.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    lines: Lines,
    /// Where the unfinished record begins, and the batch's lines before it.
    open: Option<(usize, u64)>,
    /// The size that the unfinished record would have with every path written in full, as a round's
    /// plan writes them.
    weight: usize,
    /// The ranges of `bytes` that hold the last whole path's text before and after its key. `key`
    /// is the range of the latest key.
    around_key: Option<[Range<usize>; 2]>,
    key: Range<usize>,
    records: usize,
    all_or_nothing: bool,
}

/// The state of a batch at one moment, to which it can be put back.
pub struct Savepoint {
    len: usize,
    /// All but the bytes.
    batch: Batch,
}

impl Batch {
    /// Keeps a crash from leaving only a part of this batch in the log.
    pub fn make_all_or_nothing(&mut self) {
        self.all_or_nothing = true;
    }

    /// Whether the log needs more than one checksum to keep this batch whole or not at all.
    pub(super) fn needs_own_segment(&self) -> bool {
        self.all_or_nothing && self.records > 1
    }

    /// Whether it is a single record, and would still be with a position.
    pub fn is_one_record(&self) -> bool {
        self.records <= usize::from(self.open.is_some())
    }

    /// Adds an input's position, which is then kept exactly if the batch's lines are.
    pub(super) fn push_position(&mut self, text: &[u8]) {
        self.open_record();
        [TYPED, text.len(), POSITION].into_iter().for_each(|number| self.put(number));
        self.bytes.extend_from_slice(text);
        self.make_all_or_nothing();
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        let (around_key, key) = (self.around_key.clone(), self.key.clone());
        Savepoint {
            len: self.bytes.len(),
            batch: Self { bytes: Vec::new(), around_key, key, ..*self },
        }
    }

    /// Takes back all that was added since `savepoint`.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        self.bytes.truncate(savepoint.len);
        *self = Self { bytes: std::mem::take(&mut self.bytes), ..savepoint.batch };
    }

    #[inline]
    fn open_record(&mut self) {
        if self.open.is_none() {
            self.open = Some((self.bytes.len(), self.lines.total()));
            self.records += 1;
            self.bytes.extend_from_slice(&[0; HEADER_BYTES]);
        }
    }

    pub fn push(&mut self, target: &Target, lines: Lines, bytes: &[u8]) {
        let Target { path, ref key } = *target;
        let (before, name, after) = (&path[..key.start], &path[key.clone()], &path[key.end..]);
        let related = self.around_key.clone().is_some_and(|[old_before, old_after]| {
            self.bytes[old_before] == *before && self.bytes[old_after] == *after
        });
        self.open_record();
        let tag = (lines.total() as usize) << 2 | if lines.rejects > 0 { REJECTS } else { 0 };
        if related && self.bytes[self.key.clone()] == *name {
            [tag, bytes.len(), 0].into_iter().for_each(|number| self.put(number));
        } else if related && bytes.starts_with(name) {
            [tag | SIBLING, bytes.len(), name.len()]
                .into_iter()
                .for_each(|number| self.put(number));
            self.key = self.bytes.len()..self.bytes.len() + name.len();
        } else {
            [tag, bytes.len(), path.len(), key.start, key.end]
                .into_iter()
                .for_each(|number| self.put(number));
            let at = self.bytes.len();
            self.key = at + key.start..at + key.end;
            self.around_key = Some([at..self.key.start, self.key.end..at + path.len()]);
            self.bytes.extend_from_slice(path);
        }
        self.bytes.extend_from_slice(bytes);
        self.count(lines, path.len() + bytes.len());
    }

    /// Adds `line` and CRLF as a frame. Its path is the last entry's, with the first `key_len`
    /// bytes of `line` as the key. Returns `false` and adds nothing if no record is open.
    #[inline]
    pub fn push_sibling(&mut self, line: &[u8], key_len: usize) -> bool {
        let Some([before, after]) = &self.around_key else { return false };
        let path_len = before.len() + key_len + after.len();
        match [1 << 2 | SIBLING, line.len() + 2, key_len] {
            numbers @ [_, 0..=0x7F, _] => self.bytes.extend_from_slice(&numbers.map(|n| n as u8)),
            numbers => numbers.into_iter().for_each(|number| self.put(number)),
        }
        self.key = self.bytes.len()..self.bytes.len() + key_len;
        self.bytes.extend_from_slice(line);
        self.bytes.extend_from_slice(b"\r\n");
        self.count(Lines::FRAME, path_len + line.len());
        true
    }

    #[inline]
    fn count(&mut self, lines: Lines, weight: usize) {
        self.lines += lines;
        self.weight += weight + 8;
        if self.weight >= RECORD_BYTES {
            self.close_record();
        }
    }

    #[inline]
    fn put(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    /// Fills in the header's lengths and payload checksum. This is separate from `stamp` so that
    /// the costly checksum is computed outside the log's lock.
    pub fn close_record(&mut self) {
        let Some((start, lines_before)) = self.open.take() else { return };
        (self.weight, self.around_key) = (0, None);
        let (header, payload) = self.bytes[start..].split_at_mut(HEADER_BYTES);
        let lines = (self.lines.total() - lines_before) as u32;
        header[..3].copy_from_slice(&MAGIC);
        header[3] = VERSION;
        header[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[8..12].copy_from_slice(&lines.to_le_bytes());
        header[12..16].copy_from_slice(&crc32c(payload).to_le_bytes());
    }

    /// Numbers the closed records, and gives the bytes to write.
    pub(super) fn stamp(&mut self, mut first_line: u64, now_ms: u64) -> &[u8] {
        let mut start = 0;
        while let Some(header) = self.bytes.get_mut(start..start + HEADER_BYTES) {
            header[16..24].copy_from_slice(&first_line.to_le_bytes());
            header[24..32].copy_from_slice(&now_ms.to_le_bytes());
            let crc = crc32c(&header[..32]);
            header[32..].copy_from_slice(&crc.to_le_bytes());
            first_line += u64::from(word(header, 8));
            start += HEADER_BYTES + word(header, 4) as usize;
        }
        &self.bytes
    }

    pub fn lines(&self) -> Lines {
        self.lines
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Empties the batch and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.lines = Lines::default();
        (self.open, self.weight, self.around_key) = (None, 0, None);
        (self.records, self.all_or_nothing) = (0, false);
    }
}

/// The entries of a record's payload.
pub struct Entries<'a>(pub &'a [u8]);

impl<'a> Entries<'a> {
    #[inline]
    fn number(&mut self) -> Option<usize> {
        if let [small @ 0..=0x7F, rest @ ..] = self.0 {
            self.0 = rest;
            return Some(usize::from(*small));
        }
        let mut number = 0;
        for shift in (0..35).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let (tag, len) = (self.number()?, self.number()?);
        let address = match self.number()? {
            POSITION if tag == TYPED => Address::Position,
            _ if tag == TYPED => return None,
            key_len if tag & SIBLING != 0 => Address::Sibling(self.0.get(..key_len)?),
            0 => Address::Same,
            path_len => {
                let key = self.number()?..self.number()?;
                let path = self.0.split_off(..path_len)?;
                path.get(key.clone())?;
                Address::Whole(Target { path, key })
            }
        };
        let lines = match tag & REJECTS {
            0 => Lines { frames: tag as u64 >> 2, rejects: 0 },
            _ => Lines { frames: 0, rejects: tag as u64 >> 2 },
        };
        Some(Entry { address, lines, bytes: self.0.split_off(..len)? })
    }
}
