//! The HTTP code that the meters' listeners, the admin listener and the commands share.

pub mod client;
pub mod handshake;
mod listener;
mod reply;

pub use self::client::SEQUENCE_HEADER;
pub use self::listener::{ListenerPolicy, Listeners};
pub use self::reply::{Failure, Reply, json, reply};
