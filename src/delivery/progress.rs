//! What delivery tells the rest of the gateway.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::journal::Mark;
use crate::journal::record::Lines;

/// How many stuck files a report names.
pub const MAX_NAMED: usize = 100;

#[derive(Default)]
pub struct Progress {
    pub report: watch::Sender<Report>,
    /// Grows with every task that succeeds, so that a long round does not look stuck.
    pub tasks_done: AtomicU64,
}

/// The state at the last saved checkpoint.
#[derive(Clone, Default)]
pub struct Report {
    pub checkpoint: Mark,
    /// Everything before this position is in its file.
    pub stored_through: u64,
    /// Since this run began.
    pub stored: Lines,
    /// Lines that damage to the journal has cost since this run began.
    pub lost: u64,
    pub damage: u64,
    pub parked_lines: u64,
    pub parked_since_ms: Option<u64>,
    pub stuck_count: usize,
    pub stuck: Vec<Stuck>,
    /// Why nothing is being delivered.
    pub error: Option<String>,
}

impl Report {
    /// The lines that are not in their files, of a log that ends at `end`.
    pub fn pending(&self, end: Mark) -> u64 {
        end.line - self.checkpoint.line + self.parked_lines
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stuck {
    pub path: Arc<str>,
    pub cause: String,
    pub pending: u64,
}
