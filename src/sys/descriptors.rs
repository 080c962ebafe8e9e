//! Shares out the process's file descriptors, so that connections can never starve the journal.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The descriptors kept for the journal, listeners, runtimes, writers and admin connections.
const RESERVED: usize = 64;
const MAX_FOR_STORES: usize = 2048;

/// Raises the soft limit to the hard one.
pub fn raise_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails, the old limit stays, and the shares below are computed from that.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn shared() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(RESERVED)
}

pub fn for_stores() -> usize {
    MAX_FOR_STORES.min(shared() / 3)
}

pub fn for_connections() -> usize {
    shared() - for_stores()
}
