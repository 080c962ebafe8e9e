//! Where a line belongs: roots, path templates, and the names that the gateway reserves. No I/O.

pub mod pattern;
pub mod reserved;
mod root;
mod template;

pub use self::root::Root;
pub use self::template::{Part, Shape, Template, bucket};
