//! Notices that a file's rows keep giving one source and time several values, as when a meter's
//! import and export are on rows of their own.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::format::{Context, Format, Records};
use crate::frame::time::Zone;

/// The bytes of rows that are remembered. Beyond that, ever fewer times are looked at.
const MAX_KEPT_BYTES: usize = 2 << 20;
const ENTRY_BYTES: usize = 64;
/// How many pairs of rows are compared to find the column that tells them apart.
const MAX_PAIRS: usize = 500;
const HOUR_SECONDS: i64 = 3600;

#[derive(Default)]
pub struct Channels {
    /// By a hash of source and time: a hash of the values, and the first row.
    rows: HashMap<u64, (u64, Box<[u8]>)>,
    kept_bytes: usize,
    /// Only the hashes that end with so many zero bits are looked at.
    zero_bits: u32,
    sources: HashMap<u64, Tally>,
    all: Tally,
    /// The unmapped fields of rows with one source and time and different values.
    pairs: Vec<[Vec<(String, String)>; 2]>,
}

/// What the rows of one source or of all show, of those that were looked at.
#[derive(Default)]
struct Tally {
    rows: u64,
    repeats: u64,
    conflicts: u64,
    /// The earliest and latest time of a conflict.
    span: Option<(i64, i64)>,
}

impl Tally {
    fn note_repeat(&mut self, conflict_at: Option<i64>) {
        self.repeats += 1;
        if let Some(at) = conflict_at {
            self.conflicts += 1;
            self.span =
                Some(self.span.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        }
    }

    fn keeps_conflicting(&self) -> bool {
        let is_repeated_hour = self.span.is_some_and(|(first, last)| last - first < HOUR_SECONDS)
            && self.repeats * 2 < self.rows;
        self.conflicts > 1 && self.repeats * 4 >= self.rows && !is_repeated_hour
    }
}

impl Channels {
    pub fn note(&mut self, format: &Format, row: &[u8], context: &Context, records: &Records) {
        let Some(first) = records.iter().next() else { return };
        let source = xxh3_64(first.source);
        let time = first.line[first.source.len() + 1..].split(|&byte| byte == b',').next();
        let key = xxh3_64_with_seed(time.unwrap_or_default(), source);
        if key.trailing_zeros() < self.zero_bits {
            return;
        }
        let values = records.iter().fold(0, |hash, record| xxh3_64_with_seed(record.line, hash));
        let tally = self.sources.entry(source).or_default();
        (tally.rows, self.all.rows) = (tally.rows + 1, self.all.rows + 1);
        let Some((earlier_values, earlier_row)) = self.rows.get(&key) else {
            self.rows.insert(key, (values, row.into()));
            self.kept_bytes += ENTRY_BYTES + row.len();
            return self.thin_out();
        };
        let conflict_at = (*earlier_values != values).then(|| first.time.unix_seconds(Zone::UTC));
        tally.note_repeat(conflict_at);
        self.all.note_repeat(conflict_at);
        if conflict_at.is_some() && self.pairs.len() < MAX_PAIRS {
            self.pairs.push([earlier_row, row].map(|row| format.unmapped_fields(row, context)));
        }
    }

    fn thin_out(&mut self) {
        while self.kept_bytes > MAX_KEPT_BYTES {
            self.zero_bits += 1;
            self.rows.retain(|key, _| key.trailing_zeros() >= self.zero_bits);
            self.kept_bytes = self.rows.values().map(|(_, row)| ENTRY_BYTES + row.len()).sum();
        }
    }

    pub fn keep_conflicting(&self) -> bool {
        self.sources.values().chain([&self.all]).any(Tally::keeps_conflicting)
    }

    /// The field that tells the rows apart, and some of its texts. If nothing does, the later rows are
    /// corrections.
    pub fn telling_field(&self) -> Option<(&str, Vec<&str>)> {
        let fields = self.pairs.first()?[0].iter().filter_map(|(name, _)| {
            let pairs = self.pairs.iter().map(|pair| {
                pair.each_ref().map(|row| {
                    row.iter()
                        .find(|(known, _)| known == name)
                        .map_or("", |(_, text)| text.as_str())
                })
            });
            let differing: Vec<_> = pairs.filter(|[one, other]| one != other).collect();
            let texts: BTreeSet<_> = differing.iter().flatten().copied().collect();
            (differing.len() * 2 > self.pairs.len()).then_some((
                name.as_str(),
                differing.len(),
                texts,
            ))
        });
        let (name, _, texts) = fields
            .min_by_key(|(_, differing, texts)| (std::cmp::Reverse(*differing), texts.len()))?;
        Some((name, texts.into_iter().take(4).collect()))
    }
}
