//! Makes delivery yield the CPU now and then, so that replies go first on a core shared with
//! ingest. The scheduler would otherwise keep a request waiting for the rest of a writer's time
//! slice, which is milliseconds.

use std::time::{Duration, Instant};

/// The total time that may be spent yielding. On a busy core, unlimited yielding would starve
/// delivery.
const BUDGET: Duration = Duration::from_millis(30);

/// Yields every few steps during one stretch of work, until `BUDGET` is used up.
pub struct YieldBudget {
    steps: u32,
    every: u32,
    left: Duration,
}

impl YieldBudget {
    pub fn every(steps: u32) -> Self {
        Self { steps: 0, every: steps, left: BUDGET }
    }

    pub fn step(&mut self) {
        self.steps += 1;
        if self.steps >= self.every && !self.left.is_zero() {
            let began = Instant::now();
            std::thread::yield_now();
            (self.steps, self.left) = (0, self.left.saturating_sub(began.elapsed()));
        }
    }
}
