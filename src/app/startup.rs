//! Puts journal, stores, writers and streams together, as the config describes them.

use std::io;
use std::sync::Arc;

use crate::access::{KnownSources, Reloadable};
use crate::config::{Config, ConfigError, Durability, Route};
use crate::delivery::{
    DeliveryWorker, Owner, Pipeline, RoundLimits, RoundRunner, RunnerParts, Schedule, Shards,
};
use crate::intake::Stream;
use crate::journal::Journal;
use crate::layout::Root;
use crate::store::{self, Scope, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("journal_dir {0}: {1}")]
    Journal(String, io::Error),
    #[error("root {0}: {1}")]
    Root(String, String),
}

impl StartError {
    /// Whether the cause is that a gateway is running on this journal.
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Journal(_, error) if error.kind() == io::ErrorKind::WouldBlock)
    }
}

fn journal_error(config: &Config, error: io::Error) -> StartError {
    StartError::Journal(config.journal_dir.display().to_string(), error)
}

pub fn open_journal(config: &Config) -> Result<Journal, StartError> {
    let open = std::path::absolute(&config.journal_dir)
        .and_then(|dir| Journal::open(&dir, config.journal_limit, config.journal_modes()));
    open.map_err(|error| journal_error(config, error))
}

/// Opens the journal and begins to deliver what it holds. `roots` are those that take frames.
pub fn start_pipeline(config: &Config, roots: &[Root]) -> Result<Pipeline, StartError> {
    let journal = open_journal(config)?;
    let wanted: Vec<_> = roots.iter().map(|root| config.destination(root)).collect();
    let logs = journal.recover_logs(&wanted).map_err(|error| journal_error(config, error))?;
    let shards = Shards::start(config.shards);
    let limits = RoundLimits::default();
    let limits = RoundLimits { round_bytes: limits.round_bytes / logs.len().max(1), ..limits };
    let mut workers = Vec::new();
    for recovered in logs {
        let destination = recovered.checkpoint.destination.clone();
        let root_error = |message| StartError::Root(destination.root.clone(), message);
        let root: Root = destination.root.parse().map_err(root_error)?;
        let store = store::open(&root, config.modes(), &config.hdfs, &recovered.log.files().dir);
        let owner = Owner::new(journal.id, journal.dir.clone(), destination.clone());
        // If the store answers at once, ownership is claimed now, so that a second gateway fails
        // before it acknowledges anything. Any other store error only delays delivery.
        if store.capacity().answers_at_once
            && wanted.contains(&destination)
            && let Err(StoreError { scope: Scope::Owner, message }) = owner.claim(&*store)
        {
            return Err(root_error(message));
        }
        let parts = RunnerParts {
            writers: shards.writers(store.clone()),
            store: store.clone(),
            owner,
            limits,
        };
        let runner =
            RoundRunner::new(recovered, parts).map_err(|error| journal_error(config, error))?;
        let schedule = Schedule {
            flush_interval: config.flush_interval(&root),
            sync_at_once: config.durability == Durability::Sync,
        };
        workers.push(DeliveryWorker::start(destination, store, runner, schedule));
    }
    Ok(Pipeline { journal, shards, workers })
}

/// Connects each of the config's streams to the log of its root.
pub fn streams(
    config: &Config,
    pipeline: &Pipeline,
    known: &Arc<Reloadable<KnownSources>>,
) -> Result<Arc<[Stream]>, ConfigError> {
    let connect = |route: Route| {
        let destination = config.destination(&route.root);
        let root_index =
            pipeline.workers.iter().position(|worker| worker.destination == destination);
        let root_index = root_index.expect("a worker for each root");
        let log = pipeline.workers[root_index].log.clone();
        Stream { route, log, root_index, known: known.clone(), instance: destination.instance }
    };
    Ok(config.routes()?.into_iter().map(connect).collect())
}
