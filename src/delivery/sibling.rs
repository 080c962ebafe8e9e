//! What the logs of one journal know of each other. After a change of config, two of them can lead
//! to the same files, and must then write one after the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::journal::lineage::{Baton, Lineage};
use crate::journal::{Checkpoint, Destination, Mark};

pub struct Sibling {
    pub destination: Destination,
    /// Its root is in the config, so it may take more lines at any time.
    takes_frames: AtomicBool,
    rank: usize,
    /// Its lines go to another address than its destination's.
    moved: AtomicBool,
    state: Mutex<SiblingState>,
}

#[derive(Default)]
struct SiblingState {
    lineage: Lineage,
    log_is_read: bool,
    has_parked: bool,
    has_open_files: bool,
    /// The last run of `lineage` is that of this process.
    has_begun: bool,
}

impl Sibling {
    /// The rank of a log that takes frames.
    pub const NEWEST: usize = usize::MAX;

    /// `rank` is `None` for a log that takes frames, which comes after all others.
    pub fn new(checkpoint: &Checkpoint, end: Mark, rank: Option<usize>) -> Arc<Self> {
        let sibling = Self {
            destination: checkpoint.destination.clone(),
            takes_frames: rank.is_none().into(),
            rank: rank.unwrap_or(Self::NEWEST - 1),
            moved: checkpoint.extra.redirected_to.is_some().into(),
            state: Mutex::default(),
        };
        sibling.update(checkpoint, end);
        sibling.state.lock().has_begun = false;
        Arc::new(sibling)
    }

    pub fn takes_frames(&self) -> bool {
        self.takes_frames.load(SeqCst)
    }

    pub fn set_takes_frames(&self, takes_frames: bool) {
        self.takes_frames.store(takes_frames, SeqCst);
    }

    pub fn has_moved(&self) -> bool {
        self.moved.load(SeqCst)
    }

    pub(super) fn set_moved(&self) {
        self.moved.store(true, SeqCst);
    }

    /// `checkpoint` has been saved, and the log ends at `end`.
    pub(super) fn update(&self, checkpoint: &Checkpoint, end: Mark) {
        *self.state.lock() = SiblingState {
            lineage: checkpoint.extra.lineage.clone(),
            log_is_read: checkpoint.at.position >= end.position,
            has_parked: !checkpoint.parked.is_empty(),
            has_open_files: checkpoint.has_open_files(),
            has_begun: true,
        };
    }

    pub(super) fn holds(&self, baton: &Baton) -> bool {
        self.state.lock().lineage.holds(baton)
    }

    /// Of two logs for one root, that with the lower rank has the older lines, and writes first.
    pub fn rank(&self) -> usize {
        if self.takes_frames() { Self::NEWEST } else { self.rank }
    }

    pub fn root_id(&self) -> Option<u64> {
        self.state.lock().lineage.root_id
    }

    /// Whether `baton`, which it holds, is only left from an earlier run that finished its files.
    pub(super) fn can_give_up(&self, baton: &Baton) -> bool {
        let state = self.state.lock();
        !state.has_open_files
            && state.lineage.runs.last().is_some_and(|run| run.id != baton.run || !state.has_begun)
    }

    /// Whether it will write nothing more, apart from its parked files.
    pub(super) fn has_read_its_log(&self) -> bool {
        !self.takes_frames() && self.state.lock().log_is_read
    }

    /// Whether it will write nothing more.
    pub fn is_finished(&self) -> bool {
        self.has_read_its_log() && !self.state.lock().has_parked
    }
}
