//! Reads one source back from a store, over every instance's files. It knows nothing of HTTP, and
//! blocks.

mod counts;
mod days;
mod output;
mod query;
mod records;
mod stats;
mod walk;

pub use self::days::Day;
pub use self::output::OutputFormat;
pub use self::query::{Query, QueryError, QueryResult, StreamReader};
pub use self::records::StoredRecord;
