//! `GC.stat` and `GC.latest_gc_info`, read without allocating through Ruby.

use super::api::{self, FALSE, Value};
use super::values;
use crate::wire::event::InfoValue;

/// The keys of `GC.stat` that the recorder itself depends on.
#[derive(Debug, Clone, Copy)]
pub enum Counter {
    EdenPages,
    FreedPages,
    AvailableSlots,
    LiveSlots,
    MarkedSlots,
    OldObjects,
    Allocated,
    Majors,
    Compactions,
    /// How much the heap may grow before it must collect.
    Allocatable,
}

const COUNTERS: [&[&str]; 10] = [
    &["heap_eden_pages"],
    &["total_freed_pages"],
    &["heap_available_slots"],
    &["heap_live_slots"],
    &["heap_marked_slots"],
    &["old_objects"],
    &["total_allocated_objects"],
    &["major_gc_count"],
    &["compact_count"],
    &["heap_allocatable_slots", "heap_allocatable_pages"],
];

/// The Symbols that `GC.latest_gc_info` gives. Asking the VM for a Symbol's name takes its lock, and
/// another Ractor could collect meanwhile.
const SYMBOLS: [&str; 13] = [
    "none",
    "marking",
    "sweeping",
    "newobj",
    "malloc",
    "method",
    "capi",
    "stress",
    "nofree",
    "oldgen",
    "shady",
    "force",
    "oldmalloc",
];

/// The keys that this Ruby has. Asking for any other would raise.
pub struct Keys {
    pub stat_names: Vec<String>,
    pub info_names: Vec<String>,
    stat: Vec<Value>,
    info: Vec<Value>,
    counters: Vec<Value>,
    state: Value,
    major_by: Value,
    /// In the order of [`SYMBOLS`].
    symbols: [Value; SYMBOLS.len()],
}

impl Keys {
    /// # Safety
    /// Both must be Arrays of the Symbols that the VM gave as keys. Having given them, it has
    /// interned them for good, so that no later call allocates. This one may: not in a hook.
    pub unsafe fn new(stat_keys: Value, info_keys: Value) -> Result<Keys, String> {
        // SAFETY: the caller's promise.
        let [(stat, stat_names), (info, info_names)]: [(Vec<Value>, Vec<String>); 2] =
            [stat_keys, info_keys].map(|keys| unsafe {
                values::items(keys).map(|key| (key, values::name(api::rb_sym2str(key)).unwrap_or_default())).unzip()
            });
        let find = |keys: &[Value], names: &[String], wanted: &[&str]| {
            let index = names.iter().position(|name| wanted.contains(&name.as_str()));
            index.map(|index| keys[index]).ok_or_else(|| format!("this Ruby's GC does not tell {}", wanted[0]))
        };
        Ok(Keys {
            counters: COUNTERS.iter().map(|wanted| find(&stat, &stat_names, wanted)).collect::<Result<_, _>>()?,
            state: find(&info, &info_names, &["state"])?,
            major_by: find(&info, &info_names, &["major_by"])?,
            // SAFETY: the caller's promise that Ruby may allocate. Such Symbols are never freed.
            symbols: SYMBOLS.map(|name| unsafe { api::rb_id2sym(api::rb_intern2(name.as_ptr(), name.len() as _)) }),
            stat_names,
            info_names,
            stat,
            info,
        })
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        // SAFETY: the VM knows the key.
        unsafe { api::rb_gc_stat(self.counters[counter as usize]) as u64 }
    }

    /// In the order of `stat_names`.
    pub fn stats(&self) -> impl Iterator<Item = u64> {
        // SAFETY: the VM knows the keys.
        self.stat.iter().map(|&key| unsafe { api::rb_gc_stat(key) as u64 })
    }

    /// In the order of `info_names`.
    pub fn info(&self) -> impl Iterator<Item = InfoValue> {
        // SAFETY: the VM knows the keys.
        self.info.iter().map(|&key| match unsafe { api::rb_gc_latest_gc_info(key) } {
            FALSE => InfoValue::Bool(false),
            value if value == values::nil() => InfoValue::Nil,
            value => match (values::to_number(value), self.symbol_name(value)) {
                (Some(number), _) => InfoValue::Number(number),
                (_, Some(name)) => InfoValue::Symbol(name.into()),
                _ => InfoValue::Bool(true),
            },
        })
    }

    fn symbol_name(&self, value: Value) -> Option<&'static str> {
        self.symbols.iter().position(|&symbol| symbol == value).map(|index| SYMBOLS[index])
    }

    /// Whether no cycle is under way.
    pub fn is_idle(&self) -> bool {
        // SAFETY: the VM knows the key.
        self.symbol_name(unsafe { api::rb_gc_latest_gc_info(self.state) }) == Some("none")
    }

    pub fn is_marking(&self) -> bool {
        // SAFETY: the VM knows the key.
        self.symbol_name(unsafe { api::rb_gc_latest_gc_info(self.state) }) == Some("marking")
    }

    /// Whether the cycle may be major. If not, it is surely minor.
    pub fn may_be_major(&self) -> bool {
        // SAFETY: the VM knows the key.
        values::is_truthy(unsafe { api::rb_gc_latest_gc_info(self.major_by) })
    }
}

/// `GC.count`. It has already advanced in START, so a cycle's three events share one number.
pub fn cycle() -> u64 {
    api::rb_gc_count() as u64
}
