//! What was promised to senders, and whether the files keep it.

use metergate::delivery::Report;

use crate::disk::{ROOT, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// The line may be stored or not: it was not answered, or not synced before a power cut.
    Either,
    Refused,
}

#[derive(Debug)]
struct Sent {
    line: String,
    fate: Fate,
    /// The log position after its batch.
    position: u64,
    synced: bool,
}

/// One file of the store.
pub struct Account {
    pub path: String,
    pub location: String,
    sent: Vec<Sent>,
    /// How many of `sent` were reported as delivered.
    delivered: usize,
    /// The bytes of the delivered lines, including the archived ones.
    settled: Vec<u8>,
    archived: Vec<u8>,
}

impl Account {
    pub fn new(source: usize) -> Self {
        let path = format!("{source}/20130426/raw.dat");
        let (sent, delivered, settled, archived) = Default::default();
        Self { location: format!("{ROOT}/{path}"), path, sent, delivered, settled, archived }
    }

    pub fn record(&mut self, line: String, fate: Fate, position: u64) {
        self.sent.push(Sent { line, fate, position, synced: false });
    }

    /// The log is durable up to `position`.
    pub fn synced(&mut self, position: u64) {
        // A refused write is taken back by a truncate, which only a later write's sync covers.
        let covered =
            |sent: &Sent| sent.position + u64::from(sent.fate == Fate::Refused) <= position;
        self.sent.iter_mut().filter(|sent| covered(sent)).for_each(|sent| sent.synced = true);
    }

    /// Leaves open the fate of the lines that a power cut may lose, or bring back.
    pub fn cut_power(&mut self) {
        self.sent.iter_mut().filter(|sent| !sent.synced).for_each(|sent| sent.fate = Fate::Either);
    }

    /// The batch that ended at `position` was destroyed.
    pub fn lose(&mut self, position: u64) {
        self.sent.retain(|sent| sent.position != position);
    }

    /// Whatever survived lies before `end`, where a new run's log begins.
    pub fn restarted(&mut self, end: u64) {
        for sent in &mut self.sent[self.delivered..] {
            sent.position = if sent.fate == Fate::Either { end } else { sent.position.min(end) };
        }
    }

    pub fn is_delivered(&self) -> bool {
        self.delivered == self.sent.len()
    }

    pub fn archive(&mut self, disk: &mut State) {
        self.archived.extend(disk.take(&self.location));
    }

    /// Checks that what `report` calls delivered is durable, and that it has not changed since.
    pub fn check(&mut self, report: &Report, disk: &State) {
        let stuck = report.stuck.iter().any(|stuck| *stuck.path == self.path);
        let through = if stuck { report.stored_through } else { report.checkpoint.position };
        let waiting = &self.sent[self.delivered..];
        let newly =
            waiting.iter().rposition(|sent| sent.position <= through && sent.fate == Fate::Kept);
        let newly = match waiting.iter().all(|sent| sent.position <= through) {
            true => waiting.len(),
            false => newly.map_or(0, |last| last + 1),
        };
        if newly > 0 {
            self.delivered += newly;
            let mut durable = [&self.archived, disk.durable(&self.location)].concat();
            let length = self.lengths(self.delivered, &durable).into_iter().min();
            durable.truncate(length.unwrap_or_else(|| self.fail("is not durable", &durable)));
            self.settled = durable;
        }
        let settled = self.settled.get(self.archived.len()..).unwrap_or_default();
        for bytes in [disk.cached(&self.location), disk.durable(&self.location)] {
            if !bytes.starts_with(settled) {
                self.fail("changed after delivery", bytes);
            }
        }
    }

    /// Checks that the file holds each line once and in order, and nothing else.
    pub fn check_whole(&self, disk: &State) {
        for bytes in [disk.cached(&self.location), disk.durable(&self.location)] {
            let bytes = [&self.archived, bytes].concat();
            if !self.lengths(self.sent.len(), &bytes).contains(&bytes.len()) {
                self.fail("is not what was sent", &bytes);
            }
        }
    }

    /// The length of every prefix of `bytes` that the first `count` lines can account for.
    fn lengths(&self, count: usize, bytes: &[u8]) -> Vec<usize> {
        let mut ends = vec![0];
        for sent in self.sent[..count].iter().filter(|sent| sent.fate != Fate::Refused) {
            let line = sent.line.as_bytes();
            let found = ends.iter().filter(|&&end| bytes[end..].starts_with(line));
            let mut next: Vec<_> = found.map(|end| end + line.len()).collect();
            if sent.fate == Fate::Either {
                next.extend(ends);
                next.sort_unstable();
                next.dedup();
            }
            ends = next;
        }
        ends
    }

    fn fail(&self, what: &str, bytes: &[u8]) -> ! {
        panic!("{} {what}: {:?}\nsent: {:?}", self.path, String::from_utf8_lossy(bytes), self.sent)
    }
}
