//! One thread's connections, and which of them to close when time, slots or memory run out.
//!
//! Invariants:
//! - Every open connection has one slot, which is freed on drop.
//! - The table's `held` is the sum of its slots' `held`.
//! - A connection whose request has fully arrived is not expired until it has been answered.
//!
//! A connection takes a slot when it is accepted. `wait` gives the peer a deadline, `extend` moves
//! it as the body arrives, and `stop_waiting` clears it once the request is complete. A slot
//! expires when its deadline passes, when the table needs its room or memory, or when it is idle at
//! a stop. `bound` then fails instead of waiting, which ends the connection.
//!
//! Deadlines are whole seconds, and one sweep checks them all each second. A timer for each request
//! would be a noticeable share of the request's cost.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use hyper::StatusCode;
use slab::Slab;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::http::Failure;

#[derive(Default)]
pub struct ConnectionTable {
    slots: RefCell<Slab<Rc<SlotState>>>,
    /// The table's clock in seconds, advanced by each sweep. It stops while there is no connection.
    now: Cell<u32>,
    /// `held` counts the bytes of small bodies that are still arriving, and `most_held` is its
    /// limit.
    held: Cell<usize>,
    most_held: usize,
    /// Counts the calls to `hold`, so that slots can be ordered by when their bytes last arrived.
    arrivals: Cell<u64>,
    opened: Notify,
    closed: Notify,
}

#[derive(Default)]
struct SlotState {
    /// The second at which the connection began waiting for its peer, and its deadline. It is
    /// `None` while the peer is waiting for the gateway's reply.
    waiting: Cell<Option<(u32, u32)>>,
    in_request: Cell<bool>,
    held: Cell<usize>,
    last_arrival: Cell<u64>,
    expired: Cell<bool>,
    waker: OnceCell<Waker>,
}

impl ConnectionTable {
    pub fn start(most_held: usize) -> Rc<Self> {
        let table = Rc::new(Self { most_held, ..Self::default() });
        tokio::task::spawn_local(table.clone().sweep());
        table
    }

    pub fn size(&self) -> usize {
        self.slots.borrow().len()
    }

    pub fn slot(self: &Rc<Self>) -> ConnectionSlot {
        let state = Rc::new(SlotState::default());
        let key = self.slots.borrow_mut().insert(state.clone());
        if self.size() == 1 {
            self.opened.notify_one();
        }
        ConnectionSlot { table: self.clone(), state, key }
    }

    /// Waits until there are fewer than `most` connections, closing those that have waited longest
    /// for their peer. A connection that has waited less than a full second is spared, because in a
    /// burst new connections can wait in the kernel's backlog.
    pub async fn make_room(&self, most: usize) {
        while self.size() >= most {
            let since =
                |state: &SlotState| Some(state.waiting.get()?.0).filter(|s| s + 1 < self.now.get());
            self.sorted(since).iter().take(most / 16 + 1).for_each(|state| self.expire(state));
            let _ = timeout(Duration::from_millis(100), self.closed.notified()).await;
        }
    }

    pub fn close_idle(&self) {
        self.expire_where(|state| !state.in_request.get());
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            if self.size() == 0 {
                self.opened.notified().await;
            }
            sleep(Duration::from_secs(1)).await;
            self.now.update(|now| now + 1);
            self.expire_where(|state| {
                state.waiting.get().is_some_and(|(_, until)| self.now.get() > until)
            });
        }
    }

    /// Returns the unexpired slots for which `key` gives a value, sorted by that value.
    fn sorted<K: Ord>(&self, key: impl Fn(&SlotState) -> Option<K>) -> Vec<Rc<SlotState>> {
        let slots = self.slots.borrow();
        let live = slots.iter().map(|(_, state)| state).filter(|state| !state.expired.get());
        let mut chosen: Vec<_> = live.filter(|state| key(state).is_some()).cloned().collect();
        chosen.sort_by_key(|state| key(state));
        chosen
    }

    fn expire_where(&self, due: impl Fn(&SlotState) -> bool) {
        self.slots
            .borrow()
            .iter()
            .filter(|(_, state)| due(state))
            .for_each(|(_, state)| self.expire(state));
    }

    fn expire(&self, state: &SlotState) {
        self.set_held(state, 0);
        state.expired.set(true);
        state.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    fn set_held(&self, state: &SlotState, bytes: usize) {
        self.held.update(|total| total + bytes - state.held.replace(bytes));
    }
}

/// A connection's entry in the table. It is freed on drop, even if serving the connection panics.
pub struct ConnectionSlot {
    table: Rc<ConnectionTable>,
    state: Rc<SlotState>,
    key: usize,
}

impl ConnectionSlot {
    /// Gives the peer `seconds` to finish its request if `in_request`, or else to begin the next
    /// one.
    pub fn wait(&self, seconds: u32, in_request: bool) {
        let now = self.table.now.get();
        self.state.waiting.set(Some((now, now.saturating_add(seconds))));
        self.state.in_request.set(in_request);
        self.state.expired.set(false);
        self.table.set_held(&self.state, 0);
    }

    /// Moves the deadline `seconds` later, because the request is making progress.
    pub fn extend(&self, seconds: u32) {
        let later = |(_, until): (u32, u32)| (self.table.now.get(), until.saturating_add(seconds));
        self.state.waiting.update(|waiting| waiting.map(later));
    }

    /// Clears the deadline, because the request is complete and the peer now waits for the gateway.
    pub fn stop_waiting(&self) {
        self.wait(0, true);
        self.state.waiting.set(None);
    }

    /// Records how many bytes of an unfinished body this connection holds. Past the table's limit,
    /// the connections that have stalled longest are expired, so an active sender never waits for
    /// memory.
    pub fn hold(&self, bytes: usize) {
        let table = &self.table;
        table.set_held(&self.state, bytes);
        table.arrivals.update(|count| count + 1);
        self.state.last_arrival.set(table.arrivals.get());
        if table.held.get() > table.most_held {
            let holders =
                table.sorted(|state| (state.held.get() > 0).then(|| state.last_arrival.get()));
            let over_limit = |_: &&Rc<SlotState>| table.held.get() > table.most_held / 16 * 15;
            holders.iter().take_while(over_limit).for_each(|state| table.expire(state));
        }
    }

    /// Awaits `future`, or fails once the slot has expired. `future` is polled before the expiry is
    /// checked, so data that has already arrived is still served.
    pub async fn bound<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending if self.state.expired.get() => Poll::Ready(Err(Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request came too slowly",
            ))),
            Poll::Pending => {
                self.state.waker.get_or_init(|| context.waker().clone());
                Poll::Pending
            }
        })
        .await
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.table.set_held(&self.state, 0);
        self.table.slots.borrow_mut().remove(self.key);
        self.table.closed.notify_waiters();
    }
}
