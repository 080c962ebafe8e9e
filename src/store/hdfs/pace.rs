//! Keeps calls to the NameNode under `max_operations_per_second`.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Pace {
    /// 0 is no limit.
    per_second: u32,
    /// When the calls that have been admitted are paid for.
    paid_until: Mutex<Instant>,
}

impl Pace {
    pub fn new(per_second: u32) -> Self {
        Self { per_second, paid_until: Mutex::new(Instant::now()) }
    }

    /// Waits until `calls` more may be made.
    pub async fn admit(&self, calls: u32) {
        let Some(cost) = Duration::from_secs(calls.into()).checked_div(self.per_second) else {
            return;
        };
        let turn = {
            let mut paid_until = self.paid_until.lock();
            let turn = Instant::now().max(*paid_until);
            *paid_until = turn + cost;
            turn
        };
        tokio::time::sleep_until(turn.into()).await;
    }
}
