//! One thread's view of the streams. A request keeps the view that it began with, so a reload does
//! not change how a body in flight is read.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::influx;
use crate::intake::{Committer, LiveStreams, Stream};

#[derive(Default)]
pub struct Routing {
    pub streams: Arc<[Stream]>,
    /// There is one committer for each root that has had a stream, indexed by `Stream::root_index`.
    committers: Vec<Option<Rc<Committer>>>,
    generation: u64,
}

impl Routing {
    /// The index of the stream that has `path`, and the id in `path`, if any.
    #[inline]
    pub fn find<'a>(&self, path: &'a str) -> Option<(usize, Option<&'a str>)> {
        let mut streams = self.streams.iter().enumerate();
        let own = streams.find_map(|(index, stream)| Some((index, stream.route.matches(path)?)));
        own.or_else(|| influx::find_alias(&self.streams, path))
    }

    #[inline]
    pub fn committer(&self, stream: &Stream) -> &Committer {
        self.committers[stream.root_index].as_ref().expect("one for each stream's root")
    }
}

/// Follows reloads at the cost of one atomic load for each request.
pub struct RoutingCache {
    live: Arc<LiveStreams>,
    wait_for_sync: bool,
    current: RefCell<Rc<Routing>>,
}

impl RoutingCache {
    pub fn new(live: Arc<LiveStreams>, wait_for_sync: bool) -> Self {
        Self { live, wait_for_sync, current: RefCell::default() }
    }

    #[inline]
    pub fn get(&self) -> Rc<Routing> {
        let generation = self.live.generation();
        if self.current.borrow().generation != generation {
            self.refresh(generation);
        }
        self.current.borrow().clone()
    }

    #[cold]
    fn refresh(&self, generation: u64) {
        let (streams, mut committers) = (self.live.get(), self.current.borrow().committers.clone());
        for stream in &*streams {
            committers.resize(committers.len().max(stream.root_index + 1), None);
            committers[stream.root_index]
                .get_or_insert_with(|| Committer::start(stream.log.clone(), self.wait_for_sync));
        }
        self.current.replace(Rc::new(Routing { streams, committers, generation }));
    }
}
