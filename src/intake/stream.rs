//! A stream at work: its route, and the log that takes its lines.

use std::sync::Arc;

use crate::access::{Grant, KnownSources, Reloadable};
use crate::config::Route;
use crate::format::Context;
use crate::journal::Log;

pub struct Stream {
    pub route: Route,
    pub log: Arc<Log>,
    /// The place of its root among the config's roots. Streams of one root share their log.
    pub root_index: usize,
    pub known: Arc<Reloadable<KnownSources>>,
    pub instance: Option<String>,
}

/// Who sent a body, when, and what they said about it.
#[derive(Clone)]
pub struct Origin {
    /// How the input names the sender, for rejects.
    pub sender: Arc<str>,
    pub grant: Grant,
    pub now_ms: u64,
    pub context: Context,
}
