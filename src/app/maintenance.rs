//! Work on a journal without serving meters.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::process::runtime;
use super::startup::{open_journal, start_pipeline, streams};
use crate::access::KnownSources;
use crate::config::Config;
use crate::delivery::{FlushError, Owner, Stuck};
use crate::input::replay::{self, Replayed};
use crate::journal;
use crate::layout::Root;

/// How often a drain reports its progress.
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// Keeps a mistyped directory from looking like an empty journal.
pub fn require_journal(config: &Config) -> Result<()> {
    let dir = &config.journal_dir;
    let found = journal::exists(dir).with_context(|| format!("journal_dir {}", dir.display()))?;
    ensure!(found, "journal_dir {}: no journal is here", dir.display());
    Ok(())
}

/// How a drain ended. The counts are of lines.
pub struct Drained {
    pub found: u64,
    pub delivered: u64,
    pub pending: u64,
    pub stuck: Vec<Stuck>,
    pub outcome: Result<(), FlushError>,
}

/// Delivers a stopped gateway's journal. `progress` is told the lines done and their total.
pub fn drain(config: &Config, patience: Duration, progress: impl Fn(u64, u64)) -> Result<Drained> {
    require_journal(config)?;
    let pipeline = start_pipeline(config, &[])?;
    let found: u64 = pipeline.workers.iter().map(|worker| worker.status().recovered).sum();
    let show = async {
        loop {
            progress(found - pipeline.pending(), found);
            tokio::time::sleep(PROGRESS_EVERY).await;
        }
    };
    let outcome = runtime()?.block_on(async {
        tokio::select! { outcome = pipeline.flush(patience) => outcome, never = show => never }
    });
    let reports: Vec<_> = pipeline.workers.iter().map(|worker| worker.status().report).collect();
    let delivered = reports.iter().map(|report| report.stored.total()).sum();
    let stuck = reports.into_iter().flat_map(|report| report.stuck).collect();
    Ok(Drained { found, delivered, pending: pipeline.pending(), stuck, outcome })
}

/// Makes the journal the owner of the files under each of the config's roots, and calls `adopted`
/// after each root.
pub fn adopt(config: &Config, adopted: impl Fn(&Root)) -> Result<()> {
    let journal = open_journal(config)?;
    for root in config.roots() {
        let owner = Owner::new(journal.id, journal.dir.clone(), config.destination(&root));
        owner.adopt(&*config.open_store(&root)).with_context(|| format!("root {root}"))?;
        adopted(&root);
    }
    Ok(())
}

/// Replays the rejects in this process; `None` if a running gateway has the journal.
pub fn replay(config: &Config) -> Result<Option<Replayed>> {
    require_journal(config)?;
    let pipeline = match start_pipeline(config, &config.roots()) {
        Err(error) if error.is_locked() => return Ok(None),
        started => started?,
    };
    let streams = streams(config, &pipeline, &KnownSources::watch(config)?)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build()?;
    Ok(Some(replay::replay(&pipeline, &streams, runtime.handle())?))
}
