//! What became of the lines of an import.

use std::collections::BTreeMap;
use std::path::Path;

const MAX_EXAMPLES: usize = 5;

#[derive(Default)]
pub struct ImportSummary {
    pub frames: u64,
    pub filtered: u64,
    pub rejects: BTreeMap<String, u64>,
    /// The file, line and reason of the first few rejects.
    pub examples: Vec<String>,
    /// What to change, for the first few files that had rejects.
    pub hints: Vec<String>,
    /// The rejected lines that wait in the state for the next run, and those of them that an earlier
    /// run had rejected too, from a file of which other lines were stored.
    pub waiting: u64,
    pub rejected_before: u64,
    /// Why some files were not sent to their end.
    pub failures: Vec<String>,
}

impl ImportSummary {
    pub fn rejected(&self) -> u64 {
        self.rejects.values().sum()
    }

    pub(super) fn hint(&mut self, file: &Path, hint: Option<String>) {
        let hint = hint.map(|hint| format!("{}: {hint}", file.display()));
        let is_new = |hint: &String| self.hints.len() < MAX_EXAMPLES && !self.hints.contains(hint);
        let hint = hint.filter(is_new);
        self.hints.extend(hint);
    }

    pub(super) fn note(&mut self, file: &Path, line: u64, reason: &str) {
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(format!("{}, line {line}: {reason}", file.display()));
        }
    }
}
