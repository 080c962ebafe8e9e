//! The files of a log. Each is named for the log position of its first byte.
//!
//! A segment is `.open` until all of it is known to be on disk, and `.log` from then on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sys::disk::{self, Disk, File, Open};

/// The directory for bytes that failed their checksum.
pub const DAMAGED: &str = "damaged";

const OPEN: &str = "open";
const SEALED: &str = "log";

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: u64,
    pub end: u64,
    pub sealed: bool,
}

/// The directory that holds one log's segments.
#[derive(Clone)]
pub struct Segments {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
}

impl Segments {
    pub fn path(&self, start: u64, sealed: bool) -> PathBuf {
        self.dir.join(format!("{start:016x}.{}", if sealed { SEALED } else { OPEN }))
    }

    /// The path for bytes that failed their checksum. It is outside the log's directory, because
    /// that directory may be removed.
    pub fn damaged(&self, name: &str) -> io::Result<PathBuf> {
        let dir = self.dir.with_file_name(DAMAGED);
        self.disk.create_dirs(&dir).map_err(disk::at(&dir))?;
        Ok(dir.join(format!("{}-{name}", self.dir.file_name().unwrap_or_default().display())))
    }

    /// Makes the directory entries of what was set aside durable, before its original is freed.
    pub fn sync_damaged(&self) -> io::Result<()> {
        let dir = self.dir.with_file_name(DAMAGED);
        dir.ancestors().take(2).try_for_each(|dir| self.disk.sync_dir(dir).map_err(disk::at(dir)))
    }

    /// The segments on disk, oldest first.
    pub fn list(&self) -> io::Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for name in self.disk.list(&self.dir).map_err(disk::at(&self.dir))? {
            if let Some((start, suffix @ (OPEN | SEALED))) = name.split_once('.')
                && let Ok(start) = u64::from_str_radix(start, 16)
                && let Some(size) = self.either(start, |path| self.disk.size(path))?
            {
                segments.push(Segment { start, end: start + size, sealed: suffix == SEALED });
            }
        }
        segments.sort_by_key(|segment| segment.start);
        // What lies past the next segment's start is left from a write that was refused.
        for next in 1..segments.len() {
            segments[next - 1].end = segments[next - 1].end.min(segments[next].start);
        }
        Ok(segments)
    }

    pub fn open(&self, start: u64, how: Open) -> io::Result<Option<Box<dyn File>>> {
        self.either(start, |path| self.disk.open(path, how))
    }

    pub fn remove(&self, start: u64) -> io::Result<()> {
        self.either(start, |path| self.disk.remove(path)).map(drop)
    }

    pub fn seal(&self, start: u64) -> io::Result<()> {
        self.disk.rename(&self.path(start, false), &self.path(start, true))
    }

    /// Tries `.open` before `.log`, so that a concurrent seal cannot make both attempts miss.
    fn either<T>(
        &self,
        start: u64,
        call: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        for sealed in [false, true] {
            let path = self.path(start, sealed);
            if let Some(found) = disk::optional(call(&path)).map_err(disk::at(&path))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
