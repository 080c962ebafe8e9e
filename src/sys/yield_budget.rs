//! Lets a reply go first where delivery and ingest share a core. The scheduler would otherwise keep
//! a request waiting for the rest of a writer's time slice, which is milliseconds.

use std::time::{Duration, Instant};

/// On a core that is always wanted, giving way without end would starve delivery.
const BUDGET: Duration = Duration::from_millis(30);

/// For one stretch of work.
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
