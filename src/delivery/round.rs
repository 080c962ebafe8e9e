//! A stretch of the log, sorted into one batch per file.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use tracing::{error, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::courier::Limits;
use super::slab::{Chain, Slab};
use crate::journal::record::{Entries, Lines, Target};
use crate::journal::{Item, Log, Mark};

/// A batch is copied once on its way out, so one busy source must not fill the round.
const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, PartialEq, Eq)]
pub enum State {
    /// Due for its next task.
    Ready,
    InFlight,
    /// Extended; durable at the next sync.
    Written,
    Failed(Box<str>),
    /// Behind what is parked for the same file.
    Queued,
}

pub struct FileBatch {
    pub path: Arc<str>,
    pub key_digest: u64,
    pub chain: Chain,
    pub lines: Lines,
    pub length: Option<u64>,
    /// The length is in the saved plan, so the file may be touched.
    pub planned: bool,
    pub in_doubt: bool,
    pub state: State,
}

#[derive(Default)]
pub struct Round {
    pub end: Mark,
    pub files: Vec<FileBatch>,
    pub slab: Slab,
    /// When its oldest record was written.
    pub since_ms: u64,
    /// How many stretches of damage it stepped over.
    pub damage: u64,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Round {
    /// Reads from `start` to `end`, or as far as `limits` allow.
    pub fn read(
        log: &Log,
        start: Mark,
        end: Mark,
        limits: Option<&Limits>,
        slab: Slab,
    ) -> io::Result<Self> {
        let mut round = Self { end, slab, ..Self::default() };
        let mut reader = log.read(start.position..end.position);
        let mut largest = 0;
        while let Some(item) = reader.read()? {
            match item {
                Item::Record(header, payload) => {
                    if round.files.is_empty() {
                        round.since_ms = header.written_ms;
                    }
                    largest = largest.max(round.sort(payload));
                    let full = |limits: &Limits| {
                        round.slab.used() >= limits.round_bytes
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
        Ok(round)
    }

    /// Adds a record's entries to their batches, and gives the size of the largest of those.
    fn sort(&mut self, payload: &[u8]) -> usize {
        let (mut current, mut largest) = (None, 0);
        for entry in Entries(payload) {
            current = entry.target.map(|target| self.slot(&target)).or(current);
            let Some(slot) = current else { break };
            let file = &mut self.files[slot];
            self.slab.append(&mut file.chain, entry.bytes);
            file.lines += entry.lines;
            largest = largest.max(file.chain.size());
        }
        largest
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
        self.files.push(FileBatch {
            path: String::from_utf8_lossy(target.path).into(),
            key_digest: xxh3_64(&target.path[target.key.clone()]),
            chain: Chain::default(),
            lines: Lines::default(),
            length: None,
            planned: false,
            in_doubt: false,
            state: State::Ready,
        });
        let rehash = |&slot: &u32| self.hasher.hash_one(self.files[slot as usize].path.as_bytes());
        self.index.insert_unique(hash, slot as u32, rehash);
        slot
    }

    pub fn count(&self, state: &State) -> usize {
        self.files.iter().filter(|file| file.state == *state).count()
    }

    pub fn file(&mut self, path: &str) -> Option<&mut FileBatch> {
        let slot = self.find(self.hasher.hash_one(path.as_bytes()), path.as_bytes())?;
        Some(&mut self.files[slot])
    }
}
