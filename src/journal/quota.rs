//! The journal's size limit, and each log's share of it.
//!
//! With several roots, half of the limit is divided among them, and the other half goes to whichever
//! needs it. So a root that is down cannot take the room of one that works.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// Bulk writes are refused once a log is this many percent full, and may not fill it past the next.
const BULK_ADMITTED_PERCENT: u64 = 80;
const BULK_CEILING_PERCENT: u64 = 90;

/// Who is asking for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Meter,
    /// A large body. Its sender can retry, so it is refused early to leave room for meters.
    Bulk,
}

/// The room of a whole journal.
pub struct QuotaPool {
    limit: u64,
    /// The sum of all logs' shares.
    shares: AtomicU64,
    /// The sum, over all logs, of what each uses or else its share, whichever is more.
    committed: AtomicU64,
    used: AtomicU64,
}

impl QuotaPool {
    pub fn new(limit: u64) -> Arc<Self> {
        let (shares, committed, used) = Default::default();
        Arc::new(Self { limit, shares, committed, used })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The quota of one of `roots` logs that take frames; or, with 0, of a log that only drains.
    pub fn quota(self: &Arc<Self>, roots: usize) -> Arc<Quota> {
        let (share, used, accounting) = Default::default();
        let quota = Quota { pool: self.clone(), share, used, accounting };
        quota.share_among(roots);
        Arc::new(quota)
    }
}

/// The room of one log and its parked lines.
pub struct Quota {
    pool: Arc<QuotaPool>,
    share: AtomicU64,
    used: AtomicU64,
    /// Held while `share` or `used` changes, because the pool's sums depend on both.
    accounting: Mutex<()>,
}

impl Quota {
    /// Gives this log the share of one of `roots` logs that take frames.
    pub fn share_among(&self, roots: usize) {
        let _accounting = self.accounting.lock();
        let (pool, used) = (&self.pool, self.used());
        let share = pool.limit.checked_div(2 * roots as u64).unwrap_or(0);
        let before = self.share.swap(share, Relaxed);
        pool.shares.fetch_add(share.wrapping_sub(before), Relaxed);
        pool.committed.fetch_add(used.max(share).wrapping_sub(used.max(before)), Relaxed);
    }

    fn share(&self) -> u64 {
        self.share.load(Relaxed)
    }

    pub fn journal_limit(&self) -> u64 {
        self.pool.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// How large this log may grow while the others stay as they are. It always has its share, even
    /// if an earlier config's root has filled the journal.
    pub fn capacity(&self) -> u64 {
        let others =
            self.pool.committed.load(Relaxed).saturating_sub(self.used().max(self.share()));
        self.pool.limit.saturating_sub(others).max(self.share())
    }

    /// The largest bulk write that an empty journal would take.
    pub fn largest_bulk(&self) -> u64 {
        let others = self.pool.shares.load(Relaxed).saturating_sub(self.share());
        (self.pool.limit - others) * BULK_CEILING_PERCENT / 100
    }

    pub fn has_room(&self, class: Class, bytes: u64) -> bool {
        Self::fits(class, self.used(), bytes, self.capacity())
    }

    fn fits(class: Class, used: u64, bytes: u64, capacity: u64) -> bool {
        match class {
            Class::Meter => used + bytes <= capacity,
            Class::Bulk => {
                used <= capacity * BULK_ADMITTED_PERCENT / 100
                    && used + bytes <= capacity * BULK_CEILING_PERCENT / 100
            }
        }
    }

    /// Takes room for a write, if there is any.
    pub fn try_add(&self, class: Class, bytes: u64) -> bool {
        let (_accounting, capacity) = (self.accounting.lock(), self.capacity());
        let grow = |used| Self::fits(class, used, bytes, capacity).then_some(used + bytes);
        self.used
            .fetch_update(Relaxed, Relaxed, grow)
            .map(|before| self.account(before, before + bytes))
            .is_ok()
    }

    pub fn add(&self, bytes: u64) {
        let _accounting = self.accounting.lock();
        let before = self.used.fetch_add(bytes, Relaxed);
        self.account(before, before + bytes);
    }

    pub fn release(&self, bytes: u64) {
        let _accounting = self.accounting.lock();
        let before = self.used.fetch_sub(bytes, Relaxed);
        self.account(before, before - bytes);
    }

    /// Atomic addition wraps around, so a wrapped difference subtracts.
    fn account(&self, before: u64, after: u64) {
        self.pool.used.fetch_add(after.wrapping_sub(before), Relaxed);
        self.pool
            .committed
            .fetch_add(after.max(self.share()).wrapping_sub(before.max(self.share())), Relaxed);
    }
}
