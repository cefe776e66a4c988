//! Puts the stand-ins for `malloc` into the loaded objects, and takes them out again.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::imports::imports;
use super::loader::{self, LoadedObject};
use super::stand_ins;

/// The unwinder and the loader may allocate while they hold a lock that taking a sample needs. They free only what
/// they have allocated, so they are left alone.
const LEFT_ALONE: [&[u8]; 3] = [b"libgcc_s.", b"ld-linux", b"ld-musl"];

/// The bases of the objects that are patched, and how many objects had been unloaded by then.
static PATCHED: Mutex<(Vec<usize>, u64)> = Mutex::new((Vec::new(), 0));
/// How many objects had been loaded when all were last patched.
static LOADS: AtomicU64 = AtomicU64::new(0);

pub fn has_new_objects() -> bool {
    loader::load_counts().loads != LOADS.load(Relaxed)
}

/// Patches the objects that are not yet, or takes all patches out. It does nothing while another thread is at it.
pub fn set(is_on: bool) {
    let Ok(mut guard) = PATCHED.try_lock() else { return };
    let ((patched, unloads), counts) = (&mut *guard, loader::load_counts());
    if std::mem::replace(unloads, counts.unloads) != counts.unloads || !is_on {
        patched.clear();
    }
    let is_due = |object: &LoadedObject| {
        let is_left_alone = LEFT_ALONE.iter().any(|name| object.file_name().starts_with(name));
        !patched.contains(&object.base) && !is_left_alone && !object.is_own()
    };
    // What the loader lists may be half loaded, or gone a moment later. What it lists again under a pinned name is whole.
    let pins =
        Vec::from_iter(loader::loaded_objects().into_iter().filter(is_due).filter_map(|it| Some((it.pin()?, it.path))));
    for object in loader::loaded_objects().iter().filter(|object| pins.iter().any(|(_, path)| *path == object.path)) {
        // SAFETY: it is pinned.
        unsafe { patch(object, is_on) };
        patched.extend(is_on.then_some(object.base));
    }
    LOADS.store(if is_on { counts.loads } else { 0 }, Relaxed);
}

/// `dlsym` is redirected only in Ruby and its extensions. Other libraries call it from their constructors, where
/// pinning the rest of what is being loaded would run more constructors early.
///
/// # Safety
/// The object must be pinned.
unsafe fn patch(object: &LoadedObject, is_on: bool) {
    // SAFETY: the caller's promise.
    let all = || unsafe { imports(object) };
    let knows_ruby = || object.path.is_empty() || all().any(|import| import.name.to_bytes().starts_with(b"rb_"));
    for import in all() {
        match stand_ins::pair(import.name).filter(|pair| !pair.is_dlsym || knows_ruby()) {
            Some(pair) if is_on => import.redirect(pair.real, pair.stand_in),
            Some(pair) => import.redirect(pair.stand_in, pair.real),
            None => {}
        }
    }
}
