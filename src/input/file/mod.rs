//! Imports files through a gateway's HTTP listener, for `metergate send`.
//!
//! Without mapping flags, lines are posted unchanged, and the URL's stream parses them. With
//! mapping flags, `send` parses them with the gateway's own format code and posts native frames.

mod channels;
mod importer;
mod inspection;
mod mapper;
mod opener;
mod post;
mod state;
mod state_file;
mod summary;
mod text_file;
mod transfer;
mod workbook;

pub use self::importer::ImportOptions;
pub use self::summary::ImportSummary;
