//! The inside of the `metergate` binary, as a library for its tests and benchmarks. It is not a
//! stable interface. docs/architecture.md is the map.

pub mod access;
pub mod admin;
pub mod config;
mod courtesy;
pub mod delivery;
pub mod descriptors;
pub mod disk;
pub mod format;
pub mod frame;
pub mod gateway;
mod http;
pub mod ingest;
pub mod journal;
pub mod memory;
pub mod query;
pub mod rejects;
pub mod service;
pub mod sql;
pub mod store;
mod vital;
