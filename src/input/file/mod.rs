//! Imports files through a gateway's HTTP listener, for `metergate send`.
//!
//! Without mapping flags, lines go to the URL as they are, and its stream reads them. With them,
//! they are read here, by the same code, and go as native frames.

mod importer;
mod post;
mod state;
mod text_file;

pub use self::importer::{ImportOptions, ImportSummary};
