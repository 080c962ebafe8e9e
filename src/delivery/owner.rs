//! Decides whether a log may write under a root, and keeps that so while it does.
//!
//! A root is recognised by its marker and baton, not by its address. A log may write if the marker
//! names its journal, and the baton is its own or that of a sibling which has finished.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::marker::{Marker, OwnerFiles};
use super::sibling::Sibling;
use crate::journal::lineage::{Baton, SharedLines};
use crate::journal::{self, Checkpoint};
use crate::layout::Root;
use crate::store::{Scope, Store, StoreError, StoreResult};

const ADOPT: &str = "`metergate journal adopt`";
const REDIRECT: &str = "`metergate journal redirect OLD_ROOT`";

/// A reload replaces the list when templates change.
pub type FixedDirs = Arc<ArcSwap<Vec<String>>>;

pub struct Owner {
    /// The marker that this log writes.
    marker: Marker,
    /// The journal's other logs.
    pub siblings: Vec<Arc<Sibling>>,
    /// Those of them that have older lines for a root which overlaps this one.
    pub predecessors: Vec<Arc<Sibling>>,
    /// This log's own [`Sibling::rank`].
    pub rank: usize,
    /// The directories that the templates begin with, which may be another gateway's root.
    pub fixed_dirs: FixedDirs,
    /// The baton as this run last saw it, once the run has claimed the root.
    held: Option<Baton>,
}

/// What a log that may write found under its root.
#[derive(PartialEq, Eq)]
pub enum Ownership {
    Nobody,
    /// With the baton, if there is one yet.
    Ours(Option<Baton>),
}

fn outage<T>(message: String) -> StoreResult<T> {
    Err(StoreError::new(Scope::Store, message))
}

fn taken<T>(message: String) -> StoreResult<T> {
    Err(StoreError::new(Scope::Owner, message))
}

impl Owner {
    pub fn new(marker: Marker) -> Self {
        let (siblings, predecessors, fixed_dirs, held) = Default::default();
        Self { marker, siblings, predecessors, rank: Sibling::NEWEST, fixed_dirs, held }
    }

    fn files<'a>(&'a self, store: &'a dyn Store, dir: &'a str) -> OwnerFiles<'a> {
        OwnerFiles { store, dir, instance: self.marker.destination.instance.as_deref() }
    }

    pub fn has_claimed(&self) -> bool {
        self.held.is_some()
    }

    /// Whether `store` is this log's root, under whatever address.
    pub fn recognises(&self, store: &dyn Store, checkpoint: &Checkpoint) -> bool {
        self.own_marker(store).ok().flatten().is_some_and(|found| {
            found.destination == self.marker.destination
                || Some(found.root_id()) == checkpoint.extra.lineage.root_id
        })
    }

    /// The root's id, unless it comes from a claim that this log has not finished. A power cut can
    /// still take that marker away, and a log that knew the id would think that its root had vanished.
    pub(super) fn lasting_root_id(&self, store: &dyn Store) -> StoreResult<Option<u64>> {
        let is_lasting =
            |found: &Marker| !found.runs.is_empty() || found.destination != self.marker.destination;
        Ok(self.own_marker(store)?.filter(is_lasting).map(|found| found.root_id()))
    }

    /// The root's marker, if it is readable and names this journal.
    fn own_marker(&self, store: &dyn Store) -> StoreResult<Option<Marker>> {
        match self.files(store, "").marker() {
            Err(error) if error.scope == Scope::Owner => Ok(None),
            found => Ok(found?.filter(|found| found.journal == self.marker.journal)),
        }
    }

    /// Looks at the root, and changes nothing. An error says why the log may not write there.
    pub fn check(&self, store: &dyn Store, checkpoint: &Checkpoint) -> StoreResult<Ownership> {
        let (files, lineage) = (self.files(store, ""), &checkpoint.extra.lineage);
        self.check_overlaps(store)?;
        let Some(found) = files.marker()? else {
            // A log of format 1 has no lineage, but can have delivered only to a root with a marker.
            if lineage.has_claimed() || lineage.root_id.is_some() || checkpoint.at.position > 0 {
                let remedy = match self.rank {
                    Sibling::NEWEST => {
                        format!("to start an empty one here, stop the gateway and run {ADOPT}")
                    }
                    _ => format!(
                        "to send its lines to the config's root, stop the gateway and run {REDIRECT}"
                    ),
                };
                return Err(StoreError::new(
                    Scope::Vanished,
                    format!(
                        "the root has vanished: its owner marker is gone. Mount or put back the root; or, {remedy}"
                    ),
                ));
            }
            return Ok(Ownership::Nobody);
        };
        if found.journal != self.marker.journal {
            return taken(another_gateway(&found));
        }
        let named = self.siblings.iter().find(|sibling| sibling.destination == found.destination);
        let mut batons = files.batons()?;
        if batons.iter().all(|baton| lineage.knows(baton)) {
            batons.truncate(1);
        }
        let (baton, holder) = match batons[..] {
            [] if found.runs.is_empty() => (None, named),
            [baton] if lineage.holds(&baton) => (Some(baton), None),
            [baton] => match self.siblings.iter().find(|sibling| sibling.holds(&baton)) {
                Some(holder) => (Some(baton), Some(holder)),
                // Before the first turn, no line can have been delivered twice.
                None if lineage.lost
                    || (baton.turn == 0 && !lineage.has_claimed() && named.is_none()) =>
                {
                    (Some(baton), named)
                }
                None if lineage.is_past(&baton) => {
                    return taken(format!(
                        "the root lacks frames that this journal has delivered: it is an older copy, or \
                         they were redirected to another root. Put the newer root back; or, to go on \
                         here without them, run {ADOPT}"
                    ));
                }
                None if found.whereabouts() == self.marker.whereabouts() => {
                    return taken(format!(
                        "the journal is older than the root. If it was restored from a backup, run \
                         {ADOPT}. A cloned machine needs an empty journal and its own `instance`"
                    ));
                }
                None => return taken(a_copy(&found)),
            },
            _ => {
                return taken(format!(
                    "the baton in _metergate is missing or doubled; if no other gateway writes here, run {ADOPT}"
                ));
            }
        };
        // A copy that is up to date is refused too, where its original can be seen to be running.
        if !self.has_claimed() && self.is_running_elsewhere(&found) {
            return taken(a_copy(&found));
        }
        let is_older = |other: &&Arc<Sibling>| {
            other.rank() < self.rank
                && other.destination.instance == self.marker.destination.instance
                && other.root_id() == Some(found.root_id())
                && !other.is_finished()
        };
        // A log with open files cannot give way, because no other may change those files.
        if let Some(older) =
            self.siblings.iter().find(is_older).filter(|_| !checkpoint.has_open_files())
        {
            return outage(waiting_for(older));
        }
        let gives_way = |holder: &Sibling| {
            holder.rank() > self.rank && baton.is_some_and(|baton| holder.can_give_up(&baton))
        };
        match holder.filter(|holder| !holder.is_finished() && !gives_way(holder)) {
            Some(holder) if holder.takes_frames() => outage(format!(
                "the same files are being written as {}; name them once in the config, and run \
                 `metergate journal drain` for what is pending",
                holder.destination.root
            )),
            Some(holder) => outage(waiting_for(holder)),
            None => Ok(Ownership::Ours(baton)),
        }
    }

    /// Whether a gateway on this machine is writing this very root with the journal that `found` names.
    fn is_running_elsewhere(&self, found: &Marker) -> bool {
        let roots = [found, &self.marker].map(|marker| marker.destination.root.parse::<Root>());
        found.host == self.marker.host
            && found.journal_dir.canonicalize().ok() != self.marker.journal_dir.canonicalize().ok()
            && matches!(roots, [Ok(theirs), Ok(ours)] if theirs.may_overlap(&ours))
            && journal::is_in_use(&found.journal_dir)
    }

    /// Looks for other writers whose roots lie inside or around this one.
    pub fn check_overlaps(&self, store: &dyn Store) -> StoreResult<()> {
        // Another instance's files have other names, unless a template spelled the instance out.
        // That is too rare to let one of its stuck files hold up this whole log.
        let busy = |other: &&Arc<Sibling>| match other.destination.instance
            == self.marker.destination.instance
        {
            true => !other.is_finished(),
            false => !other.has_read_its_log(),
        };
        if let Some(predecessor) = self.predecessors.iter().find(busy) {
            return outage(waiting_for(predecessor));
        }
        for dir in self.fixed_dirs.load_full().iter() {
            let inner = self.files(store, &format!("{dir}/")).marker();
            // An error here concerns only the files in that directory, which will report it.
            if let Some(inner) =
                inner.ok().flatten().filter(|inner| inner.journal != self.marker.journal)
            {
                return taken(format!("{dir}: {}", another_gateway(&inner)));
            }
        }
        Ok(())
    }

    /// Succeeds if the log may write, and takes the baton for this run. Says whether the lineage
    /// has changed, which the caller then saves. The current run must have been saved before.
    pub(super) fn claim(
        &mut self,
        store: &dyn Store,
        checkpoint: &mut Checkpoint,
    ) -> StoreResult<bool> {
        let mut found = self.check(store, checkpoint)?;
        if found == Ownership::Nobody {
            // Of two that claim at once, the marker names one. Every run writes the same bytes here,
            // so that it reuses the temporary file of a run that crashed.
            self.files(store, "").put_marker(&self.marker, false)?;
            found = self.check(store, checkpoint)?;
        }
        let Ownership::Ours(baton) = found else {
            return outage("the owner marker vanished as it was written".into());
        };
        if self.has_claimed() && baton.is_some() {
            self.held = baton;
            return Ok(false);
        }
        self.take(store, baton.as_ref(), checkpoint).map(|()| true)
    }

    fn take(
        &mut self,
        store: &dyn Store,
        from: Option<&Baton>,
        checkpoint: &mut Checkpoint,
    ) -> StoreResult<()> {
        let (files, baton) = (self.files(store, ""), current_baton(checkpoint));
        let lineage = &mut checkpoint.extra.lineage;
        let root_id =
            Some(self.own_marker(store)?.map_or(baton.run.into(), |found| found.root_id()));
        files.pass_baton(from, &baton)?;
        // Only the winner of the rename gets here, so what it removes is no rival's baton.
        for other in files.batons()?.iter().filter(|other| from.is_some() && **other != baton) {
            files.remove_baton(other)?;
        }
        files.put_marker(
            &Marker { runs: lineage.recent_runs().to_vec(), root_id, ..self.marker.clone() },
            true,
        )?;
        lineage.claimed();
        lineage.root_id = root_id;
        self.held = Some(baton);
        Ok(())
    }

    /// Moves the baton to the checkpoint's turn, which has been saved. No file is written before.
    pub(super) fn begin_turn(
        &mut self,
        store: &dyn Store,
        checkpoint: &mut Checkpoint,
    ) -> StoreResult<()> {
        let baton = current_baton(checkpoint);
        let held = self.held.expect("claimed before any turn");
        if held == baton {
            return Ok(());
        }
        self.files(store, "").pass_baton(Some(&held), &baton)?;
        (self.held, checkpoint.extra.lineage.passed_turn) = (Some(baton), baton.turn);
        Ok(())
    }

    /// Checks that what was just written went to the root that this log holds.
    pub(super) fn confirm(&self, store: &dyn Store, checkpoint: &Checkpoint) -> StoreResult<()> {
        match self.files(store, "").batons()?[..] {
            [baton] if checkpoint.extra.lineage.holds(&baton) => Ok(()),
            _ => self
                .check(store, checkpoint)
                .and(outage("the baton has changed during a round".into())),
        }
    }

    /// The lines of this log that another copy of its journal may have delivered; `None` if the
    /// files under the root were not last written by one.
    pub(super) fn shared_lines(
        &self,
        store: &dyn Store,
        checkpoint: &Checkpoint,
    ) -> StoreResult<Option<SharedLines>> {
        let (files, lineage) = (self.files(store, ""), &checkpoint.extra.lineage);
        let found = self.own_marker(store)?;
        let ours = |baton: &Baton| {
            lineage.holds(baton)
                || lineage.is_past(baton)
                || self.siblings.iter().any(|sibling| sibling.holds(baton))
        };
        let batons = files.batons()?;
        let foreign = batons.iter().find(|baton| !ours(baton));
        Ok(found.zip(foreign).map(|(found, baton)| {
            // A backup that was restored over a newer root leaves the newer baton beside its own, and
            // that baton then claims more than the files hold.
            let is_true = batons.len() == 1 && found.runs.iter().any(|run| run.id == baton.run);
            lineage.shared_with(&found.runs, if is_true { baton.delivered } else { 0 })
        }))
    }

    /// Takes the files, whoever has them.
    pub(super) fn adopt(
        &mut self,
        store: &dyn Store,
        checkpoint: &mut Checkpoint,
    ) -> StoreResult<()> {
        let found = self.files(store, "").marker().ok().flatten();
        if let Some(found) = found.filter(|found| self.is_running_elsewhere(found)) {
            return taken(format!(
                "a gateway is running with {}; stop it first",
                found.whereabouts()
            ));
        }
        for dir in self.fixed_dirs.load_full().iter() {
            let dir = format!("{dir}/");
            let inner = self.files(store, &dir);
            if inner.marker()?.is_some_and(|inner| inner.journal != self.marker.journal) {
                inner.remove_all()?;
            }
        }
        let batons = self.files(store, "").batons()?;
        self.take(store, batons.first(), checkpoint)
    }
}

fn current_baton(checkpoint: &Checkpoint) -> Baton {
    let lineage = &checkpoint.extra.lineage;
    let run = lineage.runs.last().expect("a run has begun").id;
    Baton { run, turn: lineage.turn, delivered: checkpoint.stored_through() }
}

fn another_gateway(found: &Marker) -> String {
    format!(
        "these files belong to another gateway, with {}. Give each gateway its own `instance`; or, \
         if that one is gone for good, run {ADOPT}",
        found.whereabouts()
    )
}

fn a_copy(found: &Marker) -> String {
    format!(
        "these files belong to another copy of this journal, last seen as {}. A cloned machine needs \
         an empty journal and its own `instance`. After restoring a backup, or if that copy is gone \
         for good, run {ADOPT}",
        found.whereabouts()
    )
}

fn waiting_for(other: &Sibling) -> String {
    format!(
        "waiting for the older lines for {}, which may be for the same files; `metergate status` says \
         what holds them up",
        other.destination
    )
}
