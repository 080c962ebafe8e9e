//! The work that a store is given for one file, and its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::error::{Scope, StoreError, StoreResult};

pub struct Task {
    pub path: Arc<str>,
    pub key_digest: u64,
    pub work: Work,
}

pub enum Work {
    /// Finds the file's length: 0 if it is missing.
    Measure,
    Extend(Extension),
}

/// Makes the file hold `lines` once, after its first `length` bytes, and gives its new length.
pub struct Extension {
    pub length: u64,
    pub lines: Bytes,
    /// An earlier attempt at the same `length` may have written any part of `lines`.
    pub in_doubt: bool,
}

impl Extension {
    /// The length from which to extend a file of `size` bytes, in doubt, so that lines which are
    /// already near its end are not added again.
    pub fn look_back(size: u64) -> u64 {
        size.saturating_sub(Self::MAX_FOUND_BYTES / 2)
    }

    /// A file that has grown by more than the batch plus this much is taken to be a different file.
    const MAX_FOUND_BYTES: u64 = 32 << 20;

    /// Whether a file of `size` bytes can be the one that was measured.
    pub(super) fn check(&self, size: u64) -> StoreResult<()> {
        let slack = if self.in_doubt { Self::MAX_FOUND_BYTES + self.lines.len() as u64 } else { 0 };
        if (self.length..=self.length + slack).contains(&size) {
            return Ok(());
        }
        let message = format!("another program changed it from {} to {size} bytes", self.length);
        Err(StoreError::new(Scope::Changed, message))
    }
}

pub struct Outcome {
    pub path: Arc<str>,
    pub length: StoreResult<u64>,
    pub took: Duration,
}

impl Outcome {
    pub(super) fn new(path: Arc<str>, length: StoreResult<u64>, began: Instant) -> Self {
        Self { path, length, took: began.elapsed() }
    }
}
