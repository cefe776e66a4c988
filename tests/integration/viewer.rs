//! `heapreel view`. What happens in the browser is in `tests/viewer/scenes.js`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{HEAPREEL, PROJECT, Ran, Ruby, Scratch, has, newest_ruby, oldest_ruby, rubies_that};
use crate::memory_pictures::{HOLES, WORKERS, record_every_read};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

/// 300 objects leak among 200,000 that stay, all allocated on line 6.
const LEAK: &str = "class Ticket; end
$steady = Array.new(200_000) { Object.new }
$tickets = []
3.times { GC.start }
20.times do
  15.times { $tickets << Ticket.new; 500.times { [] } }
  GC.start
end
";

/// Plays scenes in Chromium, on the files in the folder. `names` are joined by commas.
fn scene(here: &Scratch, names: &str) {
    scene_with(here, names, "");
}

fn scene_with(here: &Scratch, names: &str, argument: &str) {
    scene_in("chromium", here, names, argument);
}

fn scene_in(browser: &str, here: &Scratch, names: &str, argument: &str) {
    if has("node") && has(browser) {
        let script = format!("{PROJECT}/tests/viewer/scenes.js");
        Ran::of(here.command("node", &[&script, names, argument]).env("VIEWER_BROWSER", browser)).ok();
    }
}

fn record_sample(here: &Scratch, ruby: &Ruby, flags: &[&str], name: &str) {
    here.record(ruby, flags, &fs::read_to_string(format!("{PROJECT}/samples/{name}.rb")).unwrap());
}

fn save_report(here: &Scratch) {
    here.write("report.json", here.heapreel(&["report", "out", "--json"]).ok().stdout);
}

fn paint(here: &Scratch, pickers: &str, flags: &[&str]) {
    here.heapreel(&[&["frames", "out", "--max-frames", "0", "--picker", pickers], flags].concat()).ok();
}

const PICKERS_BUT_SITE: &str = "age,type,class,change,birth,fate";

#[test]
fn the_canvas_equals_the_frames_however_they_are_reached() {
    let ends = [oldest_ruby(), newest_ruby()];
    for (ruby, look) in ends.iter().zip([&["--layout", "rows", "--palette", "colorblind"][..], &[]]) {
        let here = Scratch::new();
        record_sample(&here, ruby, &["--sites"], "fragmentation");
        paint(&here, &format!("{PICKERS_BUT_SITE},site"), look);
        here.heapreel(&[&["view", "out"], look].concat()).ok();
        scene(&here, "pixels");
    }
}

/// With what the scenes compare the page to. Gives the most slots that a page has.
fn view_leak(here: &Scratch) -> &'static str {
    here.record(&newest_ruby(), &["--sites", "--holders"], LEAK);
    save_report(here);
    here.write("holders.json", here.heapreel(&["holders", "out", "--json"]).ok().stdout);
    here.heapreel(&["export", "out", "--to", "folded", "--live", "--bytes", "--stacks", "whole", "-o", "live.folded"])
        .ok();
    here.heapreel(&["view", "out"]).ok();
    if newest_ruby().version < (3, 2, 0) { "409" } else { "1638" }
}

#[test]
fn every_control_works_and_a_leak_lights_up() {
    let here = Scratch::new();
    let slots = view_leak(&here);
    scene_with(&here, "controls,focus,history,leak,ledger,holders,flame", slots);
    scene(&here, "laptop,small,phone");
}

#[test]
fn the_main_path_works_in_firefox() {
    let here = Scratch::new();
    let slots = view_leak(&here);
    scene_in("firefox-esr", &here, "controls,focus,history,leak,ledger,holders,flame", slots);
}

#[test]
fn a_class_is_told_as_live_dead_elsewhere_or_untested() {
    let here = Scratch::new();
    let program = "class Quote; end; class Draft; end; class Note; end
        def discard(kind, count) = Thread.new { count.times { kind.new } }.join
        GC.disable
        $quotes = Array.new(30) { Quote.new }
        discard(Quote, 500)
        discard(Draft, 40)
        4.times { GC.start }
        $notes = Array.new(25) { Note.new }";
    here.record(&newest_ruby(), &[], program);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "dead");
}

#[test]
fn every_cause_and_every_leaking_process_is_named() {
    let here = Scratch::new();
    let program = "%w[Ant Bee Cat Dog Eel].each { |name| Object.const_set(name, Class.new { const_set(:ALL, []) }) }
        def work(all, rounds)
          rounds.times do
            20.times { Ant::ALL << Ant.new }
            30.times { Bee::ALL << Bee.new } if all
            40.times { Cat::ALL << Cat.new } if all
            50.times { Dog::ALL << Dog.new } if all
            60.times { Eel::ALL << Eel.new } if all
            3000.times { [] }
            GC.start
          end
        end
        Process.wait(fork { print Process.pid; work(true, 20) })
        Process.wait(fork { work(false, 15) })
        Process.wait(fork { GC.start })";
    let worker = here.record(&newest_ruby(), &["--diagnose"], program).stdout;
    here.write("worker.json", here.heapreel(&["report", "out", "--reel", &worker, "--json"]).ok().stdout);
    save_report(&here);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "causes");
}

#[test]
fn a_cause_outside_the_slots_lights_its_pages_or_else_its_part_of_the_ledger() {
    let program = "5.times { 20_000.times { [] }; GC.start }
        rows = Array.new(6000) { 'r' * 4500 }
        $kept = rows.each_slice(20).map(&:first)
        rows.clear
        15.times { 20_000.times { [] }; GC.start }";
    for (flag, name) in [("--malloc", "allocator"), ("--final-gc", "unmapped")] {
        let here = Scratch::new();
        here.record(&newest_ruby(), &[flag], program);
        save_report(&here);
        here.heapreel(&["view", "out", "--max-frames", "20"]).ok();
        scene(&here, name);
    }
}

#[test]
fn the_sample_of_fragmentation_shows_its_pages_and_what_moved_and_no_growth() {
    let here = Scratch::new();
    record_sample(&here, &oldest_ruby(), &["--diagnose"], "fragmentation");
    save_report(&here);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "compaction");
}

#[test]
fn a_file_keeps_what_stands_out_and_says_what_it_leaves_out() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], "2000.times { |n| n == 777 ? GC.compact : GC.start(full_mark: n == 1500) }");
    save_report(&here);
    here.heapreel(&["view", "out"]).ok();
    for (file, flag, value) in [("range", "--gc", "17..19"), ("kind", "--event", "start"), ("few", "--max-frames", "2")]
    {
        here.heapreel(&["view", "out", flag, value, "-o", &format!("{file}.html")]).ok();
    }
    scene(&here, "landmarks,narrowed");
}

#[test]
fn fragmentation_lights_up_the_nearly_empty_pages() {
    let here = Scratch::new();
    let program = "Record = Struct.new(:id)
        $records = Array.new(200_000) { |id| Record.new(id) }
        GC.compact
        $records.select! { |record| record.id % 25 == 0 }
        3.times { GC.start }";
    here.record(&newest_ruby(), &[], program);
    save_report(&here);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "fragmentation");
}

#[test]
fn the_memory_picker_shows_the_latest_read_and_says_which() {
    let here = Scratch::new();
    let program = format!(r#"{HOLES}; print "0x", File.read("/proc/self/maps")[/^(\h+)-.*\[heap\]/, 1]"#);
    let ran = record_every_read(&here, &newest_ruby(), &["--malloc", "--picker", "age,memory"], &[], &program);
    here.heapreel(&["view", "out"]).ok();
    scene_with(&here, "memory", &ran.stdout);
}

#[test]
fn the_shared_picker_opens_on_the_worker() {
    let here = Scratch::new();
    let ran = record_every_read(&here, &newest_ruby(), &["--picker", "shared"], &[], WORKERS);
    here.heapreel(&["view", "out", "--picker", "shared", "--max-frames", "8"]).ok();
    scene_with(&here, "shared", ran.stdout.lines().next().unwrap());
}

#[test]
fn names_stay_text() {
    let (here, ruby) = (Scratch::new(), newest_ruby());
    let can_name = !rubies_that("has set_temporary_name", |ruby| ruby.version >= (3, 3, 0)).is_empty();
    let (class, naming) = if can_name { (HOSTILE, "odd.set_temporary_name(name)") } else { ("Odd", "Odd = odd") };
    let program = format!(
        "require 'heapreel'
        name = '{HOSTILE}'
        odd = Class.new
        {naming}
        Heapreel.mark(name)
        $kept = []
        20.times {{ eval('2000.times {{ $kept << odd.new; 20.times {{ [] }} }}', binding, name); GC.start }}"
    );
    here.record(&ruby, &["--sites"], &program);
    here.heapreel(&["view", "out", "--picker", "class,site"]).ok();
    assert!(!here.read("out/viewer.html").contains("onerror"));
    scene_with(&here, "names", class);
}

#[test]
fn a_long_recording_keeps_whole_cycles_within_the_size() {
    let here = Scratch::new();
    let program = "random = Random.new(1)
        kept = []
        150.times { 3000.times { kept[random.rand(4000)] = random.rand < 0.5 ? [] : Object.new }; GC.start }";
    here.record(&newest_ruby(), &[], program);
    let ran = here.heapreel(&["view", "out", "--max-size", "600K"]).ok();
    assert!(ran.stderr.contains("evenly spread") && ran.stderr.contains("--max-size"), "{ran:?}");
    let bytes = here.path("out/viewer.html").metadata().unwrap().len();
    assert!((300 << 10..=600 << 10).contains(&bytes), "{bytes}");
    paint(&here, PICKERS_BUT_SITE, &[]);
    scene(&here, "thinned,pixels");
}

#[test]
fn processes_can_be_switched_and_those_left_out_are_told() {
    let here = Scratch::new();
    let program = "class Worker; end
        25.times { Process.wait(fork { $own = Array.new(777) { Worker.new }; GC.start }) }
        9.times { GC.start }";
    here.record(&newest_ruby(), &[], program);
    let ran = here.heapreel(&["view", "out"]).ok();
    assert!(ran.stderr.contains("leaves out 2 of 26 reels"), "{ran:?}");
    scene(&here, "processes");

    here.heapreel(&["view", "out", "--max-size", "400K", "-o", "small.html"]).ok();
    assert!(here.path("small.html").metadata().unwrap().len() <= 400 << 10);
    let id = here.reels()[3]["id"].as_str().unwrap().to_owned();
    here.heapreel(&["view", "out", "--reel", &id, "-o", "one.html"]).ok();
    let one = here.read("one.html");
    assert!(one.contains(&format!("\"data/{id}/sheet\"")) && one.matches("/sheet\">").count() == 1);
}

#[test]
fn imported_dumps_play() {
    let here = Scratch::new();
    let program = "require 'objspace'
        class Ticket; end
        $tickets = []
        (1..3).each do |n|
          40.times { $tickets << Ticket.new }
          GC.start
          File.open(%(#{n}.json), 'w') { |file| ObjectSpace.dump_all(output: file) }
        end";
    here.run(&newest_ruby().path, &["-e", program]).ok();
    here.heapreel(&["import", "1.json", "2.json", "3.json", "-o", "out"]).ok();
    paint(&here, PICKERS_BUT_SITE, &[]);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "pixels,dumps");
}

#[test]
fn a_gap_is_on_the_timeline() {
    let Some(ruby) = rubies_that("hides cycles, as 3.1 to 3.4 do", |ruby| ruby.version.0 == 3).pop() else { return };
    let here = Scratch::new();
    // Before 3.3 a Ractor may end the recording, but there another tool's hook hides cycles too.
    let hidden = if ruby.version < (3, 3, 0) {
        "require 'objspace'
        ObjectSpace.trace_object_allocations { GC.stress = true; 2.times { Object.new }; GC.stress = false }"
    } else {
        "Ractor.new { 3.times { GC.start } }.take"
    };
    here.record(&ruby, &[], &format!("GC.start; {hidden}; 3.times {{ GC.start }}"));
    paint(&here, PICKERS_BUT_SITE, &[]);
    here.heapreel(&["view", "out"]).ok();
    scene(&here, "gap,pixels");
}

#[test]
fn a_recording_without_a_cycle_plays_and_the_command_minds_its_output() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], "GC.disable");
    paint(&here, PICKERS_BUT_SITE, &[]);
    here.heapreel(&["view", "out"]).ok();
    assert_eq!(here.path("out/viewer.html").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scene(&here, "pixels,damaged");

    let before = here.read("out/viewer.html");
    here.heapreel(&["view", "out", "--max-size", "1K"]).refused(1, &["raise --max-size"]);
    here.heapreel(&["view", "out", "--picker", "site"]).refused(1, &["--sites"]);
    here.heapreel(&["view", "out", "--picker", "colour"]).refused(2, &["no picker"]);
    here.heapreel(&["view", "out", "--gc", "900..901"]).refused(1, &["no event"]);
    here.heapreel(&["view", "out", "-o", "nowhere/a.html"]).refused(1, &["does not exist"]);
    here.heapreel(&["view", "nowhere"]).refused(1, &["does not exist"]);
    assert_eq!(here.read("out/viewer.html"), before);

    let open = || Ran::of(here.command(HEAPREEL, &["view", "out", "--open"]).env("PATH", here.path("bin")));
    let failed = open();
    assert!(failed.code == Some(1) && failed.stderr.contains("open out/viewer.html in one yourself"), "{failed:?}");
    for opener in ["bin/xdg-open", "bin/open"] {
        let script = here.write(opener, "#!/bin/sh\necho \"$1\" > opened");
        fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    }
    open().ok();
    assert!(here.read("opened").starts_with('/') && here.read("opened").ends_with("/out/viewer.html\n"));
}
