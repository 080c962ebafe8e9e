//! The address of a store.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    /// Always absolute, so that a journal means the same files from any working directory.
    Local(PathBuf),
    /// `cluster` is the URL without its path. `path` has no final slash.
    Hdfs { cluster: String, path: String },
}

impl FromStr for Root {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let local = |path| match std::path::absolute(path) {
            Ok(path) => Ok(Self::Local(path.components().collect())),
            Err(error) => Err(error.to_string()),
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
