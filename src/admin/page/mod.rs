//! The web page. It is rendered here, runs no script, and fetches nothing from elsewhere.

mod chart;
mod overview;
mod shell;
mod source;
mod table;

pub use self::shell::STYLE;
