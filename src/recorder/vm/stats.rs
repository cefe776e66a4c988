//! `GC.stat` and `GC.latest_gc_info`, read without allocating through Ruby.

use super::access::{Jumps, SafePoint};
use super::api::{self, FALSE, Raw};
use super::raw;
use super::value::Value;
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
    FreedObjects,
    FinalSlots,
    FreeSlots,
    OldMalloc,
}

const COUNTERS: [&[&str]; 14] = [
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
    &["total_freed_objects"],
    &["heap_final_slots"],
    &["heap_free_slots"],
    &["oldmalloc_increase_bytes"],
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
pub struct Stats {
    pub stat_names: Vec<String>,
    pub info_names: Vec<String>,
    stat: Vec<Raw>,
    info: Vec<Raw>,
    counters: Vec<Raw>,
    state: Raw,
    major_by: Raw,
    /// In the order of [`SYMBOLS`].
    symbols: [Raw; SYMBOLS.len()],
}

impl Stats {
    /// Both are Arrays of the Symbols that the VM gave as keys. Having given them, it has interned them
    /// for good, so that no later call allocates. The inner error is a key that this Ruby lacks.
    pub(super) fn new(safe_point: &mut SafePoint, stat: Value, info: Value) -> Jumps<Result<Stats, &'static str>> {
        let [stat, info] = [stat, info].map(|keys| Vec::from_iter(keys.items().map(|key| key.0)));
        let mut names = |keys: &[Raw]| {
            // SAFETY: each key is a Symbol, which keeps its String.
            let name =
                |&key| Ok(Value(safe_point.protect(|| unsafe { api::rb_sym2str(key) })?).name().unwrap_or_default());
            keys.iter().map(name).collect::<Jumps<Vec<_>>>()
        };
        let (stat_names, info_names) = (names(&stat)?, names(&info)?);
        // SAFETY: the pointer and length describe the name. Such Symbols are never freed.
        let intern = |name: &str| unsafe { api::rb_id2sym(api::rb_intern2(name.as_ptr(), name.len() as _)) };
        let symbols = safe_point.protect(|| SYMBOLS.map(intern))?;
        let find = |keys: &[Raw], names: &[String], wanted: &[&'static str]| {
            names.iter().position(|name| wanted.contains(&name.as_str())).map(|index| keys[index]).ok_or(wanted[0])
        };
        let complete = || {
            Ok(Stats {
                counters: COUNTERS.iter().map(|wanted| find(&stat, &stat_names, wanted)).collect::<Result<_, _>>()?,
                state: find(&info, &info_names, &["state"])?,
                major_by: find(&info, &info_names, &["major_by"])?,
                symbols,
                stat_names,
                info_names,
                stat,
                info,
            })
        };
        Ok(complete())
    }

    /// `None` if this Ruby has no such key.
    pub fn named(&self, name: &str) -> Option<u64> {
        self.stat_names.iter().position(|known| known == name).map(|index| self.value(self.stat[index]))
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.value(self.counters[counter as usize])
    }

    /// In the order of `stat_names`.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        self.stat.iter().map(|&key| self.value(key))
    }

    /// The VM is never asked for its two differences. Beside Ractors it can count too few allocations, so that
    /// a difference wraps around, and from 3.4 it makes a Bignum of that, which aborts a collection.
    fn value(&self, key: Raw) -> u64 {
        let less = |first: Counter, others: [Counter; 2]| {
            others.into_iter().fold(self.counter(first), |rest, other| rest.saturating_sub(self.counter(other)))
        };
        if key == self.counters[Counter::LiveSlots as usize] {
            less(Counter::Allocated, [Counter::FreedObjects, Counter::FinalSlots])
        } else if key == self.counters[Counter::FreeSlots as usize] {
            less(Counter::AvailableSlots, [Counter::LiveSlots, Counter::FinalSlots])
        } else {
            // SAFETY: the VM knows the key.
            unsafe { api::rb_gc_stat(key) as u64 }
        }
    }

    /// In the order of `info_names`.
    pub fn info(&self) -> impl Iterator<Item = InfoValue> {
        // SAFETY: the VM knows the keys.
        self.info.iter().map(|&key| match unsafe { api::rb_gc_latest_gc_info(key) } {
            FALSE => InfoValue::Bool(false),
            value if value == raw::nil() => InfoValue::Nil,
            value => match (raw::to_number(value), self.symbol_name(value)) {
                (Some(number), _) => InfoValue::Number(number),
                (_, Some(name)) => InfoValue::Symbol(name.into()),
                _ => InfoValue::Bool(true),
            },
        })
    }

    fn symbol_name(&self, value: Raw) -> Option<&'static str> {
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
        raw::is_truthy(unsafe { api::rb_gc_latest_gc_info(self.major_by) })
    }
}

/// `GC.count`. It has already advanced in START, so a cycle's three events share one number.
#[inline]
pub fn cycle() -> u64 {
    api::rb_gc_count() as u64
}
