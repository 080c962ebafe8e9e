//! The files of a log. Each is named for the log position of its first byte.
//!
//! A segment is `.open` until all of it is known to be on disk, and `.log` from then on. A
//! `.batch` is one batch that was written and synced elsewhere, and then renamed into the log.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sys::disk::{self, Disk, File, Open};

/// The directory for bytes that failed their checksum.
pub const DAMAGED: &str = "damaged";

const OPEN: &str = "open";
const SEALED: &str = "log";
const BATCH: &str = "batch";
const STAGED: &str = "staged-";

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: u64,
    pub end: u64,
    pub kind: SegmentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentKind {
    Open,
    Sealed,
    /// Its records count their lines from 0, and the log had taken `first_line` lines before it.
    Batch {
        first_line: u64,
    },
}

fn parse_name(name: &str) -> Option<(u64, SegmentKind)> {
    let number = |text| u64::from_str_radix(text, 16).ok();
    match name.split('.').collect::<Vec<_>>()[..] {
        [start, OPEN] => Some((number(start)?, SegmentKind::Open)),
        [start, SEALED] => Some((number(start)?, SegmentKind::Sealed)),
        [start, line, BATCH] => {
            Some((number(start)?, SegmentKind::Batch { first_line: number(line)? }))
        }
        _ => None,
    }
}

/// The directory that holds one log's segments.
#[derive(Clone)]
pub struct Segments {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
}

impl Segments {
    pub fn path(&self, start: u64, kind: SegmentKind) -> PathBuf {
        self.dir.join(match kind {
            SegmentKind::Open => format!("{start:016x}.{OPEN}"),
            SegmentKind::Sealed => format!("{start:016x}.{SEALED}"),
            SegmentKind::Batch { first_line } => format!("{start:016x}.{first_line:016x}.{BATCH}"),
        })
    }

    /// Where a batch is written before it becomes a segment.
    pub fn staged(&self, number: u64) -> PathBuf {
        self.dir.join(format!("{STAGED}{number}"))
    }

    /// Removes the batches that a crash left unfinished. None of them was acknowledged.
    pub fn remove_staged(&self) -> io::Result<()> {
        let names = self.disk.list(&self.dir).map_err(disk::at(&self.dir))?;
        let mut staged = names.iter().filter(|name| name.starts_with(STAGED));
        staged.try_for_each(|name| self.disk.remove(&self.dir.join(name)))
    }

    /// The path for bytes that failed their checksum. All logs share that directory.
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
            if let Some((start, kind)) = parse_name(&name)
                && let Some(size) = self.either(start, kind, |path| self.disk.size(path))?
            {
                segments.push(Segment { start, end: start + size, kind });
            }
        }
        segments.sort_by_key(|segment| segment.start);
        // What lies past the next segment's start is left from a write that was refused.
        for next in 1..segments.len() {
            segments[next - 1].end = segments[next - 1].end.min(segments[next].start);
        }
        Ok(segments)
    }

    pub fn open(&self, segment: &Segment, how: Open) -> io::Result<Option<Box<dyn File>>> {
        self.either(segment.start, segment.kind, |path| self.disk.open(path, how))
    }

    pub fn remove(&self, segment: &Segment) -> io::Result<()> {
        self.either(segment.start, segment.kind, |path| self.disk.remove(path)).map(drop)
    }

    pub fn seal(&self, start: u64) -> io::Result<()> {
        self.disk
            .rename(&self.path(start, SegmentKind::Open), &self.path(start, SegmentKind::Sealed))
    }

    /// Tries `.open` before `.log`, so that a concurrent seal cannot make both attempts miss.
    fn either<T>(
        &self,
        start: u64,
        kind: SegmentKind,
        call: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let kinds: &[_] = match kind {
            SegmentKind::Batch { .. } => &[kind],
            _ => &[SegmentKind::Open, SegmentKind::Sealed],
        };
        for &kind in kinds {
            let path = self.path(start, kind);
            if let Some(found) = disk::optional(call(&path)).map_err(disk::at(&path))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
