//! Where files end up. Nothing above this module knows whether that is a disk or HDFS.

mod hdfs;
mod local;
mod reconcile;
mod root;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::Sender;

pub use self::hdfs::Settings as HdfsSettings;
pub use self::local::Local;
pub use self::root::Root;
use crate::disk::{Modes, OsDisk};

/// Paths are relative to the root. The caller never has two tasks under way for one path.
pub trait Store: Send + Sync {
    /// Begins `tasks`. Each gets exactly one outcome on `outcomes`, now or later.
    fn start(&self, tasks: Vec<Task>, outcomes: &Sender<Vec<Outcome>>);
    /// Makes every extension that has succeeded durable. After an error, none of them counts.
    fn sync(&self) -> Result<()>;
    /// The whole of a small file, if it exists.
    fn get(&self, path: &str) -> Result<Option<Bytes>>;
    /// Writes a small file, atomically and durably. Unless `replace`, an existing one stays.
    fn put(&self, path: &str, bytes: Bytes, replace: bool) -> Result<()>;
    fn capacity(&self) -> Capacity;
}

/// A store that can also be looked through.
pub trait Archive: Store {
    /// The names in a directory, in no order; none if it is missing. `""` is the root.
    fn list(&self, dir: &str) -> Result<Vec<String>>;
    /// Up to `len` bytes from `offset`; fewer only at the end, and none if the file is missing.
    fn read(&self, path: &str, offset: u64, len: usize) -> Result<Bytes>;
    fn remove(&self, path: &str) -> Result<()>;
}

/// Gives `visit` each whole line of a file from `offset` on, without its line end.
pub fn each_line<E: From<Error>>(
    store: &dyn Archive,
    path: &str,
    mut offset: u64,
    mut visit: impl FnMut(&[u8]) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let mut len = 4 << 20;
    loop {
        let bytes = store.read(path, offset, len)?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            visit(line.strip_suffix(b"\r").unwrap_or(line))?;
        }
        // What follows the last line end is still being written.
        if bytes.len() < len {
            return Ok(());
        }
        offset += start as u64;
        len *= if start == 0 { 2 } else { 1 };
    }
}

/// How much may be under way at once.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub files: usize,
    pub bytes: usize,
    /// An extension finds out all that measuring would, so a length may be carried over.
    pub checks_lengths: bool,
}

pub struct Task {
    pub path: Arc<str>,
    pub key_digest: u64,
    pub work: Work,
}

pub enum Work {
    /// Finds the file's length: 0 if it is missing.
    Measure,
    Extend(Extension),
}

/// Makes the file hold `lines` once, after its first `length` bytes, and gives its new length.
pub struct Extension {
    pub length: u64,
    pub lines: Bytes,
    /// An earlier attempt at the same `length` may have written any part of `lines`.
    pub in_doubt: bool,
}

impl Extension {
    /// A file that has grown by this much more than the batch is another file.
    const MAX_FOUND_BYTES: u64 = 32 << 20;

    /// Whether a file of `size` bytes can be the one that was measured.
    fn check(&self, size: u64) -> Result<()> {
        let slack = if self.in_doubt { Self::MAX_FOUND_BYTES + self.lines.len() as u64 } else { 0 };
        if (self.length..=self.length + slack).contains(&size) {
            return Ok(());
        }
        let message = format!("another program changed it from {} to {size} bytes", self.length);
        Err(Error::new(Scope::Changed, message))
    }
}

pub struct Outcome {
    pub path: Arc<str>,
    pub length: Result<u64>,
    pub took: Duration,
}

impl Outcome {
    fn new(path: Arc<str>, length: Result<u64>, began: Instant) -> Self {
        Self { path, length, took: began.elapsed() }
    }
}

/// What an error says something about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This file, as far as is known.
    File,
    /// The recorded length: the file was removed or replaced, and must be measured again.
    Changed,
    /// The whole store.
    Store,
    /// The files' owner, which is another journal.
    Owner,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub scope: Scope,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(scope: Scope, message: impl Into<String>) -> Self {
        Self { scope, message: message.into() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{ReadOnlyFilesystem, StorageFull};
        let wide = matches!(error.kind(), StorageFull | ReadOnlyFilesystem);
        Self::new(if wide { Scope::Store } else { Scope::File }, error.to_string())
    }
}

/// Makes no call to the store, which may be down. `scratch` is a durable local directory.
pub fn open(root: &Root, modes: Modes, hdfs: &HdfsSettings, scratch: &Path) -> Arc<dyn Archive> {
    match root {
        Root::Local(path) => Arc::new(Local::new(Arc::new(OsDisk::new(modes)), path.clone())),
        Root::Hdfs { cluster, path } => {
            Arc::new(hdfs::Hdfs::new(cluster, path, modes, hdfs.clone(), scratch))
        }
    }
}
