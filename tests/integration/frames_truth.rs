//! The picture is true: pixels against the VM's own counters and addresses, on every Ruby.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::pictures::{Legend, count, frames, picture, places};
use crate::harness::{Ran, on_each_ruby, on_one_ruby};

/// The `name number` lines that a program printed.
fn figures(ran: &Ran) -> BTreeMap<String, u64> {
    let figure = |line: &str| line.split_once(' ').map(|(name, number)| (name.into(), number.parse().unwrap()));
    ran.stdout.lines().filter_map(figure).collect()
}

#[test]
fn pixels_equal_the_counters_of_the_vm() {
    let program = r#"
        Point = Struct.new(:x)
        $kept = Array.new(5000) { |n| [Object.new, "s" * (n % 500), { n => n }, Point.new(n), 2**70 + n, 1e300 * n, n.to_r] }
        counts, stat, round = {}, {}, 0
        # The first rounds make the hashes' keys and the call caches, so that the last allocates nothing.
        while (round += 1) <= 6
          GC.start
          ObjectSpace.count_objects(counts)
          GC.stat(stat)
        end
        counts.merge(stat).each { |name, number| puts [name, number].join(" ") }
    "#;
    on_each_ruby(|ruby, here| {
        let vm = figures(&here.record(ruby, &[], program));
        let cycle = vm["count"];
        for layout in ["tiles", "rows"] {
            let look = ["--layout", layout, "--picker", "age,type,class", "--class", "Point"];
            here.heapreel(&[&["frames", "out", "--gc", &cycle.to_string()], &look[..]].concat()).ok();

            let mut types = count(here, "type", cycle, 2);
            assert_eq!(types.values().sum::<u64>(), vm["heap_available_slots"]);
            assert_eq!(types.remove("empty slot"), Some(vm["FREE"]));
            types.retain(|_, pixels| *pixels > 0);
            let expected = vm.iter().filter_map(|(name, &number)| Some((name.strip_prefix("T_")?.to_owned(), number)));
            assert_eq!(types, expected.filter(|&(_, number)| number > 0).collect());

            let ages = count(here, "age", cycle, 2);
            assert_eq!((ages["old"], ages["empty slot"], ages["infant"]), (vm["old_objects"], vm["FREE"], 0));
            assert_eq!(count(here, "class", cycle, 2)["Point"], 5000);
        }
    });
}

#[test]
fn objects_of_known_address_have_the_right_pixel() {
    // Prints each needle's page and its index there, from the addresses in the VM's own dump.
    let program = r#"
        require "objspace"
        class Needle; end
        random = Random.new(7)
        $hay = Array.new(20_000) { random.rand < 0.01 ? Needle.new : Object.new }
        4.times { GC.start }
        GC.disable
        puts GC.count
        size = GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE]
        File.open("heap.json", "w") { |file| ObjectSpace.dump_all(output: file, full: true) }
        slots = File.binread("heap.json").scan(/^\{"address":"(\w+)"(?!, "type":"SHAPE")/)
        pages = slots.map { |(address)| address.hex }.sort.group_by { |address| address / size }
        $hay.grep(Needle).each do |needle|
          address = ObjectSpace.dump(needle)[/0x\h+/].hex
          puts [address / size, pages[address / size].index(address)].join(" ")
        end
    "#;
    fn by_page<P: Ord>(slots: impl Iterator<Item = (P, u32)>) -> Vec<BTreeSet<u32>> {
        let mut pages = BTreeMap::<P, BTreeSet<u32>>::new();
        slots.for_each(|(page, index)| assert!(pages.entry(page).or_default().insert(index)));
        let mut pages: Vec<_> = pages.into_values().collect();
        pages.sort();
        pages
    }
    on_each_ruby(|ruby, here| {
        let printed = here.record(ruby, &[], program).stdout;
        let cycle = printed.lines().next().unwrap();
        let needles = printed.lines().filter_map(|line| line.split_once(' '));
        let expected = by_page(needles.map(|(page, index)| (page, index.parse().unwrap())));
        assert!(expected.len() > 10);

        let tile = if ruby.version < (3, 2, 0) { (21, 20) } else { (41, 40) };
        for layout in ["rows", "tiles"] {
            let look = ["--layout", layout, "--picker", "class,type,age", "--class", "Needle"];
            here.heapreel(&[&["frames", "out", "-o", layout, "--gc", cycle], &look[..]].concat()).ok();
            let pixels_of = |picker: &str, entry: &str| {
                let frame = picture(here, &format!("{layout}/{picker}/{cycle:0>8}.2.png"));
                BTreeSet::from_iter(places(&frame, Legend::of(here, &format!("{layout}/{picker}")).colour(entry)))
            };
            let needles = pixels_of("class", "Needle");
            let slot = |&(x, y): &(u32, u32)| match layout {
                "rows" => ((0, y), x),
                _ => ((x / (tile.0 + 1), y / (tile.1 + 1)), y % (tile.1 + 1) * tile.0 + x % (tile.0 + 1)),
            };
            assert_eq!(by_page(needles.iter().map(slot)), expected, "{layout}");
            assert!(needles.is_subset(&pixels_of("type", "OBJECT")) && needles.is_subset(&pixels_of("age", "old")));
        }
    });
}

#[test]
fn each_picker_tells_the_story_of_known_objects() {
    let program = r#"
        class Brief; end
        class Tenant; end
        class Lifer; end
        def make(kind, count) = Thread.new { Array.new(count) { kind.new } }.value
        def collect = (GC.enable; GC.start; GC.disable)
        collect
        puts "born #{GC.count}"
        make(Brief, 3000).clear
        $tenants = make(Tenant, 2000)
        $lifers = make(Lifer, 1000)
        4.times { collect }
        $tenants.clear
        collect
        $late = make(Brief, 500)
    "#;
    on_each_ruby(|ruby, here| {
        let born = figures(&here.record(ruby, &[], program))["born"];
        let look = ["--picker", "age,class,change,birth,fate", "--class", "Brief,Tenant,Lifer"];
        here.heapreel(&[&["frames", "out"], &look[..]].concat()).ok();
        let frame = |picker: &str, (cycle, event): (u64, u8)| {
            picture(here, &format!("out/frames/{picker}/{cycle:08}.{event}.png"))
        };
        let legend = |picker: &str| Legend::of(here, &format!("out/frames/{picker}"));
        let of_class = |class, at| places(&frame("class", at), legend("class").colour(class));
        // A stale word on a machine stack can keep an object or two alive.
        let check = |pixels: &[(u32, u32)], picker: &str, at, entry: &str| {
            let (frame, colour) = (frame(picker, at), legend(picker).colour(entry));
            let others = pixels.iter().filter(|&&(x, y)| *frame.get_pixel(x, y) != colour).count();
            assert!(others <= 2, "{others} of {} pixels are not {entry} in {picker} at {at:?}", pixels.len());
        };

        // The `start` of a major cycle may lack the newest pages, so objects are located at `end_mark`.
        let (start, marked, swept) = ((born + 1, 0), (born + 1, 1), (born + 1, 2));
        let (brief, tenants, lifers) =
            (of_class("Brief", start), of_class("Tenant", marked), of_class("Lifer", marked));
        assert!(brief.len() > 1000);
        assert_eq!((tenants.len(), lifers.len()), (2000, 1000));
        check(&brief, "age", start, "infant");
        check(&brief, "change", start, "born");
        check(&brief, "fate", start, "dies young");
        for picker in ["age", "class", "change", "birth", "fate"] {
            check(&brief, picker, marked, "garbage");
            check(&tenants, picker, (born + 5, 1), "garbage");
        }
        check(&brief, "change", swept, "freed");
        check(&brief, "age", swept, "empty slot");
        check(&tenants, "age", marked, "young");
        check(&tenants, "fate", marked, "promoted, then dies");
        check(&tenants, "change", (born + 3, 1), "promoted");
        check(&tenants, "change", (born + 3, 2), "unchanged");
        check(&tenants, "age", (born + 3, 2), "old");
        check(&lifers, "fate", marked, "lives to the end");
        check(&lifers, "birth", (born + 5, 2), &format!("cycle {born}"));
        check(&of_class("Brief", (born + 5, 4)), "fate", (born + 5, 4), "unknown");
    });
}

#[test]
fn a_compaction_shows_what_moved_and_loses_no_birth() {
    let program = r#"
        class Kept; end
        $kept = Array.new(60_000) { Kept.new }.each_slice(30).map(&:first)
        3.times { GC.start }
        moved = GC.stat(:total_moved_objects)
        GC.compact
        puts "moved #{GC.stat(:total_moved_objects) - moved}", "cycle #{GC.count}"
    "#;
    on_each_ruby(|ruby, here| {
        let vm = figures(&here.record(ruby, &[], program));
        let cycle = vm["cycle"];
        here.heapreel(&["frames", "out", "--picker", "change,birth,class", "--class", "Kept"]).ok();
        let change = count(here, "change", cycle, 2);
        assert!(vm["moved"] > 1000 && change["pinned"] > 0, "{vm:?} {change:?}");
        assert_eq!(change["moved here"], vm["moved"]);
        let (mut before, mut after) = (count(here, "birth", cycle, 1), count(here, "birth", cycle, 2));
        for births in [&mut before, &mut after] {
            births.retain(|entry, _| entry != "empty slot" && entry != "garbage");
        }
        assert_eq!((&before, after["unknown"]), (&after, 0));
    });
}

#[test]
fn a_frame_is_the_same_whichever_frames_were_painted_before_it() {
    let program = r#"
        2.times do
          big = Array.new(100_000) { |n| "s" * (n % 100) }
          kept = big.each_slice(5000).map(&:first)
          big.clear
          200.times { ObjectSpace.define_finalizer(Object.new, proc {}) }
          2.times { GC.start }
          GC.compact
          kept.clear
        end
    "#;
    on_one_ruby(|ruby, here| {
        here.record(ruby, &[], program);
        let pickers = ["age", "type", "class", "change", "birth", "fate"];
        let paint = |folder: &str, select: &[&str]| {
            here.heapreel(&[&["frames", "out", "-o", folder, "--picker", &pickers.join(",")], select].concat()).ok()
        };
        paint("all", &["--max-frames", "0"]);
        let names = frames(here, "all/age");
        let late = names[names.len() * 2 / 3][..8].to_owned();
        for select in [&["--event", "end_sweep", "--max-frames", "4"][..], &["--gc", &late], &["--event", "finish"]] {
            paint("some", select);
            for picker in pickers {
                for name in frames(here, &format!("some/{picker}")) {
                    let [all, some] = ["all", "some"].map(|folder| picture(here, &format!("{folder}/{picker}/{name}")));
                    assert!(all == some, "{picker}/{name} with {select:?}");
                }
            }
        }
    });
}
