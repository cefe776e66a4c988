//! Tells when the VM calls the C library's `exec` functions. Ruby has no hook for that, and a wrapper written in Ruby
//! would show in backtraces.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::imports::imports;
use super::loader::{self, LoadedObject};
use super::patches;

/// Linux passes the arguments of a variadic function as it does any others, and the VM gives at most six.
type StandIn = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> c_int;

const FUNCTIONS: [(&CStr, StandIn); 4] =
    [(c"execv", stand_in::<0>), (c"execve", stand_in::<1>), (c"execl", stand_in::<2>), (c"execle", stand_in::<3>)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exec {
    Begins,
    Failed,
}

struct Watch {
    /// The addresses of [`FUNCTIONS`].
    reals: [usize; FUNCTIONS.len()],
    tell: fn(Exec),
}

static WATCH: OnceLock<Watch> = OnceLock::new();
static IS_PATCHED: AtomicBool = AtomicBool::new(false);
/// The process that wants to be told, or 0. The child of a `vfork` shares this memory, and must touch none of it.
static WATCHED: AtomicU32 = AtomicU32::new(0);

/// Has `tell` called around each `exec` that `vm` makes in this process, or ends that. `vm` is never unloaded.
pub fn watch(vm: &'static LoadedObject, is_on: bool, tell: fn(Exec)) {
    WATCHED.store(if is_on { std::process::id() } else { 0 }, Relaxed);
    if IS_PATCHED.load(Relaxed) == is_on {
        return;
    }
    // SAFETY: an address is asked for as a number.
    let find = || FUNCTIONS.map(|(name, _)| unsafe { loader::symbol(name) }.unwrap_or(0));
    let reals = WATCH.get_or_init(|| Watch { reals: find(), tell }).reals;
    patches::alone(|| {
        // SAFETY: the object that runs this process's Ruby stays loaded.
        for import in unsafe { imports(vm) } {
            let index = FUNCTIONS.iter().position(|(name, _)| *name == import.name);
            let Some(index) = index.filter(|&index| reals[index] != 0) else { continue };
            let (real, stand_in) = (reals[index], FUNCTIONS[index].1 as usize);
            if is_on {
                import.redirect(if import.is_unbound() { import.address() } else { real }, stand_in);
            } else {
                import.redirect(stand_in, real);
            }
        }
        IS_PATCHED.store(is_on, Relaxed);
    });
}

extern "C" fn stand_in<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    h: usize,
) -> c_int {
    let Some(Watch { reals, tell }) = WATCH.get() else { return -1 };
    let is_watched = WATCHED.load(Relaxed) == std::process::id();
    if is_watched {
        tell(Exec::Begins);
    }
    // SAFETY: it is the function that the VM meant to call, and it ignores the arguments that it does not take.
    let result = unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(usize, ...) -> c_int>(reals[INDEX])(a, b, c, d, e, f, g, h)
    };
    if is_watched {
        tell(Exec::Failed);
    }
    result
}
