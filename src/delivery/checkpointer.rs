//! The checkpoint that delivery is changing, and what is freed each time that it is saved.

use std::io;
use std::sync::Arc;

use super::pieces::PieceFiles;
use crate::journal::checkpoint::Piece;
use crate::journal::{Checkpoint, Log, Recovered};
use crate::store::{Scope, StoreError};
use crate::sys::mirrored::MirroredFile;

/// A journal that cannot be read or written stops all delivery, as a store that is down does.
pub fn journal_error(error: io::Error) -> StoreError {
    StoreError::new(Scope::Store, format!("journal: {error}"))
}

pub struct Checkpointer {
    pub log: Arc<Log>,
    pub pieces: PieceFiles,
    checkpoint: Checkpoint,
    mirror: MirroredFile,
    unsaved: bool,
    /// Pieces to remove once a checkpoint without them is saved.
    finished_pieces: Vec<Piece>,
    /// There may be piece files that no checkpoint knows.
    stray_pieces: bool,
}

impl Checkpointer {
    pub fn new(recovered: Recovered) -> io::Result<Self> {
        let Recovered { log, mirror, checkpoint, checkpoint_lost } = recovered;
        let pieces = PieceFiles::new(log.files());
        pieces.tidy(&checkpoint, checkpoint_lost)?;
        log.quota().add(checkpoint.pieces().map(|piece| piece.bytes).sum());
        let (finished_pieces, stray_pieces) = Default::default();
        Ok(Self { log, pieces, checkpoint, mirror, unsaved: true, finished_pieces, stray_pieces })
    }

    pub fn get(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Nothing may rely on the change until [`Self::save`] has succeeded.
    pub fn change(&mut self) -> &mut Checkpoint {
        self.unsaved = true;
        &mut self.checkpoint
    }

    pub fn remove_after_save(&mut self, piece: Piece) {
        self.finished_pieces.push(piece);
    }

    /// Makes the next save remove pieces that were written but never entered in the checkpoint.
    pub fn tidy_after_save(&mut self) {
        (self.stray_pieces, self.unsaved) = (true, true);
    }

    /// Saves the checkpoint and frees what it no longer needs. Says whether it had changed.
    pub fn save(&mut self) -> io::Result<bool> {
        if !self.unsaved {
            return Ok(false);
        }
        self.mirror.save(&self.checkpoint, self.checkpoint.spare_bytes())?;
        while let Some(piece) = self.finished_pieces.last() {
            self.pieces.remove(piece.id)?;
            self.log.quota().release(piece.bytes);
            self.finished_pieces.pop();
        }
        if self.stray_pieces {
            self.pieces.tidy(&self.checkpoint, false)?;
            self.stray_pieces = false;
        }
        self.log.free(self.checkpoint.at.position)?;
        self.unsaved = false;
        Ok(true)
    }
}
