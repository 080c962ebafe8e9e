//! What the meters' listeners, the admin listener and the commands share of HTTP.

pub mod client;
mod listener;
mod reply;

pub use self::listener::{ListenerPolicy, Listeners};
pub use self::reply::{Failure, Reply, json, reply};
