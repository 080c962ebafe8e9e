//! A stretch of the log, sorted into one batch per file.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use tracing::{error, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::closed_days::Closure;
use super::file_state::FileState;
use super::limits::RoundLimits;
use super::progress::Phase;
use super::sibling_slots::SiblingSlots;
use super::slab::{Chain, Slab};
use super::window::{Share, Window};
use crate::journal::position::{InputPositions, NamedPosition};
use crate::journal::record::{Address, Entries, Lines, Target};
use crate::journal::{Checkpoint, Item, Log, Mark, NewKeys, Position};
use crate::layout::partition::LATE_SEPARATOR;
use crate::store::{Extension, Task, Work};
use crate::sys::yield_budget::YieldBudget;

/// A batch is copied once on its way out, so one busy source must not fill the round.
const MAX_BATCH_BYTES: usize = 32 << 20;
/// What a file costs a round beside its lines: its path, its place in each table, and the plan.
const FILE_BYTES: usize = 400;

pub struct FileBatch {
    pub path: Arc<str>,
    pub key_digest: u64,
    pub chain: Chain,
    pub lines: Lines,
    pub state: FileState,
}

#[derive(Default)]
pub struct Round {
    pub end: Mark,
    pub files: Vec<FileBatch>,
    /// The order in which to write `files`: the same in every round.
    order: Vec<u32>,
    pub slab: Slab,
    /// When its oldest record was written.
    pub since_ms: u64,
    /// How many stretches of damage it stepped over.
    pub damage: u64,
    /// The inputs' positions in its records.
    pub keys: NewKeys,
    pub positions: Vec<(String, NamedPosition)>,
    pub inputs: InputPositions,
    /// Another copy of the journal may have delivered some of its lines.
    pub shared: bool,
    /// The lines that the other copy is known to have delivered. They are in no batch.
    pub passed_over: Lines,
    index: HashTable<u32>,
    /// The fields that each entry updates, packed apart from `files` while the round is being read.
    filling: Vec<(Chain, Lines)>,
    /// For each file of a closed day, the late file that takes its lines. Empty while no day is closed.
    late_slots: Vec<Option<u32>>,
    families: HashMap<Vec<u8>, u32>,
    siblings: SiblingSlots,
    path: Vec<u8>,
    hasher: DefaultHashBuilder,
}

impl Round {
    /// Reads from the checkpoint to `end`, or as far as `limits` allow.
    pub fn read(
        log: &Log,
        checkpoint: &Checkpoint,
        (end, limits): (Mark, Option<&RoundLimits>),
        closure: &Closure,
        slab: Slab,
    ) -> io::Result<Self> {
        let (start, shared) = (checkpoint.at, checkpoint.extra.shared);
        let mut round = Self { end, slab, shared: start.position < shared.end, ..Self::default() };
        let mut reader = log.read(start.position..end.position);
        let (mut largest, mut yield_budget) = (0, YieldBudget::every(1024));
        while let Some(item) = reader.read()? {
            yield_budget.step();
            match item {
                Item::Record(header, payload) => {
                    if round.files.is_empty() {
                        round.since_ms = header.written_ms;
                    }
                    // Only shared lines are looked for in their files, so they get rounds of their own.
                    if round.shared && header.position >= shared.end && limits.is_some() {
                        round.end = Mark { position: header.position, line: header.first_line };
                        break;
                    }
                    largest = largest.max(round.sort(
                        payload,
                        header.position < shared.delivered,
                        closure,
                    ));
                    let full = |limits: &RoundLimits| {
                        round.slab.used() + round.keys.size() + round.files.len() * FILE_BYTES
                            >= limits.round_bytes
                            || round.files.len() >= limits.round_files
                            || largest >= MAX_BATCH_BYTES
                    };
                    if limits.is_some_and(full) && reader.position() < end.position {
                        let line = header.first_line + header.lines;
                        round.end = Mark { position: reader.position(), line };
                        break;
                    }
                }
                Item::Torn => {
                    warn!("the journal has a record that was cut short, as by a crash; skipping it")
                }
                Item::Damage(range) => {
                    round.damage += 1;
                    let (position, bytes) = (range.start, range.end - range.start);
                    let copy = reader.set_aside(range).map(|path| path.display().to_string());
                    let copy = copy.unwrap_or_else(|error| format!("none: {error}"));
                    if round.damage <= 10 {
                        error!(
                            position,
                            bytes, copy, "the journal is damaged; setting that aside and going on"
                        );
                    }
                }
            }
        }
        for (file, filled) in round.files.iter_mut().zip(std::mem::take(&mut round.filling)) {
            (file.chain, file.lines) = filled;
        }
        (round.families, round.siblings) = Default::default();
        round.drop_closed_files();
        // Every round writes files in the same order, and so in the order of their creation, in
        // which the file system has their inodes side by side.
        round.order = (0..round.files.len() as u32).collect();
        round.order.sort_by_cached_key(|&slot| round.files[slot as usize].key_digest);
        Ok(round)
    }

    /// Adds a record's entries to their batches, and gives the size of the largest of those.
    fn sort(&mut self, payload: &[u8], delivered: bool, closure: &Closure) -> usize {
        let (mut current, mut family, mut largest) = (None, None, 0);
        // Looking up every batch before copying lets the CPU overlap the cache misses.
        let mut found = Vec::with_capacity(payload.len() / 24);
        for entry in Entries(payload) {
            match (entry.address, &mut family) {
                (Address::Position, _) => {
                    match Position::decode(entry.bytes) {
                        Some(Position::Key(_, request)) => {
                            self.keys.add(entry.bytes, request.received_seconds)
                        }
                        Some(Position::Named(name, position)) => {
                            self.positions.push((name, position))
                        }
                        Some(Position::Inputs(moved)) => self.inputs.advance(moved),
                        None => {}
                    }
                    continue;
                }
                _ if delivered => {
                    self.passed_over += entry.lines;
                    continue;
                }
                (Address::Whole(target), _) => {
                    current = Some(self.slot(&target));
                    family = Some((target, None));
                }
                (Address::Sibling(key), Some((target, number))) => {
                    let number = *number.get_or_insert_with(|| self.family_number(target));
                    current = Some(self.sibling_slot(target, number, key));
                }
                _ => {}
            }
            let Some(slot) = current else { break };
            self.filling[slot].1 += entry.lines;
            found.push((slot, entry.bytes));
        }
        if closure.days.end().is_some() {
            self.find_late_slots(closure);
        }
        for (mut slot, bytes) in found {
            if let Some(&Some(late)) = self.late_slots.get(slot) {
                for part in [self.files[slot].path.as_bytes(), &[LATE_SEPARATOR]] {
                    self.slab.append(&mut self.filling[late as usize].0, part);
                }
                slot = late as usize;
            }
            let chain = &mut self.filling[slot].0;
            self.slab.append(chain, bytes);
            largest = largest.max(chain.size());
        }
        largest
    }

    /// Looks up the files that are new since the last call.
    fn find_late_slots(&mut self, closure: &Closure) {
        while let Some(file) = self.files.get(self.late_slots.len()) {
            let late = closure.late_path(&file.path).map(|path| {
                self.slot(&Target { path: path.as_bytes(), key: 0..path.len() }) as u32
            });
            self.late_slots.push(late);
        }
    }

    /// Leaves out the files whose lines went to late files, which take over their counts.
    fn drop_closed_files(&mut self) {
        let late_slots = std::mem::take(&mut self.late_slots);
        for (slot, late) in late_slots.iter().enumerate() {
            let lines = self.files[slot].lines;
            late.iter().for_each(|&late| self.files[late as usize].lines += lines);
        }
        if late_slots.iter().any(Option::is_some) {
            let mut late_slots = late_slots.into_iter();
            self.files.retain(|_| late_slots.next().flatten().is_none());
            self.index.clear();
            let hash =
                |&slot: &u32| self.hasher.hash_one(self.files[slot as usize].path.as_bytes());
            for slot in 0..self.files.len() as u32 {
                self.index.insert_unique(hash(&slot), slot, hash);
            }
        }
    }

    /// The number of `target`'s family: all the paths that differ from it only in their key.
    fn family_number(&mut self, target: &Target) -> u32 {
        let around =
            [&target.path[..target.key.start], &[0], &target.path[target.key.end..]].concat();
        let next = self.families.len() as u32;
        *self.families.entry(around).or_insert(next)
    }

    #[inline]
    fn sibling_slot(&mut self, family: &Target, number: u32, key: &[u8]) -> usize {
        if let Some(slot) = self.siblings.get(number, key) {
            return slot as usize;
        }
        let mut path = std::mem::take(&mut self.path);
        path.clear();
        let (before, after) = (&family.path[..family.key.start], &family.path[family.key.end..]);
        [before, key, after].iter().for_each(|part| path.extend_from_slice(part));
        let slot = self.slot(&Target { path: &path, key: before.len()..before.len() + key.len() });
        self.siblings.insert(number, key, slot as u32);
        self.path = path;
        slot
    }

    #[inline]
    fn slot(&mut self, target: &Target) -> usize {
        let hash = self.hasher.hash_one(target.path);
        self.find(hash, target.path).unwrap_or_else(|| self.add(hash, target))
    }

    #[inline]
    fn find(&self, hash: u64, path: &[u8]) -> Option<usize> {
        let same = |&slot: &u32| self.files[slot as usize].path.as_bytes() == path;
        self.index.find(hash, same).map(|&slot| slot as usize)
    }

    fn add(&mut self, hash: u64, target: &Target) -> usize {
        let slot = self.files.len();
        self.filling.push(Default::default());
        self.files.push(FileBatch {
            path: String::from_utf8_lossy(target.path).into(),
            key_digest: xxh3_64(&target.path[target.key.clone()]),
            chain: Chain::default(),
            lines: Lines::default(),
            state: FileState::Unmeasured,
        });
        let rehash = |&slot: &u32| self.hasher.hash_one(self.files[slot as usize].path.as_bytes());
        self.index.insert_unique(hash, slot as u32, rehash);
        slot
    }

    pub fn count(&self, test: fn(&FileState) -> bool) -> usize {
        self.files.iter().filter(|file| test(&file.state)).count()
    }

    /// Makes the files whose state passes `test` ready for another attempt.
    pub fn retry(&mut self, test: fn(&FileState) -> bool) {
        self.files.iter_mut().filter(|file| test(&file.state)).for_each(|file| file.state.retry());
    }

    /// Makes ready the files that waited behind parked lines which have since been delivered.
    pub fn release_unparked(&mut self, checkpoint: &Checkpoint) {
        for file in self.files.iter_mut().filter(|file| file.state == FileState::BehindParked) {
            if !checkpoint.parked.contains_key(&file.path) {
                file.state = FileState::Unmeasured;
            }
        }
    }

    /// Fills the window with tasks of `phase`, from the file `next` on. Gives their number.
    pub fn launch(&mut self, phase: Phase, next: &mut usize, window: &mut Window) -> usize {
        let mut count = 0;
        while let Some(&slot) = self.order.get(*next).filter(|_| window.is_below(Share::ALL)) {
            let file = &mut self.files[slot as usize];
            *next += 1;
            let work;
            (work, file.state) = match (&file.state, phase) {
                (FileState::Unmeasured, Phase::Measure) => (Work::Measure, FileState::Measuring),
                (&FileState::Planned { length, in_doubt }, Phase::Extend) => {
                    let extension =
                        Extension { length, lines: self.slab.gather(&file.chain), in_doubt };
                    (Work::Extend(extension), FileState::Extending { length })
                }
                _ => continue,
            };
            window.add(Task { path: file.path.clone(), key_digest: file.key_digest, work });
            count += 1;
        }
        window.send();
        count
    }

    /// Does nothing if the round has no lines for `path`.
    pub fn set_state(&mut self, path: &str, state: FileState) {
        if let Some(file) = self.file(path) {
            file.state = state;
        }
    }

    pub fn file(&mut self, path: &str) -> Option<&mut FileBatch> {
        let slot = self.find(self.hasher.hash_one(path.as_bytes()), path.as_bytes())?;
        Some(&mut self.files[slot])
    }
}
