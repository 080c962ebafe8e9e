//! Puts journal, stores and writers together, as the config describes them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tracing::{error, info};

use crate::config::{Config, Durability};
use crate::delivery::{Courier, FlushError, Lane, Limits, Owner, Parts, Schedule, Shards};
use crate::journal::{self, Destination, Journal, Recovered};
use crate::store::{self, Archive, Root, Scope};

pub struct Gateway {
    pub journal: Journal,
    pub shards: Shards,
    /// Those of the config first, then any that an earlier config left with something pending.
    pub lanes: Vec<Lane>,
    /// The store of each lane.
    pub stores: Vec<Arc<dyn Archive>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("journal_dir {0}: {1}")]
    Journal(String, io::Error),
    #[error("root {0}: {1}")]
    Root(String, String),
}

pub fn open_journal(config: &Config) -> Result<Journal, Error> {
    let open = std::path::absolute(&config.journal_dir)
        .and_then(|dir| Journal::open(&dir, config.journal_limit, config.journal_modes()));
    open.map_err(|error| journal_error(config, error))
}

fn journal_error(config: &Config, error: io::Error) -> Error {
    Error::Journal(config.journal_dir.display().to_string(), error)
}

impl Gateway {
    /// Opens the journal and begins to deliver what it holds. `roots` are those that take frames.
    pub fn start(config: &Config, roots: &[Root]) -> Result<Self, Error> {
        let journal = open_journal(config)?;
        let wanted: Vec<_> = roots.iter().map(|root| config.destination(root)).collect();
        let logs = recover_logs(&journal, &wanted).map_err(|error| journal_error(config, error))?;
        let shards = Shards::start(config.shards);
        let limits = Limits::default();
        let limits = Limits { round_bytes: limits.round_bytes / logs.len().max(1), ..limits };
        let (mut lanes, mut stores) = (Vec::new(), Vec::new());
        for recovered in logs {
            let destination = recovered.checkpoint.destination.clone();
            let root_error = |message| Error::Root(destination.root.clone(), message);
            let root: Root = destination.root.parse().map_err(root_error)?;
            let store =
                store::open(&root, config.modes(), &config.hdfs, &recovered.log.files().dir);
            let owner = Owner::new(journal.id, journal.dir.clone(), destination.clone());
            // A local store answers at once, so a second gateway can be stopped before it
            // acknowledges anything. Any other trouble only delays files.
            if matches!(root, Root::Local(_))
                && wanted.contains(&destination)
                && let Err(store::Error { scope: Scope::Owner, message }) = owner.claim(&*store)
            {
                return Err(root_error(message));
            }
            stores.push(store.clone());
            let parts = Parts { writers: shards.writers(store.clone()), store, owner, limits };
            let courier =
                Courier::new(recovered, parts).map_err(|error| journal_error(config, error))?;
            let schedule = Schedule {
                flush_interval: config.flush_interval(&root),
                sync_at_once: config.durability == Durability::Sync,
            };
            lanes.push(Lane::start(destination, courier, schedule));
        }
        Ok(Self { journal, shards, lanes, stores })
    }

    pub async fn flush(&self, patience: Duration) -> Result<(), FlushError> {
        try_join_all(self.lanes.iter().map(|lane| lane.flush(patience))).await.map(drop)
    }

    pub fn pending(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.standing().pending).sum()
    }

    /// Delivers for at most `time`, and less if the stores are failing.
    pub async fn stop(&self, time: Duration) {
        // Whatever happens next, what was acknowledged is on disk.
        for error in self.lanes.iter().filter_map(|lane| lane.log.sync().err()) {
            error!("the journal could not be synced: {error}");
        }
        let lanes = self.lanes.iter().map(Lane::flush_unless_failing);
        let _ = tokio::time::timeout(time, futures_util::future::join_all(lanes)).await;
        match self.pending() {
            0 => info!("stopped with everything delivered"),
            pending => {
                info!(pending, "stopped; {pending} lines stay in the journal for the next start")
            }
        }
    }
}

/// The logs of `wanted`, then every other that has something pending. The rest are removed.
fn recover_logs(journal: &Journal, wanted: &[Destination]) -> io::Result<Vec<Recovered>> {
    let recover = |files, destination| journal::recover(files, journal.quota.clone(), &destination);
    let logs =
        wanted.iter().map(|destination| recover(journal.files(destination), destination.clone()));
    let mut logs = logs.collect::<io::Result<Vec<_>>>()?;
    for files in journal::logs(&journal.disk, &journal.dir)? {
        if logs.iter().any(|known| known.log.files().dir == files.dir) {
            continue;
        }
        let segments = files.list()?;
        match journal::read_checkpoint(&files)?.1 {
            Some(found)
                if found.parked.is_empty()
                    && segments.iter().all(|s| s.end <= found.at.position) =>
            {
                std::fs::remove_dir_all(&files.dir)?;
            }
            Some(found) => {
                info!(
                    root = found.destination.root,
                    "delivering what an earlier run left for this root"
                );
                logs.push(recover(files, found.destination)?);
            }
            None if segments.is_empty() => {}
            None => error!(
                dir = %files.dir.display(),
                "this log has lost its checkpoint, and so its root; start once with that root to deliver it"
            ),
        }
    }
    Ok(logs)
}
