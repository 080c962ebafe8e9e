//! What became of a body's lines.

use std::sync::Arc;

use crate::frame::Reason;
use crate::journal::record::Lines;

#[derive(Default)]
pub struct Receipt {
    pub lines: Lines,
    /// The number of lines left out on purpose: headers, comments, and what a filter drops.
    pub filtered: u64,
    /// The first few rejects, by line number.
    pub errors: Vec<(u64, Reason)>,
    /// The number of rejects for each `Reason`, or empty if there were no rejects.
    pub by_reason: Vec<u64>,
    pub header: Option<String>,
    /// The last reject among `errors`, as an example for the admin page.
    pub sample: Option<Box<RecentReject>>,
}

#[derive(Clone)]
pub struct RecentReject {
    pub received_ms: u64,
    pub sender: Arc<str>,
    pub reason: Reason,
    pub excerpt: String,
}
