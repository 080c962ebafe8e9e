//! A journal's directory: its identity, its lock, and the logs in it.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tracing::error;
use uuid::Uuid;

use super::checkpoint::Destination;
use super::quota::QuotaPool;
use super::recovery::{Recovered, read_checkpoint, recover};
use super::segment::Segments;
use crate::sys::disk::{Disk, Modes, OsDisk};
use crate::sys::mirrored::MirroredFile;

pub struct Journal {
    pub id: Uuid,
    pub dir: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub quota: Arc<QuotaPool>,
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
        // Another process may hold the lock for a moment, just to see whether the journal is in use.
        let locked = lock.try_lock().or_else(|_| {
            std::thread::sleep(Duration::from_millis(50));
            lock.try_lock()
        });
        locked.map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::WouldBlock,
                "another metergate is using this journal; stop it, or give each its own",
            ),
            TryLockError::Error(error) => error,
        })?;
        let (mut mirror, found) = read_identity(disk.clone(), dir)?;
        let id = found.unwrap_or_else(Uuid::new_v4);
        mirror.save(&postcard::to_stdvec(&id).expect("plain data"), 0)?;
        if found.is_none() {
            disk.sync_dirs_to(dir)?;
        }
        let quota = QuotaPool::new(limit_bytes);
        Ok(Self { id, dir: dir.to_owned(), disk, quota, _lock: lock })
    }

    /// Opens the logs of `wanted`, then every other. A log is never removed, because even an empty
    /// one holds positions, and the history by which its root is recognised.
    pub fn recover_logs(&self, wanted: &[Destination]) -> io::Result<Vec<Recovered>> {
        let mut recovered = Vec::new();
        for destination in wanted {
            recovered.push(self.recover_log(destination, wanted.len())?);
        }
        for files in logs(&self.disk, &self.dir)? {
            if recovered.iter().any(|known| known.log.files().dir == files.dir) {
                continue;
            }
            match read_checkpoint(&files)?.1 {
                Some(found) => {
                    recovered.push(recover(files, self.quota.quota(0), &found.destination)?)
                }
                None if files.list()?.is_empty() => {}
                None => error!(
                    dir = %files.dir.display(),
                    "this log has lost its checkpoint, and so its root; start once with that root to deliver it"
                ),
            }
        }
        Ok(recovered)
    }

    /// Opens or creates a log that is to take frames, with the quota of one of `roots` such logs.
    pub fn recover_log(&self, destination: &Destination, roots: usize) -> io::Result<Recovered> {
        let mut log = recover(self.files(destination), self.quota.quota(roots), destination)?;
        if log.checkpoint.extra.redirected_to.is_some() && log.is_pending() {
            let message = format!(
                "what was redirected from {destination} is still pending; run `metergate journal drain` first"
            );
            return Err(io::Error::other(message));
        }
        log.checkpoint.extra.redirected_to = None;
        Ok(log)
    }

    pub fn files(&self, destination: &Destination) -> Segments {
        Segments { disk: self.disk.clone(), dir: self.dir.join(destination.directory_name()) }
    }
}

fn read_identity(disk: Arc<dyn Disk>, dir: &Path) -> io::Result<(MirroredFile, Option<Uuid>)> {
    MirroredFile::read(disk, &dir.join("identity"), |bytes| {
        postcard::from_bytes(bytes).map_err(io::Error::other)
    })
}

pub fn identity(dir: &Path) -> io::Result<Option<Uuid>> {
    Ok(read_identity(Arc::new(OsDisk::new(Modes::PRIVATE)), dir)?.1)
}

/// Whether a process on this machine has the journal at `dir` open.
pub fn is_in_use(dir: &Path) -> bool {
    fs::File::open(dir)
        .is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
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
