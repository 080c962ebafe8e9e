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
    /// Its lines go to another address than its destination's.
    moved: AtomicBool,
    state: Mutex<SiblingState>,
}

#[derive(Default)]
struct SiblingState {
    lineage: Lineage,
    log_is_read: bool,
    has_parked: bool,
}

impl Sibling {
    pub fn new(checkpoint: &Checkpoint, end: Mark, takes_frames: bool) -> Arc<Self> {
        let sibling = Self {
            destination: checkpoint.destination.clone(),
            takes_frames: takes_frames.into(),
            moved: checkpoint.extra.redirected_to.is_some().into(),
            state: Mutex::default(),
        };
        sibling.update(checkpoint, end);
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
        };
    }

    pub(super) fn holds(&self, baton: &Baton) -> bool {
        self.state.lock().lineage.holds(baton)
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
