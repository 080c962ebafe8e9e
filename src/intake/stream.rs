//! A running stream: its route, and the log that takes its lines.

use std::sync::Arc;
use std::time::Duration;

use super::grants::StoredGrants;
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
    pub grants: StoredGrants,
}

/// Who sent a body, when, and what they said about it.
#[derive(Clone)]
pub struct Origin {
    /// The input's name for the sender, which is recorded in rejects.
    pub sender: Arc<str>,
    pub grant: Grant,
    pub now_ms: u64,
    pub context: Context,
    /// Set where the body is a reject that is being read again, and so is stored already.
    pub replay: Option<Replay>,
}

#[derive(Clone, Copy)]
pub struct Replay {
    /// How far the gateway's clock may have been behind at the time of receipt.
    pub clock_slack: Duration,
}
