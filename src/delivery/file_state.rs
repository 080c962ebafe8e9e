//! Where one file stands in a round. docs/architecture.md has this as a diagram.

use crate::store::{Scope, StoreResult};

#[derive(Clone, PartialEq, Eq)]
pub enum FileState {
    /// Older lines for this file are parked, so these must wait behind them.
    BehindParked,
    Unmeasured,
    Measuring,
    /// The length is known but not saved, so the file may not be touched yet.
    Measured {
        length: u64,
    },
    /// The length is in the saved plan. With `in_doubt`, an earlier attempt may have written any
    /// part of the lines.
    Planned {
        length: u64,
        in_doubt: bool,
    },
    Extending {
        length: u64,
    },
    /// The lines are in the file, and are durable after the store's next good sync.
    Written {
        length: u64,
        new_length: u64,
    },
    /// `length` is `None` if it was the measuring that failed.
    Failed {
        length: Option<u64>,
        cause: Box<str>,
    },
}

impl FileState {
    /// The file's length before this round's lines, if it is known.
    pub fn length(&self) -> Option<u64> {
        match *self {
            Self::BehindParked | Self::Unmeasured | Self::Measuring => None,
            Self::Measured { length }
            | Self::Planned { length, .. }
            | Self::Extending { length }
            | Self::Written { length, .. } => Some(length),
            Self::Failed { length, .. } => length,
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Unmeasured | Self::Measured { .. } | Self::Planned { .. })
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self, Self::Measuring | Self::Extending { .. })
    }

    pub fn is_written(&self) -> bool {
        matches!(self, Self::Written { .. })
    }

    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    pub fn plan_saved(&mut self, in_doubt: bool) {
        if let Self::Measured { length } = *self {
            *self = Self::Planned { length, in_doubt };
        }
    }

    /// Takes in the outcome of the task in flight, which is the file's length after it.
    pub fn finish_task(&mut self, outcome: StoreResult<u64>) {
        *self = match (outcome, self.length()) {
            (Ok(length), None) => Self::Measured { length },
            (Ok(new_length), Some(length)) => Self::Written { length, new_length },
            (Err(error), _) if error.scope == Scope::Changed => Self::Unmeasured,
            (Err(error), length) => Self::Failed { length, cause: error.message.into() },
        };
    }

    /// Makes a file ready again after a failed task or a failed sync. A saved length is kept,
    /// because only the bytes past it can tell how much of the last attempt arrived.
    pub fn retry(&mut self) {
        *self = self
            .length()
            .map_or(Self::Unmeasured, |length| Self::Planned { length, in_doubt: true });
    }

    /// Why a file that is not written at the end of its round is being parked.
    pub fn cause(&self) -> &str {
        if let Self::Failed { cause, .. } = self { cause } else { "slow to answer" }
    }
}
