//! The address of a store.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    /// Always absolute, so that a journal means the same files from any working directory.
    Local(PathBuf),
    /// `cluster` is the URL without its path. `path` has no final slash.
    Hdfs { cluster: String, path: String },
}

impl Root {
    /// A relative `dir` starts at the working directory.
    pub fn local(dir: &Path) -> Self {
        Self::Local(std::path::absolute(dir).unwrap_or(dir.into()).components().collect())
    }

    /// The directory, if it is on this machine.
    pub fn local_dir(&self) -> Option<&Path> {
        if let Self::Local(dir) = self { Some(dir) } else { None }
    }

    /// The directory within its file system.
    pub fn path(&self) -> &Path {
        match self {
            Self::Local(dir) => dir,
            Self::Hdfs { path, .. } => Path::new(if path.is_empty() { "/" } else { path }),
        }
    }

    /// Whether a file could lie under both roots. Roots with the same path on clusters of different
    /// names are not counted, because their owner markers tell.
    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local(a), Self::Local(b)) => {
                let [a, b] = [a, b].map(|dir| resolve_links(dir));
                a.starts_with(&b) || b.starts_with(&a)
            }
            (Self::Hdfs { .. }, Self::Hdfs { .. }) => {
                let (a, b) = (self.path(), other.path());
                self == other || (a != b && (a.starts_with(b) || b.starts_with(a)))
            }
            _ => false,
        }
    }

    /// This root's path on the cluster of `other`, if both are on HDFS.
    pub fn on_cluster_of(&self, other: &Self) -> Option<Self> {
        let (Self::Hdfs { path, .. }, Self::Hdfs { cluster, .. }) = (self, other) else {
            return None;
        };
        Some(Self::Hdfs { cluster: cluster.clone(), path: path.clone() })
    }

    /// The root as a URL. It always has a scheme, or Hadoop would look on its default file system.
    pub fn url(&self) -> String {
        match self {
            Self::Local(dir) => format!("file://{}", dir.display()),
            Self::Hdfs { cluster, .. } => format!("{cluster}{}", self.path().display()),
        }
    }

    /// HDFS gets a longer interval, because extending a file there costs the same for one frame as
    /// for thousands.
    pub fn default_flush_interval(&self) -> Duration {
        Duration::from_secs(if self.local_dir().is_some() { 1 } else { 10 })
    }
}

/// `dir` with the links resolved in that part of it which exists.
fn resolve_links(dir: &Path) -> PathBuf {
    let resolve =
        |above: &Path| Some(above.canonicalize().ok()?.join(dir.strip_prefix(above).ok()?));
    dir.ancestors().find_map(resolve).unwrap_or(dir.into())
}

impl FromStr for Root {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let local = |dir: &str| match dir {
            "" => Err("expected a directory or hdfs://NAMENODE/PATH".into()),
            _ => Ok(Self::local(dir.as_ref())),
        };
        let Some((scheme, rest)) = text.split_once(":/") else { return local(text) };
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix('/')) {
            ("file", Some(path)) if path.starts_with('/') => local(path),
            (scheme @ ("hdfs" | "viewfs"), Some(rest)) => {
                let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
                let parts = path.split('/').filter(|part| !part.is_empty());
                Ok(Self::Hdfs {
                    cluster: format!("{scheme}://{host}"),
                    path: parts.flat_map(|part| ["/", part]).collect(),
                })
            }
            _ => Err("expected a directory or hdfs://NAMENODE/PATH".into()),
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Hdfs { cluster, path } => write!(f, "{cluster}{path}"),
        }
    }
}
