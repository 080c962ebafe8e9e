//! What every command sets up first.

use std::io;

use crate::sys::{descriptors, memory};

/// Sets the umask, the limit on descriptors and the allocator.
pub fn prepare() {
    // Every file and directory is created with a stated mode, which the umask must not cut down.
    rustix::process::umask(rustix::fs::Mode::empty());
    descriptors::raise_limit();
    memory::keep_lean();
}

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
