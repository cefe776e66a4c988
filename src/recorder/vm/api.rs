//! CRuby's C functions, declared by hand so that one build serves every version.

use std::ffi::{c_char, c_int, c_long, c_void};

use crate::os::loader::symbol;

/// A `VALUE`.
pub type Raw = usize;
pub type Id = usize;

/// The one special constant that is the same in every version.
pub const FALSE: Raw = 0;

/// What the VM tells a hook. It is only ever behind a reference.
#[repr(C)]
pub struct TraceArg([u8; 0]);

pub type Hook = extern "C" fn(data: Raw, event: &TraceArg);
/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`.
pub const RAW_HOOK: c_int = 0x1 | 0x4;

pub type Callback = extern "C" fn(data: usize);
pub type Routine = extern "C" fn(data: usize) -> Raw;
pub type PairVisitor = extern "C" fn(key: usize, value: usize, data: usize) -> c_int;
pub type PageVisitor = extern "C" fn(start: usize, end: usize, stride: usize, data: usize) -> c_int;
pub type PageWalk = unsafe extern "C" fn(visit: PageVisitor, data: usize);

/// `struct timeval`.
#[repr(C)]
pub struct TimeValue {
    pub seconds: c_long,
    pub microseconds: c_long,
}

/// `rb_data_type_t`, with room to spare for the fields that follow, which are all zero here.
#[repr(C)]
pub struct DataType {
    pub name: &'static u8,
    pub mark: Option<Callback>,
    pub free: Option<Callback>,
    pub size: Option<Callback>,
    pub compact: Option<Callback>,
    pub rest: [usize; 12],
}

// These neither allocate through Ruby, raise nor collect. Those marked `safe` also take no object or pointer.
unsafe extern "C" {
    pub safe static rb_mKernel: Raw;
    pub safe static rb_cBasicObject: Raw;
    pub safe static rb_cBinding: Raw;
    pub safe static rb_cHash: Raw;
    pub safe static rb_cISeq: Raw;
    pub safe static rb_cModule: Raw;
    pub safe static rb_eLoadError: Raw;
    pub safe static rb_eSysStackError: Raw;

    pub safe fn rb_gc_count() -> usize;
    pub safe fn rb_sym_immortal_count() -> usize;
    pub safe fn rb_during_gc() -> c_int;
    pub safe fn ruby_native_thread_p() -> c_int;
    pub safe fn ruby_thread_has_gvl_p() -> c_int;
    pub safe fn ruby_stack_check() -> c_int;
    pub safe fn rb_sourcefile() -> *const c_char;
    pub safe fn rb_sourceline() -> c_int;
    pub safe fn rb_imemo_name(imemo_type: c_int) -> *const c_char;
    pub safe fn rb_tracearg_event_flag(event: &TraceArg) -> u32;

    pub fn rb_gc_stat(key: Raw) -> usize;
    pub fn rb_gc_latest_gc_info(key: Raw) -> Raw;
    pub fn rb_gc_location(object: Raw) -> Raw;
    pub fn rb_gc_enable() -> Raw;
    pub fn rb_gc_writebarrier_unprotect(object: Raw);
    pub fn rb_objspace_reachable_objects_from(object: Raw, visit: extern "C" fn(Raw, usize), data: usize);
    pub fn rb_obj_memsize_of(object: Raw) -> usize;
    pub fn rb_objspace_data_type_name(object: Raw) -> *const c_char;
    pub fn rb_obj_is_proc(object: Raw) -> Raw;

    pub fn rb_remove_event_hook(hook: Hook) -> c_int;
    pub fn rb_tracearg_object(event: &TraceArg) -> Raw;
    pub fn rb_tracearg_defined_class(event: &TraceArg) -> Raw;
    pub fn rb_tracearg_method_id(event: &TraceArg) -> Raw;
    pub fn rb_tracearg_raised_exception(event: &TraceArg) -> Raw;

    pub fn rb_class_real(class: Raw) -> Raw;
    pub fn rb_class_get_superclass(class: Raw) -> Raw;
    pub fn rb_class_path_cached(class: Raw) -> Raw;
    pub fn rb_attr_get(object: Raw, name: Id) -> Raw;
    pub fn rb_ivar_count(object: Raw) -> usize;
    pub fn rb_ivar_foreach(object: Raw, visit: PairVisitor, data: usize);
    pub fn rb_struct_size(object: Raw) -> Raw;
    pub fn rb_struct_aref(object: Raw, index: Raw) -> Raw;
    pub fn rb_st_foreach(table: *mut c_void, visit: PairVisitor, data: usize) -> c_int;
    pub fn rb_hash_stlike_foreach(hash: Raw, visit: PairVisitor, data: usize) -> c_int;
    pub fn rb_st_free_table(table: *mut c_void);
    pub fn rb_ary_entry(array: Raw, index: c_long) -> Raw;
    pub fn rb_string_value_ptr(string: &mut Raw) -> *const u8;

    pub fn rb_profile_frames(start: c_int, limit: c_int, frames: *mut Raw, lines: *mut c_int) -> c_int;
    pub fn rb_profile_frame_path(frame: Raw) -> Raw;
    pub fn rb_profile_frame_label(frame: Raw) -> Raw;
    pub fn rb_profile_frame_method_name(frame: Raw) -> Raw;
    pub fn rb_profile_frame_first_lineno(frame: Raw) -> Raw;

    pub fn rb_thread_current() -> Raw;
    pub fn rb_thread_main() -> Raw;
    pub fn rb_thread_interrupted(thread: Raw) -> c_int;
    pub fn rb_thread_local_aref(thread: Raw, key: Id) -> Raw;
    pub fn rb_ractor_local_storage_value(key: usize) -> Raw;
    pub fn rb_ractor_stdout() -> Raw;
    pub fn rb_ractor_stderr() -> Raw;
    pub fn rb_errinfo() -> Raw;
    pub fn rb_set_errinfo(error: Raw);
    pub fn rb_protect(body: Routine, data: usize, state: &mut c_int) -> Raw;
}

// These may allocate, collect, let another Ractor collect, or leave by a jump: only inside `access::protect`,
// or from a frame that has nothing to drop.
unsafe extern "C" {
    pub fn rb_gc_disable() -> Raw;
    pub fn rb_gc_register_mark_object(object: Raw);
    pub fn rb_objspace_each_objects(visit: PageVisitor, data: usize);
    pub fn rb_objspace_reachable_objects_from_root(visit: extern "C" fn(*const c_char, Raw, usize), data: usize);
    pub fn rb_add_event_hook2(hook: Hook, events: u32, data: Raw, flags: c_int);

    pub fn ruby_xmalloc(size: usize) -> usize;
    pub fn ruby_xmalloc2(count: usize, size: usize) -> usize;
    pub fn ruby_xcalloc(count: usize, size: usize) -> usize;
    pub fn ruby_xrealloc(block: usize, size: usize) -> usize;
    pub fn ruby_xrealloc2(block: usize, count: usize, size: usize) -> usize;
    pub fn ruby_xfree(block: usize);

    pub fn rb_define_module(name: *const c_char) -> Raw;
    pub fn rb_define_module_under(outer: Raw, name: *const c_char) -> Raw;
    pub fn rb_define_singleton_method(object: Raw, name: *const c_char, method: *const c_void, arity: c_int);
    pub fn rb_ext_ractor_safe(safe: bool);
    pub fn rb_data_typed_object_wrap(class: Raw, data: usize, data_type: &'static DataType) -> Raw;
    pub fn rb_obj_alloc(class: Raw) -> Raw;
    pub fn rb_obj_as_string(object: Raw) -> Raw;
    pub fn rb_obj_hide(object: Raw) -> Raw;
    pub fn rb_ivar_set(object: Raw, name: Id, value: Raw) -> Raw;
    pub fn rb_st_init_numtable() -> *mut c_void;
    pub fn rb_mod_const_at(module: Raw, table: *mut c_void) -> *mut c_void;

    pub fn rb_intern(name: *const c_char) -> Id;
    pub fn rb_intern2(name: *const u8, length: c_long) -> Id;
    pub fn rb_id2sym(id: Id) -> Raw;
    pub fn rb_id2str(id: Id) -> Raw;
    pub fn rb_sym2id(symbol: Raw) -> Id;
    pub fn rb_sym2str(symbol: Raw) -> Raw;
    pub fn rb_ary_new() -> Raw;
    pub fn rb_ary_push(array: Raw, item: Raw) -> Raw;
    pub fn rb_utf8_str_new(bytes: *const u8, length: c_long) -> Raw;
    pub fn rb_ll2inum(number: i64) -> Raw;
    pub fn rb_num2ll(number: Raw) -> i64;

    pub fn rb_funcallv(receiver: Raw, method: Id, count: c_int, arguments: *const Raw) -> Raw;
    pub fn rb_ensure(body: Routine, data: usize, end: Routine, its_data: usize) -> Raw;
    pub fn rb_jump_tag(state: c_int) -> !;
    pub fn rb_raise(class: Raw, format: *const c_char, ...) -> !;
    pub fn rb_gv_get(name: *const c_char) -> Raw;
    pub fn rb_f_global_variables() -> Raw;
    pub fn rb_f_trace_var(count: c_int, arguments: *const Raw) -> Raw;
    pub fn rb_f_untrace_var(count: c_int, arguments: *const Raw) -> Raw;

    pub fn rb_fiber_current() -> Raw;
    pub fn rb_thread_create(body: Routine, data: usize) -> Raw;
    pub fn rb_thread_wait_for(time: TimeValue);
    pub fn rb_thread_wait_fd(fd: c_int) -> c_int;
    /// Gives 0 without calling `wait` if an interrupt is pending, and never handles one.
    pub fn rb_thread_call_without_gvl2(wait: Routine, data: usize, unblock: usize, its_data: usize) -> Raw;
    pub fn rb_ractor_local_storage_value_newkey() -> usize;
    pub fn rb_ractor_local_storage_value_set(key: usize, value: Raw);
}

/// What some Ruby lacks. Declaring one of these above would keep the library from loading there.
pub struct Optional {
    /// Up to 3.2: the events for which the VM calls hooks.
    pub event_flags: Option<&'static std::sync::atomic::AtomicU32>,
    /// Up to 3.3: lists the pages without finishing the cycle under way.
    pub each_objects_without_setup: Option<PageWalk>,
    /// From 3.2.
    pub class_attached_object: Option<unsafe extern "C" fn(Raw) -> Raw>,
    /// From 3.2; before, all slots have one size.
    pub slot_size: Option<unsafe extern "C" fn(Raw) -> usize>,
    /// From 3.2.
    pub add_thread_hook: Option<unsafe extern "C" fn(extern "C" fn(u32, usize, usize), u32, usize) -> usize>,
    /// From 3.3, in place of `job_register_one`.
    pub job_preregister: Option<unsafe extern "C" fn(u32, Callback, usize) -> u32>,
    pub job_trigger: Option<unsafe extern "C" fn(u32)>,
    pub job_register_one: Option<unsafe extern "C" fn(u32, Callback, usize) -> c_int>,
    /// From 3.4.
    pub active_gc_name: Option<unsafe extern "C" fn() -> *const c_char>,
}

impl Optional {
    pub fn find() -> Optional {
        // SAFETY: each field has the type that CRuby declares for the symbol of that name.
        unsafe {
            Optional {
                event_flags: symbol(c"ruby_vm_event_flags"),
                each_objects_without_setup: symbol(c"rb_objspace_each_objects_without_setup"),
                class_attached_object: symbol(c"rb_class_attached_object"),
                slot_size: symbol(c"rb_gc_obj_slot_size"),
                add_thread_hook: symbol(c"rb_internal_thread_add_event_hook"),
                job_preregister: symbol(c"rb_postponed_job_preregister"),
                job_trigger: symbol(c"rb_postponed_job_trigger"),
                job_register_one: symbol(c"rb_postponed_job_register_one"),
                active_gc_name: symbol(c"rb_gc_active_gc_name"),
            }
        }
    }
}
