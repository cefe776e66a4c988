//! `heapreel frames`: files, legends, selection, and what it refuses.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::pictures::{BACKGROUND, BUSY, Legend, count, frames, picture, pictures};
use crate::harness::{PROJECT, Scratch, newest_ruby, on_one_ruby};

fn recorded(flags: &[&str], program: &str) -> Scratch {
    let here = Scratch::new();
    here.record(&newest_ruby(), flags, program);
    here
}

#[test]
fn every_colour_is_in_the_legend_once_and_all_frames_have_one_size() {
    let here = recorded(&["--sites"], BUSY);
    let pickers = ["age", "type", "class", "change", "birth", "fate", "site"];
    for palette in ["classic", "colorblind"] {
        let look = ["--picker", &pickers.join(","), "--palette", palette];
        here.heapreel(&[&["frames", "out", "-o", palette, "--max-frames", "14"], &look[..]].concat()).ok();
        let mut sizes = BTreeSet::new();
        for folder in pickers.map(|picker| format!("{palette}/{picker}")) {
            let (legend, drawn) = (Legend::of(&here, &folder), picture(&here, &format!("{folder}/legend.png")));
            let colours: BTreeSet<_> = legend.0.iter().map(|entry| entry.1.0).collect();
            assert!(colours.len() == legend.0.len() && !colours.contains(&BACKGROUND.0), "{folder}");
            assert!(colours.is_subset(&drawn.pixels().map(|pixel| pixel.0).collect()), "{folder}");
            assert_eq!((legend.colour("empty slot").0, legend.names().last()), ([0; 3], Some(&"garbage")));
            for frame in pictures(&here, &folder) {
                assert!(legend.count(&frame).values().sum::<u64>() > 10_000);
                sizes.insert(frame.dimensions());
            }
        }
        assert_eq!(sizes.len(), 1);
    }
    for picker in pickers {
        assert_ne!(
            here.read(&format!("classic/{picker}/legend.txt")),
            here.read(&format!("colorblind/{picker}/legend.txt"))
        );
    }
}

#[test]
fn ppm_equals_png() {
    on_one_ruby(|ruby, here| {
        here.record(ruby, &[], BUSY);
        for format in ["png", "ppm"] {
            here.heapreel(&["frames", "out", "-o", format, "--format", format, "--max-frames", "11"]).ok();
        }
        for picker in ["age", "type"] {
            assert!(pictures(here, &format!("png/{picker}")) == pictures(here, &format!("ppm/{picker}")));
        }
        let first = fs::read(here.path("ppm/age").join(&frames(here, "ppm/age")[0])).unwrap();
        assert!(first.starts_with(b"P6"));
    });
}

#[test]
fn a_program_that_never_collects_gets_frames_from_record() {
    on_one_ruby(|ruby, here| {
        here.heapreel(&["record", "-o", "out", "--", &ruby.path, "--disable-gems", "-e", "GC.disable"]).ok();
        for folder in ["out/frames/age", "out/frames/type"] {
            let names = frames(here, folder);
            assert!(names[0].ends_with(".3.png") && names[names.len() - 1].ends_with(".4.png"), "{names:?}");
            let mode = |name: &str| here.path(folder).join(name).metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!([mode(""), mode(&names[0]), mode("legend.txt")], [0o700, 0o600, 0o600]);
        }
    });
}

#[test]
fn without_garbage_the_age_legend_is_gc_tracers() {
    let here = recorded(&[], BUSY);
    let flags = ["frames", "out", "--picker", "age", "--layout", "rows", "--no-garbage", "--event"];
    here.heapreel(&[&flags[..], &["end_sweep", "--max-frames", "1"]].concat()).ok();
    let five = "empty slot\t#000000\ninfant\t#1f77b4\nyoung\t#ff7f0e\nold\t#2ca02c\nshady\t#d62728\n";
    assert_eq!(here.read("out/frames/age/legend.txt"), five);

    here.heapreel(&[&flags[..], &["begin,end_mark"]].concat()).ok();
    assert_eq!(Legend::of(&here, "out/frames/age").names()[5..], ["unknown"]);
    let last = frames(&here, "out/frames/age").pop().unwrap();
    assert!(count(&here, "age", last[..8].parse().unwrap(), 1)["infant"] > 0);
}

#[test]
fn a_long_run_is_thinned_to_whole_cycles_and_told_so() {
    let here = recorded(&[], "400.times { GC.start(full_mark: false) }");
    let ran = here.heapreel(&["frames", "out", "--picker", "age"]).ok();
    assert!(ran.stderr.contains("--max-frames 0"), "{ran:?}");
    let names = frames(&here, "out/frames/age");
    assert!((995..=1000).contains(&names.len()), "{}", names.len());
    let whole = |start: &&String| [1, 2].iter().all(|event| names.contains(&format!("{}.{event}.png", &start[..8])));
    assert!(names.iter().filter(|name| name.ends_with(".0.png")).all(|start| whole(&start)));

    let ran = here.heapreel(&["frames", "out", "--picker", "age", "--max-frames", "0"]).ok();
    assert!(frames(&here, "out/frames/age").len() >= 1202 && !ran.stderr.contains("--max-frames"));
    here.heapreel(&["frames", "out", "--picker", "age", "--gc", "100..101", "--event", "start,end_sweep"]).ok();
    assert_eq!(
        frames(&here, "out/frames/age"),
        ["00000100.0.png", "00000100.2.png", "00000101.0.png", "00000101.2.png"]
    );
}

#[test]
fn painting_again_and_force_touch_only_what_heapreel_wrote() {
    let here = recorded(&[], "GC.start");
    here.heapreel(&["frames", "out", "--format", "ppm"]).ok();
    here.write("out/frames/age/notes.txt", "mine");
    here.write("out/frames/age/.heapreel-k1LLed", "half a frame");
    fs::copy(here.path("out/frames/age/legend.png"), here.path("out/frames/age/copy.png")).unwrap();
    image::RgbImage::new(2, 2).save(here.path("out/frames/age/99999999.0.png")).unwrap();

    here.heapreel(&["frames", "out", "--event", "finish"]).ok();
    let left = here.list("out/frames/age");
    assert!(left[0].ends_with(".4.png"));
    assert_eq!(left[1..], ["99999999.0.png", "copy.png", "legend.png", "legend.txt", "notes.txt"]);

    here.record(&newest_ruby(), &["--force"], "GC.start");
    assert_eq!(here.list("out/frames"), ["age"]);
    assert_eq!(here.list("out/frames/age"), ["99999999.0.png", "copy.png", "notes.txt"]);

    here.write("theirs/type/legend.txt", "mine");
    here.heapreel(&["frames", "out", "-o", "theirs"]).refused(1, &["theirs/type/legend.txt", "-o"]);
    assert_eq!((here.read("theirs/type/legend.txt"), here.list("theirs")), ("mine".into(), vec!["type".into()]));
}

#[test]
fn sites_are_lines_and_odd_names_stay_text() {
    let program = r#"
        Object.const_set("Größe注#{"x" * 300}", odd = Class.new)
        $kept = eval("Array.new(30_000) { odd.new }", binding, "a\tb\n\e[31m.rb", 7)
        2.times { GC.start }
    "#;
    let here = recorded(&["--sites"], program);
    here.heapreel(&["frames", "out", "--picker", "class,site", "--event", "finish"]).ok();
    let cycle = frames(&here, "out/frames/site")[0][..8].parse().unwrap();
    assert_eq!(count(&here, "class", cycle, 4)[&format!("Größe注{}", "x".repeat(300))], 30_000);
    assert!((30_000..30_020).contains(&count(&here, "site", cycle, 4)[r"a\tb\n\u{1b}[31m.rb:7"]));
    assert!(picture(&here, "out/frames/class/legend.png").width() < 1400);
    here.heapreel(&["compare", "out", "--picker", "class,site", "-o", "both.png"]).ok();
}

#[test]
fn imported_dumps_paint_and_what_a_partial_one_leaves_out_is_unknown() {
    let program = r#"
        require "objspace"
        class Kept; end
        ObjectSpace.trace_object_allocations_start
        [nil, nil, :since].each_with_index do |since, number|
          GC.start
          cycle = GC.count
          ($kept ||= []) << Array.new(1000) { Kept.new }
          File.open(number.to_s + ".json", "w") { |file| ObjectSpace.dump_all(output: file, since: since && cycle) }
        end
    "#;
    let here = Scratch::new();
    here.run(&newest_ruby().path, &["-e", program]).ok();
    here.heapreel(&["import", "0.json", "1.json", "-o", "out"]).ok();
    let look = ["--picker", "age,type,class,change,birth,fate,site", "--class", "Kept"];
    here.heapreel(&[&["frames", "out"], &look[..]].concat()).ok();
    assert_eq!(frames(&here, "out/frames/age"), ["00000001.5.png", "00000002.5.png"]);
    assert_eq!([1, 2].map(|dump| count(&here, "class", dump, 5)["Kept"]), [1000, 2000]);
    assert!(count(&here, "birth", 2, 5)["dump 2"] >= 1000 && count(&here, "age", 2, 5)["empty slot"] > 0);
    here.heapreel(&[&["compare", "out", "out", "-o", "a.gif"], &look[..]].concat()).ok();

    fs::remove_dir_all(here.path("out")).unwrap();
    here.heapreel(&["import", "2.json", "-o", "out"]).ok();
    here.heapreel(&[&["frames", "out"], &look[..2]].concat()).ok();
    for picker in look[1].split(',') {
        let pixels = count(&here, picker, 1, 5);
        assert!(pixels["empty slot"] == 0 && pixels["unknown"] > 0, "{picker}: {pixels:?}");
    }
}

#[test]
fn wrong_requests_get_one_sentence_and_lose_nothing() {
    let here = recorded(&[], BUSY);
    here.heapreel(&["frames", "out", "--picker", "age,class", "--max-frames", "2"]).ok();
    let before = (here.list("out/frames/age"), here.list("out/frames/class"));
    here.write("file", "");
    for (flags, code, words) in [
        (&["--picker", "age,colour"][..], 2, &["\"colour\"", "age, type, class"][..]),
        (&["--picker", "age", "--class", "Kept"], 2, &["--picker"]),
        (&["--picker", "age,site"], 1, &["record --sites"]),
        (&["--class", "kept"], 1, &["--class Kept"]),
        (&["--class", "Absent"], 1, &["Absent", "heapreel report"]),
        (&["--gc", "9000.."], 1, &["9000..", "cycles run from"]),
        (&["--gc", "3-5"], 1, &["3-5", "10..20"]),
        (&["--event", "dump"], 1, &["--event", "end_mark"]),
        (&["-o", "file"], 1, &["cannot create", "file"]),
    ] {
        here.heapreel(&[&["frames", "out"], flags].concat()).refused(code, words);
    }
    assert_eq!((here.list("out/frames/age"), here.list("out/frames/class")), before);
    here.heapreel(&["frames", "absent"]).refused(1, &["absent", "heapreel record"]);
    here.heapreel(&["record", "-o", "new", "--picker", "colour", "--", "touch", "ran"]).refused(2, &["\"colour\""]);
    assert!(!here.path("ran").exists() && !here.path("new").exists());
}

#[test]
fn each_sample_shows_its_point() {
    on_one_ruby(|ruby, here| {
        // The pixels of one entry at each marking.
        let film = |sample: &str, look: &[&str], entry: &str| -> Vec<u64> {
            let path = format!("{PROJECT}/samples/{sample}.rb");
            here.heapreel(&["record", "-o", sample, "--no-frames", "--", &ruby.path, &path]).ok();
            here.heapreel(&[&["frames", sample, "--event", "end_mark", "--picker"], look].concat()).ok();
            let folder = format!("{sample}/frames/{}", look[0]);
            let legend = Legend::of(here, &folder);
            pictures(here, &folder).iter().map(|frame| legend.count(frame)[entry]).collect()
        };
        let old = film("churn", &["age"], "old");
        assert!(old.len() > 5 && old[old.len() - 1] < old[old.len() / 2] + 500, "{old:?}");
        let old = film("promotion", &["age"], "old");
        assert!(old[old.len() - 2] > old[old.len() - 1] + 70_000, "{old:?}");
        let orders = film("leak", &["class", "--class", "Order"], "Order");
        assert!(orders[orders.len() / 2] < 21_000 && orders[orders.len() - 1] >= 24_000, "{orders:?}");
        assert!(film("fragmentation", &["change"], "pinned").iter().any(|&pinned| pinned > 0));
    });
}
