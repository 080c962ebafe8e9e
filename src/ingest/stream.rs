//! A stream at work: its route, and the log that takes its lines.

use std::net::IpAddr;
use std::sync::Arc;

use super::filer::{Filer, Receipt};
use crate::access::{Grant, Known, Watched};
use crate::config::{Config, Error, Route};
use crate::format::{Context, Records};
use crate::gateway::Gateway;
use crate::journal::Log;
use crate::journal::record::Batch;

pub struct Stream {
    pub route: Route,
    pub log: Arc<Log>,
    /// Which of the gateway's lanes has that log.
    pub lane: usize,
    pub(super) known: Arc<Watched<Known>>,
    pub(super) rejects_file: String,
}

/// Who sent a body, when, and what they said about it.
#[derive(Clone)]
pub struct Origin {
    pub sender: IpAddr,
    pub grant: Grant,
    pub now_ms: u64,
    pub context: Context,
}

/// Buffers that outlive a request, so that a frame allocates nothing.
#[derive(Default)]
pub struct Scratch {
    records: Records,
    path: Vec<u8>,
}

impl Stream {
    pub fn all(
        config: &Config,
        gateway: &Gateway,
        known: &Arc<Watched<Known>>,
    ) -> Result<Arc<[Self]>, Error> {
        let stream = |route: Route| {
            let destination = config.destination(&route.root);
            let lane = gateway
                .lanes
                .iter()
                .position(|lane| lane.destination == destination)
                .expect("a lane for each root");
            let rejects_file = crate::rejects::file_name("rejected", config.instance.as_deref());
            Self {
                route,
                log: gateway.lanes[lane].log.clone(),
                lane,
                known: known.clone(),
                rejects_file,
            }
        };
        Ok(config.routes()?.into_iter().map(stream).collect())
    }

    /// Adds all of `body` to `batch`, as frames or rejects; or stops once `batch` is past `limit`.
    pub fn read(
        &self,
        body: &[u8],
        origin: &Origin,
        scratch: &mut Scratch,
        batch: &mut Batch,
        limit: usize,
    ) -> Receipt {
        let (known, mut context) = (self.known.get(), origin.context.clone());
        let mut filer = Filer::new(self, origin, &known, &mut scratch.path, batch, limit);
        self.route.format.read(body, origin.now_ms, &mut context, &mut scratch.records, &mut filer);
        filer.finish(context)
    }
}
