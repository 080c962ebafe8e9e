//! A journal's directory: its identity, its lock, and the logs in it.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{error, info};
use uuid::Uuid;

use super::checkpoint::Destination;
use super::quota::Quota;
use super::recovery::{Recovered, read_checkpoint, recover};
use super::segment::Segments;
use crate::sys::disk::{Disk, Modes, OsDisk};
use crate::sys::mirrored::MirroredFile;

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
        let (mut mirror, found) = MirroredFile::read(disk.clone(), &dir.join("identity"))?;
        let id = found.unwrap_or_else(Uuid::new_v4);
        mirror.save(&id, 0)?;
        if found.is_none() {
            disk.sync_tree(dir)?;
        }
        let quota = Arc::new(Quota::new(limit_bytes));
        Ok(Self { id, dir: dir.to_owned(), disk, quota, _lock: lock })
    }

    /// Opens the logs of `wanted`, then every other log with pending lines. The rest are removed.
    pub fn recover_logs(&self, wanted: &[Destination]) -> io::Result<Vec<Recovered>> {
        let open = |files, destination| recover(files, self.quota.clone(), &destination);
        let logs =
            wanted.iter().map(|destination| open(self.files(destination), destination.clone()));
        let mut logs = logs.collect::<io::Result<Vec<_>>>()?;
        for files in self::logs(&self.disk, &self.dir)? {
            if logs.iter().any(|known| known.log.files().dir == files.dir) {
                continue;
            }
            let segments = files.list()?;
            match read_checkpoint(&files)?.1 {
                Some(found)
                    if found.parked.is_empty()
                        && segments.iter().all(|s| s.end <= found.at.position) =>
                {
                    std::fs::remove_dir_all(&files.dir)?;
                }
                Some(found) => {
                    info!(
                        root = found.destination.root,
                        "delivering what an earlier run left for this root"
                    );
                    logs.push(open(files, found.destination)?);
                }
                None if segments.is_empty() => {}
                None => error!(
                    dir = %files.dir.display(),
                    "this log has lost its checkpoint, and so its root; start once with that root to deliver it"
                ),
            }
        }
        Ok(logs)
    }

    pub fn files(&self, destination: &Destination) -> Segments {
        Segments { disk: self.disk.clone(), dir: self.dir.join(destination.directory_name()) }
    }
}

pub fn identity(dir: &Path) -> io::Result<Option<Uuid>> {
    Ok(MirroredFile::read(Arc::new(OsDisk::new(Modes::PRIVATE)), &dir.join("identity"))?.1)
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
