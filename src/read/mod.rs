//! Reads back what is stored. It knows nothing of HTTP, and changes nothing.

pub mod rejects;
pub mod source;
pub mod sql;
