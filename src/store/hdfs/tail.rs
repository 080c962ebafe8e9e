//! The local copy of a large file's last block. It exists exactly while an append is unconfirmed.
//!
//! A copy is the file's length (8 bytes), the CRC-32C of the block (4), and the block.

use std::io;
use std::path::PathBuf;

use bytes::{Buf, Bytes};
use crc32c::crc32c;
use xxhash_rust::xxh3::xxh3_128;

use crate::store::{Scope, StoreError, StoreResult};
use crate::sys::disk::{self, Disk, Modes, OsDisk};

pub const TAILS_DIR: &str = "tails";

pub struct Tails(PathBuf);

impl Tails {
    pub fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn of(&self, path: &str) -> Tail {
        Tail(self.0.join(format!("{:032x}", xxh3_128(path.as_bytes()))))
    }
}

#[derive(Clone)]
pub struct Tail(PathBuf);

impl Tail {
    pub async fn save(&self, length: u64, block: Bytes) -> StoreResult<()> {
        self.on_disk(move |disk, path| {
            let (dir, unfinished) = (path.with_file_name(""), path.with_extension("new"));
            let copy = [&length.to_le_bytes()[..], &crc32c(&block).to_le_bytes(), &block].concat();
            disk.create_dirs(&dir)?;
            disk.write_synced(&unfinished, &copy)?;
            disk.rename(&unfinished, &path)?;
            dir.ancestors().take(2).try_for_each(|dir| disk.sync_dir(dir))
        })
        .await
    }

    /// The copy that was made when the file had `length` bytes.
    pub async fn load(&self, length: u64) -> StoreResult<Option<Bytes>> {
        self.on_disk(move |disk, path| {
            let Some(mut copy) = disk::optional(disk.read(&path))?.map(Bytes::from) else {
                return Ok(None);
            };
            match (copy.try_get_u64_le(), copy.try_get_u32_le()) {
                (Ok(made_at), Ok(crc)) if crc == crc32c(&copy) => {
                    Ok((made_at == length).then_some(copy))
                }
                _ => Err(io::Error::other("damaged; remove it to go on from what HDFS holds")),
            }
        })
        .await
    }

    /// The removal is not synced. If a power cut brings the copy back, it is either for an older
    /// length and ignored, or it rebuilds the same bytes.
    pub async fn remove(&self) -> StoreResult<()> {
        self.on_disk(|disk, path| disk::optional(disk.remove(&path)).map(drop)).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&OsDisk, PathBuf) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let path = self.0.clone();
        let done =
            tokio::task::spawn_blocking(move || work(&OsDisk::new(Modes::PRIVATE), path)).await;
        done.unwrap_or_else(|panic| Err(io::Error::other(panic))).map_err(|error| {
            StoreError::new(
                Scope::File,
                format!("the copy of its last block, {}: {error}", self.0.display()),
            )
        })
    }
}
