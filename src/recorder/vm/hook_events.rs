//! What the VM tells its hooks, and what each may ask in return.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Vm;
use super::access::{Jumps, SafePoint, Still};
use super::api::{self, Raw, TraceArg};
use super::object::Object;
use super::page_list::{Listed, Stamp};
use super::raw;
use super::value::Value;
use crate::wire::kinds::Type;
use crate::wire::probes::Lane;

/// The VM's bit for each event.
pub mod event {
    pub const CALL: u32 = 0x8;
    pub const RETURN: u32 = 0x10;
    pub const C_CALL: u32 = 0x20;
    pub const C_RETURN: u32 = 0x40;
    pub const RAISE: u32 = 0x80;
    pub const SCRIPT_COMPILED: u32 = 0x2000;
    pub const NEWOBJ: u32 = 0x10_0000;
    pub const FREEOBJ: u32 = 0x20_0000;
    pub const START: u32 = 0x40_0000;
    pub const END_MARK: u32 = 0x80_0000;
    pub const END_SWEEP: u32 = 0x100_0000;
    pub const ENTER: u32 = 0x200_0000;
    pub const EXIT: u32 = 0x400_0000;

    pub const GC: u32 = START | END_MARK | END_SWEEP | ENTER | EXIT;
    pub const CALLS: u32 = CALL | RETURN | C_CALL | C_RETURN;
    pub const CODE: u32 = CALLS | RAISE | SCRIPT_COMPILED;
}

/// One call of the GC hook.
pub struct GcHook<'a> {
    /// One of [`event::GC`].
    pub event: u32,
    pub still: Still<'a>,
    /// This is an ENTER while no cycle is under way. It becomes a pause only if a START follows.
    pub is_idle: bool,
}

impl GcHook<'_> {
    /// # Safety
    /// Only for the GC hook.
    pub(super) unsafe fn new(vm: &'static Vm, event: u32) -> Self {
        // SAFETY: nothing allocates through Ruby inside a collection.
        GcHook { event, still: unsafe { Still::new(vm) }, is_idle: event == event::ENTER && vm.stats.is_idle() }
    }

    /// For START, END_MARK, END_SWEEP and an idle ENTER.
    pub fn stamp(&self) -> Stamp {
        Stamp::now(self.still.vm, matches!(self.event, event::START | event::END_MARK))
    }

    /// Whether every START may list the pages. If not, the ENTER before it has to.
    pub fn can_always_list(&self) -> bool {
        self.still.vm.optional.each_objects_without_setup.is_some()
    }

    /// `None` where asking the VM for its pages would abort the process. It fires no hook.
    pub fn list_pages(&self) -> Option<Listed> {
        let vm = self.still.vm;
        let walk = match (vm.optional.each_objects_without_setup, self.event) {
            _ if self.is_idle => api::rb_objspace_each_objects,
            (_, event::ENTER | event::EXIT) => return None,
            (Some(without_setup), _) => without_setup,
            (None, event::START) if vm.stats.may_be_major() => return None,
            (None, _) => api::rb_objspace_each_objects,
        };
        // SAFETY: the walk with set-up is chosen only where it finds no cycle to finish.
        Some(unsafe { Listed::in_hook(walk, self.stamp()) })
    }
}

/// One call of the hook for [`event::CODE`].
pub struct CodeHook<'a>(pub(super) &'a TraceArg);

pub enum CodeEvent<'a> {
    /// A call or a return, by its event, with the method's owner and the String of its name.
    Method {
        event: u32,
        owner: Object<'a>,
        label: Object<'a>,
    },
    Raise(Option<Object<'a>>),
    /// `evaluated` tells whether the code came from a String.
    Compiled {
        path: &'a [u8],
        evaluated: bool,
    },
}

impl CodeHook<'_> {
    pub fn event(&self) -> u32 {
        api::rb_tracearg_event_flag(self.0)
    }

    /// What has happened, and where. `None` if the VM does not tell.
    #[inline]
    pub fn read<'a>(&self, safe_point: &'a mut SafePoint) -> Jumps<Option<(Still<'a>, Lane, CodeEvent<'a>)>> {
        let (event, lane) = (self.event(), safe_point.lane()?);
        // SAFETY: each function is asked only for the events that have its value, and so raises nothing.
        // `rb_sym2str` takes the VM's lock, and the String that it gives already exists and stays.
        let (first, second) = unsafe {
            let name = |symbol| if raw::is_truthy(symbol) { api::rb_sym2str(symbol) } else { symbol };
            match event {
                event::RAISE => (api::rb_tracearg_raised_exception(self.0), api::FALSE),
                event::SCRIPT_COMPILED => compiled(self.0).unwrap_or_default(),
                _ => (api::rb_tracearg_defined_class(self.0), name(api::rb_tracearg_method_id(self.0))),
            }
        };
        Ok(safe_point.still().and_then(|still| {
            // SAFETY: the event keeps both alive.
            let [first, second] = [first, second].map(|value| unsafe { Object::new(still, value) });
            let what = match event {
                event::RAISE => CodeEvent::Raise(first),
                event::SCRIPT_COMPILED => {
                    CodeEvent::Compiled { path: first?.name_bytes()?, evaluated: second.is_some() }
                }
                _ => CodeEvent::Method { event, owner: first?, label: second? },
            };
            Some((still, lane, what))
        }))
    }
}

/// The path of the code that has been compiled, and an object if it came from a String. Ruby exports a
/// function for this only from 4.0 on.
unsafe fn compiled(event: &TraceArg) -> Option<(Raw, Raw)> {
    const DATA_WORD: usize = 7;
    // SAFETY: the caller's promise that the event is SCRIPT_COMPILED. Its data is then an instruction
    // sequence, or an Array of the source and that sequence.
    unsafe {
        let data = *(std::ptr::from_ref(event).cast::<Raw>()).add(DATA_WORD);
        let evaluated = raw::type_of(data) == Type::ARRAY;
        let code = if evaluated { api::rb_ary_entry(data, 1) } else { data };
        let path = (raw::type_of(code) == Type::IMEMO).then(|| api::rb_profile_frame_path(code))?;
        Some((path, if evaluated { data } else { api::FALSE }))
    }
}

/// The address of the C struct that a Thread or Fiber wraps, which no compaction changes.
unsafe fn identity(object: Raw) -> u64 {
    // SAFETY: the caller's promise that this is an object.
    unsafe { raw::word(object, 4) as u64 }
}

impl SafePoint {
    /// The running thread and fiber.
    #[inline]
    pub fn lane(&mut self) -> Jumps<Lane> {
        /// The first call in a thread allocates its Fiber, and so can raise. This thread has made that call.
        static HAS_FIBER: AtomicU64 = AtomicU64::new(0);
        // SAFETY: Ruby may allocate here.
        let (thread, fiber) = unsafe { (identity(api::rb_thread_current()), || identity(api::rb_fiber_current())) };
        if HAS_FIBER.load(Relaxed) != thread {
            self.protect(fiber)?;
            HAS_FIBER.store(thread, Relaxed);
        }
        Ok(Lane { thread, fiber: fiber() })
    }
}

impl Still<'_> {
    /// The running thread, as in a [`Lane`].
    #[inline]
    pub fn thread(self) -> u64 {
        // SAFETY: the function only reads the running thread's object.
        unsafe { identity(api::rb_thread_current()) }
    }
}

/// The kinds of method that load code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loader {
    Require,
    RequireRelative,
    Load,
    Eval,
}

/// A call of a spliced method.
pub struct LoaderCall {
    /// Tells it from the other calls that are under way.
    pub id: u64,
    pub loader: Loader,
    /// The feature, the file or the code.
    pub argument: Value,
}
