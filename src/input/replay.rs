//! Replay. A reject's frames and the marker that says so share one journal record, and the journal
//! is delivered before markers are read. So no crash, and no second run, stores a line twice.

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

/// Counts of lines, but for `frames`.
#[derive(Default, Serialize, Deserialize)]
pub struct Replayed {
    pub replayed: u64,
    pub frames: u64,
    pub already_replayed: u64,
    /// By today's reason.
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
                // A marker must lie beside its reject, and so must be in that root's log.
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

/// One record with the frames of those lines that can be read now, and their marker; or none.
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
        // A clock that was wrong then has not become right by waiting.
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
