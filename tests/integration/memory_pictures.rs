//! The pickers that paint from the ledger, `memory` and `shared`, and the chart of RSS.

use std::collections::BTreeMap;

use image::RgbImage;
use image::imageops::crop_imm;
use serde_json::Value;

use crate::harness::pictures::{BACKGROUND, Gif, Legend, find, frames, picture, pictures, places, shows};
use crate::harness::{HEAPREEL, PROJECT, Ran, Ruby, Scratch, newest_ruby, on_one_ruby, rubies_that};

const MIB: u64 = 1 << 20;

/// Three threads in turn leave 8 MiB of holes in their arenas, and many slots are freed. One read at each marking.
pub const HOLES: &str = r#"
    done = Queue.new
    $kept = Array.new(3) do
      Thread.new { rows = Array.new(2000) { "r" * 4500 }; GC.start; done << rows.each_slice(20).map(&:first); rows.clear; sleep }
      done.pop
    end
    $objects = Array.new(60_000) { Object.new }
    GC.start
    $objects.fill(nil, 30_000)
    2.times { GC.start }
"#;

/// Two workers, of which the first writes to all 100,000 objects of its parent. Each prints its process id.
pub const WORKERS: &str = r#"
    Item = Struct.new(:hits)
    items = Array.new(100_000) { Item.new(0) }
    9.times { GC.start }
    [true, false].each do |writes|
      Process.wait(fork do
        puts Process.pid
        items.each { |item| item.hits += 1 } if writes
        (writes ? 2 : 1).times { GC.start(full_mark: false) }
      end)
    end
"#;

/// Records into `out`, with a read of the ledger at each marking.
#[track_caller]
pub fn record_every_read(here: &Scratch, ruby: &Ruby, flags: &[&str], env: &[(&str, &str)], program: &str) -> Ran {
    here.write("app.rb", program);
    let words = [&["record", "-o", "out"], flags, &["--", &ruby.path, "app.rb"]].concat();
    Ran::of(here.command(HEAPREEL, &words).env("HEAPREEL_LEDGER_SPACING", "0").envs(env.iter().copied())).ok()
}

/// The pixels of each entry in each frame of a folder.
fn counts(here: &Scratch, folder: &str) -> Vec<BTreeMap<String, u64>> {
    let legend = Legend::of(here, folder);
    pictures(here, folder).iter().map(|frame| legend.count(frame)).collect()
}

fn last_ledger(here: &Scratch) -> Value {
    here.heapreel(&["report", "out", "--json"]).ok().json()["memory"]["ledger"].clone()
}

#[test]
fn the_pixels_of_memory_add_up_to_the_parts_of_the_report() {
    on_one_ruby(|ruby, here| {
        record_every_read(here, ruby, &["--malloc", "--picker", "age,memory"], &[], HOLES);
        let is_read = |name: &String| ["1", "3", "4"].contains(&&name[9..10]);
        let (all, reads) = (frames(here, "out/frames/age"), frames(here, "out/frames/memory"));
        assert!(all.len() > reads.len() && all.into_iter().filter(is_read).eq(reads));

        let (ledger, pixels) = (last_ledger(here), counts(here, "out/frames/memory").pop().unwrap());
        let (painted, part) =
            (|entry: &str| pixels[entry] * 4096, |name: &str| ledger["parts"][name].as_u64().unwrap());
        assert_eq!([painted("stacks"), painted("JIT code"), painted("files")], ["stacks", "jit", "files"].map(part));
        assert!((pixels.values().sum::<u64>() * 4096).abs_diff(ledger["rss"].as_u64().unwrap()) < MIB / 8);
        for (entries, parts) in [
            (["malloc in use", "malloc mostly free", "malloc free"], ["malloc_used", "malloc_free"]),
            (["live slots", "mostly free slots", "free slots"], ["live_slots", "free_slots"]),
        ] {
            let ([used, mostly_free, free], [used_bytes, free_bytes]) = (entries.map(painted), parts.map(part));
            assert_eq!(used + mostly_free + free, used_bytes + free_bytes, "{parts:?}");
            let possible = free + mostly_free / 2..=free + mostly_free + used / 2;
            assert!(possible.contains(&free_bytes) && free > MIB / 2, "{pixels:?} against {ledger}");
        }

        // Each arena is a band of its own: rows with holes, between blank rows.
        let (legend, film) = (Legend::of(here, "out/frames/memory"), pictures(here, "out/frames/memory"));
        let rows: Vec<Vec<_>> = film[film.len() - 1].rows().map(|row| row.copied().collect()).collect();
        let bands = rows.split(|row| row.iter().all(|&pixel| pixel == BACKGROUND));
        let holes =
            bands.map(|band| band.concat().iter().filter(|&&pixel| pixel == legend.colour("malloc free")).count());
        assert_eq!(holes.filter(|&pages| pages as u64 * 4096 > 6 * MIB).count(), 3);
        // Pages keep their places: those of files that were resident at first are the same pixels at the end.
        let files = |frame| places(frame, legend.colour("files"));
        let (first, last) = (files(&film[0]), files(&film[film.len() - 1]));
        assert!(first.len() > 500 && first.iter().all(|place| last.contains(place)));
        assert!(rows.len() * rows[0].len() < 2 * pixels.values().sum::<u64>() as usize);
    });
}

#[test]
fn films_of_memory_show_only_the_reads() {
    let here = Scratch::new();
    record_every_read(&here, &newest_ruby(), &["--malloc", "--picker", "age,memory"], &[], HOLES);
    let film = pictures(&here, "out/frames/memory");
    here.heapreel(&["gif", "out", "--picker", "memory", "--bare", "-o", "bare.gif"]).ok();
    assert!(Gif::read(&here, "bare.gif").screens == film);

    here.heapreel(&["compare", "out", "--picker", "age,memory", "--scale", "1", "-o", "both.gif"]).ok();
    let screens = Gif::read(&here, "both.gif").screens;
    assert_eq!(screens.len(), film.len());
    for picker in ["age", "memory"] {
        let frame = |name: &String| picture(&here, &format!("out/frames/{picker}/{name}"));
        let frames: Vec<_> = frames(&here, "out/frames/memory").iter().map(frame).collect();
        let corner = find(screens.last().unwrap(), frames.last().unwrap(), 1).expect(picker);
        assert!(screens.iter().zip(&frames).all(|(screen, frame)| shows(screen, corner, frame, 1)), "{picker}");
    }
    here.heapreel(&["gif", "out", "--picker", "memory", "--event", "start", "-o", "a.gif"]).refused(1, &["--event"]);

    // Beside a run that is far smaller, a page still has the same size.
    let small = ["record", "-o", "small", "--malloc", "--picker", "memory", "--", &newest_ruby().path, "-e", "1"];
    here.heapreel(&small).ok();
    here.heapreel(&["compare", "out", "small", "--picker", "memory", "--scale", "2", "-o", "two.png"]).ok();
    let (screen, colour) = (picture(&here, "two.png"), Legend::of(&here, "out/frames/memory").colour("stacks"));
    let in_right = places(&screen, colour).iter().filter(|place| place.0 >= screen.width() / 2).count() as u64;
    let in_left = places(&screen, colour).len() as u64 - in_right;
    let [left, right] = ["out", "small"].map(|run| counts(&here, &format!("{run}/frames/memory")).pop().unwrap());
    assert_eq!(in_left - 4 * left["stacks"], in_right - 4 * right["stacks"]);
}

#[test]
fn the_legend_says_that_jemalloc_does_not_tell_its_free_pages() {
    let preload = [("LD_PRELOAD", "libjemalloc.so.2")];
    let loads = |ruby: &Ruby| {
        Ran::of(Scratch::new().command(&ruby.path, &["--disable-gems", "-e", ""]).envs(preload)).stderr.is_empty()
    };
    let Some(ruby) = rubies_that("can preload libjemalloc2", loads).pop() else { return };
    let here = Scratch::new();
    record_every_read(&here, &ruby, &["--malloc", "--picker", "memory"], &preload, "$text = 'x' * (20 << 20)");
    let pixels = counts(&here, "out/frames/memory").pop().unwrap();
    assert!(pixels["malloc, used or free"] * 4096 > 20 * MIB && !pixels.contains_key("malloc free"), "{pixels:?}");
}

#[test]
fn memory_needs_malloc_and_says_so_before_the_program_runs() {
    let (here, ruby) = (Scratch::new(), newest_ruby());
    here.heapreel(&["record", "-o", "new", "--picker", "memory", "--", "touch", "ran"]).refused(2, &["add --malloc"]);
    assert!(!here.path("ran").exists() && !here.path("new").exists());
    let program = "require 'heapreel'
        begin; Heapreel.record('inner', picker: :memory) { puts 'ran' }; rescue ArgumentError => e; puts e.message; end
        Heapreel.record('inner', picker: :memory, malloc: true) {}";
    let printed = here.record(&ruby, &[], program).stdout;
    assert!(printed.lines().count() == 1 && printed.contains("add malloc: true"), "{printed}");
    assert!(frames(&here, "inner/frames/memory").len() >= 2);

    let old = format!("{PROJECT}/tests/fixtures/format-1");
    for recording in ["out", &old] {
        for [command, output] in [["frames", "shots"], ["gif", "a.gif"], ["compare", "a.png"], ["view", "a.html"]] {
            here.heapreel(&[command, recording, "--picker", "age,memory", "-o", output][..]).refused(
                if command == "gif" { 2 } else { 1 },
                &[if command == "gif" { "one picker" } else { "heapreel record --malloc" }],
            );
            assert!(!here.path(output).exists());
        }
    }
    let ran = here.heapreel(&["frames", &old, "--picker", "shared", "--max-frames", "1", "-o", "old"]).ok();
    let pixels = counts(&here, "old/shared").remove(0);
    assert!(ran.stderr.contains("all are unknown") && pixels["unknown"] == pixels.values().sum::<u64>(), "{ran:?}");
}

#[test]
fn a_worker_that_writes_to_its_heap_is_told_from_one_that_does_not() {
    on_one_ruby(|ruby, here| {
        let ran = record_every_read(here, ruby, &["--picker", "shared"], &[], WORKERS);
        let pids: Vec<&str> = ran.stdout.lines().collect();
        assert!(ran.stderr.contains(&format!("of the forked worker {}-", pids[0])), "{ran:?}");
        let writer = counts(here, "out/frames/shared");
        let [first, last] = [&writer[0], &writer[writer.len() - 1]];
        assert!(first["shared"] > 100_000 && last["private"] > 100_000 && last["unknown"] == 0, "{writer:?}");

        let chosen = here.heapreel(&["frames", "out", "--picker", "shared", "-o", "chosen"]).ok();
        assert!(chosen.stderr.contains("the forked worker") && counts(here, "chosen/shared") == writer, "{chosen:?}");
        here.heapreel(&["frames", "out", "--picker", "shared", "--reel", pids[1], "-o", "reader"]).ok();
        let reader = counts(here, "reader/shared");
        assert!(reader.iter().all(|pixels| pixels["shared"] > 90_000), "{reader:?}");
    });
}

#[test]
fn a_spawned_child_is_no_worker_and_shares_nothing() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], "require 'rbconfig'; system(RbConfig.ruby, '-e', '1'); 5.times { GC.start }");
    let ran = here.heapreel(&["frames", "out", "--picker", "shared"]).ok();
    assert!(ran.stderr.contains("(main), which did or grew most"), "{ran:?}");
    assert!(counts(&here, "out/frames/shared").iter().all(|pixels| pixels["shared"] == 0 && pixels["private"] > 0));
}

#[test]
fn the_chart_follows_rss_where_the_slots_stay_as_they_are() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], "4.times { GC.start }; $text = 'x' * (90 << 20); 4.times { GC.start }");
    here.heapreel(&["compare", "out", "--picker", "age", "-o", "a.png"]).ok();
    let screen = picture(&here, "a.png");
    // The plot is 44 pixels high, above a margin of 16.
    let height = |x: u32| {
        let column: RgbImage = crop_imm(&screen, x, screen.height() - 60, 1, 44).to_image();
        44 - places(&column, BACKGROUND).len()
    };
    let (before, after) = (height(screen.width() / 5), height(screen.width() * 4 / 5));
    assert!((3..15).contains(&before) && after == 44, "{before} and {after}");
}

#[test]
fn the_samples_show_their_points() {
    on_one_ruby(|ruby, here| {
        let film = |sample: &str, picker: &str, entry: &str| -> Vec<u64> {
            let path = format!("{PROJECT}/samples/{sample}.rb");
            here.heapreel(&["record", "-o", sample, "--malloc", "--picker", picker, "--", &ruby.path, &path]).ok();
            counts(here, &format!("{sample}/frames/{picker}")).iter().map(|pixels| pixels[entry]).collect()
        };
        let holes = film("arenas", "memory", "malloc free");
        assert!(holes.iter().max().unwrap() * 4096 > 15 * MIB && holes[holes.len() - 1] * 4096 < 4 * MIB, "{holes:?}");
        let shared = film("fork", "shared", "shared");
        assert!(shared[0] > 150_000 && shared[shared.len() - 1] < shared[0] / 2, "{shared:?}");
    });
}
