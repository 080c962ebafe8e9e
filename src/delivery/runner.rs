//! Takes one log's rounds through their steps. It has no thread and no schedule of its own.
//!
//! - No file is touched until its length is saved, and no file has two tasks in flight.
//! - A change to the checkpoint is saved before anything that relies on it is done.
//! - A write counts only if it was begun after the last failed sync and followed by a good one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem};

use tracing::error;

use super::checkpointer::{Checkpointer, journal_error};
use super::file_state::FileState;
use super::limits::RoundLimits;
use super::owner::Owner;
use super::parked::ParkedFiles;
use super::progress::Progress;
use super::round::Round;
use super::window::{Phase, Share, Window};
use super::writers::Writers;
use crate::journal::checkpoint::Plan;
use crate::journal::record::Lines;
use crate::journal::{Log, Mark, Recovered};
use crate::store::{Scope, Store, StoreError, StoreResult};

/// How often a long round makes way for the retries of parked files.
const RETRY_PARKED_EVERY: Duration = Duration::from_secs(1);
/// While files keep failing, the store is probed again each time that their number has grown by
/// this factor. That finds an outage early, and costs a few probes for any number of failures.
const PROBE_GROWTH: usize = 4;

pub struct RunnerParts {
    pub store: Arc<dyn Store>,
    pub writers: Box<dyn Writers>,
    pub owner: Owner,
    pub limits: RoundLimits,
}

pub struct RoundRunner {
    store: Arc<dyn Store>,
    owner: Owner,
    limits: RoundLimits,
    progress: Arc<Progress>,
    checkpointer: Checkpointer,
    window: Window,
    parked: ParkedFiles,
    /// The round after the checkpoint, until the checkpoint moves past it.
    round: Option<Round>,
    /// The previous round, kept so that the next can reuse its memory and its files' new lengths.
    last_round: Option<Round>,
    /// A plan could not be saved, perhaps on a full disk. Until some room is freed, a round is one
    /// record, whose plan fits the room that the checkpoint keeps in reserve.
    low_on_space: bool,
    claimed: bool,
    /// What this run's rounds have delivered, and what they found missing or damaged in the log.
    stored: Lines,
    lost: u64,
    damage: u64,
}

/// What some finished tasks mean for the round.
#[derive(Default)]
struct Finished {
    /// Including those of parked files.
    any: bool,
    of_round: usize,
    failed: usize,
    /// An error that concerns more than its own file.
    store_error: Option<StoreError>,
}

impl RoundRunner {
    pub fn new(recovered: Recovered, parts: RunnerParts) -> io::Result<Self> {
        let RunnerParts { store, writers, owner, limits } = parts;
        let damage = u64::from(recovered.checkpoint_lost);
        let checkpointer = Checkpointer::new(recovered)?;
        let progress = Arc::new(Progress::new(&checkpointer.get().destination));
        let runner = Self {
            window: Window::new(writers, store.capacity(), progress.clone()),
            parked: ParkedFiles::new(checkpointer.get()),
            store,
            owner,
            limits,
            progress,
            checkpointer,
            round: None,
            last_round: None,
            low_on_space: false,
            claimed: false,
            stored: Lines::default(),
            lost: 0,
            damage,
        };
        runner.publish();
        Ok(runner)
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.checkpointer.log
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// How many bytes of the log lie past the checkpoint.
    pub fn backlog_bytes(&self) -> u64 {
        self.log().end().position - self.checkpointer.get().at.position
    }

    pub fn has_parked(&self) -> bool {
        !self.checkpointer.get().parked.is_empty()
    }

    pub fn has_tasks_in_flight(&self) -> bool {
        !self.window.is_empty()
    }

    /// Gives back the memory that is kept for the next round.
    pub fn release_memory(&mut self) {
        self.last_round = None;
    }

    /// Makes every parked file due.
    pub fn hurry(&mut self) {
        self.parked.hurry();
    }

    /// Checks that the store answers and that its files are still ours.
    fn probe(&mut self) -> StoreResult<()> {
        let widen = |error: StoreError| match error.scope {
            Scope::Owner => error,
            _ => StoreError { scope: Scope::Store, ..error },
        };
        self.owner.claim(&*self.store).map_err(widen)?;
        if !self.claimed {
            // `syncfs` reports write-back errors only from the store's first sync on, so one sync
            // must come before any write.
            self.store.sync()?;
            self.claimed = true;
        }
        Ok(())
    }

    /// Delivers one round, or goes on with the one that failed. Says whether more is waiting.
    pub fn deliver(&mut self) -> StoreResult<bool> {
        // A round that could not park its slow files needs their outcomes before it can end.
        self.collect(Duration::ZERO);
        self.save()?;
        let synced = self.log().sync().map_err(journal_error)?;
        if self.round.is_none() && synced.position > self.checkpointer.get().at.position {
            self.round = Some(self.read_round(synced).map_err(journal_error)?);
        }
        let Some(round) = &mut self.round else {
            // Probing lets an operator see that a store is down or taken before any frame comes.
            return if self.claimed { Ok(false) } else { self.probe().map(|()| false) };
        };
        round.retry(FileState::is_failed);
        self.probe()?;
        self.write_ready_files()?;
        // A second pass takes the files that were found changed, or whose parked lines went out.
        self.retry_parked(Duration::ZERO)?;
        self.write_ready_files()?;
        self.sync_store()?;
        self.finish_round()?;
        Ok(self.checkpointer.get().at.position < synced.position)
    }

    /// Moves each parked file a step on, waiting at most `wait` for a task that is in flight.
    pub fn retry_parked(&mut self, wait: Duration) -> StoreResult<()> {
        if self.round.is_none() && !self.window.is_empty() {
            self.collect(wait);
        }
        if self.parked.awaits_sync() {
            self.sync_store()?;
            self.parked.synced(&mut self.checkpointer);
        }
        self.save()?;
        let due = self.parked.due(&self.window);
        if due.is_empty() || !self.window.is_below(Share::PARKED) {
            return Ok(());
        }
        self.probe()?;
        self.parked.launch(due, &mut self.window, &mut self.checkpointer)
    }

    fn read_round(&mut self, synced: Mark) -> io::Result<Round> {
        let mut last = self.last_round.take().unwrap_or_default();
        let mut slab = mem::take(&mut last.slab);
        slab.reset();
        let round_files = if self.low_on_space { 1 } else { self.limits.round_files };
        let limits = RoundLimits { round_files, ..self.limits };
        let checkpoint = self.checkpointer.get();
        let mut round = match &checkpoint.plan {
            Some(plan) => Round::read(self.log(), checkpoint.at, plan.end, None, slab)?,
            None => Round::read(self.log(), checkpoint.at, synced, Some(&limits), slab)?,
        };
        // Extending a local file checks its length anyway, so the length that the last round left
        // can be used without a `stat`.
        if self.store.capacity().checks_lengths {
            for file in &mut round.files {
                if let Some(length) = last.length_after(&file.path) {
                    file.state = FileState::Measured { length };
                }
            }
        }
        for &(ref path, length) in checkpoint.plan.iter().flat_map(|plan| &plan.lengths) {
            round.set_state(path, FileState::Planned { length, in_doubt: true });
        }
        checkpoint.parked.keys().for_each(|path| round.set_state(path, FileState::BehindParked));
        Ok(round)
    }

    fn write_ready_files(&mut self) -> StoreResult<()> {
        let round = self.round.as_mut().expect("a round is open");
        round.release_unparked(self.checkpointer.get());
        if round.count(FileState::is_ready) > 0 {
            self.run_tasks(Phase::Measure)?;
            self.save_plan()?;
            self.run_tasks(Phase::Extend)?;
        }
        Ok(())
    }

    /// Runs the round's tasks of `phase`, until all have finished or the rest are slow.
    fn run_tasks(&mut self, phase: Phase) -> StoreResult<()> {
        let round = self.round.as_ref().expect("a round is open");
        let mut in_flight = round.count(FileState::is_in_flight);
        let (total, mut next) = (round.files.len(), 0);
        let (mut failed, mut failed_at_probe) = (0, 0);
        let mut retried_parked = self.window.now();
        loop {
            if self.window.is_below(Share::REFILL) {
                let round = self.round.as_mut().expect("a round is open");
                in_flight += round.launch(phase, &mut next, &mut self.window);
            }
            let done = next == total && in_flight == 0;
            let finished =
                if done { Finished::default() } else { self.collect(self.limits.patience) };
            finished.store_error.map_or(Ok(()), Err)?;
            in_flight -= finished.of_round;
            failed += finished.failed;
            // A slow or failed file is parked only if the store answered after that was seen, so
            // that an outage does not park every file.
            let stalled = !done && !finished.any;
            let tolerated = if done { failed_at_probe } else { failed_at_probe * PROBE_GROWTH };
            if stalled || failed > tolerated {
                failed_at_probe = failed;
                self.probe()?;
            }
            if done || (stalled && next == total) {
                return Ok(());
            }
            if self.window.now() - retried_parked >= RETRY_PARKED_EVERY {
                self.retry_parked(Duration::ZERO)?;
                retried_parked = self.window.now();
            }
        }
    }

    /// Takes in the tasks that have finished, after waiting at most `wait` for the first.
    fn collect(&mut self, wait: Duration) -> Finished {
        let mut finished = Finished::default();
        for task in self.window.receive(wait) {
            finished.any = true;
            let file = self.round.as_mut().and_then(|round| round.file(&task.path));
            let Some(file) = file.filter(|file| file.state.is_in_flight()) else {
                self.parked.finish_task(task, self.window.now(), &mut self.checkpointer);
                continue;
            };
            finished.of_round += 1;
            if let Some(error) = task.length.as_ref().err().filter(|e| e.scope != Scope::Changed) {
                finished.failed += 1;
                if error.scope != Scope::File {
                    finished.store_error = Some(error.clone());
                }
            }
            file.state.finish_task(task.length);
        }
        finished
    }

    /// Saves the lengths that were just measured, so that those files may be extended.
    fn save_plan(&mut self) -> StoreResult<()> {
        let round = self.round.as_ref().expect("a round is open");
        if round.count(|state| matches!(state, FileState::Measured { .. })) == 0 {
            return Ok(());
        }
        let lengths =
            round.files.iter().filter_map(|file| Some((file.path.clone(), file.state.length()?)));
        let plan = Plan { end: round.end, lengths: lengths.collect() };
        let earlier = self.checkpointer.change().plan.replace(plan);
        let saved = self.save();
        let round = self.round.as_mut().expect("a round is open");
        if saved.is_ok() {
            round.files.iter_mut().for_each(|file| file.state.plan_saved());
            return saved;
        }
        // If no file was touched, a smaller round may take this one's place.
        if earlier.is_none() && round.count(FileState::is_in_flight) == 0 {
            (self.round, self.low_on_space) = (None, true);
        }
        self.checkpointer.change().plan = earlier;
        saved
    }

    fn sync_store(&mut self) -> StoreResult<()> {
        self.store.sync().map_err(|error| {
            self.window.sync_failed();
            self.round.iter_mut().for_each(|round| round.retry(FileState::is_written));
            self.parked.sync_failed();
            StoreError::new(Scope::Store, format!("sync: {error}"))
        })
    }

    fn finish_round(&mut self) -> StoreResult<()> {
        let (round, max_files) =
            (self.round.as_ref().expect("a round is open"), self.limits.parked_files);
        if let Err(error) = self.parked.park(round, &self.window, max_files, &mut self.checkpointer)
        {
            // The pieces that it wrote take up room, which a full disk needs back.
            self.checkpointer.tidy_after_save();
            return self.save().and(Err(error));
        }
        let round = self.round.take().expect("a round is open");
        let mut read = 0;
        for file in &round.files {
            read += file.lines.total();
            if file.state.is_written() {
                self.stored += file.lines;
            }
        }
        let checkpoint = self.checkpointer.change();
        let lost = round.end.line.saturating_sub(checkpoint.at.line + read);
        if lost > 0 {
            error!(lost, "{lost} lines are missing from the journal");
        }
        self.lost += lost;
        self.damage += round.damage;
        (checkpoint.at, checkpoint.plan) = (round.end, None);
        self.last_round = Some(round);
        self.save()
    }

    fn save(&mut self) -> StoreResult<()> {
        let used = self.log().quota().used();
        if self.checkpointer.save().map_err(journal_error)? {
            let freed_room = self.log().quota().used() < used;
            self.low_on_space &= !freed_room && self.backlog_bytes() > 0;
            self.publish();
        }
        Ok(())
    }

    fn publish(&self) {
        let mut stored = self.stored;
        stored += self.parked.stored;
        let (lost, damage) = (self.lost + self.parked.lost, self.damage + self.parked.damaged);
        self.progress.publish(self.checkpointer.get(), stored, lost, damage);
    }

    /// Says why nothing can be delivered, with the first files that wait for it; or that it can.
    pub fn report_error(&mut self, error: Option<&StoreError>) {
        self.progress.errors.fetch_add(error.is_some().into(), Relaxed);
        let parked = &self.checkpointer.get().parked;
        let files = self.round.iter().flat_map(|round| &round.files);
        let waiting =
            files.filter(|file| !file.state.is_written() && !parked.contains_key(&file.path));
        let waiting = waiting.map(|file| (file.path.clone(), file.lines.total()));
        self.progress.publish_error(error.map(StoreError::to_string), waiting);
    }
}
