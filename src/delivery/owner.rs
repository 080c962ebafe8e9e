//! The marker under a root that names the one journal whose gateway may write an instance's files.
//!
//! It is permanent. A lock that ended with its process would let another gateway extend files
//! whose lengths a crashed one has recorded.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::journal::Destination;
use crate::layout::reserved;
use crate::store::{Scope, Store, StoreError, StoreResult};

#[derive(Clone, Serialize, Deserialize)]
pub struct Owner {
    pub journal: Uuid,
    /// The host and directory tell an operator where to find the owner.
    pub host: String,
    pub journal_dir: PathBuf,
    #[serde(flatten)]
    pub destination: Destination,
}

impl Owner {
    pub fn new(journal: Uuid, journal_dir: PathBuf, destination: Destination) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into();
        Self { journal, host, journal_dir, destination }
    }

    fn path(&self) -> String {
        reserved::owner(self.destination.instance.as_deref())
    }

    /// Succeeds if this journal owns the files, and claims them first if they have no owner.
    pub fn claim(&self, store: &dyn Store) -> StoreResult<()> {
        if !self.owns(store)? {
            store.put(
                &self.path(),
                self.marker(),
                self.read(store)?.is_some_and(|o| self.follows(&o)),
            )?;
            // If two gateways claim at once, only one marker survives, so it is read back.
            if !self.owns(store)? {
                return Err(StoreError::new(
                    Scope::Store,
                    "the owner marker vanished as it was written",
                ));
            }
        }
        Ok(())
    }

    /// Whether the marker names this journal and destination. It is an error if it names an owner
    /// that we may not take over from (see `follows`).
    pub fn owns(&self, store: &dyn Store) -> StoreResult<bool> {
        let message = match self.read(store)? {
            None => return Ok(false),
            Some(found) if found.journal != self.journal => format!(
                "these files belong to another gateway, with the journal {} on {}. Give each \
                 gateway its own `instance`; or, if that one is gone for good, run `metergate journal adopt`",
                found.journal_dir.display(),
                found.host,
            ),
            Some(found) if found.destination == self.destination => return Ok(true),
            Some(found) if self.follows(&found) => return Ok(false),
            Some(found) => {
                let message =
                    format!("the same files are being written as {}", found.destination.root);
                return Err(StoreError::new(Scope::Store, message));
            }
        };
        Err(StoreError::new(Scope::Owner, message))
    }

    /// Whether `found` is this root under another address, whose log has drained and is gone.
    fn follows(&self, found: &Self) -> bool {
        found.journal == self.journal
            && !self.journal_dir.join(found.destination.directory_name()).exists()
    }

    /// Takes the files, whoever has them.
    pub fn adopt(&self, store: &dyn Store) -> StoreResult<()> {
        store.put(&self.path(), self.marker(), true)
    }

    fn read(&self, store: &dyn Store) -> StoreResult<Option<Self>> {
        let marker = store.get(&self.path())?.map(|bytes| serde_json::from_slice(&bytes));
        marker.transpose().map_err(|error| {
            let advice = "if no other gateway writes here, run `metergate journal adopt`";
            StoreError::new(
                Scope::Owner,
                format!("{} is unreadable ({error}); {advice}", self.path()),
            )
        })
    }

    fn marker(&self) -> Bytes {
        format!("{:#}\n", serde_json::json!(self)).into()
    }
}
