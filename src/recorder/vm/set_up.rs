//! Learns this Ruby's layout, once.

use super::access::{Jumps, SafePoint};
use super::api::{self, Optional};
use super::layout::Layout;
use super::stats::Stats;
use super::value::Value;
use super::version::Version;
use super::{VM, Vm, callbacks, proof};
use crate::os::{allocator, backtrace, loader, loader_locks};
use crate::wire::gc_variables::GcVariable;

/// What heapreel's Ruby files tell of their Ruby.
pub struct Facts {
    pub version: String,
    pub command: String,
    /// The folder of those files, with its final slash.
    pub library: Vec<u8>,
    /// Arrays of the keys of `GC.stat` and of `GC.latest_gc_info`.
    pub stat_keys: Value,
    pub info_keys: Value,
}

/// The inner error says why this Ruby cannot be recorded.
pub fn set_up(safe_point: &mut SafePoint, facts: Facts) -> Jumps<Result<(), String>> {
    let Facts { version, command, library, stat_keys, info_keys } = facts;
    let known = Version::parse(&version).ok_or_else(|| format!("{version} is no Ruby version"));
    let (version, layout) = match known.and_then(|version| Ok((version, Layout::of(version)?))) {
        Ok(known) => known,
        Err(reason) => return Ok(Err(reason)),
    };
    let optional = Optional::find();
    loader_locks::note_loaded();
    allocator::allocator();
    let (layout, canary) = match proof::find_bitmaps(safe_point, layout, &optional)? {
        Ok(proven) => proven,
        Err(reason) => return Ok(Err(reason)),
    };
    let stats = match Stats::new(safe_point, stat_keys, info_keys)? {
        Ok(stats) => stats,
        Err(key) => return Ok(Err(format!("this Ruby's GC does not tell {key}"))),
    };
    // SAFETY: Ruby may allocate here.
    let attached_id = safe_point.protect(|| unsafe { api::rb_intern(c"__attached__".as_ptr()) })?;
    let interpreter = backtrace::callers();
    let binary = loader::loaded_objects().into_iter().find(|object| object.contains(api::rb_imemo_name(0) as usize));
    let vm = VM.get_or_init(|| Vm {
        version,
        stats,
        command,
        gc_variables: GcVariable::in_environment(),
        library,
        layout,
        canary,
        optional,
        attached_id,
        interpreter,
        binary,
    });
    callbacks::register(safe_point, vm).map(Ok)
}
