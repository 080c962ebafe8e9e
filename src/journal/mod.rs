//! Keeps acknowledged lines until they are in their files. It knows nothing of HTTP or of stores.
//!
//! A journal is a directory with an identity, a lock, and a log and checkpoint for each
//! [`Destination`]. So a changed root never misfiles what is pending, and a store that is down
//! pins no other store's segments.

pub mod checkpoint;
mod log;
mod quota;
mod reader;
pub mod record;
mod segment;
mod survey;
mod twin;

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{error, warn};
use uuid::Uuid;

pub use self::checkpoint::{Checkpoint, Destination};
pub use self::log::{Log, Mark, Refusal};
pub use self::quota::{Class, Quota};
pub use self::reader::{Item, Reader};
pub use self::segment::Segments;
pub use self::survey::{Survey, survey};
pub use self::twin::Twin;
use crate::disk::{self, Disk, Modes, OsDisk};

/// The directory for bytes that failed their checksum.
pub const DAMAGED: &str = "damaged";

pub struct Journal {
    pub id: Uuid,
    pub dir: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub quota: Arc<Quota>,
    _lock: fs::File,
}

impl Journal {
    /// Opens or creates the journal in `dir`, for this process alone.
    pub fn open(dir: &Path, limit_bytes: u64, modes: Modes) -> io::Result<Self> {
        let user = fs::metadata(dir.join("identity.a")).map_or(0, |metadata| metadata.uid());
        if user != 0 && rustix::process::geteuid().is_root() {
            let advice =
                format!("run this as its owner, uid {user}, who could not use root's files");
            return Err(io::Error::other(advice));
        }
        let disk: Arc<dyn Disk> = Arc::new(OsDisk::new(modes));
        // The root is often beside the journal, and other users need to reach it.
        let parents = OsDisk::new(Modes { directory: 0o755, ..Modes::PRIVATE });
        dir.parent().map_or(Ok(()), |parent| parents.create_dirs(parent))?;
        disk.create_dirs(dir)?;
        let lock = fs::File::open(dir)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::WouldBlock,
                "another metergate is using this journal; stop it, or give each its own",
            ),
            TryLockError::Error(error) => error,
        })?;
        let (mut twin, found) = Twin::read(disk.clone(), &dir.join("identity"))?;
        let id = found.unwrap_or_else(Uuid::new_v4);
        twin.save(&id, 0)?;
        if found.is_none() {
            disk.sync_tree(dir)?;
        }
        let quota = Arc::new(Quota::new(limit_bytes));
        Ok(Self { id, dir: dir.to_owned(), disk, quota, _lock: lock })
    }

    pub fn files(&self, destination: &Destination) -> Segments {
        Segments { disk: self.disk.clone(), dir: self.dir.join(destination.directory_name()) }
    }
}

pub fn identity(dir: &Path) -> io::Result<Option<Uuid>> {
    Ok(Twin::read(Arc::new(OsDisk::new(Modes::PRIVATE)), &dir.join("identity"))?.1)
}

pub fn exists(dir: &Path) -> io::Result<bool> {
    Ok(dir.join("identity.a").try_exists()? || dir.join("identity.b").try_exists()?)
}

/// The directory of each log in the journal at `dir`.
pub fn logs(disk: &Arc<dyn Disk>, dir: &Path) -> io::Result<Vec<Segments>> {
    let mut names = disk.list(dir)?;
    names.retain(|name| name.starts_with("store-"));
    names.sort();
    Ok(names.iter().map(|name| Segments { disk: disk.clone(), dir: dir.join(name) }).collect())
}

pub fn read_checkpoint(files: &Segments) -> io::Result<(Twin, Option<Checkpoint>)> {
    Twin::read(files.disk.clone(), &files.dir.join("checkpoint"))
}

/// A log as a run finds it, with where delivery stood.
pub struct Recovered {
    pub log: Arc<Log>,
    pub twin: Twin,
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
    let (mut twin, found) = read_checkpoint(&files)?;
    // A log's first checkpoint is durable before it has any other file.
    let checkpoint_lost = found.is_none()
        && disk
            .list(dir)
            .map_err(disk::at(dir))?
            .iter()
            .any(|name| !name.starts_with("checkpoint."));
    if checkpoint_lost {
        error!(dir = %dir.display(), "both copies of the checkpoint are damaged or missing; delivering the whole log, which may repeat lines");
    } else if let (Some(path), Some(_)) = (twin.damaged.first(), &found) {
        warn!(path = %path.display(), "a copy of the checkpoint is damaged; using the other");
    }
    let mut checkpoint = found.unwrap_or_default();
    checkpoint.destination = destination.clone();
    // A lost checkpoint stays lost until the lines that it had parked are set aside.
    if !checkpoint_lost {
        // This takes the reserve before any frame can fill the disk.
        twin.save(&checkpoint, checkpoint.spare_bytes())?;
    }
    dir.parent().map_or(Ok(()), |journal| disk.sync_dir(journal))?;
    let log = Arc::new(Log::open(files, quota, checkpoint.furthest())?);
    Ok(Recovered { log, twin, checkpoint, checkpoint_lost })
}
