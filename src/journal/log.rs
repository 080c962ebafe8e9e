//! The append-only log of one store.
//!
//! - A batch is in the log whole or, if refused, not at all.
//! - Delivery sees only what is synced, so a power cut cannot take back what a file already has.
//! - After a failed sync, the page cache may hold bytes that will never reach the disk, so they are
//!   written again before the next sync. So are the open segments of an earlier run.
//! - Positions and line numbers only grow, across runs too.
//!
//! The log is a series of segment files, each a sequence of checksummed records. A position is a
//! byte offset in the whole series. docs/formats.md has the layout.
//!
//! `append` writes to the newest segment, and starts another when that one is full. `sync` makes
//! the writes durable and seals the finished segments. Delivery then reads the records, and calls
//! `free` to remove the segments behind its checkpoint.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::{info, warn};

use super::quota::{Class, Quota};
use super::reader::{Item, Reader};
use super::record::{Batch, Lines};
use super::segment::{Segment, Segments};
use crate::sys::disk::{self, File, Open};

const MAX_SEGMENT_BYTES: u64 = 32 << 20;
/// With less room than this, the log reports that it would refuse a frame.
const READY_BYTES: u64 = 256;

/// A place between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub position: u64,
    /// How many lines the log took before it.
    pub line: u64,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the journal is full")]
    Full,
    #[error("the journal cannot be written: {0}")]
    Disk(Arc<str>),
}

pub struct Log {
    files: Segments,
    quota: Arc<Quota>,
    head: Mutex<Head>,
    written: Condvar,
    /// Held while syncing.
    syncer: Mutex<Syncer>,
    synced: watch::Sender<u64>,
}

struct Head {
    segments: Vec<Segment>,
    /// The last segment's file, while it takes writes.
    file: Option<Arc<dyn File>>,
    /// The files written since the last sync. They stay open, because the kernel reports a
    /// write-back error to these descriptors.
    unsynced: Vec<(u64, Arc<dyn File>)>,
    end: Mark,
    synced: Mark,
    taken: Lines,
    sync_failure: Option<Refusal>,
    /// Why the last write of a meter's frames was refused.
    refusing: Option<Refusal>,
    /// Refusals are logged once, until delivery has caught up.
    complained: bool,
}

struct Syncer {
    rewrite: bool,
    /// The newest segment whose directory entry is durable.
    listed: Option<u64>,
}

impl Log {
    /// `floor` is the furthest mark that the checkpoint knows of.
    pub fn open(files: Segments, quota: Arc<Quota>, floor: Mark) -> io::Result<Self> {
        let segments = files.list()?;
        let mut end = floor;
        for segment in segments.iter().rev() {
            end.position = end.position.max(segment.end).max(segment.start + 1);
            let mut reader = Reader::new(&files, &[*segment], 0..segment.end);
            let mut last_line = None;
            while let Some(item) = reader.read()? {
                if let Item::Record(header, _) = item {
                    last_line = Some(header.first_line + header.lines);
                }
            }
            if let Some(line) = last_line {
                end.line = end.line.max(line);
                break;
            }
        }
        quota.add(segments.iter().map(|segment| segment.end - segment.start).sum());
        let head = Head {
            segments,
            file: None,
            unsynced: Vec::new(),
            end,
            synced: Mark::default(),
            taken: Lines::default(),
            sync_failure: None,
            refusing: None,
            complained: false,
        };
        Ok(Self {
            files,
            quota,
            head: Mutex::new(head),
            written: Condvar::new(),
            syncer: Mutex::new(Syncer { rewrite: true, listed: None }),
            synced: watch::Sender::new(0),
        })
    }

    /// Writes `batch` to the page cache, and gives the position after it.
    pub fn append(&self, batch: &mut Batch, class: Class, now_ms: u64) -> Result<u64, Refusal> {
        batch.close_record();
        let mut head = self.head.lock();
        let outcome = if let Some(failure) = &head.sync_failure {
            Err(failure.clone())
        } else if !self.quota.has_room(class, batch.size() as u64) {
            Err(Refusal::Full)
        } else {
            self.write(&mut head, batch, now_ms).map_err(|e| Refusal::Disk(e.to_string().into()))
        };
        if class == Class::Meter {
            head.refusing = outcome.clone().err();
        }
        if let Err(refusal) = &outcome
            && !std::mem::replace(&mut head.complained, true)
        {
            warn!("answering 503: {refusal}");
        }
        outcome
    }

    fn write(&self, head: &mut Head, batch: &mut Batch, now_ms: u64) -> io::Result<u64> {
        let segment_bytes = MAX_SEGMENT_BYTES.min(self.quota.limit() / 16);
        if head.file.is_none() {
            let start = head.end.position;
            let file = self.files.disk.open(&self.files.path(start, false), Open::Create)?;
            file.truncate(0)?;
            head.file = Some(file.into());
            head.segments.pop_if(|empty| empty.start == start);
            head.segments.push(Segment { start, end: start, sealed: false });
        }
        let file = head.file.as_ref().expect("just opened");
        let segment = head.segments.last_mut().expect("just opened");
        let offset = segment.end - segment.start;
        if let Err(error) = file.write_at(batch.stamp(head.end.line, now_ms), offset) {
            if file.truncate(offset).is_err() {
                // The next write starts a new segment, whose start position hides the bytes that
                // this failed write left behind.
                head.file = None;
            }
            return Err(error);
        }
        if head.unsynced.last().is_none_or(|(start, _)| *start != segment.start) {
            head.unsynced.push((segment.start, file.clone()));
            self.written.notify_one();
        }
        segment.end += batch.size() as u64;
        head.end = Mark { position: segment.end, line: head.end.line + batch.lines().total() };
        head.taken += batch.lines();
        self.quota.add(batch.size() as u64);
        if segment.end - segment.start >= segment_bytes {
            head.file = None;
        }
        Ok(head.end.position)
    }

    /// Blocks until there is something to sync.
    pub fn wait_for_writes(&self) {
        self.written.wait_while(&mut self.head.lock(), |head| head.synced == head.end);
    }

    /// Makes everything appended so far durable, and gives the mark after it.
    pub fn sync(&self) -> io::Result<Mark> {
        let mut syncer = self.syncer.lock();
        let mut head = self.head.lock();
        let (from, end) = (head.synced.position, head.end);
        let written = std::mem::take(&mut head.unsynced);
        let open: Vec<_> = head.segments.iter().filter(|s| !s.sealed).copied().collect();
        let active = head.file.as_ref().and(head.segments.last()).map(|segment| segment.start);
        // A segment that starts at the log's end is empty. It stays open for the next write to
        // reuse.
        let finished = open.iter().map(|segment| segment.start);
        let finished = finished.filter(|&start| Some(start) != active && start < end.position);
        drop(head);

        let outcome = self.sync_files(&mut syncer, from, &open, &written);
        syncer.rewrite = outcome.is_err();
        let mut head = self.head.lock();
        let failure = outcome.as_ref().err().map(|e| Refusal::Disk(e.to_string().into()));
        match (&head.sync_failure, &failure) {
            (None, Some(failure)) => warn!("answering 503 until a sync succeeds: {failure}"),
            (Some(_), None) => info!("the journal syncs again"),
            _ => {}
        }
        head.sync_failure = failure;
        outcome?;
        head.synced = end;
        drop(head);
        self.synced.send_replace(end.position);
        for start in finished {
            // A failure to seal is harmless: the segment is only rewritten at the next start.
            if self.files.seal(start).is_ok() {
                let mut head = self.head.lock();
                head.segments.iter_mut().filter(|s| s.start == start).for_each(|s| s.sealed = true);
            }
        }
        Ok(end)
    }

    fn sync_files(
        &self,
        syncer: &mut Syncer,
        from: u64,
        open: &[Segment],
        written: &[(u64, Arc<dyn File>)],
    ) -> io::Result<()> {
        for segment in open.iter().filter(|segment| syncer.rewrite && segment.end > from) {
            let Some(file) = self.files.open(segment.start, Open::Update)? else { continue };
            let end = file.size()?.min(segment.end - segment.start);
            for offset in (from.saturating_sub(segment.start)..end).step_by(1 << 20) {
                file.write_at(&file.read(offset, (end - offset).min(1 << 20) as usize)?, offset)?;
            }
            file.sync()?;
        }
        written.iter().try_for_each(|(_, file)| file.sync())?;
        let newest = open.last().map(|segment| segment.start);
        if newest > syncer.listed {
            self.files.disk.sync_dir(&self.files.dir).map_err(disk::at(&self.files.dir))?;
            syncer.listed = newest;
        }
        Ok(())
    }

    /// Follows the position up to which the log is durable.
    pub fn synced(&self) -> watch::Receiver<u64> {
        self.synced.subscribe()
    }

    pub fn read(&self, range: Range<u64>) -> Reader {
        Reader::new(&self.files, &self.head.lock().segments, range)
    }

    /// Removes the segments that lie wholly before `position`, which is checkpointed.
    pub fn free(&self, position: u64) -> io::Result<()> {
        let _no_sealing = self.syncer.lock();
        loop {
            let mut head = self.head.lock();
            let delivered = |s: &Segment| s.end <= position && s.start < position;
            let Some(oldest) = head.segments.first().copied().filter(delivered) else {
                head.refusing = None;
                head.complained &= self.quota.used() > self.quota.limit() / 2;
                return Ok(());
            };
            if head.segments.len() == 1 {
                head.file = None;
            }
            drop(head);
            self.files.remove(oldest.start)?;
            self.head.lock().segments.remove(0);
            self.quota.release(oldest.end - oldest.start);
        }
    }

    pub fn end(&self) -> Mark {
        self.head.lock().end
    }

    /// The end of the log, and the lines that this run has appended up to there.
    pub fn taken(&self) -> (Mark, Lines) {
        let head = self.head.lock();
        (head.end, head.taken)
    }

    /// Why a meter's frame would be refused now.
    pub fn refusal(&self) -> Option<Refusal> {
        let head = self.head.lock();
        if !self.quota.has_room(Class::Meter, READY_BYTES) {
            return Some(Refusal::Full);
        }
        // A load balancer sends nothing to a gateway that is not ready, so no append would discover
        // that the disk has room again. A probe file tests that instead.
        let probe = self.files.dir.join("probe");
        let (failure, refusing) = (head.sync_failure.clone(), head.refusing.clone());
        drop(head);
        failure.or(refusing.filter(|refusal| {
            matches!(refusal, Refusal::Disk(_)) && {
                let outcome = self.files.disk.write_synced(&probe, &[0; READY_BYTES as usize]);
                self.files.disk.remove(&probe).and(outcome).is_err()
            }
        }))
    }

    pub fn quota(&self) -> &Arc<Quota> {
        &self.quota
    }

    pub fn files(&self) -> &Segments {
        &self.files
    }
}
