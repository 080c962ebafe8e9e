//! What delivery tells the rest of the gateway.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use prometheus::{Histogram, HistogramOpts};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::journal::record::Lines;
use crate::journal::{Destination, Mark};

/// How many stuck files a report names.
pub const MAX_NAMED: usize = 100;

pub struct Progress {
    pub report: watch::Sender<Report>,
    /// Grows with every task that succeeds, so that a long round does not look stuck.
    pub tasks_done: AtomicU64,
    pub errors: AtomicU64,
    pub files_created: AtomicU64,
    pub write_seconds: Histogram,
}

impl Progress {
    pub fn new(destination: &Destination) -> Self {
        let options =
            HistogramOpts::new("metergate_store_write_seconds", "The time to extend one file.")
                .const_label("root", destination.to_string())
                .buckets(vec![0.0001, 0.001, 0.01, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0]);
        let (report, tasks_done, errors, files_created) = Default::default();
        let write_seconds = Histogram::with_opts(options).expect("valid options");
        Self { report, tasks_done, errors, files_created, write_seconds }
    }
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
