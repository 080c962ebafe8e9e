//! A journal with the delivery workers of all its logs.

use std::time::Duration;

use futures_util::future::try_join_all;
use tracing::{error, info};

use super::worker::{DeliveryWorker, FlushError};
use super::writers::Shards;
use crate::journal::Journal;

pub struct Pipeline {
    pub journal: Journal,
    pub shards: Shards,
    /// The workers for the config's roots, then those for earlier roots that still have lines
    /// pending.
    pub workers: Vec<DeliveryWorker>,
}

impl Pipeline {
    pub async fn flush(&self, patience: Duration) -> Result<(), FlushError> {
        try_join_all(self.workers.iter().map(|worker| worker.flush(patience))).await.map(drop)
    }

    pub fn pending(&self) -> u64 {
        self.workers.iter().map(|worker| worker.status().pending).sum()
    }

    /// Delivers for at most `time`, and less if the stores are failing.
    pub async fn stop(&self, time: Duration) {
        // Whatever happens next, what was acknowledged is on disk.
        for error in self.workers.iter().filter_map(|worker| worker.log.sync().err()) {
            error!("the journal could not be synced: {error}");
        }
        let workers = self.workers.iter().map(DeliveryWorker::flush_unless_failing);
        let _ = tokio::time::timeout(time, futures_util::future::join_all(workers)).await;
        match self.pending() {
            0 => info!("stopped with everything delivered"),
            pending => {
                info!(pending, "stopped; {pending} lines stay in the journal for the next start")
            }
        }
    }
}
