//! What the VM's inline caches say about two dumps. A process makes them as its code first runs, and then keeps
//! them. So they tell its history even where no allocation was traced.

use rustc_hash::FxHashSet;

use super::side::Side;
use crate::import::dump::flag;
use crate::reel::wire::kinds::Type;

/// So many classes must have lost a cache without a reason. It rejects a class that has included a module.
const LEAST_DROPPING_CLASSES: usize = 3;

#[derive(Debug, Default)]
pub struct Caches {
    /// No cache of `dump_all` itself is in its place, as if each dump were the first of another process.
    pub dumped_apart: bool,
    /// Classes have lost caches, and there is no new cache, method or class: as if time ran backwards.
    pub only_dropped: bool,
    /// Several classes have lost caches while others were made, as if two processes had each made their own.
    pub replaced: bool,
}

impl Caches {
    pub fn of(before: &Side, now: &Side) -> Caches {
        let [had, has] = [before, now].map(in_classes);
        // Before Ruby 3.3, `using` has the VM drop them all.
        if had.intersection(&has).count() * 2 <= had.len() {
            return Caches::default();
        }
        let [dumped_with, dumps_with] = [before, now].map(of_dump_all);
        let is_cache = |side: &Side, index| side.is_imemo(index, b"callcache");
        let is_method = |side: &Side, index| side.is_imemo(index, b"ment");

        // A class drops a cache with its method, when that is redefined.
        let drops = |&(old, new): &(u32, u32)| {
            let kept: FxHashSet<u64> = now.targets(new).iter().map(|&it| now.slot(it).address).collect();
            let lost = || before.targets(old).iter().copied().filter(|&it| !kept.contains(&before.slot(it).address));
            lost().any(|it| is_cache(before, it)) && !lost().any(|it| is_method(before, it))
        };
        let in_both = |&(old, new): &(u32, u32)| {
            let has_caches = || before.targets(old).iter().any(|&it| is_cache(before, it));
            let is_same = before.placed.kind(before.slot(old)) == now.placed.kind(now.slot(new));
            is_same && may_hold_caches(before, old) && may_hold_caches(now, new) && has_caches()
        };
        let dropping = before.dump().same_slots(now.dump()).filter(in_both).filter(drops).count();

        // Only a change of methods or ancestors has a class drop a cache.
        let definitions = |side: &Side| -> FxHashSet<u64> {
            let is_class = |it| [Type::CLASS, Type::ICLASS].contains(&side.dump().form(side.slot(it)).ty);
            let is_definition = |&it: &u32| side.reachable[it as usize] && (is_method(side, it) || is_class(it));
            side.objects().filter(is_definition).map(|it| side.slot(it).address).collect()
        };
        let has_new = !has.is_subset(&had);
        let is_unexplained = || {
            let [was, is] = [before, now].map(definitions);
            was == is || dropping > 0 && is.is_subset(&was)
        };
        Caches {
            dumped_apart: !dumped_with.is_empty() && !dumps_with.is_empty() && dumped_with.is_disjoint(&dumps_with),
            only_dropped: !has_new && has.len() < had.len() && is_unexplained(),
            replaced: dropping >= LEAST_DROPPING_CLASSES && has_new,
        }
    }
}

/// Whether it is a class in use. From Ruby 4.0 on, a class's table of caches is an object of its own.
fn may_hold_caches(side: &Side, index: u32) -> bool {
    let form = side.dump().form(side.slot(index));
    side.reachable[index as usize] && (form.ty == Type::CLASS || form.ty == Type::DATA && form.class == 0)
}

/// The addresses of the call caches that classes have.
fn in_classes(side: &Side) -> FxHashSet<u64> {
    let held = side.objects().filter(|&it| may_hold_caches(side, it)).flat_map(|class| side.targets(class));
    held.filter(|&&it| side.is_imemo(it, b"callcache")).map(|&it| side.slot(it).address).collect()
}

/// The addresses of the caches of `dump_all`.
fn of_dump_all(side: &Side) -> FxHashSet<u64> {
    let is_marked = |index: &u32| side.slot(*index).is(flag::DUMP_ALL);
    let is_cache = |index: &u32| side.is_imemo(*index, b"callcache") || side.is_imemo(*index, b"constcache");
    let code = side.objects().filter(|&it| side.is_imemo(it, b"iseq") && side.targets(it).iter().any(is_marked));
    let held = code.flat_map(|code| side.targets(code).iter().copied());
    held.chain(side.objects().filter(is_marked)).filter(is_cache).map(|index| side.slot(index).address).collect()
}
