//! One destination at work: the threads that sync its log and run its courier, and their schedule.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, never, select};
use tracing::{error, info};

use super::courier::{Courier, back_off};
use super::progress::{Progress, Report};
use crate::journal::record::Lines;
use crate::journal::{Destination, Item, Log};
use crate::vital;

/// Leaves the sync itself the other half of the 200 ms that a power cut may lose.
const SYNC_DELAY: Duration = Duration::from_millis(100);
/// How often a lane with something pending looks at its backlog and its parked files.
const POLL: Duration = Duration::from_millis(100);
/// A backlog of about a round's size does not wait for the flush interval.
const EAGER_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub flush_interval: Duration,
    /// Replies wait for the sync, so it begins at once.
    pub sync_at_once: bool,
}

pub struct Lane {
    pub destination: Destination,
    pub log: Arc<Log>,
    pub progress: Arc<Progress>,
    /// The lines that an earlier run left pending.
    recovered: u64,
    hurry: Sender<()>,
}

/// A lane's counts at one moment: `recovered + taken = stored + pending + lost`.
pub struct Standing {
    pub report: Report,
    pub recovered: u64,
    pub taken: Lines,
    pub pending: u64,
    pub pending_since_ms: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("delivery is making no progress")]
pub struct FlushError;

impl Lane {
    pub fn start(destination: Destination, courier: Courier, schedule: Schedule) -> Self {
        let (log, progress) = (courier.log().clone(), courier.progress().clone());
        let recovered = progress.report.borrow().pending(log.end());
        let ((hurry, hurried), (wake, woken)) = (bounded(1), bounded(1));
        let synced = log.clone();
        vital::spawn("journal-sync", move || keep_synced(&synced, schedule, &wake));
        let root = destination.root.clone();
        vital::spawn("delivery", move || deliver(courier, &root, schedule, &hurried, &woken));
        Self { destination, log, progress, recovered, hurry }
    }

    /// Delivers and retries at once, and waits until all that was acknowledged is in its file,
    /// or no task has succeeded for `patience`.
    pub async fn flush(&self, patience: Duration) -> Result<(), FlushError> {
        self.flush_while(|idle| idle < patience).await
    }

    /// Like [`Self::flush`], but gives up once all that is left has just failed again.
    pub async fn flush_unless_failing(&self) -> Result<(), FlushError> {
        let hopeful = |idle: Duration| {
            let report = self.progress.report.borrow();
            let failing = report.error.is_some() || report.checkpoint == self.log.end();
            !failing || idle < Duration::from_secs(2)
        };
        self.flush_while(hopeful).await
    }

    /// `go_on` is told how long ago a task last succeeded.
    async fn flush_while(&self, go_on: impl Fn(Duration) -> bool) -> Result<(), FlushError> {
        let target = self.log.end().position;
        let mut reports = self.progress.report.subscribe();
        // A full channel is a request that has yet to be seen, and stands for this one too.
        let _ = self.hurry.try_send(());
        let (mut done, mut since) = (self.progress.tasks_done.load(Relaxed), Instant::now());
        while reports.borrow_and_update().stored_through < target {
            let _ = tokio::time::timeout(POLL, reports.changed()).await;
            let now_done = self.progress.tasks_done.load(Relaxed);
            if std::mem::replace(&mut done, now_done) != now_done {
                since = Instant::now();
            } else if !go_on(since.elapsed()) {
                return Err(FlushError);
            }
        }
        Ok(())
    }

    pub fn standing(&self) -> Standing {
        // In this order, what is stored was also taken.
        let report = self.progress.report.borrow().clone();
        let (end, taken) = self.log.taken();
        let mut reader = self.log.read(report.checkpoint.position..end.position);
        let next_ms = match reader.read() {
            Ok(Some(Item::Record(header, _))) => Some(header.written_ms),
            _ => None,
        };
        let (pending, pending_since_ms) = (report.pending(end), report.parked_since_ms.or(next_ms));
        Standing { report, recovered: self.recovered, taken, pending, pending_since_ms }
    }
}

fn keep_synced(log: &Log, schedule: Schedule, wake: &Sender<()>) {
    let mut failures = 0;
    loop {
        vital::rest();
        log.wait_for_writes();
        vital::beat(vital::STEP);
        let _ = wake.try_send(());
        if !schedule.sync_at_once {
            std::thread::sleep(SYNC_DELAY);
        }
        if log.sync().is_ok() {
            failures = 0;
        } else {
            // Frames are refused meanwhile, so the wait stays short.
            std::thread::sleep(back_off(failures.min(2)));
            failures += 1;
        }
    }
}

fn deliver(
    mut courier: Courier,
    root: &str,
    schedule: Schedule,
    hurried: &Receiver<()>,
    woken: &Receiver<()>,
) {
    let eager_bytes = EAGER_BYTES.min(courier.log().quota().limit() / 4);
    // When the next round is due; `None` while nothing waits for one.
    let mut due = Some(Instant::now());
    let (mut failures, mut resume) = (0, Instant::now());
    loop {
        let now = Instant::now();
        if now >= resume {
            vital::beat(vital::STEP);
            let backlog = courier.backlog_bytes();
            if backlog > 0 {
                due.get_or_insert(now + schedule.flush_interval);
            }
            let round = backlog >= eager_bytes || due.is_some_and(|due| due <= now);
            match work(&mut courier, round) {
                Ok(more) => {
                    if round {
                        let pause = if more { Duration::ZERO } else { schedule.flush_interval };
                        due = (courier.backlog_bytes() > 0).then_some(now + pause);
                    }
                    if std::mem::take(&mut failures) > 0 {
                        info!(root, "delivery has resumed");
                        courier.report_error(None);
                    }
                }
                Err(cause) => {
                    if failures == 0 {
                        error!(root, "cannot deliver, so frames wait in the journal: {cause}");
                    }
                    courier.report_error(Some(&cause));
                    resume = Instant::now() + back_off(failures);
                    failures += 1;
                }
            }
        }
        let until_due = due.map_or(POLL, |due| due.saturating_duration_since(Instant::now()));
        let (wait, arrivals) = if failures > 0 {
            (resume.saturating_duration_since(Instant::now()), &never())
        } else if courier.has_tasks_in_flight() {
            (Duration::ZERO, &never())
        } else if due.is_some() || courier.has_parked() || courier.backlog_bytes() > 0 {
            (until_due.min(POLL), &never())
        } else {
            (schedule.flush_interval.max(Duration::from_secs(5)), woken)
        };
        vital::rest();
        select! {
            recv(hurried) -> request => {
                if request.is_err() {
                    return;
                }
                courier.hurry();
                (due, resume) = (Some(Instant::now()), Instant::now());
            }
            recv(arrivals) -> _ => {}
            default(wait) => if due.is_none() { courier.rest() },
        }
    }
}

/// Says whether a further round is waiting.
fn work(courier: &mut Courier, round: bool) -> crate::store::Result<bool> {
    let more = round && courier.deliver()?;
    courier.retry_parked(if more { Duration::ZERO } else { POLL })?;
    Ok(more)
}
