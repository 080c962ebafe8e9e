//! One thread's connections, and which of them must go when time, seats or memory run out.
//!
//! Deadlines are whole seconds in a cell, which a sweep looks at. A timer for each request would
//! cost a noticeable share of the request.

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
pub struct Crowd {
    places: RefCell<Slab<Rc<Place>>>,
    /// Seconds, as of the last sweep. It stands still while there is no connection.
    now: Cell<u32>,
    /// The bytes of unfinished small bodies, and their limit.
    held: Cell<usize>,
    most_held: usize,
    /// Counts the arrivals of such bytes.
    arrivals: Cell<u64>,
    opened: Notify,
    closed: Notify,
}

#[derive(Default)]
struct Place {
    /// Since which second it has waited for its peer, and until which it may. `None` while it is
    /// the peer that waits.
    waiting: Cell<Option<(u32, u32)>>,
    in_request: Cell<bool>,
    held: Cell<usize>,
    last_arrival: Cell<u64>,
    expired: Cell<bool>,
    waker: OnceCell<Waker>,
}

impl Crowd {
    pub fn start(most_held: usize) -> Rc<Self> {
        let crowd = Rc::new(Self { most_held, ..Self::default() });
        tokio::task::spawn_local(crowd.clone().sweep());
        crowd
    }

    pub fn size(&self) -> usize {
        self.places.borrow().len()
    }

    pub fn seat(self: &Rc<Self>) -> Seat {
        let place = Rc::new(Place::default());
        let key = self.places.borrow_mut().insert(place.clone());
        if self.size() == 1 {
            self.opened.notify_one();
        }
        Seat { crowd: self.clone(), place, key }
    }

    /// Waits until there are fewer than `most` connections, ending those that have waited longest.
    /// One that has not had a full second is spared: in a burst, newcomers can wait in the kernel.
    pub async fn make_room(&self, most: usize) {
        while self.size() >= most {
            let since =
                |place: &Place| Some(place.waiting.get()?.0).filter(|s| s + 1 < self.now.get());
            self.sorted(since).iter().take(most / 16 + 1).for_each(|place| self.expire(place));
            let _ = timeout(Duration::from_millis(100), self.closed.notified()).await;
        }
    }

    pub fn close_idle(&self) {
        self.expire_where(|place| !place.in_request.get());
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            if self.size() == 0 {
                self.opened.notified().await;
            }
            sleep(Duration::from_secs(1)).await;
            self.now.update(|now| now + 1);
            self.expire_where(|place| {
                place.waiting.get().is_some_and(|(_, until)| self.now.get() > until)
            });
        }
    }

    /// The live places that have a `key`, in its order.
    fn sorted<K: Ord>(&self, key: impl Fn(&Place) -> Option<K>) -> Vec<Rc<Place>> {
        let places = self.places.borrow();
        let live = places.iter().map(|(_, place)| place).filter(|place| !place.expired.get());
        let mut chosen: Vec<_> = live.filter(|place| key(place).is_some()).cloned().collect();
        chosen.sort_by_key(|place| key(place));
        chosen
    }

    fn expire_where(&self, due: impl Fn(&Place) -> bool) {
        self.places
            .borrow()
            .iter()
            .filter(|(_, place)| due(place))
            .for_each(|(_, place)| self.expire(place));
    }

    fn expire(&self, place: &Place) {
        self.set_held(place, 0);
        place.expired.set(true);
        place.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    fn set_held(&self, place: &Place, bytes: usize) {
        self.held.update(|total| total + bytes - place.held.replace(bytes));
    }
}

/// A connection's place in its crowd, given up even if serving it panics.
pub struct Seat {
    crowd: Rc<Crowd>,
    place: Rc<Place>,
    key: usize,
}

impl Seat {
    /// Gives the peer so long, for a request that has begun or for the next one.
    pub fn wait(&self, seconds: u32, in_request: bool) {
        let now = self.crowd.now.get();
        self.place.waiting.set(Some((now, now.saturating_add(seconds))));
        self.place.in_request.set(in_request);
        self.place.expired.set(false);
        self.crowd.set_held(&self.place, 0);
    }

    /// The peer is getting on, and has earned more time.
    pub fn extend(&self, seconds: u32) {
        let later = |(_, until): (u32, u32)| (self.crowd.now.get(), until.saturating_add(seconds));
        self.place.waiting.update(|waiting| waiting.map(later));
    }

    /// The request is whole, so it is we who are being waited for.
    pub fn stop_waiting(&self) {
        self.wait(0, true);
        self.place.waiting.set(None);
    }

    /// Notes how much of an unfinished body it holds. Past the crowd's limit, the bodies that have
    /// stalled longest are ended, so a sender that keeps sending never waits for memory.
    pub fn hold(&self, bytes: usize) {
        let crowd = &self.crowd;
        crowd.set_held(&self.place, bytes);
        crowd.arrivals.update(|count| count + 1);
        self.place.last_arrival.set(crowd.arrivals.get());
        if crowd.held.get() > crowd.most_held {
            let holders =
                crowd.sorted(|place| (place.held.get() > 0).then(|| place.last_arrival.get()));
            let crowded = |_: &&Rc<Place>| crowd.held.get() > crowd.most_held / 16 * 15;
            holders.iter().take_while(crowded).for_each(|place| crowd.expire(place));
        }
    }

    /// Awaits `future` until the seat expires. It is polled first, so what has arrived is served.
    pub async fn bound<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending if self.place.expired.get() => Poll::Ready(Err(Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request came too slowly",
            ))),
            Poll::Pending => {
                self.place.waker.get_or_init(|| context.waker().clone());
                Poll::Pending
            }
        })
        .await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.crowd.set_held(&self.place, 0);
        self.crowd.places.borrow_mut().remove(self.key);
        self.crowd.closed.notify_waiters();
    }
}
