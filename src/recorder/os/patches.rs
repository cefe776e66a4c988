//! Puts the stand-ins for `malloc` into the loaded objects, and takes them out again.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::allocator::{Allocator, allocator};
use super::imports::imports;
use super::loader::{self, LoadedObject, Pin};
use super::stand_ins;

/// The unwinder and the loader may allocate while they hold a lock that taking a sample needs. They free only what
/// they have allocated, so they are left alone.
const LEFT_ALONE: [&[u8]; 3] = [b"libgcc_s.", b"ld-linux", b"ld-musl"];

/// The bases of the objects that are patched, and how many objects had been unloaded by then.
static PATCHED: Mutex<(Vec<usize>, u64)> = Mutex::new((Vec::new(), 0));
/// How many objects had been loaded when all were last patched.
static LOADS: AtomicU64 = AtomicU64::new(0);

pub fn has_new_objects() -> bool {
    loader::load_counts().is_some_and(|counts| counts.loads != LOADS.load(Relaxed))
}

/// Patches the objects that are not yet, or takes all patches out. It does nothing while another thread is at it.
pub fn set(is_on: bool) {
    let (Ok(mut guard), Some(counts)) = (PATCHED.try_lock(), loader::load_counts()) else { return };
    let (patched, unloads) = &mut *guard;
    if std::mem::replace(unloads, counts.unloads) != counts.unloads || !is_on {
        patched.clear();
    }
    let is_due = |object: &LoadedObject| {
        let is_left_alone = LEFT_ALONE.iter().any(|name| object.file_name().starts_with(name));
        !patched.contains(&object.base) && !is_left_alone && !object.is_own() && !is_allocator(object)
    };
    // What the loader lists may be half loaded, or gone a moment later. What it lists again under a pinned name is whole.
    let pins =
        Vec::from_iter(loader::loaded_objects().into_iter().filter(is_due).filter_map(|it| Some((it.pin()?, it.path))));
    for object in loader::loaded_objects() {
        if let Some((pin, _)) = pins.iter().find(|(_, path)| *path == object.path) {
            // SAFETY: it is pinned.
            unsafe { patch(&object, pin, is_on) };
            patched.extend(is_on.then_some(object.base));
        }
    }
    LOADS.store(if is_on { counts.loads } else { 0 }, Relaxed);
}

/// Runs other work that changes imports, unless another thread is at it.
pub(super) fn alone(work: impl FnOnce()) {
    if let Ok(_guard) = PATCHED.try_lock() {
        work();
    }
}

/// jemalloc's `new` calls its own `aligned_alloc` through an import, and its `delete` calls no `free`.
fn is_allocator(object: &LoadedObject) -> bool {
    !matches!(allocator(), Allocator::Glibc { .. })
        && stand_ins::pair(c"malloc").is_some_and(|it| object.contains(it.real))
}

/// `dlsym` is redirected only in Ruby and its extensions. Other libraries call it from their constructors, where
/// pinning the rest of what is being loaded would run more constructors early.
///
/// # Safety
/// `pin` must be the object's.
unsafe fn patch(object: &LoadedObject, pin: &Pin, is_on: bool) {
    let (mut found, mut knows_ruby) = (Vec::new(), object.path.is_empty());
    // SAFETY: the caller's promise.
    for import in unsafe { imports(object) } {
        knows_ruby |= import.name.to_bytes().starts_with(b"rb_");
        found.extend(stand_ins::pair(import.name).map(|pair| (import, pair)));
    }
    if !is_on {
        return found.iter().for_each(|(import, pair)| import.redirect(pair.stand_in, pair.real));
    }
    // An object that was loaded with `RTLD_DEEPBIND` may get another allocator than everyone else, so an import that
    // is still unbound says nothing. Freeing a null pointer binds one, and does no more.
    for (import, _) in found.iter().filter(|(import, _)| import.name == c"free" && import.is_unbound()) {
        // SAFETY: it is `free`.
        unsafe { import.call_with_null() };
    }
    let bound = found.iter().filter(|(import, pair)| !pair.is_dlsym && !import.is_unbound());
    let has_common_allocator = bound
        .map(|(import, pair)| [pair.real, pair.stand_in].contains(&import.address()))
        .reduce(|all, one| all && one);
    for (import, pair) in found.iter().filter(|(_, pair)| knows_ruby || !pair.is_dlsym) {
        let will_be_real =
            || has_common_allocator.unwrap_or_else(|| knows_ruby || pin.symbol(import.name) == pair.real);
        let is_as_good = import.is_unbound() && (pair.is_dlsym || will_be_real());
        import.redirect(if is_as_good { import.address() } else { pair.real }, pair.stand_in);
    }
}
