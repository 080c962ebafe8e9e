//! Parks the files that a round could not write, and retries them beside later rounds.
//!
//! A parked file has a queue of pieces in the checkpoint. Its first piece goes through the same
//! steps as a round's batch: measure, save the length, extend, sync. It is then taken off the
//! queue, and a file whose queue is empty is no longer parked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use super::checkpointer::{Checkpointer, journal_error};
use super::limits::back_off;
use super::pieces::PIECE_BYTES;
use super::round::Round;
use super::window::{FinishedTask, Phase, Share, Window};
use crate::journal::Checkpoint;
use crate::journal::checkpoint::{Parked, Piece};
use crate::journal::record::Lines;
use crate::store::{Extension, Scope, StoreError, StoreResult, Task, Work};

/// How much of a parked file's first piece is in the store.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum PieceState {
    /// Any part of it, from an earlier attempt or an earlier run.
    #[default]
    InDoubt,
    Untouched,
    /// All of it, which is durable after the store's next good sync.
    Written {
        new_length: u64,
    },
}

#[derive(Default)]
struct Retry {
    state: PieceState,
    failures: u32,
    not_before: Option<Instant>,
}

impl Retry {
    fn new_length(&self) -> Option<u64> {
        if let PieceState::Written { new_length } = self.state { Some(new_length) } else { None }
    }
}

/// What this run knows of the parked files. It has an entry for each one in the checkpoint.
pub struct ParkedFiles {
    retries: BTreeMap<Arc<str>, Retry>,
    /// The lines that this run has delivered from pieces.
    pub stored: Lines,
    /// The pieces that failed their checksum in this run, and their lines.
    pub damaged: u64,
    pub lost: u64,
}

impl ParkedFiles {
    pub fn new(checkpoint: &Checkpoint) -> Self {
        let retries = checkpoint.parked.keys().map(|path| (path.clone(), Retry::default()));
        Self { retries: retries.collect(), stored: Lines::default(), damaged: 0, lost: 0 }
    }

    /// Parks what `round` has not written. After an error, the checkpoint is unchanged.
    pub fn park(
        &mut self,
        round: &Round,
        window: &Window,
        max_files: usize,
        checkpointer: &mut Checkpointer,
    ) -> StoreResult<()> {
        let checkpoint = checkpointer.get();
        let left = || round.files.iter().filter(|file| !file.state.is_written());
        let newly = || left().filter(|file| !checkpoint.parked.contains_key(&file.path));
        let stuck = checkpoint.parked.len() + newly().count();
        if let Some(file) = newly().next().filter(|_| stuck > max_files) {
            let example = format!("{}: {}", file.path, file.state.cause());
            let message = format!("{stuck} files cannot be written, such as {example}");
            return Err(StoreError::new(Scope::Store, message));
        }

        let mut changed = Vec::new();
        for file in left() {
            let mut entry = checkpoint.parked.get(&file.path).cloned().unwrap_or_else(|| Parked {
                key_digest: file.key_digest,
                length: file.state.length(),
                cause: file.state.cause().into(),
                pieces: VecDeque::new(),
            });
            // A piece must not grow while an attempt at it is in flight or awaits a sync, because
            // that attempt's success takes the whole piece off the queue.
            let being_written = window.holds(&file.path)
                || self.retries.get(&file.path).and_then(Retry::new_length).is_some();
            let closed = |piece: &Piece| {
                piece.bytes >= PIECE_BYTES || (being_written && entry.pieces.len() == 1)
            };
            if entry.pieces.back().is_none_or(closed) {
                entry.pieces.push_back(Piece {
                    id: checkpoint.next_piece + changed.len() as u64,
                    bytes: 0,
                    crc: 0,
                    lines: Lines::default(),
                    position: checkpoint.at.position,
                    since_ms: round.since_ms,
                });
            }
            let piece = entry.pieces.back_mut().expect("just made sure of");
            let lines = round.slab.gather(&file.chain);
            checkpointer.pieces.append(&file.path, piece, &lines).map_err(journal_error)?;
            piece.lines += file.lines;
            changed.push((file.path.clone(), entry));
        }
        let Some((path, entry)) = changed.first() else { return Ok(()) };
        checkpointer.pieces.sync().map_err(journal_error)?;
        if checkpoint.parked.is_empty() {
            warn!(files = stuck, "some files cannot be written, such as {path}: {}", entry.cause);
        }
        checkpointer.log.quota().add(left().map(|file| file.chain.size() as u64).sum());
        let checkpoint = checkpointer.change();
        checkpoint.next_piece += changed.len() as u64;
        for (path, entry) in changed {
            self.retries.entry(path.clone()).or_default();
            checkpoint.parked.insert(path, entry);
        }
        Ok(())
    }

    /// Makes every parked file due.
    pub fn hurry(&mut self) {
        self.retries.values_mut().for_each(|retry| retry.not_before = None);
    }

    /// The files whose next attempt may begin, those that have waited longest first.
    pub fn due(&self, window: &Window) -> Vec<Arc<str>> {
        let now = window.now();
        let due = self.retries.iter().filter(|(path, retry)| {
            retry.not_before.is_none_or(|time| time <= now) && !window.holds(path)
        });
        let mut due: Vec<_> = due.map(|(path, retry)| (retry.not_before, path)).collect();
        due.sort();
        due.into_iter().map(|(_, path)| path.clone()).collect()
    }

    /// Begins the next task for as many of `due` as the parked files' share of the window allows.
    pub fn launch(
        &mut self,
        due: Vec<Arc<str>>,
        window: &mut Window,
        checkpointer: &mut Checkpointer,
    ) -> StoreResult<()> {
        let mut outcome = Ok(());
        for path in due {
            if outcome.is_err() || !window.is_below(Share::PARKED) {
                break;
            }
            let task = self.next_task(path, checkpointer);
            outcome = task.map(|task| task.into_iter().for_each(|task| window.add(task)));
        }
        window.send();
        outcome.map_err(journal_error)
    }

    fn next_task(
        &mut self,
        path: Arc<str>,
        checkpointer: &mut Checkpointer,
    ) -> std::io::Result<Option<Task>> {
        let file = &checkpointer.get().parked[&path];
        let (key_digest, piece) = (file.key_digest, &file.pieces[0]);
        let Some(length) = file.length else {
            return Ok(Some(Task { path, key_digest, work: Work::Measure }));
        };
        let Some(lines) = checkpointer.pieces.read(&path, piece)? else {
            checkpointer.pieces.set_aside(piece.id)?;
            // Part of the damaged piece may be in the file, where the next piece will find it.
            self.lost += self.pop_piece(&path, length, PieceState::InDoubt, checkpointer).total();
            self.damaged += 1;
            return Ok(None);
        };
        let retry = self.retries.get_mut(&path).expect("one for each parked file");
        let in_doubt = std::mem::take(&mut retry.state) != PieceState::Untouched;
        Ok(Some(Task {
            path,
            key_digest,
            work: Work::Extend(Extension { length, lines, in_doubt }),
        }))
    }

    /// Takes in the outcome of a parked file's task.
    pub fn finish_task(
        &mut self,
        task: FinishedTask,
        now: Instant,
        checkpointer: &mut Checkpointer,
    ) {
        let retry = self.retries.get_mut(&task.path).expect("in flight, and not for the round");
        let Parked { length, cause, .. } = &checkpointer.get().parked[&task.path];
        let (length, cause) = match (task.length, task.phase) {
            (Ok(new_length), Phase::Extend) => {
                return retry.state = PieceState::Written { new_length };
            }
            (Ok(length), Phase::Measure) => {
                retry.state = PieceState::Untouched;
                (Some(length), cause.clone())
            }
            (Err(error), _) => {
                retry.not_before = Some(now + back_off(retry.failures));
                retry.failures += 1;
                if error.scope != Scope::Changed && error.message == *cause {
                    return;
                }
                (length.filter(|_| error.scope != Scope::Changed), error.message)
            }
        };
        let file = checkpointer.change().parked.get_mut(&task.path).expect("one for each retry");
        (file.length, file.cause) = (length, cause);
    }

    pub fn awaits_sync(&self) -> bool {
        self.retries.values().any(|retry| retry.new_length().is_some())
    }

    /// The store's sync failed, so what was written must be written again.
    pub fn sync_failed(&mut self) {
        let written = self.retries.values_mut().filter(|retry| retry.new_length().is_some());
        written.for_each(|retry| retry.state = PieceState::InDoubt);
    }

    /// The store's sync succeeded, so the pieces that were written are delivered.
    pub fn synced(&mut self, checkpointer: &mut Checkpointer) {
        let written = self
            .retries
            .iter()
            .filter_map(|(path, retry)| Some((path.clone(), retry.new_length()?)));
        for (path, length) in written.collect::<Vec<_>>() {
            let lines = self.pop_piece(&path, length, PieceState::Untouched, checkpointer);
            self.stored += lines;
        }
    }

    /// Removes the first piece from the queue of a file that now has `length` bytes, and returns
    /// the piece's line counts.
    fn pop_piece(
        &mut self,
        path: &Arc<str>,
        length: u64,
        next: PieceState,
        checkpointer: &mut Checkpointer,
    ) -> Lines {
        let parked = &mut checkpointer.change().parked;
        let file = parked.get_mut(path).expect("one for each retry");
        let piece = file.pieces.pop_front().expect("a parked file has a piece");
        file.length = Some(length);
        self.retries.insert(path.clone(), Retry { state: next, ..Retry::default() });
        if file.pieces.is_empty() {
            parked.remove(path);
            self.retries.remove(path);
            if self.retries.is_empty() {
                info!("no file is stuck any more");
            }
        }
        let lines = piece.lines;
        checkpointer.remove_after_save(piece);
        lines
    }
}
