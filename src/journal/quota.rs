//! The size limit that all of a journal's logs and parked batches share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Who is asking for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Meter,
    /// A large body. Its sender can retry, so it is refused early to leave room for meters.
    Bulk,
}

pub struct Quota {
    limit: u64,
    used: AtomicU64,
}

impl Quota {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: AtomicU64::new(0) }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// How full a write of this class may leave the journal.
    pub fn ceiling(&self, class: Class) -> u64 {
        match class {
            Class::Meter => self.limit,
            Class::Bulk => self.limit / 10 * 9,
        }
    }

    pub fn has_room(&self, class: Class, bytes: u64) -> bool {
        let used = self.used();
        used + bytes <= self.ceiling(class)
            && (class == Class::Meter || used <= self.limit / 10 * 8)
    }

    pub fn add(&self, bytes: u64) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub fn release(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}
