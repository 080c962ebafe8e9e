//! Shard queues that run in a seeded order, on the runner's thread and by a clock of their own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, unbounded};
use fastrand::Rng;
use metergate::delivery::{Writers, shard_of};
use metergate::store::{Capacity, Local, Outcome, Store, StoreResult, Task};

use crate::disk::FakeDisk;

pub struct Queues {
    store: Arc<dyn Store>,
    disk: FakeDisk,
    rng: Rng,
    now: Instant,
    queues: Vec<VecDeque<Task>>,
    channel: (Sender<Vec<Outcome>>, Receiver<Vec<Outcome>>),
    /// The outcomes of finished tasks that the runner has not yet received.
    done: Vec<Outcome>,
    busy: BTreeSet<Arc<str>>,
    shards: BTreeMap<Arc<str>, usize>,
}

impl Queues {
    pub fn new(store: Arc<dyn Store>, disk: FakeDisk, mut rng: Rng) -> Self {
        let queues = (0..rng.usize(1..=5)).map(|_| VecDeque::new()).collect();
        let (done, busy, shards) = Default::default();
        let (now, channel) = (Instant::now(), unbounded());
        Self { store, disk, rng, now, queues, channel, done, busy, shards }
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            let (first, count) = (self.rng.usize(..self.queues.len()), self.queues.len());
            let next = (0..count).find_map(|step| self.queues[(first + step) % count].pop_front());
            let Some(task) = next else { return };
            self.store.start(vec![task], &self.channel.0);
            self.done.extend(self.channel.1.try_iter().flatten());
        }
    }
}

impl Writers for Queues {
    fn send(&mut self, tasks: Vec<Task>) {
        for task in tasks {
            assert!(self.busy.insert(task.path.clone()), "{} has two writers", task.path);
            let shard = shard_of(task.key_digest, self.queues.len());
            assert_eq!(*self.shards.entry(task.path.clone()).or_insert(shard), shard);
            self.queues[shard].push_back(task);
        }
        let steps = self.rng.usize(..3);
        self.run(steps);
    }

    fn receive(&mut self, wait: Duration) -> Vec<Outcome> {
        let state = self.disk.state();
        let (slow, hung) = (state.faults.slow, state.faults.hung.clone());
        drop(state);
        let steps = if slow { self.rng.usize(..3) } else { usize::MAX };
        self.run(steps);
        let ready = |outcome: &mut Outcome| {
            hung.as_deref() != Some(&outcome.path) && (!slow || self.rng.bool())
        };
        let outcomes: Vec<_> = self.done.extract_if(.., ready).collect();
        outcomes.iter().for_each(|outcome| assert!(self.busy.remove(&outcome.path)));
        self.now += if outcomes.is_empty() { wait } else { wait.min(Duration::from_millis(300)) };
        outcomes
    }

    fn now(&self) -> Instant {
        self.now
    }
}

/// The local store, with a window so small that a few files fill it.
pub struct Narrow(pub Local, pub usize);

impl Store for Narrow {
    fn start(&self, tasks: Vec<Task>, outcomes: &Sender<Vec<Outcome>>) {
        self.0.start(tasks, outcomes);
    }

    fn sync(&self) -> StoreResult<()> {
        self.0.sync()
    }

    fn get(&self, path: &str) -> StoreResult<Option<Bytes>> {
        self.0.get(path)
    }

    fn put(&self, path: &str, bytes: Bytes, replace: bool) -> StoreResult<()> {
        self.0.put(path, bytes, replace)
    }

    fn list(&self, dir: &str) -> StoreResult<Vec<String>> {
        self.0.list(dir)
    }

    fn rename(&self, from: &str, to: &str) -> StoreResult<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, path: &str) -> StoreResult<()> {
        self.0.remove(path)
    }

    fn capacity(&self) -> Capacity {
        Capacity { files: self.1, ..self.0.capacity() }
    }
}
