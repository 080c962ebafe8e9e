//! The history of a log, by which it is told from its copies.
//!
//! Every start of a log is a *run* with a random id. Before each batch of writes to the store,
//! delivery begins a *turn*: it saves a higher turn number here, and then renames a file under the
//! root, the *baton*, to that run and turn. A copy of the journal that lacks the baton's run, or
//! was made before the baton's turn, is behind the store and must not write to it.

use serde::{Deserialize, Serialize};

/// How many runs are remembered, to find where a restored copy parted from its original.
const KEPT_RUNS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: u32,
    /// The end of the log when the run began.
    pub start: u64,
    /// The turn that the log had reached then.
    pub turn: u64,
    /// The run has held the baton.
    pub claimed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Baton {
    pub run: u32,
    pub turn: u64,
    /// Every line before this log position was in its file when the turn began.
    pub delivered: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// Oldest first. The last is the current one.
    pub runs: Vec<Run>,
    pub turn: u64,
    /// The baton is known to have reached this turn.
    pub passed_turn: u64,
    /// The checkpoint was lost, and this history with it.
    pub lost: bool,
    /// The id in the marker of the root that this log is for, once the log has seen it.
    #[serde(default)]
    pub root_id: Option<u64>,
}

/// Lines that another copy of the log may have delivered.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SharedLines {
    /// Those before this position are known to be in their files, and are passed over.
    pub delivered: u64,
    /// Those before this one are looked for in their files, and added only if they are missing.
    pub end: u64,
}

impl Lineage {
    pub fn begin_run(&mut self, id: u32, start: u64) {
        self.runs.push(Run { id, start, turn: self.turn, claimed: false });
    }

    pub fn recent_runs(&self) -> &[Run] {
        &self.runs[self.runs.len().saturating_sub(KEPT_RUNS)..]
    }

    pub fn has_claimed(&self) -> bool {
        self.runs.iter().any(|run| run.claimed)
    }

    /// The current run holds the baton, so the runs before it can no longer.
    pub fn claimed(&mut self) {
        self.runs.last_mut().expect("a run has begun").claimed = true;
        self.runs = self.recent_runs().to_vec();
        self.lost = false;
    }

    /// Whether this log knows of everything that was done up to `baton`.
    pub fn holds(&self, baton: &Baton) -> bool {
        let Some(place) = self.runs.iter().rposition(|run| run.id == baton.run) else {
            return false;
        };
        let last_turn = self.runs.get(place + 1).map_or(self.turn, |next| next.turn);
        (self.passed_turn..=last_turn).contains(&baton.turn)
    }

    pub fn knows(&self, baton: &Baton) -> bool {
        self.runs.iter().any(|run| run.id == baton.run)
    }

    /// Whether `baton` is one that this log has since moved on.
    pub fn is_past(&self, baton: &Baton) -> bool {
        self.knows(baton) && baton.turn < self.passed_turn
    }

    /// The lines that this log has in common with the copy that went through the runs `theirs`, and
    /// delivered up to `delivered`.
    pub fn shared_with(&self, theirs: &[Run], delivered: u64) -> SharedLines {
        // A power cut can make a later run start before an earlier one did.
        let start_after = |runs: &[Run], place: usize| {
            runs[place + 1..].iter().map(|run| run.start).min().unwrap_or(u64::MAX)
        };
        for (place, run) in self.runs.iter().enumerate().rev() {
            if let Some(their_place) = theirs.iter().rposition(|other| other.id == run.id) {
                let end = start_after(&self.runs, place).min(start_after(theirs, their_place));
                return SharedLines { delivered: delivered.min(end), end };
            }
        }
        // With no run in common their positions say nothing about ours, so nothing is passed over.
        let unclaimed = self.runs.iter().rposition(|run| run.claimed).map_or(0, |place| place + 1);
        SharedLines { delivered: 0, end: self.runs.get(unclaimed).map_or(0, |run| run.start) }
    }
}
