//! Takes one log's rounds through their steps. It has no thread and no schedule of its own.
//!
//! - No file is touched until its length is saved, and no path has two tasks in flight.
//! - A change to the checkpoint is saved before anything that relies on it is done.
//! - A write counts only if it was begun after the last failed sync and followed by a good one.

mod flight;
mod parked;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem};

use tracing::error;

use self::flight::{Phase, Window};
use self::parked::Retry;
use super::owner::Owner;
use super::parking::Parking;
use super::progress::{MAX_NAMED, Progress, Report, Stuck};
use super::round::{Round, State};
use super::writers::Writers;
use crate::journal::checkpoint::{Piece, Plan};
use crate::journal::record::Lines;
use crate::journal::{Checkpoint, Log, Mark, Recovered, Twin};
use crate::store::{Error, Result, Scope, Store};

#[derive(Clone, Copy)]
pub struct Limits {
    pub round_bytes: usize,
    pub round_files: usize,
    /// With more stuck files than this, it is the store that is failing, and rounds wait.
    pub parked_files: usize,
    /// How long a round waits with no task finishing before it parks those that are left.
    pub patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            round_bytes: 128 << 20,
            round_files: usize::MAX,
            parked_files: 10_000,
            patience: Duration::from_secs(5),
        }
    }
}

pub struct Parts {
    pub store: Arc<dyn Store>,
    pub writers: Box<dyn Writers>,
    pub owner: Owner,
    pub limits: Limits,
}

pub struct Courier {
    log: Arc<Log>,
    store: Arc<dyn Store>,
    writers: Box<dyn Writers>,
    owner: Owner,
    limits: Limits,
    progress: Arc<Progress>,

    checkpoint: Checkpoint,
    twin: Twin,
    unsaved: bool,
    /// The last save failed, perhaps for want of room, so rounds are kept to the reserve.
    cramped: bool,
    /// The round after the checkpoint, until that moves past it.
    round: Option<Round>,
    /// For its memory, and for the lengths that it left.
    last_round: Option<Round>,
    window: Window,
    failed_syncs: u64,
    claimed: bool,

    parking: Parking,
    retries: BTreeMap<Arc<str>, Retry>,
    /// Pieces to remove once a checkpoint without them is saved.
    finished_pieces: Vec<Piece>,
    /// There may be pieces that no checkpoint knows.
    strays: bool,

    stored: Lines,
    lost: u64,
    damage: u64,
}

impl Courier {
    pub fn new(recovered: Recovered, parts: Parts) -> io::Result<Self> {
        let Recovered { log, twin, checkpoint, checkpoint_lost } = recovered;
        let parking = Parking::new(log.files());
        parking.tidy(&checkpoint, checkpoint_lost)?;
        log.quota().add(checkpoint.pieces().map(|piece| piece.bytes).sum());
        let mut courier = Self {
            window: Window::new(parts.store.capacity()),
            retries: checkpoint
                .parked
                .keys()
                .map(|path| (path.clone(), Retry::default()))
                .collect(),
            log,
            store: parts.store,
            writers: parts.writers,
            owner: parts.owner,
            limits: parts.limits,
            progress: Arc::new(Progress::new(&checkpoint.destination)),
            checkpoint,
            twin,
            unsaved: true,
            cramped: false,
            round: None,
            last_round: None,
            failed_syncs: 0,
            claimed: false,
            parking,
            finished_pieces: Vec::new(),
            strays: false,
            stored: Lines::default(),
            lost: 0,
            damage: u64::from(checkpoint_lost),
        };
        courier.publish();
        Ok(courier)
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// How many bytes of the log lie past the checkpoint.
    pub fn backlog_bytes(&self) -> u64 {
        self.log.end().position - self.checkpoint.at.position
    }

    pub fn has_parked(&self) -> bool {
        !self.checkpoint.parked.is_empty()
    }

    /// Gives back the memory that is kept for the next round.
    pub fn rest(&mut self) {
        self.last_round = None;
    }

    /// Shows that the store answers and that its files are still ours.
    pub fn probe(&mut self) -> Result<()> {
        let wide = |error: Error| match error.scope {
            Scope::Owner => error,
            _ => Error { scope: Scope::Store, ..error },
        };
        self.owner.claim(&*self.store).map_err(wide)?;
        if !self.claimed {
            // From here on, the store is watching for write-back errors.
            self.store.sync()?;
            self.claimed = true;
        }
        Ok(())
    }

    /// Delivers one round, or goes on with the one that failed. Says whether more is waiting.
    pub fn deliver(&mut self) -> Result<bool> {
        // A round that cannot park what is in flight ends only when that has landed.
        self.collect(Duration::ZERO);
        self.save()?;
        let synced = self.log.sync().map_err(journal_error)?;
        if self.round.is_none() && synced.position > self.checkpoint.at.position {
            self.round = Some(self.read_round(synced).map_err(journal_error)?);
        }
        let Some(round) = &mut self.round else {
            // An operator learns of a store that is down or taken without sending a frame.
            return if self.claimed { Ok(false) } else { self.probe().map(|()| false) };
        };
        let failed = round.files.iter_mut().filter(|file| matches!(file.state, State::Failed(_)));
        failed.for_each(|file| file.state = State::Ready);
        self.probe()?;
        self.write_ready_files()?;
        // Some may have left the parked files meanwhile, or been found changed.
        self.tend()?;
        self.write_ready_files()?;
        self.sync_store()?;
        self.finish_round()?;
        Ok(self.checkpoint.at.position < synced.position)
    }

    fn write_ready_files(&mut self) -> Result<()> {
        if self.round.as_ref().is_some_and(|round| round.count(&State::Ready) > 0) {
            self.run_tasks(Phase::Measure)?;
            self.save_plan()?;
            self.run_tasks(Phase::Extend)?;
        }
        Ok(())
    }

    fn read_round(&mut self, synced: Mark) -> io::Result<Round> {
        let mut last = self.last_round.take().unwrap_or_default();
        let mut slab = mem::take(&mut last.slab);
        slab.reset();
        let round_files = if self.cramped { 1 } else { self.limits.round_files };
        let limits = Limits { round_files, ..self.limits };
        let (start, plan) = (self.checkpoint.at, self.checkpoint.plan.as_ref());
        let mut round = match plan {
            Some(plan) => Round::read(&self.log, start, plan.end, None, slab)?,
            None => Round::read(&self.log, start, synced, Some(&limits), slab)?,
        };
        if self.store.capacity().checks_lengths {
            round.files.iter_mut().for_each(|file| file.length = last.length_after(&file.path));
        }
        for (path, length) in plan.iter().flat_map(|plan| &plan.lengths) {
            if let Some(file) = round.file(path) {
                (file.length, file.planned, file.in_doubt) = (Some(*length), true, true);
            }
        }
        for path in self.checkpoint.parked.keys() {
            round.file(path).into_iter().for_each(|file| file.state = State::Queued);
        }
        Ok(round)
    }

    /// Adds the lengths that were just measured to the plan.
    fn save_plan(&mut self) -> Result<()> {
        let round = self.round.as_ref().expect("a round is open");
        if round.files.iter().all(|file| file.planned || file.length.is_none()) {
            return Ok(());
        }
        let lengths = round.files.iter().filter_map(|file| Some((file.path.clone(), file.length?)));
        let earlier =
            self.checkpoint.plan.replace(Plan { end: round.end, lengths: lengths.collect() });
        self.unsaved = true;
        let saved = self.save();
        let round = self.round.as_mut().expect("a round is open");
        if saved.is_ok() {
            round.files.iter_mut().for_each(|file| file.planned = file.length.is_some());
            return saved;
        }
        // If nothing was touched, a smaller round, whose plan fits the reserve, may take its place.
        if earlier.is_none() && round.count(&State::InFlight) == 0 {
            (self.round, self.cramped) = (None, true);
        }
        self.checkpoint.plan = earlier;
        saved
    }

    fn sync_store(&mut self) -> Result<()> {
        let synced = self.store.sync();
        if synced.is_err() {
            self.failed_syncs += 1;
            let files = self.round.iter_mut().flat_map(|round| &mut round.files);
            files
                .filter(|file| file.state == State::Written)
                .for_each(|file| file.state = State::Ready);
            self.retries.values_mut().for_each(Retry::forget_success);
        }
        synced.map_err(|error| Error::new(Scope::Store, format!("sync: {error}")))
    }

    fn finish_round(&mut self) -> Result<()> {
        if let Err(error) = self.park() {
            // Its new pieces hold room that a full disk needs, and may never be used.
            self.strays = true;
            self.unsaved = true;
            return self.save().and(Err(error));
        }
        let round = self.round.take().expect("a round is open");
        let mut read = 0;
        for file in &round.files {
            read += file.lines.total();
            if file.state == State::Written {
                self.stored += file.lines;
            }
        }
        let lost = round.end.line.saturating_sub(self.checkpoint.at.line + read);
        if lost > 0 {
            error!(lost, "{lost} lines are missing from the journal");
        }
        self.lost += lost;
        self.damage += round.damage;
        (self.checkpoint.at, self.checkpoint.plan, self.unsaved) = (round.end, None, true);
        self.last_round = Some(round);
        self.save()
    }

    /// Saves the checkpoint if it has changed, and frees what it no longer needs.
    fn save(&mut self) -> Result<()> {
        if !self.unsaved {
            return Ok(());
        }
        self.twin.save(&self.checkpoint, self.checkpoint.spare_bytes()).map_err(journal_error)?;
        while let Some(piece) = self.finished_pieces.last() {
            self.parking.remove(piece.id).map_err(journal_error)?;
            self.log.quota().release(piece.bytes);
            self.finished_pieces.pop();
        }
        if self.strays {
            self.parking.tidy(&self.checkpoint, false).map_err(journal_error)?;
            self.strays = false;
        }
        let used = self.log.quota().used();
        self.log.free(self.checkpoint.at.position).map_err(journal_error)?;
        // What was freed makes room for a full plan.
        self.cramped &= self.log.quota().used() >= used && self.backlog_bytes() > 0;
        self.unsaved = false;
        self.publish();
        Ok(())
    }

    fn publish(&mut self) {
        let checkpoint = &self.checkpoint;
        let stuck = checkpoint.parked.iter().take(MAX_NAMED).map(|(path, file)| Stuck {
            path: path.clone(),
            cause: file.cause.clone(),
            pending: file.pieces.iter().map(|piece| piece.lines.total()).sum(),
        });
        self.progress.report.send_modify(|report| {
            *report = Report {
                checkpoint: checkpoint.at,
                stored_through: checkpoint
                    .pieces()
                    .map(|piece| piece.position)
                    .fold(checkpoint.at.position, u64::min),
                stored: self.stored,
                lost: self.lost,
                damage: self.damage,
                parked_lines: checkpoint.pieces().map(|piece| piece.lines.total()).sum(),
                parked_since_ms: checkpoint.pieces().map(|piece| piece.since_ms).min(),
                stuck_count: checkpoint.parked.len(),
                stuck: stuck.collect(),
                error: report.error.take(),
            }
        });
    }

    /// Says why nothing can be delivered, with the first files that wait for it; or that it can.
    pub fn report_error(&mut self, error: Option<&Error>) {
        self.progress.errors.fetch_add(error.is_some().into(), Relaxed);
        let waiting = self.round.iter().flat_map(|round| &round.files).filter(|file| {
            file.state != State::Written && !self.checkpoint.parked.contains_key(&file.path)
        });
        self.progress.report.send_modify(|report| {
            report.error = error.map(Error::to_string);
            report.stuck.truncate(report.stuck_count);
            if let Some(cause) = &report.error {
                let room = MAX_NAMED - report.stuck.len();
                report.stuck.extend(waiting.take(room).map(|file| Stuck {
                    path: file.path.clone(),
                    cause: cause.clone(),
                    pending: file.lines.total(),
                }));
            }
        });
    }
}

fn journal_error(error: io::Error) -> Error {
    Error::new(Scope::Store, format!("journal: {error}"))
}

/// Doubles from a quarter of a second, and stays well under the 15 s that the docs promise.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_millis(250 << failures.min(6)).min(Duration::from_secs(10))
}
