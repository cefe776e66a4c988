//! A recording whose processes still run: nothing replaces it, and `stop` tells what became of each.

use std::process::Stdio;

use crate::harness::{HEAPREEL, Running, Scratch, newest_ruby, on_one_ruby, wait_until};

/// Asserts that no way to replace `out` does, and that each names the process `pid`.
#[track_caller]
fn assert_kept(scratch: &Scratch, pid: &str) {
    let (before, process) = ((scratch.list("out/reels"), scratch.list("out/.heapreel")), format!("process {pid}"));
    let words = ["in use", &process, "another folder"];
    scratch.heapreel(&["record", "-o", "out", "--force", "--", "true"]).refused(1, &words);
    scratch.heapreel(&["record", "-o", "out", "--", "true"]).refused(1, &words);

    let program =
        "require 'heapreel'; require 'objspace'; File.open('heap.json', 'w') { ObjectSpace.dump_all(output: _1) }
        begin; Heapreel.record('out', force: true) {}; rescue Heapreel::Error; puts $!.message; end";
    let record = ["record", "-o", "other", "--force", "--no-frames", "--", &newest_ruby().path, "-e", program];
    let said = scratch.heapreel(&record).ok().stdout;
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
    scratch.heapreel(&["import", "heap.json", "-o", "out", "--force"]).refused(1, &words);
    assert_eq!((scratch.list("out/reels"), scratch.list("out/.heapreel")), before);
}

#[test]
fn a_recording_is_not_replaced_while_its_command_runs() {
    on_one_ruby(|ruby, scratch| {
        let script = "echo before $PPID; read a; $0 -e '$stdout.sync = true; puts %(during #$$); gets'; echo between $PPID; read a";
        for flags in [&[][..], &["--paused", "--force"]] {
            let mut running = scratch.start_recording(flags, &["sh", "-c", script, &ruby.path]);
            for moment in ["before ", "during ", "between "] {
                assert_kept(scratch, &running.await_line(moment));
                running.send("\n");
            }
            running.finish().ok();
        }
        scratch.heapreel(&["record", "-o", "out", "--force", "--", "true"]).ok();
    });
}

#[test]
fn a_recording_is_not_replaced_while_a_ruby_outlives_the_command_or_records_itself() {
    on_one_ruby(|ruby, scratch| {
        let program = "require 'heapreel'; $stdout.sync = true
            Heapreel.record('out', frames: false) { puts %(ready #$$); gets }
            Heapreel.start('out', frames: false, force: true); puts %(again #$$); gets; Process.kill(:KILL, $$)";
        let words = ["record", "-o", "outer", "--no-frames", "--", &ruby.path, "-e", program];
        let mut running = Running::start(scratch.command(HEAPREEL, &words).stdin(Stdio::piped()));
        for moment in ["ready ", "again "] {
            assert_kept(scratch, &running.await_line(moment));
            running.send("\n");
        }
        running.finish();

        // What the killed process left is no obstacle. This one's child runs on after `record` has ended.
        let program = "$stdout.sync = true; reader, writer = IO.pipe
            fork { GC.start; writer.close; puts %(child #$$); gets }; writer.close; reader.read";
        let script = "$0 record -o out --force --no-frames -- $1 -e \"$2\"; echo ended";
        let mut running =
            Running::start(scratch.command("sh", &["-c", script, HEAPREEL, &ruby.path, program]).stdin(Stdio::piped()));
        let child = running.await_line("child ");
        running.await_line("ended");
        assert_kept(scratch, &child);
        running.finish().ok();
    });
}

#[test]
fn stop_tells_what_became_of_each_process() {
    // No process collects before the request is there, and one never does.
    let program = r#"
        $stdout.sync = true
        GC.disable
        { stops: -> { GC.start; $stdin.read }, exits: -> {}, dies: -> { Process.kill(:KILL, $$) } }.each do |name, ending|
          next unless ARGV.include?(name.to_s)
          reader, writer = IO.pipe
          fork { GC.start; puts %(#{name} #$$); writer.close; sleep 0.01 until File.exist?("go"); ending.call }
          writer.close
          reader.read
        end
        sleep 0.01 until File.exist?("go")
        GC.start
        Process.waitall
        $stdin.read"#;
    for (names, code) in [(&["stops", "exits"][..], 0), (&["stops", "exits", "dies"], 1)] {
        let (ruby, scratch) = (newest_ruby(), Scratch::new());
        let mut running = scratch.start_recording(&[], &[&[&ruby.path, "-e", program], names].concat());
        let pids: Vec<_> = names.iter().map(|name| running.await_line(&format!("{name} "))).collect();
        let stop = Running::start(&mut scratch.command(HEAPREEL, &["stop", "out"]));
        wait_until("the request", || {
            scratch.path("out/.heapreel/requests").metadata().is_ok_and(|file| file.len() > 0)
        });
        scratch.write("go", "");
        let ran = stop.finish();

        let said = |pid: &str| ran.stderr.lines().find(|line| line.contains(&format!("process {pid}"))).unwrap();
        assert_eq!(said(&pids[0]), format!("heapreel: stopped process {0}; reel {0}-1 is complete", pids[0]));
        assert!(said(&pids[1]).ends_with("-1 is complete"), "{ran:?}");
        if let Some(line) = pids.get(2).map(|pid| said(pid)) {
            assert!(line.contains("died") && line.contains("is incomplete") && !line.contains("stopped"), "{ran:?}");
        }
        assert_eq!(ran.code, Some(code), "{ran:?}");
        running.finish().ok();
    }
}
