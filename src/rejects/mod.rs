//! Reads rejects back from a store, and puts them through today's config.

mod replay;

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::replay::{Replayed, replay};
use crate::frame::reject::Reject;
use crate::store::{self, Archive};

pub const DIRECTORY: &str = "_rejected";

pub fn file_name(stem: &str, instance: Option<&str>) -> String {
    format!("{stem}{}.jsonl", instance.map_or(String::new(), |name| format!(".{name}")))
}

/// A line of `replayed.jsonl`: which of a reject's lines have been stored since.
#[derive(Serialize, Deserialize)]
struct Marker {
    id: Uuid,
    lines: Vec<u32>,
}

/// The days that have rejects, oldest first, as `YYYYMMDD`.
pub fn days(store: &dyn Archive) -> store::Result<Vec<String>> {
    let mut days = store.list(DIRECTORY)?;
    days.retain(|day| day.len() == 8 && day.bytes().all(|byte| byte.is_ascii_digit()));
    days.sort();
    Ok(days)
}

/// The files of a day's rejects, one for each instance.
pub fn files(store: &dyn Archive, day: &str) -> store::Result<Vec<String>> {
    let mut names = store.list(&format!("{DIRECTORY}/{day}"))?;
    names.retain(|name| name.starts_with("rejected.") && name.ends_with(".jsonl"));
    names.sort();
    Ok(names.into_iter().map(|name| format!("{DIRECTORY}/{day}/{name}")).collect())
}

fn markers_path(rejects_path: &str) -> String {
    rejects_path.replace("/rejected.", "/replayed.")
}

/// Gives `visit` each reject in a file, with those of its lines that are replayed already.
pub fn scan<E: From<store::Error>>(
    store: &dyn Archive,
    path: &str,
    mut visit: impl FnMut(Reject, BTreeSet<u32>) -> Result<(), E>,
) -> Result<(), E> {
    let unreadable = |path: &str, error| {
        store::Error::new(store::Scope::File, format!("{path} has a broken line: {error}"))
    };
    let (markers, mut done) = (markers_path(path), HashMap::<Uuid, Vec<u32>>::new());
    store::each_line::<E>(store, &markers, 0, |line| {
        let marker: Marker =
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
