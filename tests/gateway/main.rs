//! The gateway on a local store. Those that are not ignored need only Rust.

mod access;
mod crowding;
mod delivery;
mod journal;
mod ownership;
mod requests;
mod service;
mod settings;
mod slow;
mod store_faults;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod watching;
