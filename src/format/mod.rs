//! Reads a body in any format into the lines to store. The gateway, `send` and replay all use this.
//! No I/O.

mod access_log;
mod delimited;
mod influx;
pub mod json;
mod mapping;
mod query;
mod reader;
mod records;
mod settings;
mod sink;
pub mod url;

pub use self::access_log::LogLine;
pub use self::reader::Format;
pub use self::records::Records;
pub use self::settings::{Kind, StreamSettings};
pub use self::sink::{Sink, UnitText};
pub use crate::frame::reject::Context;

#[cfg(test)]
mod tests;
