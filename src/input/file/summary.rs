//! What became of the lines of an import.

use std::collections::BTreeMap;
use std::path::Path;

#[derive(Default)]
pub struct ImportSummary {
    pub frames: u64,
    pub filtered: u64,
    pub rejects: BTreeMap<String, u64>,
    /// The file, line and reason of the first few rejects.
    pub examples: Vec<String>,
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

    pub(super) fn note(&mut self, file: &Path, line: u64, reason: &str) {
        if self.examples.len() < 5 {
            self.examples.push(format!("{}, line {line}: {reason}", file.display()));
        }
    }
}
