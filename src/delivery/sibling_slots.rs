//! Finds a journal entry's batch from its key alone.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

/// A hash key made of a family's number and a key of `N` to `2 * N` bytes. A family is a set of paths
/// that differ only in their key. The key's length and its two ends identify it exactly.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ShortKey<const N: usize>([[u8; N]; 2], u32);

impl<const N: usize> ShortKey<N> {
    #[inline]
    fn new(family: u32, key: &[u8]) -> Option<Self> {
        let ends = [*key.first_chunk()?, *key.last_chunk()?];
        (key.len() <= 2 * N).then_some(Self(ends, family.checked_mul(128)? + key.len() as u32))
    }
}

impl<const N: usize> Hash for ShortKey<N> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.1);
        self.0
            .as_flattened()
            .as_chunks()
            .0
            .iter()
            .for_each(|word| state.write_u64(u64::from_ne_bytes(*word)));
    }
}

/// The slots of keys of one size, in the order in which the keys first came.
#[derive(Default)]
struct SlotsInOrder<const N: usize> {
    slots: Vec<(ShortKey<N>, u32)>,
    places: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// The place after the one that was found last.
    next: usize,
}

impl<const N: usize> SlotsInOrder<N> {
    /// A record's values, and a collector's meters, tend to come in the same order every time. Trying
    /// the next place first saves them a cache miss.
    #[inline]
    fn get(&mut self, family: u32, key: &[u8]) -> Option<u32> {
        let key = ShortKey::new(family, key)?;
        let is_at = |place: usize| self.slots.get(place).is_some_and(|(known, _)| *known == key);
        let place = match is_at(self.next) {
            true => self.next,
            false => *self.places.find(self.hasher.hash_one(key), |&place| is_at(place as usize))?
                as usize,
        };
        self.next = place + 1;
        Some(self.slots[place].1)
    }

    fn insert(&mut self, family: u32, key: &[u8], slot: u32) {
        let Some(key) = ShortKey::new(family, key) else { return };
        let place = self.slots.len() as u32;
        self.slots.push((key, slot));
        let hash = |&place: &u32| self.hasher.hash_one(self.slots[place as usize].0);
        self.places.insert_unique(hash(&place), place, hash);
    }
}

/// A cache that finds most files without building their path. Short keys have tables of their own,
/// whose smaller entries stay in the CPU's cache.
#[derive(Default)]
pub struct SiblingSlots(SlotsInOrder<4>, SlotsInOrder<8>, SlotsInOrder<16>);

impl SiblingSlots {
    #[inline]
    pub fn get(&mut self, family: u32, key: &[u8]) -> Option<u32> {
        match key.len() {
            ..=8 => self.0.get(family, key),
            9..=16 => self.1.get(family, key),
            _ => self.2.get(family, key),
        }
    }

    /// `key` is one that [`Self::get`] has not found.
    pub fn insert(&mut self, family: u32, key: &[u8], slot: u32) {
        match key.len() {
            ..=8 => self.0.insert(family, key, slot),
            9..=16 => self.1.insert(family, key, slot),
            _ => self.2.insert(family, key, slot),
        }
    }
}
