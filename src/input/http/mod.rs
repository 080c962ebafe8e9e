//! The meters' listeners: from a socket to intake.
//!
//! Each thread has its own runtime, connections and counters. Threads meet only at the log's lock,
//! which is taken once for all the requests that were ready together.

mod body;
mod connection;
mod counters;
mod handler;
mod server;
mod socket;
mod table;
mod thread;

pub use self::counters::Counters;
pub use self::server::HttpInput;
pub use self::thread::HttpLimits;
