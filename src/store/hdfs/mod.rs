//! Files on HDFS, through hdfs-native. Tasks run on the session's runtime, hundreds at a time,
//! because most of a file's time is spent waiting.

mod budget;
mod extend;
mod session;
mod settings;
mod tail;
mod tasks;

pub use self::settings::HdfsSettings;
pub use self::tail::TAILS_DIR;
pub use self::tasks::Hdfs;
