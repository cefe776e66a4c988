//! The finalizers' table, which from Ruby 3.4 on is the collector's own and no longer listed among the roots.

use std::ffi::{c_int, c_void};

use super::access::Jumps;
use super::api;
use super::frozen::FrozenHeap;
use super::page;
use crate::os::mapped_list::MappedList;
use crate::os::peek::Peek;
use crate::wire::kinds::Type;

/// The word of a `struct heap_page` that points to its heap, which is a part of the collector's struct.
const HEAP_WORD: usize = 2;
/// The table is the first with numbers as keys after the heaps, within so many words.
const MOST_WORDS: usize = 512;
/// The word of an `st_table` that tells how it compares keys.
const KEY_TYPE_WORD: usize = 1;
const WORD: usize = size_of::<usize>();

impl FrozenHeap<'_> {
    /// The Array of finalizers of each object that has any. None if [`FrozenHeap::roots`] has them, and `None` if the
    /// table is not where it should be.
    pub fn unlisted_finalizers(&self) -> Jumps<Option<MappedList<u64>>> {
        extern "C" fn visit(_: usize, finalizers: usize, list: usize) -> c_int {
            // SAFETY: it is the list below.
            unsafe { &mut *(list as *mut MappedList<u64>) }.try_push(finalizers as u64);
            0
        }
        let mut list = MappedList::default();
        if self.still.vm.version.lists_finalizers() {
            return Ok(Some(list));
        }
        let Some(table) = self.finalizer_table()? else { return Ok(None) };
        // SAFETY: it is an `st_table`, and the visitor leaves it as it is.
        self.protect(|| unsafe { api::rb_st_foreach(table as *mut c_void, visit, &raw mut list as usize) })?;
        let is_hidden_array =
            |&value: &u64| self.object(value).is_some_and(|it| it.ty() == Type::ARRAY && !it.is_visible());
        Ok(list.iter().all(is_hidden_array).then_some(list))
    }

    /// Every pointer is followed by the kernel, so a wrong one is no crash.
    fn finalizer_table(&self) -> Jumps<Option<usize>> {
        let vm = self.still.vm;
        // SAFETY: Ruby may allocate here, and the struct is that of Ruby's public header.
        let numbers = self.protect(|| unsafe {
            let table = api::rb_st_init_numtable();
            (table.cast::<usize>().add(KEY_TYPE_WORD).read(), api::rb_st_free_table(table)).0
        })?;
        let mut peek = Peek::default();
        // SAFETY: the canary is rooted and pinned, so its page is mapped.
        let heap = peek.word(unsafe { page::meta_of(&vm.layout, vm.canary) } + HEAP_WORD * WORD);
        Ok(heap.and_then(|heap| {
            (0..MOST_WORDS).find_map(|index| {
                let table = peek.word(heap.checked_add(index * WORD)?).filter(|&word| word >> 16 != 0)?;
                (peek.word(table.checked_add(KEY_TYPE_WORD * WORD)?) == Some(numbers)).then_some(table)
            })
        }))
    }
}
