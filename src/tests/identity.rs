//! An object is known as the same one from birth to death, through compaction, and under its class's last name.

use std::collections::BTreeMap;

use serde_json::Value;

use super::harness::on_each_ruby;
use super::{class_of, record_source};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::settings::Settings;
use crate::replay::{Birth, Fate, FateTable, Set};

#[test]
fn births_and_fates_survive_compaction() {
    let program = r##"
        require "objspace"
        class Stamped
          attr_reader :born
          def initialize = @born = GC.count
        end
        kept = []
        6.times do
          GC.start
          GC.disable
          6000.times { |i| object = Stamped.new; kept << object if i % 20 == 0; "filler #{i}" }
          GC.enable
        end
        2.times { GC.compact }
        kept.each { |object| puts "#{ObjectSpace.dump(object)[/0x\h+/].hex} #{object.born}" }
    "##;
    on_each_ruby(|ruby, _| {
        let (lines, reel) = record_source(ruby, program, &Settings::default());
        let fates = FateTable::learn(&reel, |_| Ok(())).unwrap();
        let mut player = reel.play_with(&fates);
        let (mut born, mut moved, mut pinned, mut lives, mut compacting) = (0, 0, 0, 0, 0);
        while let Some(heap) = player.advance().unwrap() {
            let stamped = |set| {
                heap.pages().flat_map(move |page| page.slots_in(set)).filter(|&slot| class_of(&reel, slot) == "Stamped")
            };
            born += stamped(Set::Born).count();
            lives += stamped(Set::Born).filter(|slot| slot.fate() == Fate::Lives).count();
            moved += stamped(Set::Moved).count();
            assert_eq!(heap.count(Set::Pinned) > 0, heap.event.compacting && heap.event.kind != EventKind::Start);
            pinned += heap.count(Set::Pinned);
            compacting += u64::from(heap.event.compacting && heap.event.kind == EventKind::EndMark);
            for slot in heap.pages().flat_map(|page| page.slots_in(Set::Garbage)) {
                let cycle = heap.event.cycle as u32;
                assert_eq!(
                    slot.fate(),
                    if slot.is(Set::Tenured) { Fate::DiesOld(cycle) } else { Fate::DiesYoung(cycle) }
                );
            }
            for line in lines.iter().filter(|_| heap.event.kind == EventKind::Finish) {
                let (address, cycle) = line.split_once(' ').unwrap();
                let slot = heap.slot_at(address.parse().unwrap()).unwrap();
                assert_eq!((class_of(&reel, slot), slot.birth()), ("Stamped", Birth::Cycle(cycle.parse().unwrap())));
            }
        }
        assert_eq!((born, lines.len(), compacting), (36_000, 1800, 2));
        assert!(moved > 100 && pinned > 0, "{moved} moved, {pinned} pinned");
        // The VM may find a stale pointer or two on the machine stack.
        assert!((1800..1810).contains(&lives), "{lives} live to the end");
    });
}

#[test]
fn every_slot_agrees_with_a_heap_dump() {
    let program = r##"
        require "objspace"
        Point = Struct.new(:x)
        kept = Array.new(3000) { |i| [Point.new(i), "s" * (i % 500), proc {}, 2**(70 + i), Object.new.extend(Comparable)] }
        4.times { GC.start }
        GC.disable
        ObjectSpace.dump_all(output: :stdout)
    "##;
    on_each_ruby(|ruby, _| {
        let (lines, reel) = record_source(ruby, program, &Settings::default());
        let objects: Vec<Value> = lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let mut player = reel.play();
        for _ in 1..reel.moments.len() {
            player.advance().unwrap();
        }
        let heap = player.advance().unwrap().unwrap();
        let mut compared = 0;
        for object in
            objects.iter().filter(|object| !["ROOT", "SHAPE", "ZOMBIE"].contains(&object["type"].as_str().unwrap()))
        {
            let slot =
                heap.slot_at(u64::from_str_radix(&object["address"].as_str().unwrap()[2..], 16).unwrap()).unwrap();
            assert_eq!(reel.kinds.kind(slot.kind()).ty.name(), object["type"], "{object}");
            assert_eq!(slot.is(Set::Shady), object["flags"]["wb_protected"] != true, "{object}");
            assert_eq!(slot.is(Set::Old), object["flags"]["old"] == true, "{object}");
            if let Some(imemo) = object["imemo_type"].as_str() {
                assert_eq!(class_of(&reel, slot), format!("(internal {imemo})"));
            }
            compared += 1;
        }
        assert!(compared > 20_000);
    });
}

#[test]
fn classes_keep_their_objects_when_names_come_late_and_addresses_are_reused() {
    let program = r##"
        late = Class.new
        late.set_temporary_name("for<now>") if late.respond_to?(:set_temporary_name)
        kept = Array.new(123) { late.new }
        GC.start
        Late = late
        outer = Module.new
        outer.const_set(:Inner, Class.new)
        kept += Array.new(45) { outer::Inner.new }
        GC.start
        Outer = outer
        40.times do |round|
          200.times { |i| Object.const_set(:"Brief#{round % 2}", Class.new).new; Object.send(:remove_const, :"Brief#{round % 2}") }
          GC.start(full_mark: round % 3 == 0)
        end
        77.times { Object.new.then { |object| def object.own = 1 } }
    "##;
    on_each_ruby(|ruby, _| {
        let (_, reel) = record_source(ruby, program, &Settings::default());
        let (mut player, mut born) = (reel.play(), BTreeMap::new());
        while let Some(heap) = player.advance().unwrap() {
            for slot in heap.pages().flat_map(|page| page.slots_in(Set::Born)) {
                *born.entry(class_of(&reel, slot)).or_insert(0) += 1;
            }
        }
        assert_eq!(
            ["Late", "Outer::Inner", "Brief0", "Brief1", "Object"].map(|class| born[class]),
            [123, 45, 4000, 4000, 77]
        );
    });
}

#[test]
fn the_recorder_starts_no_collection_and_allocates_nothing() {
    let program = "
        def cost = GC.stat(:total_allocated_objects).then { |before| 5.times { GC.start }; GC.stat(:total_allocated_objects) - before }
        2.times { cost }
        puts cost, GC.count
    ";
    on_each_ruby(|ruby, scratch| {
        let plain = scratch.run(&ruby.path, &["-e", program]).ok().stdout;
        let (lines, reel) = record_source(ruby, program, &Settings { sites: Some(1), ..Settings::default() });
        assert_eq!(Some(lines[0].as_str()), plain.lines().next());
        assert_eq!(reel.last().cycle.to_string(), lines[1]);
    });
}

#[test]
fn another_tools_allocation_hook_sees_every_object() {
    let program = r#"
        require "objspace"
        GC.start
        2.times do
          kept = ObjectSpace.trace_object_allocations { GC.start; Array.new(5000) { Object.new } }
          puts kept.count { |object| ObjectSpace.allocation_sourceline(object) }
        end
    "#;
    on_each_ruby(|ruby, _| assert_eq!(record_source(ruby, program, &Settings::default()).0, ["5000", "5000"]));
}
