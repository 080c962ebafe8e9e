//! The request keys that a log's checkpoint has taken over. A million would not fit in the
//! checkpoint itself, so they are in files beside it, and it says how much of those counts.
//!
//! The files are one stream of [`Position`] lines, cut every [`FILE_BYTES`]. Room for a key is
//! taken before its request is acknowledged, so that a full disk cannot keep the log from being
//! freed.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::position::{KEY_LIFETIME_SECONDS, MAX_KEYS, Position};
use super::segment::Segments;
use crate::sys::disk::{self, File, Open};

const FILE_BYTES: u64 = 4 << 20;
/// Room is taken in steps of this size, so that only one request in thousands waits for it.
const RESERVE_STEP_BYTES: u64 = 256 << 10;

/// The part of the stream that counts, as the checkpoint has it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyExtent {
    first_file: u64,
    pub end: u64,
    /// For each file from the first: how many keys begin in it, and the Unix time of the newest.
    files: VecDeque<(usize, u32)>,
}

/// The keys of one round, as they go into the files.
#[derive(Default)]
pub struct NewKeys {
    lines: Vec<u8>,
    count: usize,
    newest_seconds: u32,
}

impl NewKeys {
    pub fn add(&mut self, line: &[u8], received_seconds: u32) {
        self.lines.extend_from_slice(line);
        self.count += 1;
        self.newest_seconds = self.newest_seconds.max(received_seconds);
    }

    pub fn size(&self) -> usize {
        self.lines.len()
    }
}

pub struct KeyFiles {
    log: Segments,
    room: Mutex<KeyRoom>,
}

#[derive(Default)]
struct KeyRoom {
    /// Where the stream will end once every key in the log is taken over.
    promised: u64,
    /// How far the files are known to have been grown.
    allocated: u64,
}

impl KeyFiles {
    pub fn new(log: &Segments) -> Self {
        Self { log: log.clone(), room: Mutex::default() }
    }

    fn dir(&self) -> PathBuf {
        self.log.dir.join("keys")
    }

    fn open(&self, number: u64) -> io::Result<Box<dyn File>> {
        self.log.disk.create_dirs(&self.dir())?;
        self.log.disk.open(&self.dir().join(number.to_string()), Open::Create)
    }

    fn sync(&self, file: &dyn File) -> io::Result<()> {
        file.sync()?;
        self.dir().ancestors().take(2).try_for_each(|dir| self.log.disk.sync_dir(dir))
    }

    /// The stream ends at `end`, and `pending_bytes` of keys are still in the log.
    pub(super) fn expect(&self, end: u64, pending_bytes: u64) {
        *self.room.lock() = KeyRoom { promised: end + pending_bytes, allocated: end };
    }

    /// Takes room for a key that is about to go into the log.
    pub(super) fn reserve(&self, bytes: u64) -> io::Result<()> {
        let mut room = self.room.lock();
        while room.allocated < room.promised + bytes {
            let (file, offset) =
                (self.open(room.allocated / FILE_BYTES)?, room.allocated % FILE_BYTES);
            let (size, wanted) = (file.size()?, (offset + 1).next_multiple_of(RESERVE_STEP_BYTES));
            file.write_at(&vec![0; wanted.saturating_sub(size) as usize], size)?;
            self.sync(&*file)?;
            room.allocated += wanted - offset;
        }
        room.promised += bytes;
        Ok(())
    }

    /// Gives back the room of a key that the log refused.
    pub(super) fn release(&self, bytes: u64) {
        self.room.lock().promised -= bytes;
    }

    /// Writes `keys` durably after `extent`, and gives the extent with them and without the files
    /// whose keys have all expired.
    pub fn append(&self, extent: &KeyExtent, keys: &NewKeys) -> io::Result<KeyExtent> {
        let (mut extent, mut rest) = (extent.clone(), &keys.lines[..]);
        while !rest.is_empty() {
            let (number, offset) = (extent.end / FILE_BYTES, extent.end % FILE_BYTES);
            let part =
                rest.split_off(..rest.len().min((FILE_BYTES - offset) as usize)).expect("it fits");
            // The lock keeps `reserve` from writing zeros over these bytes.
            let (room, file) = (self.room.lock(), self.open(number)?);
            file.write_at(part, offset)?;
            drop(room);
            self.sync(&*file)?;
            extent.end += part.len() as u64;
            extent.files.resize((number - extent.first_file) as usize + 1, (0, 0));
            let (count, newest) = extent.files.back_mut().expect("just resized");
            *count += keys.count * part.len() / keys.lines.len();
            *newest = keys.newest_seconds.max(*newest);
        }
        // The first line of a file may begin in the file before, so one more is kept.
        while extent.files.len() > 2 {
            let later: usize = extent.files.iter().skip(2).map(|(count, _)| count).sum();
            let age = keys.newest_seconds.saturating_sub(extent.files[1].1);
            if later < MAX_KEYS && age <= KEY_LIFETIME_SECONDS {
                break;
            }
            extent.files.pop_front();
            extent.first_file += 1;
        }
        Ok(extent)
    }

    /// Removes the files before `extent`, which a saved checkpoint has.
    pub fn remove_expired(&self, extent: &KeyExtent) -> io::Result<()> {
        if extent.first_file == 0 {
            return Ok(());
        }
        let names = disk::optional(self.log.disk.list(&self.dir()))?.unwrap_or_default();
        let mut expired =
            names.iter().filter(|name| name.parse().is_ok_and(|n: u64| n < extent.first_file));
        expired.try_for_each(|name| self.log.disk.remove(&self.dir().join(name)))
    }

    /// Gives `visit` each key in `extent`, oldest first.
    pub(super) fn read(
        &self,
        extent: &KeyExtent,
        mut visit: impl FnMut(Position),
    ) -> io::Result<()> {
        let mut text = Vec::new();
        for number in extent.first_file..extent.end.div_ceil(FILE_BYTES) {
            let path = self.dir().join(number.to_string());
            let bytes = disk::optional(self.log.disk.read(&path))
                .map_err(disk::at(&path))?
                .unwrap_or_default();
            text.extend(bytes.iter().take((extent.end - number * FILE_BYTES) as usize));
            let whole = memchr::memrchr(b'\n', &text).map_or(0, |at| at + 1);
            text[..whole]
                .split(|&byte| byte == b'\n')
                .filter_map(Position::decode)
                .for_each(&mut visit);
            text.drain(..whole);
        }
        Ok(())
    }
}
