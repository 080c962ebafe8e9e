//! Keeps acknowledged lines until they are in their files. It knows nothing of HTTP or of stores.
//!
//! A journal is a directory with an identity, a lock, and a log and checkpoint for each
//! [`Destination`]. So a changed root never misfiles what is pending, and a store that is down
//! pins no other store's segments.

pub mod checkpoint;
mod directory;
mod key_files;
pub mod lineage;
mod log;
pub mod position;
mod positions;
mod quota;
mod reader;
pub mod record;
mod recovery;
mod segment;
mod survey;

pub use self::checkpoint::{Checkpoint, Destination};
pub use self::directory::{Journal, exists, identity, is_in_use, logs};
pub use self::key_files::NewKeys;
pub use self::log::{Log, Refusal};
pub use self::position::Position;
pub use self::positions::Positions;
pub use self::quota::{Class, Quota, QuotaPool};
pub use self::reader::{Item, Reader};
pub use self::record::Mark;
pub use self::recovery::{Recovered, read_checkpoint, read_running_checkpoint, recover};
pub use self::segment::{DAMAGED, SegmentKind, Segments};
pub use self::survey::{Survey, survey};
