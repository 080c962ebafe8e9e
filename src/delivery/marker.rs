//! The two files under a root that say who may write an instance's files.
//!
//! The marker names a journal. It is permanent: a lock that ended with its process would let another
//! gateway extend files whose lengths a crashed one has recorded. The baton tells that journal from
//! its copies, as [`crate::journal::lineage`] explains.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::journal::Destination;
use crate::journal::lineage::{Baton, Run};
use crate::layout::reserved::{self, OWNERS_DIR};
use crate::store::{Scope, Store, StoreError, StoreResult};

const BATON_TEXT: &str =
    "metergate renames this file as it writes. Copy it with the root, and never remove it.\n";

#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    pub journal: Uuid,
    /// With `journal_dir`, it tells an operator where to look for the owner.
    pub host: String,
    pub journal_dir: PathBuf,
    #[serde(flatten)]
    pub destination: Destination,
    /// The owner's recent runs. It is empty until there is a baton.
    #[serde(default)]
    pub runs: Vec<Run>,
    /// It stays the same when the root gets another address.
    #[serde(default)]
    pub root_id: Option<u64>,
}

impl Marker {
    pub fn new(journal: Uuid, journal_dir: PathBuf, destination: Destination) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into();
        Self { journal, host, journal_dir, destination, runs: Vec::new(), root_id: None }
    }

    /// A root's first marker has no id, nor has one of format 1, so the address in it gives one.
    pub fn root_id(&self) -> u64 {
        self.root_id.unwrap_or_else(|| xxh3_64(self.destination.root.as_bytes()))
    }

    pub fn whereabouts(&self) -> String {
        format!("the journal {} on {}", self.journal_dir.display(), self.host)
    }
}

/// The marker and baton of one instance, under a root or a directory below it.
pub struct OwnerFiles<'a> {
    pub store: &'a dyn Store,
    /// Empty for the root itself, or else ending with a slash.
    pub dir: &'a str,
    pub instance: Option<&'a str>,
}

impl OwnerFiles<'_> {
    fn marker_path(&self) -> String {
        format!("{}{}", self.dir, reserved::owner(self.instance))
    }

    fn baton_path(&self, Baton { run, turn, delivered }: &Baton) -> String {
        format!(
            "{}{OWNERS_DIR}/{}{run}-{turn}-{delivered}",
            self.dir,
            reserved::baton_prefix(self.instance)
        )
    }

    pub fn marker(&self) -> StoreResult<Option<Marker>> {
        let path = self.marker_path();
        let marker = self.store.get(&path)?.map(|bytes| serde_json::from_slice(&bytes));
        marker.transpose().map_err(|error| {
            let advice = "if no other gateway writes here, run `metergate journal adopt`";
            StoreError::new(Scope::Owner, format!("{path} is unreadable ({error}); {advice}"))
        })
    }

    /// Unless `replace`, a marker that exists stays.
    pub fn put_marker(&self, marker: &Marker, replace: bool) -> StoreResult<()> {
        self.store.put(
            &self.marker_path(),
            format!("{:#}\n", serde_json::json!(marker)).into(),
            replace,
        )
    }

    /// Newest first. There is one, unless two gateways have each made one at the same moment, or a
    /// power cut has kept both names of a rename.
    pub fn batons(&self) -> StoreResult<Vec<Baton>> {
        let prefix = reserved::baton_prefix(self.instance);
        let parse = |name: &String| {
            let mut numbers = name.strip_prefix(&prefix)?.split('-').map(str::parse::<u64>);
            let mut next = || numbers.next()?.ok();
            Some(Baton { run: next()?.try_into().ok()?, turn: next()?, delivered: next()? })
        };
        let mut batons: Vec<_> = self
            .store
            .list(&format!("{}{OWNERS_DIR}", self.dir))?
            .iter()
            .filter_map(parse)
            .collect();
        batons.sort_by_key(|baton| std::cmp::Reverse((baton.turn, baton.delivered)));
        Ok(batons)
    }

    /// Renames the baton `from`, which fails if another gateway was quicker; or makes the first.
    /// A rename to the same name makes durable what a failed attempt has left.
    pub fn pass_baton(&self, from: Option<&Baton>, to: &Baton) -> StoreResult<()> {
        match from {
            Some(from) => self.store.rename(&self.baton_path(from), &self.baton_path(to)),
            None => self.store.put(&self.baton_path(to), BATON_TEXT.into(), false),
        }
    }

    pub fn remove_baton(&self, baton: &Baton) -> StoreResult<()> {
        self.store.remove(&self.baton_path(baton))
    }

    pub fn remove_all(&self) -> StoreResult<()> {
        self.batons()?.iter().try_for_each(|baton| self.remove_baton(baton))?;
        self.store.remove(&self.marker_path())
    }
}
