//! The meters' listeners, which carry requests from a socket to intake.
//!
//! Each thread has its own runtime, connections and counters. Threads contend only for the log's
//! lock, which a thread takes once for all its requests that were ready together.

mod body;
mod connection;
mod counters;
mod form;
mod form_fields;
mod handler;
mod influx;
mod proxies;
mod retry_header;
mod routing;
mod server;
mod socket;
mod table;
mod thread;

pub use self::counters::Counters;
pub use self::server::HttpInput;
pub use self::thread::HttpLimits;
