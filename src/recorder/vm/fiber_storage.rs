//! The names of `Fiber[]`, which Ruby tells only to the fiber itself. They are read from the VM's struct for a fiber.

use std::sync::OnceLock;

use super::access::{Jumps, Still};
use super::api::{self, Raw};
use super::frozen::FrozenHeap;
use super::locals::Named;
use super::object::Object;
use super::raw;
use super::value::Value;
use crate::os::peek::Peek;
use crate::wire::kinds::Type;

const WORD: usize = size_of::<usize>();
/// The word of a DATA object that points to its struct.
const STRUCT_WORD: usize = 4;
/// A fiber's struct contains its execution context, and this word of that points back to the struct.
const FIBER_WORD_OF_CONTEXT: usize = 5;
/// A thread's struct points to its running fiber's context within so many words.
const THREAD_WORDS: usize = 16;
/// A fiber's struct has its storage within so many words.
const FIBER_WORDS: usize = 32;

/// Words of a fiber's struct.
struct Places {
    itself: usize,
    storage: usize,
}

static PLACES: OnceLock<Places> = OnceLock::new();

/// Takes a new Fiber that has a storage; nil before Ruby 3.2. That is the one Hash in its struct.
pub fn learn(_: Still, fiber: Value) -> Option<()> {
    // SAFETY: it is a Ruby value, and is read only if it is in a slot.
    let fiber = unsafe { (raw::type_of(fiber.0) == Type::DATA).then(|| raw::word(fiber.0, STRUCT_WORD)) }?;
    let mut peek = Peek::default();
    let words = peek.words::<FIBER_WORDS>(fiber)?;
    let itself = words.iter().position(|&word| word == fiber)?;
    let is_hash = |[flags, class]: [usize; 2]| Type(flags as u8 & 31) == Type::HASH && class == api::rb_cHash;
    let storage = (itself..FIBER_WORDS).find(|&index| peek.words(words[index]).is_some_and(is_hash))?;
    PLACES.set(Places { itself, storage }).ok()
}

impl<'a> FrozenHeap<'a> {
    /// That of a Fiber; none for any other object.
    #[inline]
    pub fn fiber_storage(&self, object: Object) -> Jumps<Named<'a>> {
        let places = PLACES.get().filter(|_| self.data_type(object) == Some(c"fiber"));
        // SAFETY: a Fiber points to its struct once it has been initialized.
        let read = |places: &Places| unsafe {
            let fiber = (raw::word(object.raw, STRUCT_WORD) as *const [Raw; FIBER_WORDS]).as_ref()?;
            (fiber[places.itself] == fiber.as_ptr() as usize).then_some(fiber[places.storage])
        };
        places.and_then(read).map_or(Ok(Named::default()), |storage| self.entries(storage))
    }

    /// That of the fiber that a thread is running, which need not have an object. The kernel follows each pointer.
    pub fn running_fiber_storage(&self, thread: Object, peek: &mut Peek) -> Jumps<Named<'a>> {
        let read = |places: &Places| {
            // SAFETY: it is in a slot.
            let words = peek.words::<THREAD_WORDS>(unsafe { raw::word(thread.raw, STRUCT_WORD) })?;
            let fiber = words.into_iter().filter(|&word| word >> 16 != 0).find_map(|context| {
                let back = context.checked_add(FIBER_WORD_OF_CONTEXT * WORD)?;
                peek.word(back).filter(|fiber| fiber.wrapping_add(places.itself * WORD) == back)
            })?;
            peek.word(fiber + places.storage * WORD)
        };
        PLACES.get().and_then(read).map_or(Ok(Named::default()), |storage| self.entries(storage))
    }
}
