//! A running stream: its route, and the log that takes its lines.

use std::sync::Arc;

use crate::access::{Grant, KnownSources, Reloadable};
use crate::config::Route;
use crate::format::Context;
use crate::journal::Log;

pub struct Stream {
    pub route: Route,
    pub log: Arc<Log>,
    /// The index of the stream's root among the config's roots. Streams with the same root share a
    /// log.
    pub root_index: usize,
    pub known: Arc<Reloadable<KnownSources>>,
    pub instance: Option<String>,
}

/// Who sent a body, when, and what they said about it.
#[derive(Clone)]
pub struct Origin {
    /// The input's name for the sender, which is recorded in rejects.
    pub sender: Arc<str>,
    pub grant: Grant,
    pub now_ms: u64,
    pub context: Context,
}
