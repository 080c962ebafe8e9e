//! Reads rejects back from a store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::frame::reject::Reject;
use crate::layout::reserved::{self, REJECTS_DIR};
use crate::store::{self, Archive};

/// Senders past this many are counted together.
const MAX_SENDERS: usize = 100_000;

/// A line of `replayed.jsonl`: which of a reject's lines have been stored since.
#[derive(Serialize, Deserialize)]
pub struct ReplayMarker {
    pub id: Uuid,
    pub lines: Vec<u32>,
}

/// The days that have rejects, oldest first, as `YYYYMMDD`.
pub fn days(store: &dyn Archive) -> store::StoreResult<Vec<String>> {
    let mut days = store.list(REJECTS_DIR)?;
    days.retain(|day| day.len() == 8 && day.bytes().all(|byte| byte.is_ascii_digit()));
    days.sort();
    Ok(days)
}

/// The files of a day's rejects, one for each instance.
fn files(store: &dyn Archive, day: &str) -> store::StoreResult<Vec<String>> {
    let mut names = store.list(&format!("{REJECTS_DIR}/{day}"))?;
    names.retain(|name| reserved::is_rejects_name(name));
    names.sort();
    Ok(names.into_iter().map(|name| format!("{REJECTS_DIR}/{day}/{name}")).collect())
}

/// Gives `visit` each reject in a file, with those of its lines that are replayed already.
pub fn scan<E: From<store::StoreError>>(
    store: &dyn Archive,
    path: &str,
    mut visit: impl FnMut(Reject, BTreeSet<u32>) -> Result<(), E>,
) -> Result<(), E> {
    let unreadable = |path: &str, error| {
        store::StoreError::new(store::Scope::File, format!("{path} has a broken line: {error}"))
    };
    let (markers, mut done) = (reserved::replayed(path), HashMap::<Uuid, Vec<u32>>::new());
    store::each_line::<E>(store, &markers, 0, |line| {
        let marker: ReplayMarker =
            serde_json::from_slice(line).map_err(|error| unreadable(&markers, error))?;
        done.entry(marker.id).or_default().extend(marker.lines);
        Ok(())
    })?;
    store::each_line(store, path, 0, |line| {
        let reject: Reject =
            serde_json::from_slice(line).map_err(|error| unreadable(path, error))?;
        let replayed = done.remove(&reject.id).into_iter().flatten().collect();
        visit(reject, replayed)
    })
}

/// Counts of rejected lines. Those that have been replayed count only in `replayed`.
#[derive(Default)]
pub struct RejectCounts {
    pub waiting: u64,
    pub replayed: u64,
    pub by_reason: BTreeMap<String, u64>,
    pub by_day: BTreeMap<String, u64>,
    pub by_sender: BTreeMap<String, u64>,
}

impl RejectCounts {
    /// Adds the rejects of every instance in `store`.
    pub fn add(&mut self, store: &dyn Archive) -> store::StoreResult<()> {
        for day in days(store)? {
            let date = format!("{}-{}-{}", &day[..4], &day[4..6], &day[6..]);
            for path in files(store, &day)? {
                scan(store, &path, |reject, done| {
                    let lines = u64::from(reject.lines).saturating_sub(done.len() as u64);
                    self.waiting += lines;
                    self.replayed += done.len() as u64;
                    let senders = &mut self.by_sender;
                    let listed =
                        senders.len() < MAX_SENDERS || senders.contains_key(&*reject.sender);
                    *senders
                        .entry(if listed { &reject.sender } else { "others" }.into())
                        .or_default() += lines;
                    let reason = format!("{} in {}: {}", reject.code, reject.stream, reject.reason);
                    *self.by_reason.entry(reason).or_default() += lines;
                    *self.by_day.entry(date.clone()).or_default() += lines;
                    Ok::<_, store::StoreError>(())
                })?;
            }
        }
        Ok(())
    }
}
