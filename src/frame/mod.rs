//! What a frame is: ids, times, values and the lines that hold them. No I/O.

pub mod clean;
pub mod context;
pub mod id;
mod line;
pub mod native;
mod reason;
pub mod reject;
pub mod text;
pub mod time;
pub mod value;

pub use self::line::Frame;
pub use self::reason::Reason;
