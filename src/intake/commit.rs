//! Group commit: one write to the log for all of a thread's requests that were ready together.
//!
//! Invariants:
//! - A group is appended or refused as a whole, so all its requests get the same outcome.
//! - A request that added lines succeeds only once they are written to the log, and also synced if
//!   `wait_for_sync` is set.
//! - No request waits for a timer.
//!
//! Each request adds its lines to the shared batch and waits. The first request of a group wakes
//! the committer task, which the runtime queues behind every connection that is already ready, so
//! their requests join the group. The committer then starts a new group, appends the batch, and
//! wakes the waiting requests with the outcome.

use std::cell::{OnceCell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use tokio::sync::Notify;

use crate::journal::record::Batch;
use crate::journal::{Class, Log, Refusal};
use crate::sys::clock::now_ms;

/// After a write, the batch's buffer is freed instead of reused if the batch was larger than this.
const KEPT_BYTES: usize = 4 << 20;

pub struct Committer {
    log: Arc<Log>,
    wait_for_sync: bool,
    batch: RefCell<Batch>,
    group: RefCell<Rc<CommitGroup>>,
    staged: Notify,
}

#[derive(Default)]
struct CommitGroup {
    outcome: OnceCell<Result<(), Refusal>>,
    waiting: RefCell<Vec<Waker>>,
}

impl CommitGroup {
    fn finish(&self, outcome: Result<(), Refusal>) {
        self.outcome.get_or_init(|| outcome);
        self.waiting.take().into_iter().for_each(Waker::wake);
    }
}

impl Committer {
    pub fn start(log: Arc<Log>, wait_for_sync: bool) -> Rc<Self> {
        let (batch, group, staged) = Default::default();
        let committer = Rc::new(Self { log, wait_for_sync, batch, group, staged });
        tokio::task::spawn_local(committer.clone().run());
        committer
    }

    /// Lets `fill` add to the next write, and waits until the log has accepted or refused that
    /// write.
    pub async fn commit<T>(&self, fill: impl FnOnce(&mut Batch) -> T) -> Result<T, Refusal> {
        let (filled, added) = {
            let mut batch = self.batch.borrow_mut();
            let before = batch.size();
            let savepoint = batch.savepoint();
            // A panic ends only its own connection, which must leave nothing in the shared batch.
            let filled =
                catch_unwind(AssertUnwindSafe(|| fill(&mut batch))).unwrap_or_else(|panic| {
                    batch.roll_back(savepoint);
                    resume_unwind(panic)
                });
            (filled, before..batch.size())
        };
        if added.is_empty() {
            return Ok(filled);
        }
        if added.start == 0 {
            self.staged.notify_one();
        }
        let group = self.group.borrow().clone();
        let mut registered = false;
        let outcome = poll_fn(|context| match group.outcome.get() {
            Some(outcome) => Poll::Ready(outcome.clone()),
            None => {
                // A connection is one task, so its waker never changes.
                if !std::mem::replace(&mut registered, true) {
                    group.waiting.borrow_mut().push(context.waker().clone());
                }
                Poll::Pending
            }
        });
        outcome.await.map(|()| filled)
    }

    /// Waits until the log is synced past `written`, if replies must wait for the sync.
    pub async fn settle(&self, written: Range<u64>) -> Result<(), Refusal> {
        if self.wait_for_sync {
            let mut synced = self.log.synced();
            synced.wait_for(|&synced| synced >= written.end).await.expect("this holds the log");
            self.log.check_synced(written)?;
        }
        Ok(())
    }

    async fn run(self: Rc<Self>) {
        loop {
            self.staged.notified().await;
            let group = self.group.take();
            let mut batch = self.batch.borrow_mut();
            match self.log.append(&mut batch, Class::Meter, now_ms()) {
                Ok(position) if self.wait_for_sync => {
                    let (this, written) = (self.clone(), position - batch.size() as u64..position);
                    tokio::task::spawn_local(async move {
                        group.finish(this.settle(written).await);
                    });
                }
                outcome => group.finish(outcome.map(drop)),
            }
            match batch.size() > KEPT_BYTES {
                true => *batch = Batch::default(),
                false => batch.clear(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::task::{LocalSet, spawn_local};

    use super::*;
    use crate::journal::record::{Lines, Target};
    use crate::journal::{Mark, QuotaPool, Segments};
    use crate::sys::disk::{Modes, OsDisk};

    #[tokio::test]
    async fn a_request_that_panics_leaves_no_line_and_holds_up_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let files =
            Segments { disk: Arc::new(OsDisk::new(Modes::PRIVATE)), dir: dir.path().into() };
        let log =
            Arc::new(Log::open(files, QuotaPool::new(1 << 30).quota(1), Mark::default()).unwrap());
        let push = |batch: &mut Batch| {
            batch.push(&Target { path: b"a/b", key: 0..1 }, Lines::FRAME, b"x\n")
        };
        let requests = async {
            let committer = Committer::start(log.clone(), false);
            let doomed = committer.clone();
            let fill = move |batch: &mut Batch| {
                (0..10_000).for_each(|_| push(batch));
                panic!("a bug in a format");
            };
            assert!(spawn_local(async move { doomed.commit::<()>(fill).await }).await.is_err());
            tokio::time::timeout(Duration::from_secs(30), committer.commit(push))
                .await
                .unwrap()
                .unwrap();
        };
        LocalSet::new().run_until(requests).await;
        assert_eq!(log.end().line, 1);
    }
}
