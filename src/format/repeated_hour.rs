//! Tells the two passes of the hour that autumn repeats apart, by the order of a source's times.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How far ahead of the gateway's clock a sender's may be, in seconds.
const CLOCK_SLACK: i64 = 60;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RepeatedHours {
    /// By a hash of the source.
    passes: BTreeMap<u64, Pass>,
    /// The last time of any source that was outside the repeated hour.
    previous: i64,
    /// What `passes` had at the last [`Self::take_used`], for the sources that came since.
    #[serde(skip)]
    used: BTreeMap<u64, Option<Pass>>,
    #[serde(skip)]
    previous_when_taken: i64,
}

/// Where one source is in a repeated hour. Times are those of the first pass, as Unix time.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Pass {
    last: i64,
    newest_first: bool,
    /// Its times have jumped back to the other end of the hour.
    turned: bool,
    /// Some time has come twice.
    repeated: bool,
}

impl RepeatedHours {
    #[inline]
    pub fn clear(&mut self) {
        if self.previous != 0 || !self.passes.is_empty() {
            *self = Self::default();
        }
    }

    pub(super) fn note_plain(&mut self, instant: i64) {
        self.previous = instant;
    }

    fn current(&mut self, source: u64, first: i64, second: i64) -> Option<Pass> {
        let pass = self.passes.get(&source).copied();
        self.used.entry(source).or_insert(pass);
        pass.filter(|pass| (pass.last - first).abs() < second - first)
    }

    /// Chooses between the two instants of a wall-clock time. `received` is given for a reading that
    /// came alone: it is of the second pass if it came during the hour after that.
    pub(super) fn choose(
        &mut self,
        source: u64,
        first: i64,
        second: i64,
        received: Option<i64>,
    ) -> i64 {
        let (pass, is_second) = match self.current(source, first, second) {
            None => {
                let newest_first = (second..second + 24 * 3600).contains(&self.previous);
                let is_live = |now| (-CLOCK_SLACK..second - first).contains(&(now - second));
                let pass = Pass { last: first, newest_first, turned: false, repeated: false };
                (pass, newest_first || received.is_some_and(is_live))
            }
            Some(pass) => {
                let turned =
                    pass.turned != (first != pass.last && (first > pass.last) == pass.newest_first);
                let again = turned || first == pass.last;
                let repeated = pass.repeated || again;
                (Pass { last: first, turned, repeated, ..pass }, again != pass.newest_first)
            }
        };
        self.passes.insert(source, pass);
        if is_second { second } else { first }
    }

    /// Whether an interval that ends as the hour does ends its first pass. Some exports call that
    /// moment 03:00, though the clocks then show 02:00. `first` and `second` are a second before it.
    pub(super) fn ends_first_pass(&mut self, source: u64, first: i64, second: i64) -> bool {
        let pass =
            self.current(source, first, second).filter(|pass| !pass.repeated && !pass.newest_first);
        pass.map(|pass| self.passes.insert(source, Pass { last: first, repeated: true, ..pass }))
            .is_some()
    }

    /// What another reader needs, to place the times since the last call as this one did.
    pub(super) fn take_used(&mut self) -> Option<Self> {
        let previous = std::mem::replace(&mut self.previous_when_taken, self.previous);
        let used = Some(std::mem::take(&mut self.used)).filter(|used| !used.is_empty())?;
        let passes = used.into_iter().filter_map(|(source, pass)| Some((source, pass?))).collect();
        Some(Self { passes, previous, ..Self::default() })
    }
}
