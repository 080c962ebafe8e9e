//! Opens a log and its checkpoint as an earlier run left them.

use std::io;
use std::sync::Arc;

use tracing::{error, warn};

use super::checkpoint::{Checkpoint, Destination};
use super::log::Log;
use super::quota::Quota;
use super::segment::Segments;
use crate::sys::disk;
use crate::sys::mirrored::MirroredFile;

pub fn read_checkpoint(files: &Segments) -> io::Result<(MirroredFile, Option<Checkpoint>)> {
    MirroredFile::read(files.disk.clone(), &files.dir.join("checkpoint"), Checkpoint::decode)
}

/// Reads a checkpoint that delivery may be saving, when both copies can look damaged for a moment.
pub fn read_running_checkpoint(files: &Segments) -> io::Result<Option<Checkpoint>> {
    const ATTEMPTS: usize = 10;
    (0..ATTEMPTS)
        .find_map(|_| read_checkpoint(files).map(|(_, found)| found).transpose())
        .transpose()
}

/// A log opened at start-up, with the checkpoint from which delivery resumes.
pub struct Recovered {
    pub log: Arc<Log>,
    pub mirror: MirroredFile,
    pub checkpoint: Checkpoint,
    /// Both copies of the checkpoint were damaged or missing.
    pub checkpoint_lost: bool,
}

/// Opens or creates the log in `files`.
pub fn recover(
    files: Segments,
    quota: Arc<Quota>,
    destination: &Destination,
) -> io::Result<Recovered> {
    let (disk, dir) = (&files.disk, &files.dir);
    disk.create_dirs(dir).map_err(disk::at(dir))?;
    let (mut mirror, found) = read_checkpoint(&files)?;
    // A log's first checkpoint is durable before any other file is made, so other files without a
    // checkpoint mean that it was lost.
    let checkpoint_lost = found.is_none()
        && disk
            .list(dir)
            .map_err(disk::at(dir))?
            .iter()
            .any(|name| !name.starts_with("checkpoint."));
    if checkpoint_lost {
        error!(dir = %dir.display(), "both copies of the checkpoint are damaged or missing; delivering the whole log, which may repeat lines");
    } else if let (Some(path), Some(_)) = (mirror.damaged.first(), &found) {
        warn!(path = %path.display(), "a copy of the checkpoint is damaged; using the other");
    }
    let mut checkpoint = found.unwrap_or_default();
    checkpoint.destination = destination.clone();
    checkpoint.extra.lineage.lost |= checkpoint_lost;
    // A lost checkpoint is not replaced until its parked lines are set aside. Otherwise, after a
    // crash, the next start would delete their files as strays.
    if !checkpoint_lost {
        // Saving now reserves the checkpoint's spare room before frames can fill the disk.
        mirror.save(&checkpoint.encode(), checkpoint.spare_bytes())?;
    }
    dir.parent().map_or(Ok(()), |journal| disk.sync_dir(journal))?;
    let log = Arc::new(Log::open(files, quota, checkpoint.furthest())?);
    Ok(Recovered { log, mirror, checkpoint, checkpoint_lost })
}

impl Recovered {
    /// When the oldest pending line was written.
    pub fn pending_since_ms(&self) -> Option<u64> {
        let parked = self.checkpoint.pieces().map(|piece| piece.since_ms).min();
        parked.or_else(|| self.log.written_ms(self.checkpoint.at.position))
    }

    /// Whether anything is left to deliver.
    pub fn is_pending(&self) -> bool {
        self.log.end().position > self.checkpoint.at.position || !self.checkpoint.parked.is_empty()
    }
}
