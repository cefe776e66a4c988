//! Allocation sites agree with Ruby's own tracer.

use std::collections::BTreeMap;

use super::harness::{PROJECT, Ruby, Scratch, on_each_ruby, on_each_ruby_that};
use super::{class_of, has_yjit, record_source, record_words};
use crate::reel::wire::settings::Settings;
use crate::reel::wire::sites::Frame;
use crate::replay::{Reel, Set};

/// How many objects of one class each frame allocated.
fn allocations<'a>(reel: &'a Reel, class: &str) -> BTreeMap<Option<&'a Frame>, u64> {
    let (mut player, mut counts) = (reel.play(), BTreeMap::new());
    while let Some(heap) = player.advance().unwrap() {
        for slot in heap.pages().flat_map(|page| page.slots_in(Set::Born)).filter(|&slot| class_of(reel, slot) == class)
        {
            *counts.entry(slot.site().map(|site| reel.sites.frame(reel.sites.top(site)))).or_insert(0) += 1;
        }
    }
    counts
}

const SHOP: &str = r#"
class Item; end
module Stock
  def restock = Item.new
end
class Shop
  include Stock
  def price = Array.new(3) { Item.new }
  def self.open = Item.new.tap { Item.new }
  def template(name) = eval("\n\nItem.new", binding, name)
end
def work(shop) = Array.new(4000) { |i| [shop.price, shop.restock, Shop.open, shop.template("page#{i % 2}.erb")] }
"#;

fn compare_with_the_tracer(ruby: &Ruby, scratch: &Scratch, flags: &[&str]) {
    let traced = format!(
        r##"{SHOP}require "objspace"; GC.disable; ObjectSpace.trace_object_allocations {{ work(Shop.new) }}
        places = ObjectSpace.each_object(Item).map {{ "#{{ObjectSpace.allocation_sourcefile(_1)}}:#{{ObjectSpace.allocation_sourceline(_1)}}" }}
        places.tally.sort.each {{ puts _1.join(" ") }}"##
    );
    let expected = scratch.run(&ruby.path, &["-e", &traced]).ok().stdout;
    let program = format!("{SHOP}Thread.new {{ sleep 0.01; GC.compact }}.tap {{ work(Shop.new) }}.join");
    let (_, reel) =
        record_words(ruby, &[flags, &["-e", &program]].concat(), &Settings { sites: Some(1), ..Settings::default() });
    let (mut by_line, mut methods) = (BTreeMap::new(), Vec::new());
    for (frame, count) in allocations(&reel, "Item") {
        let frame = frame.expect("every object has a site");
        *by_line.entry(format!("{}:{}", frame.file, frame.line)).or_insert(0) += count;
        methods.extend((frame.file == "-e").then_some(frame.method.as_str()));
    }
    assert_eq!(by_line.iter().map(|(line, count)| format!("{line} {count}\n")).collect::<String>(), expected);
    assert_eq!(methods, ["Stock#restock", "Shop#price", "Shop.open"]);
}

#[test]
fn counts_agree_with_trace_object_allocations() {
    on_each_ruby(|ruby, scratch| compare_with_the_tracer(ruby, scratch, &[]));
}

#[test]
fn counts_agree_under_yjit_too() {
    on_each_ruby_that("has YJIT", has_yjit, |ruby, scratch| compare_with_the_tracer(ruby, scratch, &["--yjit"]));
}

#[test]
fn a_sample_is_not_fooled_by_rhythm() {
    let program = "class A; end\n100_000.times { A.new\nA.new }";
    on_each_ruby(|ruby, _| {
        let (_, reel) = record_source(ruby, program, &Settings { sites: Some(10), ..Settings::default() });
        let counts = allocations(&reel, "A");
        assert_eq!((counts.len(), counts.values().sum::<u64>()), (3, 200_000));
        // Seven standard deviations.
        assert!(counts.iter().all(|(frame, &count)| frame.is_none() || count.abs_diff(10_000) < 665), "{counts:?}");
    });
}

#[test]
fn a_cycle_names_the_line_that_set_it_off() {
    on_each_ruby(|ruby, _| {
        let (_, reel) = record_source(ruby, "\nGC.start\n\n200_000.times { [] }", &Settings::default());
        let (mut player, mut lines) = (reel.play(), Vec::new());
        while let Some(heap) = player.advance().unwrap() {
            lines.extend((heap.event.path == "-e").then_some(heap.event.line));
        }
        lines.dedup();
        assert_eq!(lines, [2, 4]);
    });
}

#[test]
fn sites_are_back_after_a_stack_overflow() {
    let program = "
        class A; end
        nested = (1..100_000).inject([]) { |inner, _| [inner] }
        overflow { nested.inspect } == SystemStackError or abort
        GC.start
        500.times { A.new }
    ";
    let args = ["-r", &format!("{PROJECT}/tests/programs/overflow"), "-e", program];
    on_each_ruby(|ruby, _| {
        let (_, reel) = record_words(ruby, &args, &Settings { sites: Some(1), ..Settings::default() });
        assert_eq!(
            allocations(&reel, "A").into_iter().map(|(frame, count)| (frame.unwrap().line, count)).collect::<Vec<_>>(),
            [(6, 500)]
        );
    });
}
