//! A vector and a hash map for whatever grows with the recorded program. Where those of `std` would
//! abort the process for lack of memory, these unwind: see `os::memory`.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::collections::hash_map::{Entry, ValuesMut};
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::ops::{Deref, DerefMut};

use super::memory;

#[derive(Debug, PartialEq)]
pub struct List<T>(Vec<T>);

impl<T> List<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        let mut list = List::default();
        list.reserve(capacity);
        list
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) {
        if self.0.try_reserve(more).is_err() {
            memory::unwind();
        }
        memory::check();
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.reserve(1);
        self.0.push(item);
    }

    /// For a callback that must not unwind. Tells whether there was memory for it. After one failure it
    /// asks for no more, since the callback may be called a million times.
    #[inline]
    pub fn try_push(&mut self, item: T) -> bool {
        !memory::has_failed() && self.0.try_reserve(1).map(|()| self.0.push(item)).is_ok()
    }

    /// Lets `fill` add at most `most` items.
    #[inline]
    pub fn fill_with(&mut self, most: usize, fill: impl FnOnce(&mut Vec<T>)) {
        self.reserve(most);
        fill(&mut self.0);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    pub fn remove(&mut self, index: usize) -> T {
        self.0.remove(index)
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T> From<List<T>> for Vec<T> {
    fn from(list: List<T>) -> Vec<T> {
        list.0
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> Extend<T> for List<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        let items = items.into_iter();
        self.reserve(items.size_hint().0);
        items.for_each(|item| self.push(item));
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = List::default();
        list.extend(items);
        list
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

type Map<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

pub struct Table<K, V>(Map<K, V>);

impl<K: Hash + Eq, V> Table<K, V> {
    #[inline]
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        if self.0.try_reserve(1).is_err() {
            memory::unwind();
        }
        memory::check();
        self.0.entry(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.entry(key).insert_entry(value);
    }

    #[inline]
    pub fn get_mut(&mut self, key: impl Borrow<K>) -> Option<&mut V> {
        self.0.get_mut(key.borrow())
    }

    /// Runs `change` on the key's value, which begins as the default. The key is cloned only if it is new.
    #[inline]
    pub fn update(&mut self, key: &K, change: impl FnOnce(&mut V))
    where
        K: Clone,
        V: Default,
    {
        match self.0.get_mut(key) {
            Some(value) => change(value),
            None => change(self.entry(key.clone()).or_default()),
        }
    }

    pub fn values_mut(&mut self) -> ValuesMut<'_, K, V> {
        self.0.values_mut()
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    pub fn retain(&mut self, keep: impl FnMut(&K, &mut V) -> bool) {
        self.0.retain(keep);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Table(Map::default())
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = Map<K, V>;

    #[inline]
    fn deref(&self) -> &Map<K, V> {
        &self.0
    }
}

impl<K, V> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = std::collections::hash_map::IntoIter<K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// 2⁶⁴ over the golden ratio: multiplying by it spreads a word's bits.
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hasher for addresses and other words, quick enough for a hook.
#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks::<8>();
        words.iter().for_each(|&word| self.write_u64(u64::from_ne_bytes(word)));
        rest.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(HASH_FACTOR).rotate_left(26);
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
