//! From a socket to the journal. It knows nothing of stores.
//!
//! Each thread has its own runtime, connections and counters. Threads meet only at the log's lock,
//! which is taken once for all the requests that were ready together.

mod body;
mod commit;
mod connection;
mod counters;
mod crowd;
mod filer;
mod handler;
mod server;
mod socket;
mod stream;

pub use counters::Counters;
pub use server::{Ingest, Limits};
pub use stream::{Origin, Scratch, Stream};
