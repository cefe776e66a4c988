//! Checks a whole reel against the VM's own counters, and its changes against full scans.

use std::fs;
use std::path::Path;

use crate::reel::wire::event::EventKind;
use crate::reel::{Recording, ReelFolder};
use crate::replay::{Heap, Reel, Set};

/// With Ractors the VM's counts of allocations are approximate.
pub fn agrees_with_counters(reel: &Reel, with_ractors: bool) {
    let stat = |heap: &Heap, key| heap.event.stats[reel.header.stat_index(key).unwrap()];
    let (mut player, mut born, mut base) = (reel.play(), 0, None);
    let mut majors = None;
    while let Some(heap) = player.advance().unwrap() {
        let (kind, moment) = (heap.event.kind, reel.moments[heap.index]);
        let at = format!("at {} of cycle {}", kind.name(), heap.event.cycle);
        // From 3.4 the VM counts each move as an allocation.
        let moves_count = reel.header.ruby.as_str() >= "3.4";
        born += heap.count(Set::Born) + if moves_count { heap.count(Set::Moved) } else { 0 };
        if moment.fresh {
            (born, base, majors) = (0, None, None);
        }
        if kind == EventKind::EndMark {
            assert_eq!(heap.count(Set::Old), stat(heap, "old_objects"), "old objects {at}");
            let before = majors.unwrap_or(stat(heap, "major_gc_count") - u64::from(moment.major));
            assert_eq!(moment.major, stat(heap, "major_gc_count") > before, "major {at}");
        }
        majors = Some(stat(heap, "major_gc_count"));
        if heap.event.partial || with_ractors {
            assert!(heap.slots() <= stat(heap, "heap_available_slots"), "slots {at}");
            continue;
        }
        // Up to 3.3 the VM counts, but does not list, the pages in its tomb: empty ones, and those of zombies alone.
        let unlisted = stat(heap, "heap_available_slots") - heap.slots();
        let zombies = stat(heap, "heap_final_slots");
        assert!(unlisted == 0 || stat(heap, "heap_tomb_pages") > 0, "{unlisted} slots are missing {at}");
        assert!(unlisted > 0 || heap.count(Set::Zombie) == zombies, "zombies {at}");
        assert_eq!(heap.count(Set::Objects), stat(heap, "heap_live_slots"), "objects {at}");
        let base = *base.get_or_insert(moment.allocated - born);
        assert_eq!(born, moment.allocated - base, "births {at}");
    }
    let growth = reel.last().cycle - reel.moments[0].cycle;
    assert_eq!(reel.cycles() + reel.missed_cycles(), growth, "recorded and missed cycles");
}

/// Each segment opens with a full read of the heap, which the changes before it must have led to.
/// Gives the number of segments compared.
pub fn agrees_with_full_scans(recording: &Path, reel: &Reel) -> usize {
    let folder = Recording::open(recording).unwrap().reels().unwrap().remove(0);
    let mut player = reel.play();
    let segments = folder.segments().unwrap();
    for (_, segment) in &segments[1..] {
        let alone = tempfile::tempdir_in(recording).unwrap();
        fs::hard_link(segment, alone.path().join(segment.file_name().unwrap())).unwrap();
        let part = Reel::open(&ReelFolder { path: alone.path().into(), ..folder.clone() }).unwrap().unwrap();
        let mut part_player = part.play();
        let full = part_player.advance().unwrap().unwrap();
        loop {
            let heap = player.advance().unwrap().unwrap();
            if heap.event.sequence == full.event.sequence {
                assert_same((reel, heap), (&part, full));
                break;
            }
        }
    }
    segments.len() - 1
}

fn assert_same((reel, heap): (&Reel, &Heap), (part, full): (&Reel, &Heap)) {
    let at = format!("at {} of cycle {}", heap.event.kind.name(), heap.event.cycle);
    assert!(heap.pages().map(|page| page.shape).eq(full.pages().map(|page| page.shape)), "pages {at}");
    for (page, full_page) in heap.pages().zip(full.pages()) {
        for set in [Set::Objects, Set::Zombie, Set::Old, Set::Shady, Set::Marked, Set::Pinned, Set::Garbage] {
            assert_eq!(page.set(set), full_page.set(set), "{set:?} {at}");
        }
        for (&kind, &full_kind) in page.kinds().iter().zip(full_page.kinds()) {
            let (kind, full_kind) = (reel.kinds.kind(kind), part.kinds.kind(full_kind));
            assert_eq!(kind.ty, full_kind.ty, "{at}");
            // A class is as first seen: the VM hides and reveals objects, and a name can come later.
            let names = [&reel.kinds.class(kind.class).name, &part.kinds.class(full_kind.class).name];
            assert!(names[0] == names[1] || names.iter().any(|name| name.starts_with('(')), "{names:?} {at}");
        }
    }
}
