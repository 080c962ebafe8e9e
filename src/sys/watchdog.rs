//! Watches the threads that the gateway cannot work without: a panic in one ends the process, and a
//! missed heartbeat marks it as stalled.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// `EX_SOFTWARE` of sysexits.h.
const EXIT_PANIC: i32 = 70;

/// Runs `work` on a thread whose panic ends the process: a restart recovers from the journal,
/// whereas a process with a dead thread would look healthy and store nothing.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let thread = name.to_owned();
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            tracing::error!(
                thread,
                "the thread {thread} died; exiting, so that a restart can recover"
            );
            std::process::exit(EXIT_PANIC);
        }
    };
    Builder::new().name(name.to_owned()).spawn(guarded).expect("the system can start a thread")
}

/// The longest that one step on a disk or a store can take before its thread counts as stalled.
pub const MAX_STEP: Duration = Duration::from_secs(300);

struct Heartbeat {
    thread: String,
    due: Mutex<Option<Instant>>,
}

static HEARTBEATS: Mutex<Vec<Weak<Heartbeat>>> = Mutex::new(Vec::new());

thread_local! {
    static HEARTBEAT: OnceCell<Arc<Heartbeat>> = const { OnceCell::new() };
}

fn set_due(due: Option<Instant>) {
    let enrol = || {
        let thread = std::thread::current().name().unwrap_or_default().into();
        let heartbeat = Arc::new(Heartbeat { thread, due: Mutex::new(None) });
        HEARTBEATS.lock().push(Arc::downgrade(&heartbeat));
        heartbeat
    };
    HEARTBEAT.with(|heartbeat| *heartbeat.get_or_init(enrol).due.lock() = due);
}

/// Marks this thread as busy. It must call `beat` or `idle` within `time`, or it counts as stalled.
pub fn beat(time: Duration) {
    set_due(Some(Instant::now() + time));
}

/// Marks this thread as waiting for work, which it may do for any length of time.
pub fn idle() {
    set_due(None);
}

/// The name of a thread that has missed its heartbeat deadline, if there is one.
pub fn stalled() -> Option<String> {
    let late =
        |heartbeat: &Arc<Heartbeat>| heartbeat.due.lock().is_some_and(|due| due < Instant::now());
    HEARTBEATS
        .lock()
        .iter()
        .filter_map(Weak::upgrade)
        .find(late)
        .map(|heartbeat| heartbeat.thread.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_that_is_late_at_work_is_stalled() {
        let checks = || {
            beat(MAX_STEP);
            assert_eq!(stalled(), None);
            beat(Duration::ZERO);
            std::thread::sleep(Duration::from_millis(1));
            assert_eq!(stalled().as_deref(), Some("late"));
            idle();
            assert_eq!(stalled(), None);
        };
        Builder::new().name("late".into()).spawn(checks).unwrap().join().unwrap();
    }
}
