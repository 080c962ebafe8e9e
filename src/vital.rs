//! Threads without which the gateway must not go on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, JoinHandle};

/// `EX_SOFTWARE` of sysexits.h.
const EXIT_PANIC: i32 = 70;

/// Runs `work` on a thread whose panic ends the process: a restart recovers from the journal,
/// whereas a process with a dead thread would look healthy and store nothing.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let thread = name.to_owned();
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            tracing::error!(thread, "a thread died; exiting, so that a restart can recover");
            std::process::exit(EXIT_PANIC);
        }
    };
    Builder::new().name(name.to_owned()).spawn(guarded).expect("the system can start a thread")
}
