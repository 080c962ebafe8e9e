//! The batches of files that could not be written, kept beside the log so that it can be freed.
//!
//! - The checkpoint says how much of a piece counts, so parking takes effect atomically with the
//!   checkpoint.
//! - A piece only grows, so whatever an interrupted attempt wrote to the store is a prefix of it.
//!
//! A piece is the file `parked/<id>`, which holds the target's path, LF, and lines. The checkpoint
//! holds the length and CRC-32C of those lines.
//!
//! A piece is written and synced before the checkpoint names it, and takes further batches until it
//! reaches `PIECE_BYTES`. Once delivered, it is removed after a checkpoint without it is saved. A
//! piece that fails its checksum is moved to `damaged/`.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use tracing::error;

use crate::journal::Segments;
use crate::journal::checkpoint::{Checkpoint, Piece};
use crate::sys::disk::{self, Open};

/// A piece of this size takes no further batch.
pub const PIECE_BYTES: u64 = 4 << 20;

pub struct PieceFiles {
    files: Segments,
    dir: PathBuf,
}

impl PieceFiles {
    pub fn new(files: &Segments) -> Self {
        Self { files: files.clone(), dir: files.dir.join("parked") }
    }

    /// Removes the pieces that `checkpoint` does not list, which a crash left behind. If the
    /// checkpoint was lost, they may hold undelivered lines and are set aside instead.
    pub fn tidy(&self, checkpoint: &Checkpoint, checkpoint_lost: bool) -> io::Result<()> {
        let known: hashbrown::HashSet<u64> = checkpoint.pieces().map(|piece| piece.id).collect();
        let names = disk::optional(self.files.disk.list(&self.dir)).map_err(disk::at(&self.dir))?;
        let ids = names.into_iter().flatten().filter_map(|name| name.parse().ok());
        ids.filter(|id| !known.contains(id)).try_for_each(|id| match checkpoint_lost {
            true => self.set_aside(id),
            false => self.remove(id),
        })
    }

    fn path(&self, id: u64) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// Adds `lines` to a piece of `target` and syncs it. A new piece's directory entry is durable
    /// only after [`Self::sync`].
    pub fn append(&self, target: &str, piece: &mut Piece, lines: &[u8]) -> io::Result<()> {
        let path = self.path(piece.id);
        let write = || {
            if piece.bytes == 0 {
                self.files.disk.create_dirs(&self.dir)?;
                return self
                    .files
                    .disk
                    .write_synced(&path, &[target.as_bytes(), b"\n", lines].concat());
            }
            // If somebody removed the piece, its checksum will say so.
            let file = self.files.disk.open(&path, Open::Create)?;
            file.write_at(lines, target.len() as u64 + 1 + piece.bytes)?;
            file.sync()
        };
        write().map_err(disk::at(&path))?;
        piece.bytes += lines.len() as u64;
        piece.crc = crc32c::crc32c_append(piece.crc, lines);
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.dir
            .ancestors()
            .take(2)
            .try_for_each(|dir| self.files.disk.sync_dir(dir).map_err(disk::at(dir)))
    }

    /// The piece's lines; `None` if they are missing or fail their checksum.
    pub fn read(&self, target: &str, piece: &Piece) -> io::Result<Option<Bytes>> {
        let path = self.path(piece.id);
        let file = disk::optional(self.files.disk.read(&path)).map_err(disk::at(&path))?;
        let file = Bytes::from(file.unwrap_or_default());
        let lines = file.get(target.len() + 1..).and_then(|rest| rest.get(..piece.bytes as usize));
        Ok(lines
            .filter(|lines| crc32c::crc32c(lines) == piece.crc)
            .map(|lines| file.slice_ref(lines)))
    }

    pub fn set_aside(&self, id: u64) -> io::Result<()> {
        let copy = self.files.damaged(&format!("parked-{}.txt", uuid::Uuid::new_v4().simple()))?;
        disk::optional(self.files.disk.rename(&self.path(id), &copy))?;
        error!("parked lines cannot be trusted; setting them aside in {}", copy.display());
        self.files.sync_damaged()
    }

    pub fn remove(&self, id: u64) -> io::Result<()> {
        disk::optional(self.files.disk.remove(&self.path(id))).map(drop)
    }
}
