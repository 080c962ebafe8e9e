//! Keeps a window of tasks in flight, and takes in their outcomes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::HashMap;

use super::Courier;
use crate::delivery::round::State;
use crate::store::{Capacity, Error, Extension, Outcome, Result, Scope, Task, Work};

/// How often a long round makes way for the retries of parked files.
const TEND_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Measure,
    Extend,
}

pub struct Flight {
    pub phase: Phase,
    bytes: usize,
    begins_file: bool,
    /// The count of failed syncs when it began.
    failed_syncs: u64,
}

pub struct Window {
    capacity: Capacity,
    flights: HashMap<Arc<str>, Flight>,
    bytes: usize,
}

impl Window {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, flights: HashMap::new(), bytes: 0 }
    }

    /// Whether less than so many quarters of it are taken.
    pub fn is_below(&self, quarters: usize) -> bool {
        self.flights.len() * 4 < self.capacity.files * quarters
            && self.bytes * 4 < self.capacity.bytes * quarters
    }

    pub fn holds(&self, path: &str) -> bool {
        self.flights.contains_key(path)
    }

    pub fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub fn enter(&mut self, task: &Task, failed_syncs: u64) {
        let (phase, bytes) = match &task.work {
            Work::Measure => (Phase::Measure, 0),
            Work::Extend(extension) => (Phase::Extend, extension.lines.len()),
        };
        self.bytes += bytes;
        let begins_file = matches!(task.work, Work::Extend(Extension { length: 0, .. }));
        let earlier = self
            .flights
            .insert(task.path.clone(), Flight { phase, bytes, begins_file, failed_syncs });
        assert!(earlier.is_none(), "{} would have two writers", task.path);
    }

    fn leave(&mut self, path: &str) -> Flight {
        let flight = self.flights.remove(path).expect("an outcome has a task");
        self.bytes -= flight.bytes;
        flight
    }
}

/// What a batch of outcomes means for the round.
#[derive(Default)]
pub struct Tally {
    any: bool,
    landed: usize,
    failed: usize,
    store_error: Option<Error>,
}

impl Courier {
    /// Runs the round's tasks of `phase`, until all have finished or the rest are slow.
    pub(super) fn run_tasks(&mut self, phase: Phase) -> Result<()> {
        let round = self.round.as_ref().expect("a round is open");
        let mut flying = round.count(&State::InFlight);
        let (total, mut next) = (round.files.len(), 0);
        let (mut failed, mut probed_at) = (0, 0);
        let mut tended = self.writers.now();
        loop {
            // Topping up for every outcome would wake the writers for one file at a time.
            if self.window.is_below(3) {
                flying += self.launch(phase, &mut next);
            }
            let finished = next == total && flying == 0;
            let tally =
                if finished { Tally::default() } else { self.collect(self.limits.patience) };
            tally.store_error.map_or(Ok(()), Err)?;
            flying -= tally.landed;
            failed += tally.failed;
            let stalled = !finished && !tally.any;
            // Files are blamed only if the store answers. An outage must not park them all.
            if stalled || failed > probed_at * if finished { 1 } else { 4 } {
                probed_at = failed;
                self.probe()?;
            }
            if finished || (stalled && next == total) {
                return Ok(());
            }
            if self.writers.now() - tended >= TEND_EVERY {
                self.tend()?;
                tended = self.writers.now();
            }
        }
    }

    /// Fills the window from file `next` on, and gives the number of tasks.
    fn launch(&mut self, phase: Phase, next: &mut usize) -> usize {
        let round = self.round.as_mut().expect("a round is open");
        let mut tasks = Vec::new();
        while let Some(&slot) = round.order.get(*next).filter(|_| self.window.is_below(4)) {
            let file = &mut round.files[slot as usize];
            *next += 1;
            let work = match (&file.state, phase, file.length) {
                (State::Ready, Phase::Measure, None) => Work::Measure,
                (State::Ready, Phase::Extend, Some(length)) if file.planned => {
                    Work::Extend(Extension {
                        length,
                        lines: round.slab.gather(&file.chain),
                        in_doubt: std::mem::replace(&mut file.in_doubt, true),
                    })
                }
                _ => continue,
            };
            file.state = State::InFlight;
            let task = Task { path: file.path.clone(), key_digest: file.key_digest, work };
            self.window.enter(&task, self.failed_syncs);
            tasks.push(task);
        }
        let count = tasks.len();
        self.writers.send(tasks);
        count
    }

    pub(super) fn collect(&mut self, wait: Duration) -> Tally {
        let mut tally = Tally::default();
        let (mut succeeded, mut created, mut errors) = (0, 0, 0);
        let write_seconds = self.progress.write_seconds.local();
        for Outcome { path, mut length, took } in self.writers.receive(wait) {
            tally.any = true;
            let flight = self.window.leave(&path);
            if flight.phase == Phase::Extend && flight.failed_syncs != self.failed_syncs {
                length = length.and(Err(Error::new(Scope::File, "a sync failed meanwhile")));
            }
            succeeded += u64::from(length.is_ok());
            created += u64::from(length.is_ok() && flight.begins_file);
            errors += u64::from(length.as_ref().is_err_and(|error| error.scope != Scope::Changed));
            if flight.phase == Phase::Extend {
                write_seconds.observe(took.as_secs_f64());
            }
            let file = self.round.as_mut().and_then(|round| round.file(&path));
            let Some(file) = file.filter(|file| file.state == State::InFlight) else {
                self.land_parked(&path, flight.phase, length);
                continue;
            };
            tally.landed += 1;
            file.state = match (length, flight.phase) {
                (Ok(length), Phase::Extend) => {
                    file.new_length = Some(length);
                    State::Written
                }
                (Ok(length), Phase::Measure) => {
                    file.length = Some(length);
                    State::Ready
                }
                (Err(Error { scope: Scope::Changed, .. }), _) => {
                    (file.length, file.planned, file.in_doubt) = (None, false, false);
                    State::Ready
                }
                (Err(error), _) => {
                    tally.failed += 1;
                    if error.scope != Scope::File {
                        tally.store_error = Some(error.clone());
                    }
                    State::Failed(error.message.into())
                }
            };
        }
        self.progress.tasks_done.fetch_add(succeeded, Relaxed);
        self.progress.files_created.fetch_add(created, Relaxed);
        self.progress.errors.fetch_add(errors, Relaxed);
        tally
    }
}
