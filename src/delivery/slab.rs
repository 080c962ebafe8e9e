//! The memory of a round: many growing batches in one allocation that the next round reuses.

use bytes::Bytes;
use memmap2::{Advice, MmapMut};

/// Bounds the room that a batch can leave unused.
const MAX_CHUNK_BYTES: usize = 2048;
/// A chunk begins with the start and end of the one before.
const LINK_BYTES: usize = 8;

/// The address space to map. Only the pages that are written take memory.
const MAPPED_BYTES: usize = 192 << 20;

pub struct Slab {
    bytes: MmapMut,
    used: usize,
    touched: usize,
}

impl Default for Slab {
    fn default() -> Self {
        Self { bytes: map(0), used: 0, touched: 0 }
    }
}

fn map(bytes: usize) -> MmapMut {
    let map = MmapMut::map_anon(bytes).expect("the system has memory");
    // Thousands of batches grow at once, on more small pages than the TLB holds. Huge pages are
    // only a hint, so an error is ignored.
    let _ = map.advise(Advice::HugePage);
    map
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
        let room = needed * ((chain.size() / 2).min(MAX_CHUNK_BYTES) / needed).max(1);
        let (link, start) = (self.used, self.used + LINK_BYTES);
        self.used = start + room;
        if self.used > self.bytes.len() {
            let mut larger = map(MAPPED_BYTES.max(2 * self.used));
            larger[..link].copy_from_slice(&self.bytes[..link]);
            self.bytes = larger;
        }
        self.bytes[link..link + 4].copy_from_slice(&chain.start.to_ne_bytes());
        self.bytes[link + 4..start].copy_from_slice(&chain.end.to_ne_bytes());
        (chain.start, chain.end, chain.limit) = (start as u32, start as u32, self.used as u32);
    }

    pub fn gather(&self, chain: &Chain) -> Bytes {
        let word = |at: usize| u32::from_ne_bytes(*self.bytes[at..].first_chunk().expect("a link"));
        let (mut chunks, mut chunk) =
            (Vec::with_capacity(32), chain.start as usize..chain.end as usize);
        while chunk.start > 0 {
            let earlier = word(chunk.start - LINK_BYTES) as usize..word(chunk.start - 4) as usize;
            chunks.push(&self.bytes[std::mem::replace(&mut chunk, earlier)]);
        }
        chunks.reverse();
        chunks.concat().into()
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Forgets every chain. If the last round used under a quarter of the memory touched so far,
    /// that memory goes back to the system.
    pub fn reset(&mut self) {
        self.touched = self.touched.max(self.used);
        if self.used < self.touched / 4 {
            *self = Self::default();
        }
        self.used = 0;
    }
}
