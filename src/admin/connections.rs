//! Bounds the admin listener's connections so that a health check always gets one.
//!
//! Calls that may wait, for the store or for the disk, are limited to fewer than there are
//! connections. When all connections are taken, a new one replaces the oldest that is in no such call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyper::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

use crate::http::Failure;

const MAX_CONNECTIONS: usize = 24;
/// Flushes, replays and queries, which can take minutes.
const MAX_LONG_CALLS: usize = 12;
/// Status and metrics, which wait only while the journal's disk does.
const MAX_SHORT_CALLS: usize = 8;

pub struct AdminConnections {
    open: VecDeque<(AbortHandle, Arc<AtomicBool>)>,
    long_calls: Arc<Semaphore>,
    short_calls: Arc<Semaphore>,
}

/// One connection's way to begin a call.
pub struct CallGate {
    in_call: Arc<AtomicBool>,
    long_calls: Arc<Semaphore>,
    short_calls: Arc<Semaphore>,
}

/// Keeps its connection from being replaced.
pub struct CallPermit<'a> {
    gate: &'a CallGate,
    _permit: OwnedSemaphorePermit,
}

impl AdminConnections {
    pub fn new() -> Self {
        let [long_calls, short_calls] =
            [MAX_LONG_CALLS, MAX_SHORT_CALLS].map(|calls| Semaphore::new(calls).into());
        Self { open: VecDeque::new(), long_calls, short_calls }
    }

    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        serve: impl FnOnce(CallGate) -> F,
    ) {
        self.open.retain(|(task, _)| !task.is_finished());
        if self.open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = self.open.iter().position(|(_, in_call)| !in_call.load(Relaxed))
        {
            self.open.remove(oldest).expect("just found").0.abort();
        }
        let (in_call, long_calls, short_calls) =
            (Arc::<AtomicBool>::default(), self.long_calls.clone(), self.short_calls.clone());
        let task =
            tokio::spawn(serve(CallGate { in_call: in_call.clone(), long_calls, short_calls }));
        self.open.push_back((task.abort_handle(), in_call));
    }
}

impl CallGate {
    pub fn begin(&self, long: bool) -> Result<CallPermit<'_>, Failure> {
        let permit =
            if long { &self.long_calls } else { &self.short_calls }.clone().try_acquire_owned();
        let permit = permit.map_err(|_| {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "too many admin calls are waiting")
        })?;
        self.in_call.store(true, Relaxed);
        Ok(CallPermit { gate: self, _permit: permit })
    }
}

impl Drop for CallPermit<'_> {
    fn drop(&mut self) {
        self.gate.in_call.store(false, Relaxed);
    }
}
