//! What became of a body's lines.

use std::sync::Arc;

use crate::frame::Reason;
use crate::journal::record::Lines;

#[derive(Default)]
pub struct Receipt {
    pub lines: Lines,
    /// Left out on purpose: headers, comments, and what a filter drops.
    pub filtered: u64,
    /// The first few rejects, by line number.
    pub errors: Vec<(u64, Reason)>,
    /// Empty, or a count for each reason.
    pub by_reason: Vec<u64>,
    pub header: Option<String>,
    /// The last reject among `errors`, for people to look at.
    pub sample: Option<Box<RecentReject>>,
}

#[derive(Clone)]
pub struct RecentReject {
    pub received_ms: u64,
    pub sender: Arc<str>,
    pub reason: Reason,
    pub excerpt: String,
}
