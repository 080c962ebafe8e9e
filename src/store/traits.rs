//! What delivery and queries may ask of a store.

use bytes::Bytes;
use crossbeam_channel::Sender;

use super::error::{StoreError, StoreResult};
use super::task::{Outcome, Task};

/// Paths are relative to the root. The caller never has two tasks under way for one path.
pub trait Store: Send + Sync {
    /// Begins `tasks`. Each gets exactly one outcome on `outcomes`, now or later.
    fn start(&self, tasks: Vec<Task>, outcomes: &Sender<Vec<Outcome>>);
    /// Makes every extension that has succeeded durable. After an error, none of them counts.
    fn sync(&self) -> StoreResult<()>;
    /// The whole of a small file, if it exists.
    fn get(&self, path: &str) -> StoreResult<Option<Bytes>>;
    /// Writes a small file, atomically and durably. Unless `replace`, an existing one stays.
    fn put(&self, path: &str, bytes: Bytes, replace: bool) -> StoreResult<()>;
    /// The names in a directory, in no order; none if it is missing. `""` is the root.
    fn list(&self, dir: &str) -> StoreResult<Vec<String>>;
    /// Renames a file within its directory, atomically and durably. It fails if `from` is gone, so
    /// of two callers that rename the same file, only one succeeds.
    fn rename(&self, from: &str, to: &str) -> StoreResult<()>;
    fn remove(&self, path: &str) -> StoreResult<()>;
    fn capacity(&self) -> Capacity;
}

/// A store whose files can also be listed, read and removed.
pub trait Archive: Store {
    /// Up to `len` bytes from `offset`; fewer only at the end, and none if the file is missing.
    fn read(&self, path: &str, offset: u64, len: usize) -> StoreResult<Bytes>;
}

/// Gives `visit` each whole line of a file from `offset` on, without its line end.
pub fn each_line<E: From<StoreError>>(
    store: &dyn Archive,
    path: &str,
    offset: u64,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    lines_while(store, path, offset, |line| visit(line).map(|()| true)).map(drop)
}

/// Like [`each_line`], but stops once `visit` says `false`. Gives the offset after the last line.
pub fn lines_while<E: From<StoreError>>(
    store: &dyn Archive,
    path: &str,
    mut offset: u64,
    mut visit: impl FnMut(&[u8]) -> Result<bool, E>,
) -> Result<u64, E> {
    let mut len = 4 << 20;
    loop {
        let bytes = store.read(path, offset, len)?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            if !visit(line.strip_suffix(b"\r").unwrap_or(line))? {
                return Ok(offset + start as u64);
            }
        }
        offset += start as u64;
        // What follows the last line end is still being written.
        if bytes.len() < len {
            return Ok(offset);
        }
        len *= if start == 0 { 2 } else { 1 };
    }
}

/// How much may be under way at once.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub files: usize,
    pub bytes: usize,
    /// Appending checks the file's length anyway, so the next round can reuse that length without a
    /// `stat`.
    pub checks_lengths: bool,
    /// No network is in the way, so start-up can afford to wait for an answer.
    pub answers_at_once: bool,
}
