//! The gateway on a local store. These need only Rust.

mod delivery;
mod requests;
mod settings;
#[path = "../support/mod.rs"]
mod support;
