//! Replay. A reject's frames and the marker that says so share one journal record, and the journal
//! is delivered before markers are read. So no crash, and no second run, stores a line twice.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{DIRECTORY, Marker, days, file_name, markers_path, scan};
use crate::access::Sources;
use crate::frame::reject::Reject;
use crate::gateway::Gateway;
use crate::ingest::{Origin, Scratch, Stream};
use crate::journal::Class;
use crate::journal::record::{Batch, Lines, Target};
use crate::store::{Error, Result, Scope};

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
    gateway: &Gateway,
    streams: &[Stream],
    runtime: &tokio::runtime::Handle,
) -> Result<Replayed> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let flush = || {
        runtime
            .block_on(gateway.flush(PATIENCE))
            .map_err(|error| Error::new(Scope::Store, error.to_string()))
    };
    flush()?;
    let mut total = Replayed::default();
    for index in streams.iter().map(|stream| stream.lane).collect::<BTreeSet<_>>() {
        let (lane, store) = (&gateway.lanes[index], &*gateway.stores[index]);
        for day in days(store)? {
            let path = format!(
                "{DIRECTORY}/{day}/{}",
                file_name("rejected", lane.destination.instance.as_deref())
            );
            scan(store, &path, |reject, done| {
                total.already_replayed += done.len() as u64;
                // A marker must lie beside its reject, and so must be in that root's log.
                let Some(stream) =
                    streams.iter().find(|s| s.route.name == reject.stream && s.lane == index)
                else {
                    let why = format!("no stream {} writes to this root now", reject.stream);
                    *total.still_rejected.entry(why).or_default() +=
                        u64::from(reject.lines) - done.len() as u64;
                    return Ok(());
                };
                let mut batch =
                    read_again(stream, &reject, &done, &markers_path(&path), &mut total)?;
                if batch.size() == 0 {
                    return Ok(());
                }
                let mut append =
                    || lane.log.append(&mut batch, Class::Bulk, crate::frame::time::now_ms());
                if append().is_err() {
                    flush()?;
                    append().map_err(|refusal| Error::new(Scope::Store, refusal.to_string()))?;
                }
                Ok::<_, Error>(())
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
) -> Result<Batch> {
    let broken = || Error::new(Scope::File, format!("the reject {} is broken", reject.id));
    let origin = Origin {
        sender: reject.sender.parse().map_err(|_| broken())?,
        grant: Sources::from_iter(&*reject.allowed).into(),
        // A clock that was wrong then has not become right by waiting.
        now_ms: crate::frame::time::parse_ms(&reject.received).ok_or_else(broken)?,
        context: reject.context.clone().into_owned(),
    };
    let original = reject.original.bytes().ok_or_else(broken)?;
    let (mut batch, mut trial, mut scratch) =
        (Batch::one_record(), Batch::default(), Scratch::default());
    let mut marker = Marker { id: reject.id, lines: Vec::new() };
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
