//! `record --probes`, and the native half of the profilers.

mod allocations;
mod collections;
mod events;
mod loading;
mod names;
mod pattern;
mod profilers;
mod splice;
mod tap;

use std::sync::OnceLock;

use crate::native::{self, Method1, Method4, Module};
use crate::vm::api::Value;
use crate::vm::layout::Version;
use crate::vm::stats::Counter;
use crate::vm::{Vm, values};
use crate::wire::probes::ProbeSet;
use crate::{state, tend};
use pattern::Pattern;
use tap::Tap;

/// The probes that `heapreel record` asked for.
static ASKED: OnceLock<ProbeSet> = OnceLock::new();
/// The folder of heapreel's Ruby files. What they do is not the program's doing.
static HOME: OnceLock<Vec<u8>> = OnceLock::new();

pub fn define(module: Module) {
    module.method::<Method1>(c"ignore_folder", ignore_folder);
    module.method::<Method4>(c"add_probes", add_probes);
    profilers::define(module);
}

#[inline]
fn is_own(file: &[u8]) -> bool {
    HOME.get().is_some_and(|home| file.starts_with(home))
}

/// How many objects the process has made. From Ruby 3.4 on, the VM's count takes in those that a compaction moves.
fn allocated(vm: &Vm) -> u64 {
    let moves = vm.keys.stat_names.iter().position(|name| name == "total_moved_objects");
    let moves = moves.filter(|_| vm.version >= Version(3, 4, 0)).and_then(|index| vm.keys.stats().nth(index));
    vm.keys.counter(Counter::Allocated).saturating_sub(moves.unwrap_or(0))
}

/// `ignore_folder(path)`
extern "C" fn ignore_folder(_: Value, path: Value) -> Value {
    // SAFETY: an argument is a Ruby value.
    native::body(|| HOME.set(unsafe { values::binary(path) }?).ok().and(None))
}

/// `add_probes(camera, list, methods, max_size)`: puts probes into each reel that the camera records.
extern "C" fn add_probes(_: Value, camera: Value, list: Value, methods: Value, max_size: Value) -> Value {
    // SAFETY: a method may allocate and run Ruby code, and its arguments are Ruby values.
    native::body(|| unsafe {
        let asked = values::name(list)?.split(',').flat_map(|word| ProbeSet::named(word).iter()).collect();
        let methods = Pattern::new(&values::name(methods).unwrap_or_else(|| "*".into()));
        let (camera, max_size) = (values::to_number(camera)? as u32, values::to_number(max_size)?);
        ASKED.set(asked).ok()?;
        events::lane();
        let tap = Tap::new(camera, asked, methods, max_size, loading::watch(asked).err());
        state::with(|recorder| {
            recorder.sinks.push(Box::new(tap));
            Tap::of(recorder).map(|(tap, take)| tap.write(take))
        });
        tend::now();
        None
    })
}

/// Leaves the probes' hooks on while their camera records, and off otherwise.
///
/// # Safety
/// It may allocate through Ruby: not in a hook, and not while the recorder is locked.
pub unsafe fn switch_hooks() {
    if let Some(&asked) = ASKED.get() {
        let recording = state::with(|recorder| {
            let recording = Tap::of(recorder).is_some();
            recorder.sink::<Tap>().map(|tap| tap.set_recording(recording)).is_some() && recording
        });
        // SAFETY: the caller's promise.
        unsafe {
            events::switch_hooks(if recording == Some(true) { asked } else { ProbeSet::default() });
            loading::switch_hook();
        }
    }
}
