//! A list for large, short-lived work, in memory that goes straight back to the system.
//!
//! A block of `malloc` would stay resident once it is freed, or make glibc raise its threshold for `mmap`. Either would
//! change the memory that is being measured.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::headroom::headroom;
use super::{c, memory};

/// A multiple of every system's page size.
const FIRST_BYTES: usize = 64 << 10;
/// From this size on, a list grows only into memory that the process has to spare: under a cgroup's limit `mmap`
/// succeeds, and the process is killed as it fills the pages. It rejects reading `/proc` for an ordinary list.
const CHECKED_BYTES: usize = 1 << 20;

pub struct MappedList<T: Copy> {
    items: NonNull<T>,
    length: usize,
    /// Of the mapping; 0 if there is none yet.
    bytes: usize,
}

impl<T: Copy> MappedList<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        self.try_push(item);
        memory::check();
    }

    /// For a callback that must not unwind. If there is no memory for the item, the next `memory::check` unwinds.
    #[inline]
    pub fn try_push(&mut self, item: T) {
        if (self.length + 1) * size_of::<T>() <= self.bytes || self.grow() {
            // SAFETY: the mapping has room for it.
            unsafe { self.items.add(self.length).write(item) };
            self.length += 1;
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.last().copied().inspect(|_| self.length -= 1)
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let bytes = FIRST_BYTES.max(2 * self.bytes);
        if memory::has_failed() || bytes >= CHECKED_BYTES && headroom() < bytes as u64 {
            memory::note_failure();
            return false;
        }
        // SAFETY: it asks for new memory, wherever the system has some.
        let mapped = unsafe { c::mmap(0, bytes, c::PROT_READ | c::PROT_WRITE, c::MAP_PRIVATE_ANONYMOUS, -1, 0) };
        let Some(items) = NonNull::new(mapped.cast::<T>()).filter(|_| mapped as isize != -1) else {
            memory::note_failure();
            return false;
        };
        // SAFETY: the new mapping is larger, and apart from the old.
        unsafe { items.copy_from_nonoverlapping(self.items, self.length) };
        *self = MappedList { items, length: self.length, bytes };
        true
    }
}

impl<T: Copy> Default for MappedList<T> {
    fn default() -> Self {
        MappedList { items: NonNull::dangling(), length: 0, bytes: 0 }
    }
}

impl<T: Copy> Deref for MappedList<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: so many items have been written.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr(), self.length) }
    }
}

impl<T: Copy> DerefMut for MappedList<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: so many items have been written.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_ptr(), self.length) }
    }
}

impl<T: Copy> Drop for MappedList<T> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: it is this list's own mapping.
            unsafe { c::munmap(self.items.as_ptr().cast(), self.bytes) };
        }
    }
}
