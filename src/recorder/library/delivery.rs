//! Hands the queued cycles to `Heapreel.after_gc`'s blocks.
//!
//! No Ruby code runs in the postponed job itself. There it could not lock a Mutex or `require`, and a
//! Timeout, `Thread#raise` or `Thread#kill` aimed at the interrupted thread would be swallowed. So the
//! job starts a thread for one round of deliveries, and waits for it without handling interrupts. The
//! wait is bounded, since a block may want a lock that the interrupted thread holds.

use std::ffi::{CStr, CString, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::cycles::{Cycle, Cycles};
use super::{api, sink, with};
use crate::native::{Method0, Method1, Module, body};
use crate::state::{self, Sink};
use crate::vm::api::{FALSE, Value, rb_intern};
use crate::vm::{Vm, stats, values};
use crate::{collector, hooks, os, tend};

/// How long the interrupted thread waits for the round's thread to get its turn, and then to finish.
const PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(100)];

/// A key of Ractor-local storage that has a value only in the Ractor that the blocks belong to.
static HOME: OnceLock<usize> = OnceLock::new();

/// The round that has been started and not yet waited for. Its thread sends once as it begins, and
/// hangs up as it ends.
#[derive(Default)]
struct Awaited(Option<Receiver<()>>);

impl Sink for Awaited {
    fn forked(&mut self) -> bool {
        // The other end may have been in use by a thread that does not exist here.
        std::mem::forget(self.0.take());
        true
    }
}

pub fn define(module: Module) {
    module.method::<Method0>(c"subscribe", subscribe);
    module.method::<Method0>(c"unsubscribe", unsubscribe);
    module.method::<Method0>(c"settle_cycles", settle_cycles);
    module.method::<Method0>(c"undelivered", undelivered);
    module.method::<Method1>(c"next_cycle", next_cycle);
}

/// `subscribe`: queues the cycles from now on, and gives the number of the last before them.
extern "C" fn subscribe(_: Value) -> Value {
    // SAFETY: a method may allocate and run Ruby code.
    body(|| unsafe {
        let home = *HOME.get_or_init(|| api::rb_ractor_local_storage_value_newkey());
        api::rb_ractor_local_storage_value_set(home, values::integer(1));
        tend::also(errand);
        with(Cycles::subscribe)?;
        tend::now();
        Some(values::integer(stats::cycle()))
    })
}

extern "C" fn unsubscribe(_: Value) -> Value {
    body(|| {
        with(Cycles::unsubscribe);
        // SAFETY: a method may run Ruby code.
        unsafe { tend::now() };
        None
    })
}

/// `settle_cycles`: finishes the cycle under way, has all that is queued delivered, and gives `GC.count`.
extern "C" fn settle_cycles(_: Value) -> Value {
    body(|| {
        // SAFETY: a method may finish a collection.
        unsafe { collector::between_cycles(Vm::get()?, |recorder, _| sink::<Cycles>(recorder).settle()) };
        let last = stats::cycle();
        // Not through the postponed job, which does not run within a finalizer.
        errand();
        Some(values::integer(last))
    })
}

/// `undelivered`: the number of the oldest cycle that is queued or being delivered, or nil.
extern "C" fn undelivered(_: Value) -> Value {
    body(|| with(|cycles: &mut Cycles| cycles.undelivered())?.map(values::integer))
}

/// `next_cycle(class)`: an instance of that class, just the number of a hidden cycle, or nil.
extern "C" fn next_cycle(_: Value, class: Value) -> Value {
    body(|| match with(Cycles::next)?? {
        (number, None) => Some(values::integer(number)),
        // SAFETY: a method may allocate, and the caller passes a plain class.
        (number, Some(cycle)) => Some(unsafe { without_stress(|| instance(class, number, &cycle)) }),
    })
}

unsafe fn instance(class: Value, number: u64, cycle: &Cycle) -> Value {
    let numbers = [
        (c"@number", number),
        (c"@major", cycle.major.into()),
        (c"@started_ns", cycle.started_at),
        (c"@duration_ns", cycle.duration),
        (c"@pause_ns", cycle.pause),
        (c"@marked", cycle.marked.count),
        (c"@freed", cycle.freed.count),
        (c"@lineno", cycle.line.into()),
    ];
    let texts =
        [(c"@path", &cycle.path), (c"@marked_table", &cycle.marked.table), (c"@freed_table", &cycle.freed.table)];
    let reason = CString::new(cycle.reason.as_str()).unwrap_or_default();
    // SAFETY: the caller may allocate. Each value is stored before the next is made.
    unsafe {
        let object = api::rb_obj_alloc(class);
        let set = |name: &CStr, value| _ = api::rb_ivar_set(object, rb_intern(name.as_ptr()), value);
        numbers.into_iter().for_each(|(name, number)| set(name, values::integer(number)));
        texts.into_iter().for_each(|(name, text)| set(name, values::string(text)));
        set(c"@reason", api::rb_id2sym(rb_intern(reason.as_ptr())));
        object
    }
}

/// Keeps `work`'s few allocations from collecting, or under `GC.stress` each delivery would cause
/// several more. Within a cycle, which is not how stress collects, disabling would finish that cycle.
unsafe fn without_stress<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the caller may allocate, and `work` lets no other thread run.
    unsafe {
        let was_enabled = Vm::get().is_some_and(|vm| vm.keys.is_idle()) && api::rb_gc_disable() == FALSE;
        let result = work();
        if was_enabled {
            api::rb_gc_enable();
        }
        result
    }
}

/// The process that has started a round's thread which has not run yet, or 0; and when it did.
static STARTING: (AtomicU32, AtomicU64) = (AtomicU32::new(0), AtomicU64::new(0));

/// Starting a thread can collect, which asks for another round: without this, that could go on for ever
/// before any of them has run. A thread that is killed first never runs, so the wait is limited.
fn is_starting() -> bool {
    STARTING.0.load(Relaxed) == std::process::id()
        && os::now() - STARTING.1.load(Relaxed) < PATIENCE[0].as_nanos() as u64
}

/// Starts a round if one is wanted, and waits for it. Only at a safe point.
fn errand() {
    // SAFETY: the callers are the postponed job and a method.
    unsafe {
        if HOME.get().is_none_or(|&home| !values::is_truthy(api::rb_ractor_local_storage_value(home)))
            || hooks::is_shutting_down()
        {
            return;
        }
        if with(|cycles: &mut Cycles| cycles.is_own_round()) != Some(false) {
            return;
        }
        let started = (!is_starting() && with(Cycles::wants_round) == Some(true)).then(|| start_round());
        if let Some(round) = started.or_else(|| with(|awaited: &mut Awaited| awaited.0.take())?) {
            await_round(round);
        }
    }
}

/// If there is no thread to be had, the cycles stay queued until the next one ends.
unsafe fn start_round() -> Receiver<()> {
    let (sender, receiver) = mpsc::channel::<()>();
    let sender = Box::into_raw(Box::new(sender));
    // SAFETY: the caller may allocate. The sender is the new thread's, if there is one.
    unsafe {
        if !without_stress(|| values::spawn(run_round, sender as usize)) {
            drop(Box::from_raw(sender));
        } else {
            STARTING.1.store(os::now(), Relaxed);
            STARTING.0.store(std::process::id(), Relaxed);
        }
    }
    receiver
}

extern "C" fn run_round(sender: usize) -> Value {
    // SAFETY: `start_round` gave the box away.
    let sender = unsafe { Box::from_raw(sender as *mut Sender<()>) };
    STARTING.0.store(0, Relaxed);
    body(|| {
        let (module, _) = (Module::get()?, sender.send(()));
        with(Cycles::begin_round)?.then_some(())?;
        // Other threads can run, and collect, as the method returns; but not from here to the round's end.
        // SAFETY: this is a Ruby thread with nothing else to do.
        while unsafe { values::call(module, c"deliver", &[]) }.is_some()
            && with(|cycles: &mut Cycles| cycles.has_due()) == Some(true)
        {}
        with(Cycles::end_round).and(None)
    })
}

unsafe fn await_round(round: Receiver<()>) {
    extern "C" fn wait(round: *mut c_void) -> Value {
        // SAFETY: it points to the receiver below.
        let round = unsafe { &*round.cast::<Receiver<()>>() };
        let _ = PATIENCE.iter().try_for_each(|&patience| round.recv_timeout(patience));
        1
    }
    // SAFETY: the caller is at a safe point, where the VM may switch threads anyway.
    let waited = unsafe { api::rb_thread_call_without_gvl2(wait, (&raw const round).cast_mut().cast(), 0, 0) } != 0;
    // An interrupt came first, most likely the end of this thread's time slice. Up to Ruby 3.2 that gives
    // the round its turn, and a job that asked for itself would run again before it. Later Rubies handle
    // the interrupt first.
    if !waited && Vm::get().is_some_and(|vm| vm.optional.job_trigger.is_some()) {
        state::with(|recorder| sink::<Awaited>(recorder).0 = Some(round));
        tend::soon();
    }
}
