//! Keeps acknowledged lines until they are in their files. It knows nothing of HTTP or of stores.
//!
//! A journal is a directory with an identity, a lock, and a log and checkpoint for each
//! [`Destination`]. So a changed root never misfiles what is pending, and a store that is down
//! pins no other store's segments.

pub mod checkpoint;
mod directory;
mod log;
mod quota;
mod reader;
pub mod record;
mod recovery;
mod segment;
mod survey;

pub use self::checkpoint::{Checkpoint, Destination};
pub use self::directory::{Journal, exists, identity, logs};
pub use self::log::{Log, Mark, Refusal};
pub use self::quota::{Class, Quota};
pub use self::reader::{Item, Reader};
pub use self::recovery::{Recovered, read_checkpoint, recover};
pub use self::segment::{DAMAGED, Segments};
pub use self::survey::{Survey, survey};
