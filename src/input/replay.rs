//! Replay reads stored rejects again under the current config, and stores the lines that now pass.
//!
//! Two invariants ensure that neither a crash nor a second run stores a line twice:
//! - A reject's frames and the marker that records their replay share one journal record.
//! - The journal is delivered before any marker is read.
//!
//! Only one replay runs at a time. It flushes the pipeline, then scans this instance's reject files
//! and skips the lines that have a marker. For each reject, it appends the lines that now pass,
//! with their marker. A last flush delivers them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::access::Sources;
use crate::delivery::Pipeline;
use crate::frame::reject::Reject;
use crate::intake::{Origin, Scratch, Stream};
use crate::journal::Class;
use crate::journal::record::{Batch, Lines, Target};
use crate::layout::reserved;
use crate::read::rejects::{ReplayMarker, days, scan};
use crate::store::{Scope, StoreError, StoreResult};

const PATIENCE: Duration = Duration::from_secs(120);

/// The outcome of a replay. `frames` counts frames, and the other fields count lines.
#[derive(Default, Serialize, Deserialize)]
pub struct Replayed {
    pub replayed: u64,
    pub frames: u64,
    pub already_replayed: u64,
    /// The lines that still fail, by the reason that the current config gives.
    pub still_rejected: BTreeMap<String, u64>,
}

/// Replays this instance's rejects. It blocks, and runs its waits on `runtime`.
pub fn replay(
    pipeline: &Pipeline,
    streams: &[Stream],
    runtime: &tokio::runtime::Handle,
) -> StoreResult<Replayed> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let flush = || {
        runtime
            .block_on(pipeline.flush(PATIENCE))
            .map_err(|error| StoreError::new(Scope::Store, error.to_string()))
    };
    flush()?;
    let mut total = Replayed::default();
    for index in streams.iter().map(|stream| stream.root_index).collect::<BTreeSet<_>>() {
        let (worker, store) = (&pipeline.workers[index], &*pipeline.workers[index].store);
        for day in days(store)? {
            let path = reserved::rejects(&day, worker.destination.instance.as_deref());
            scan(store, &path, |reject, done| {
                total.already_replayed += done.len() as u64;
                // A marker is stored beside its reject, so it must go through the log of the same
                // root.
                let Some(stream) =
                    streams.iter().find(|s| s.route.name == reject.stream && s.root_index == index)
                else {
                    let why = format!("no stream {} writes to this root now", reject.stream);
                    *total.still_rejected.entry(why).or_default() +=
                        u64::from(reject.lines) - done.len() as u64;
                    return Ok(());
                };
                let mut batch =
                    read_again(stream, &reject, &done, &reserved::replayed(&path), &mut total)?;
                if batch.size() == 0 {
                    return Ok(());
                }
                let mut append =
                    || worker.log.append(&mut batch, Class::Bulk, crate::sys::clock::now_ms());
                if append().is_err() {
                    flush()?;
                    append()
                        .map_err(|refusal| StoreError::new(Scope::Store, refusal.to_string()))?;
                }
                Ok::<_, StoreError>(())
            })?;
        }
    }
    flush().map(|()| total)
}

/// Returns one journal record with the frames of the lines that now pass, and their marker. The
/// batch is empty if no line passes.
fn read_again(
    stream: &Stream,
    reject: &Reject,
    done: &BTreeSet<u32>,
    markers: &str,
    total: &mut Replayed,
) -> StoreResult<Batch> {
    let broken = || StoreError::new(Scope::File, format!("the reject {} is broken", reject.id));
    let origin = Origin {
        sender: reject.sender.as_ref().into(),
        grant: Sources::from_iter(&*reject.allowed).into(),
        // Times are checked against the original time of receipt, so that a reading from a clock
        // that ran ahead does not become valid just because time has passed.
        now_ms: crate::sys::clock::parse_ms(&reject.received).ok_or_else(broken)?,
        context: reject.context.clone().into_owned(),
    };
    let original = reject.original.bytes().ok_or_else(broken)?;
    let (mut batch, mut trial, mut scratch) =
        (Batch::one_record(), Batch::default(), Scratch::default());
    let mut marker = ReplayMarker { id: reject.id, lines: Vec::new() };
    let lines = original.splitn(reject.lines as usize, |&byte| byte == b'\n');
    for (number, line) in (0..).zip(lines).filter(|(number, _)| !done.contains(number)) {
        trial.clear();
        if let Some((_, reason)) =
            stream.read(line, &origin, &mut scratch, &mut trial, usize::MAX).errors.first()
        {
            *total.still_rejected.entry(reason.message().into()).or_default() += 1;
            continue;
        }
        total.frames +=
            stream.read(line, &origin, &mut scratch, &mut batch, usize::MAX).lines.frames;
        marker.lines.push(number);
    }
    total.replayed += marker.lines.len() as u64;
    if !marker.lines.is_empty() {
        let line = format!("{}\n", serde_json::json!(marker));
        batch.push(
            &Target { path: markers.as_bytes(), key: 0..markers.len() },
            Lines::default(),
            line.as_bytes(),
        );
    }
    Ok(batch)
}
