//! The gateway on a local store. Those that are not ignored need only Rust.

mod crowding;
mod delivery;
mod journal;
mod ownership;
mod requests;
mod settings;
mod slow;
mod store_faults;
#[path = "../support/mod.rs"]
mod support;
