//! CRuby's C functions, declared by hand so that one build serves every version.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};

pub type Value = usize;
pub type Id = usize;

/// The one special constant that is the same in every version.
pub const FALSE: Value = 0;

pub mod event {
    pub const CALL: u32 = 0x8;
    pub const NEWOBJ: u32 = 0x10_0000;
    pub const FREEOBJ: u32 = 0x20_0000;
    pub const START: u32 = 0x40_0000;
    pub const END_MARK: u32 = 0x80_0000;
    pub const END_SWEEP: u32 = 0x100_0000;
    pub const ENTER: u32 = 0x200_0000;
    pub const EXIT: u32 = 0x400_0000;
}

/// What the VM tells a hook. It is only ever behind a reference.
#[repr(C)]
pub struct TraceArg([u8; 0]);

pub type Hook = extern "C" fn(data: Value, event: &TraceArg);
/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`.
pub const RAW_HOOK: c_int = 0x1 | 0x4;

pub type Callback = extern "C" fn(data: usize);
pub type PageVisitor = extern "C" fn(start: usize, end: usize, stride: usize, data: *mut c_void) -> c_int;
pub type PageWalk = unsafe extern "C" fn(visit: PageVisitor, data: *mut c_void);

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

// Those marked `safe` take no object or pointer, and neither raise nor collect.
unsafe extern "C" {
    pub safe fn rb_gc_count() -> usize;
    pub safe fn rb_during_gc() -> c_int;
    pub safe fn ruby_native_thread_p() -> c_int;
    pub safe fn ruby_stack_check() -> c_int;
    pub safe fn rb_sourcefile() -> *const c_char;
    pub safe fn rb_sourceline() -> c_int;
    pub safe fn rb_imemo_name(imemo_type: c_int) -> *const c_char;
    pub safe fn rb_tracearg_event_flag(event: &TraceArg) -> u32;

    pub fn rb_gc_stat(key: Value) -> usize;
    pub fn rb_gc_latest_gc_info(key: Value) -> Value;
    pub fn rb_gc_location(object: Value) -> Value;
    pub fn rb_gc_register_mark_object(object: Value);
    pub fn rb_gc_writebarrier_unprotect(object: Value);
    pub fn rb_objspace_each_objects(visit: PageVisitor, data: *mut c_void);

    pub fn rb_add_event_hook2(hook: Hook, events: u32, data: Value, flags: c_int);
    pub fn rb_remove_event_hook(hook: Hook) -> c_int;
    pub fn rb_tracearg_object(event: &TraceArg) -> Value;
    pub fn rb_tracepoint_new(thread: Value, events: u32, hook: extern "C" fn(Value, usize), data: usize) -> Value;

    pub fn rb_class_real(class: Value) -> Value;
    pub fn rb_class_path_cached(class: Value) -> Value;
    pub fn rb_attr_get(object: Value, name: Id) -> Value;
    pub fn rb_profile_frames(start: c_int, limit: c_int, frames: *mut Value, lines: *mut c_int) -> c_int;
    pub fn rb_profile_frame_path(frame: Value) -> Value;
    pub fn rb_profile_frame_label(frame: Value) -> Value;
    pub fn rb_profile_frame_singleton_method_p(frame: Value) -> Value;

    pub fn rb_define_module(name: *const c_char) -> Value;
    pub fn rb_define_module_under(outer: Value, name: *const c_char) -> Value;
    pub fn rb_define_singleton_method(object: Value, name: *const c_char, method: *const c_void, arity: c_int);
    pub fn rb_data_typed_object_wrap(class: Value, data: usize, data_type: &'static DataType) -> Value;
    pub fn rb_obj_hide(object: Value) -> Value;
    pub fn rb_intern(name: *const c_char) -> Id;
    pub fn rb_intern2(name: *const u8, length: c_long) -> Id;
    pub fn rb_id2sym(id: Id) -> Value;
    pub fn rb_funcallv(receiver: Value, method: Id, count: c_int, arguments: *const Value) -> Value;
    pub fn rb_protect(body: extern "C" fn(Value) -> Value, data: Value, failed: &mut c_int) -> Value;
    pub fn rb_thread_create(body: extern "C" fn(usize) -> Value, data: usize) -> Value;
    pub fn rb_errinfo() -> Value;
    pub fn rb_set_errinfo(error: Value);

    pub fn rb_ary_new() -> Value;
    pub fn rb_ary_entry(array: Value, index: c_long) -> Value;
    pub fn rb_ary_push(array: Value, item: Value) -> Value;
    pub fn rb_sym2str(symbol: Value) -> Value;
    pub fn rb_str_strlen(string: Value) -> c_long;
    pub fn rb_string_value_ptr(string: &mut Value) -> *const c_char;
    pub fn rb_utf8_str_new(bytes: *const u8, length: c_long) -> Value;

    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The functions that some Ruby lacks. Declaring one above would keep the library from loading there.
pub struct Optional {
    /// Up to 3.3: lists the pages without finishing the cycle under way.
    pub each_objects_without_setup: Option<PageWalk>,
    /// From 3.2.
    pub class_attached_object: Option<unsafe extern "C" fn(Value) -> Value>,
    /// From 3.3, in place of `job_register_one`.
    pub job_preregister: Option<unsafe extern "C" fn(u32, Callback, usize) -> u32>,
    pub job_trigger: Option<unsafe extern "C" fn(u32)>,
    pub job_register_one: Option<unsafe extern "C" fn(u32, Callback, usize) -> c_int>,
    /// From 3.4.
    pub active_gc_name: Option<unsafe extern "C" fn() -> *const c_char>,
}

impl Optional {
    pub fn find() -> Optional {
        // SAFETY: each field has the type that CRuby declares for the function of that name.
        unsafe {
            Optional {
                each_objects_without_setup: function(c"rb_objspace_each_objects_without_setup"),
                class_attached_object: function(c"rb_class_attached_object"),
                job_preregister: function(c"rb_postponed_job_preregister"),
                job_trigger: function(c"rb_postponed_job_trigger"),
                job_register_one: function(c"rb_postponed_job_register_one"),
                active_gc_name: function(c"rb_gc_active_gc_name"),
            }
        }
    }
}

/// # Safety
/// `F` must be the function pointer type of the symbol `name`.
pub unsafe fn function<F>(name: &CStr) -> Option<F> {
    let everywhere = if cfg!(target_os = "linux") { 0 } else { -2isize } as *mut c_void;
    // SAFETY: the handle is `RTLD_DEFAULT`, and the caller vouches for the type.
    unsafe {
        let address = dlsym(everywhere, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
