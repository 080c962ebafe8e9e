//! The memory of a round: many growing batches in one allocation that the next round reuses.

use bytes::Bytes;

/// Bounds the room that a batch can leave unused.
const MAX_CHUNK_BYTES: usize = 1024;
/// A chunk begins with the start and end of the one before.
const LINK_BYTES: usize = 8;

#[derive(Default)]
pub struct Slab {
    bytes: Vec<u8>,
    used: usize,
}

/// One batch: its newest chunk, which links to the older ones.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    start: u32,
    end: u32,
    limit: u32,
    len: u32,
}

impl Chain {
    pub fn size(&self) -> usize {
        self.len as usize
    }
}

impl Slab {
    #[inline]
    pub fn append(&mut self, chain: &mut Chain, bytes: &[u8]) {
        if ((chain.limit - chain.end) as usize) < bytes.len() {
            self.grow(chain, bytes.len());
        }
        self.bytes[chain.end as usize..][..bytes.len()].copy_from_slice(bytes);
        chain.end += bytes.len() as u32;
        chain.len += bytes.len() as u32;
    }

    fn grow(&mut self, chain: &mut Chain, needed: usize) {
        // A source's lines are mostly of one length, so a whole number of them wastes least.
        let room = needed * (chain.size().min(MAX_CHUNK_BYTES) / needed).max(1);
        let (link, start) = (self.used, self.used + LINK_BYTES);
        self.used = start + room;
        self.bytes.resize(self.bytes.len().max(self.used), 0);
        self.bytes[link..link + 4].copy_from_slice(&chain.start.to_ne_bytes());
        self.bytes[link + 4..start].copy_from_slice(&chain.end.to_ne_bytes());
        (chain.start, chain.end, chain.limit) = (start as u32, start as u32, self.used as u32);
    }

    pub fn gather(&self, chain: &Chain) -> Bytes {
        let mut batch = vec![0; chain.size()];
        let (mut start, mut end, mut left) =
            (chain.start as usize, chain.end as usize, batch.len());
        let word = |at: usize| u32::from_ne_bytes(*self.bytes[at..].first_chunk().expect("a link"));
        while left > 0 {
            batch[left - (end - start)..left].copy_from_slice(&self.bytes[start..end]);
            left -= end - start;
            (start, end) = (word(start - LINK_BYTES) as usize, word(start - 4) as usize);
        }
        batch.into()
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Forgets every chain, and returns to the system what the last round was far from needing.
    pub fn reset(&mut self) {
        if self.used < self.bytes.len() / 4 {
            self.bytes.truncate(self.used);
            self.bytes.shrink_to_fit();
        }
        self.used = 0;
    }
}
