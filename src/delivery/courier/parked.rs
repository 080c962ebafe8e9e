//! Parks the files that a round could not write, and retries them beside later rounds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::flight::Phase;
use super::{Courier, back_off, journal_error};
use crate::delivery::parking::PIECE_BYTES;
use crate::delivery::round::State;
use crate::journal::checkpoint::{Parked, Piece};
use crate::journal::record::Lines;
use crate::store::{Error, Extension, Result, Scope, Task, Work};

/// What this run knows of a parked file.
#[derive(Default)]
pub struct Retry {
    not_before: Option<Instant>,
    failures: u32,
    /// The first piece is written, and the file has this length once the store is synced.
    written: Option<u64>,
    /// No attempt has been made at the recorded length.
    untouched: bool,
}

impl Retry {
    pub fn forget_success(&mut self) {
        self.written = None;
    }
}

fn cause(state: &State) -> &str {
    match state {
        State::Failed(cause) => cause,
        _ => "slow to answer",
    }
}

impl Courier {
    /// Adds what the round has not written to the parked files. On an error, nothing has changed.
    pub(super) fn park(&mut self) -> Result<()> {
        let round = self.round.as_ref().expect("a round is open");
        let left = || round.files.iter().filter(|file| file.state != State::Written);
        let parked = &self.checkpoint.parked;
        let newly = || left().filter(|file| !parked.contains_key(&file.path));
        let stuck = parked.len() + newly().count();
        if let Some(file) = newly().next().filter(|_| stuck > self.limits.parked_files) {
            let example = format!("{}: {}", file.path, cause(&file.state));
            let message = format!("{stuck} files cannot be written, such as {example}");
            return Err(Error::new(Scope::Store, message));
        }

        let mut changed = Vec::new();
        for file in left() {
            let mut entry = parked.get(&file.path).cloned().unwrap_or_else(|| Parked {
                key_digest: file.key_digest,
                length: file.length,
                cause: cause(&file.state).into(),
                pieces: VecDeque::new(),
            });
            // An attempt that is under way, or not yet synced, stands for its piece as it was.
            let taken = self.window.holds(&file.path)
                || self.retries.get(&file.path).is_some_and(|retry| retry.written.is_some());
            let closed =
                |piece: &Piece| piece.bytes >= PIECE_BYTES || (taken && entry.pieces.len() == 1);
            if entry.pieces.back().is_none_or(closed) {
                entry.pieces.push_back(Piece {
                    id: self.checkpoint.next_piece + changed.len() as u64,
                    bytes: 0,
                    crc: 0,
                    lines: Lines::default(),
                    position: self.checkpoint.at.position,
                    since_ms: round.since_ms,
                });
            }
            let piece = entry.pieces.back_mut().expect("just made sure of");
            self.parking
                .append(&file.path, piece, &round.slab.gather(&file.chain))
                .map_err(journal_error)?;
            piece.lines += file.lines;
            changed.push((file.path.clone(), entry));
        }
        let Some((path, entry)) = changed.first() else { return Ok(()) };
        self.parking.sync().map_err(journal_error)?;
        if parked.is_empty() {
            warn!(files = stuck, "some files cannot be written, such as {path}: {}", entry.cause);
        }
        self.log.quota().add(left().map(|file| file.chain.size() as u64).sum());
        self.checkpoint.next_piece += changed.len() as u64;
        for (path, entry) in changed {
            self.retries.entry(path.clone()).or_default();
            self.checkpoint.parked.insert(path, entry);
        }
        Ok(())
    }

    pub(super) fn land_parked(&mut self, path: &str, phase: Phase, outcome: Result<u64>) {
        let file = self.checkpoint.parked.get_mut(path).expect("in flight, and not for the round");
        let retry = self.retries.get_mut(path).expect("one for each parked file");
        match (outcome, phase) {
            (Ok(length), Phase::Measure) => {
                (file.length, retry.untouched, self.unsaved) = (Some(length), true, true);
            }
            (Ok(length), Phase::Extend) => retry.written = Some(length),
            (Err(error), _) => {
                if error.scope == Scope::Changed {
                    (file.length, self.unsaved) = (None, true);
                }
                self.unsaved |= file.cause != error.message;
                file.cause = error.message;
                retry.not_before = Some(self.writers.now() + back_off(retry.failures));
                retry.failures += 1;
            }
        }
    }

    /// Makes every parked file due.
    pub fn hurry(&mut self) {
        self.retries.values_mut().for_each(|retry| retry.not_before = None);
    }

    /// Moves each parked file a step on, waiting at most `wait` for a task that is under way.
    pub fn retry_parked(&mut self, wait: Duration) -> Result<()> {
        if !self.window.is_empty() {
            self.collect(wait);
        }
        self.tend()
    }

    pub fn has_tasks_in_flight(&self) -> bool {
        !self.window.is_empty()
    }

    pub(super) fn tend(&mut self) -> Result<()> {
        if self.retries.values().any(|retry| retry.written.is_some()) {
            self.sync_store()?;
            let written = self
                .retries
                .iter_mut()
                .filter_map(|(path, retry)| Some((path.clone(), retry.written.take()?)));
            for (path, length) in written.collect::<Vec<_>>() {
                let piece = self.drop_piece(&path, length);
                self.stored += piece.lines;
            }
        }
        self.save()?;

        let now = self.writers.now();
        let due = self.retries.iter().filter(|(path, retry)| {
            retry.not_before.is_none_or(|time| time <= now) && !self.window.holds(path)
        });
        let mut due: Vec<_> = due.map(|(path, retry)| (retry.not_before, path.clone())).collect();
        if due.is_empty() || !self.window.is_below(2) {
            return Ok(());
        }
        self.probe()?;
        due.sort();
        let mut tasks = Vec::new();
        let mut outcome = Ok(());
        // Half of the window stays free for the files that work.
        for (_, path) in due {
            if !self.window.is_below(2) || outcome.is_err() {
                break;
            }
            outcome = self.parked_task(path).map(|task| tasks.extend(task));
        }
        self.writers.send(tasks);
        outcome
    }

    fn parked_task(&mut self, path: Arc<str>) -> Result<Option<Task>> {
        let file = &self.checkpoint.parked[&path];
        let (key_digest, piece) = (file.key_digest, &file.pieces[0]);
        let work = match file.length {
            None => Work::Measure,
            Some(length) => {
                let Some(lines) = self.parking.read(&path, piece).map_err(journal_error)? else {
                    self.parking.set_aside(piece.id).map_err(journal_error)?;
                    self.lost += self.drop_piece(&path, length).lines.total();
                    self.damage += 1;
                    // Whatever part of it arrived is in the next piece's way.
                    self.retries.entry(path).and_modify(|retry| retry.untouched = false);
                    return Ok(None);
                };
                let retry = self.retries.get_mut(&path).expect("one for each parked file");
                Work::Extend(Extension {
                    length,
                    lines,
                    in_doubt: !std::mem::take(&mut retry.untouched),
                })
            }
        };
        let task = Task { path, key_digest, work };
        self.window.enter(&task, self.failed_syncs);
        Ok(Some(task))
    }

    /// Takes the first piece off a file, which then has `length` bytes.
    fn drop_piece(&mut self, path: &Arc<str>, length: u64) -> Piece {
        let file = self.checkpoint.parked.get_mut(path).expect("one for each retry");
        let piece = file.pieces.pop_front().expect("a parked file has a piece");
        file.length = Some(length);
        self.retries.insert(path.clone(), Retry { untouched: true, ..Retry::default() });
        if file.pieces.is_empty() {
            self.checkpoint.parked.remove(path);
            self.retries.remove(path);
            let queued = self.round.as_mut().and_then(|round| round.file(path));
            queued.into_iter().for_each(|file| file.state = State::Ready);
            if self.retries.is_empty() {
                info!("no file is stuck any more");
            }
        }
        self.finished_pieces.push(piece.clone());
        self.unsaved = true;
        piece
    }
}
