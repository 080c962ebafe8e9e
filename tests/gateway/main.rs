//! The gateway on a local store. Those that are not ignored need only Rust.

mod access;
mod alerts;
mod crowding;
mod delivery;
mod journal;
mod ownership;
mod page;
mod queries;
mod replay;
mod requests;
mod send;
mod service;
mod settings;
mod slow;
mod sql;
mod store_faults;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod watching;
