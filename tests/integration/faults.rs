//! Ways in which a recorder could harm a program or lose its reel. The programs are in `tests/programs/faults/`.

use crate::harness::{HEAPREEL, PROJECT, Ran, Ruby, Scratch, newest_ruby, on_each_ruby, packaged, rubies, rubies_that};

fn program(name: &str) -> String {
    format!("{PROJECT}/tests/programs/faults/{name}.rb")
}

#[track_caller]
fn record(scratch: &Scratch, ruby: &Ruby, flags: &[&str], args: &[&str]) -> Ran {
    println!("{flags:?} {args:?}");
    scratch
        .heapreel(&[&["record", "-o", "out", "--force", "--no-frames"], flags, &["--", &ruby.path], args].concat())
        .ok()
}

/// The lines in which the recorder has said that it stops.
fn stops(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter(|line| line.contains("runs on")).collect()
}

#[test]
fn a_graph_is_taken_of_whatever_is_half_built_or_in_the_middle_of_loading() {
    on_each_ruby(|ruby, scratch| {
        for name in ["graph_with_buffer", "graph_while_loading", "graph_while_parsing", "awkward_objects"] {
            let ran = record(scratch, ruby, &["--holders", "--sites", "--probes", "require,parse"], &[&program(name)]);
            assert_eq!(ran.stdout, if name == "graph_with_buffer" { "[0, 1]\n" } else { "ok\n" });
            let graph = scratch.heapreel(&["holders", "out", "--json"]).ok().json();
            assert!(graph["objects"].as_u64() > Some(5000) && scratch.reels()[0]["complete"] == true, "{ran:?}");
        }
    });
}

#[test]
fn a_stop_takes_the_graph_of_a_server_that_a_binstub_has_loaded() {
    on_each_ruby(|ruby, scratch| {
        scratch.write(
            "server.rb",
            "puts :up; $stdout.flush; GC.start(full_mark: false) until IO.select([$stdin], [], [], 0.01)",
        );
        let mut server = scratch.start_recording(&["--holders"], &[&ruby.path, "-e", "load './server.rb'; puts :down"]);
        server.await_line("up");
        scratch.heapreel(&["stop", "out"]).ok();
        assert_eq!((&scratch.reels()[0]["graph"], &scratch.reels()[0]["complete"]), (&true.into(), &true.into()));
        assert_eq!(server.finish().ok().stdout, "up\ndown\n");
    });
}

#[test]
fn a_graph_that_does_not_fit_the_address_space_is_one_line() {
    on_each_ruby(|ruby, scratch| {
        for spare_mib in ["0", "4"] {
            let ran = record(scratch, ruby, &["--holders"], &[&program("address_space_limit"), spare_mib]);
            assert!(
                ran.stdout == "ok\n" && matches!(stops(&ran)[..], [line] if line.contains("out of memory")),
                "{ran:?}"
            );
            scratch.heapreel(&["report", "out"]).ok();
            assert_eq!(scratch.reels()[0]["graph"], false);
        }
    });
}

/// Lets the recorder's allocations fail from ever later ones on, each `growth` times later than the one before,
/// until the program no longer needs so many.
fn run_out_of_memory_everywhere(ruby: &Ruby, first: u64, growth: f64) {
    let scratch = Scratch::new();
    let flags = ["record", "-o", "out", "--force", "--no-frames", "--sites", "--holders", "--probes", "all"];
    let words = [&flags[..], &["--malloc=64K", "--", &ruby.path, "--disable-gems"]].concat();
    let mut allowed = first;
    loop {
        println!("on {} with {allowed} allocations", ruby.path);
        let mut command = scratch.command(HEAPREEL, &words);
        let ran =
            Ran::of(command.arg(program("every_feature")).env("HEAPREEL_ALLOWED_ALLOCATIONS", allowed.to_string()));
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(0), "[300, false, [], false]\n"), "{ran:?}");
        match stops(&ran)[..] {
            [] => return assert!(allowed > 10_000, "the recorder was built without debug assertions"),
            [line] => assert!(line.contains("out of memory"), "{ran:?}"),
            _ => panic!("{ran:?}"),
        }
        allowed = (allowed as f64 * growth) as u64 + 1;
    }
}

#[test]
fn running_out_of_memory_anywhere_in_the_recorder_is_one_line() {
    // Each Ruby fails at other places.
    for (ruby, first) in rubies().iter().zip([400, 500, 600, 750, 950].into_iter().cycle()) {
        run_out_of_memory_everywhere(ruby, first, 2.0);
    }
    run_out_of_memory_everywhere(&newest_ruby(), 0, 8.0);
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn running_out_of_memory_at_many_more_places_is_one_line() {
    on_each_ruby(|ruby, _| run_out_of_memory_everywhere(ruby, 0, 1.1));
}

#[test]
fn ractors_can_start_inside_a_tracepoint() {
    on_each_ruby(|ruby, scratch| {
        let program = program("ractor_in_tracepoint");
        let plain = scratch.run(&ruby.path, &[&program]).ok();
        for flags in [&[][..], &["--sites"]] {
            let ran = record(scratch, ruby, flags, &[&program]);
            assert_eq!(ran.stdout, plain.stdout);
            assert_eq!(stops(&ran).len(), usize::from(matches!(ruby.version, (3, 1, ..4) | (3, 2, ..3))), "{ran:?}");
            assert_eq!(scratch.reels()[0]["complete"], true);
        }
    });
}

#[test]
fn ractors_can_run_beside_the_recorder() {
    let keeps_recording = |ruby: &Ruby| !matches!(ruby.version, (3, 1, ..4) | (3, 2, ..3));
    for ruby in rubies_that("can be recorded beside Ractors", keeps_recording) {
        for name in ["parallel_ractors", "splice_beside_ractor"] {
            let ran = record(&Scratch::new(), &ruby, &[], &[&program(name)]);
            assert!(ran.stdout == "ok\n" && stops(&ran).is_empty(), "{ran:?}");
        }
    }
}

#[test]
fn a_forked_child_with_probes_starts_no_thread() {
    let program = "Process.wait(fork { GC.disable; p Thread.list.size, ObjectSpace.each_object(Thread).count })";
    on_each_ruby(|ruby, scratch| {
        assert_eq!(scratch.record(ruby, &["--probes", "require"], program).stdout, "1\n1\n");
    });
}

#[test]
fn a_message_that_cannot_be_written_sends_no_signal() {
    let cases = [
        ("$stderr.reopen('errors', 'w').write('x' * 100); $stderr.flush; Process.setrlimit(:FSIZE, 100)", "XFSZ"),
        ("reader, writer = IO.pipe; $stderr.reopen(writer); reader.close", "PIPE"),
    ];
    on_each_ruby(|ruby, scratch| {
        for (damage, signal) in cases {
            for handler in ["'SYSTEM_DEFAULT'", "proc { print :signal }"] {
                let program = format!(
                    "require 'gc_tracer'; trap(:{signal}, {handler}); Heapreel.after_gc {{ raise }}; {damage}
                     GC::Tracer.start_logging rescue nil; 3.times {{ GC.start }}; print :done"
                );
                assert_eq!(record(scratch, ruby, &["--verbose"], &["-e", &program]).stdout, "done");
            }
        }
    });
}

#[test]
fn a_message_waits_for_no_reader() {
    let program = "require 'io/nonblock'; reader, writer = IO.pipe
        nil until writer.write_nonblock('x' * 4096, exception: false) == :wait_writable
        $stderr.reopen(writer).nonblock = false; 3.times { GC.start }; print :done";
    on_each_ruby(|ruby, scratch| assert_eq!(record(scratch, ruby, &["--verbose"], &["-e", program]).stdout, "done"));
}

#[test]
fn a_failure_to_paint_does_not_replace_the_blocks_exit() {
    let program = "require 'heapreel'; Heapreel.record('out', picker: :class, classes: 'Nope') { exit 7 }";
    packaged::run(&newest_ruby(), &Scratch::new(), &["-e", program]).refused(7, &["Nope"]);
}

#[test]
fn a_reel_says_that_its_graph_is_missing() {
    let program =
        r#"ThreadGroup::Default.freeze; File.write("out/.heapreel/requests", "stop 0\n"); GC.start; GC.start"#;
    on_each_ruby(|ruby, scratch| {
        assert!(scratch.record(ruby, &["--holders"], program).stderr.contains("the reference graph is missing"));
        assert_eq!((&scratch.reels()[0]["complete"], &scratch.reels()[0]["graph"]), (&true.into(), &false.into()));
    });
}

#[test]
fn the_commands_own_messages_leave_the_exit_status_alone() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    // A first run unpacks the recorder.
    record(&scratch, &ruby, &[], &["-e", ""]);
    scratch.write("errors", [b'x'; 2048]);
    let script = r#"ulimit -f 1; exec "$0" record -o out --force -- "$1" -e 'GC.start; exit 7' 2>>errors"#;
    assert_eq!(scratch.run("sh", &["-c", script, HEAPREEL, &ruby.path]).code, Some(7));
}

#[test]
fn no_interrupt_is_lost_or_leaves_anything_running() {
    let program = format!("{PROJECT}/tests/programs/library/interrupts.rb");
    on_each_ruby(|ruby, scratch| assert_eq!(packaged::run(ruby, scratch, &[&program]).all_checked().stderr, ""));
}

#[test]
fn the_exit_calls_no_method_that_the_program_has_redefined() {
    on_each_ruby(|ruby, scratch| {
        assert_eq!(record(scratch, ruby, &["--holders"], &[&program("redefined_core")]).stdout, "ok\n");
        for folder in ["out", "inner"] {
            let reel = &scratch.heapreel(&["info", folder, "--json"]).ok().json()["reels"][0];
            assert!(reel["complete"] == true && reel["graph"] == true, "{reel}");
        }
        assert!(scratch.list("inner/frames/age").len() > 2);
    });
}

#[test]
fn method_probes_go_on_after_a_stack_overflow() {
    on_each_ruby(|ruby, scratch| {
        let ran =
            record(scratch, ruby, &["--probes", "method", "--methods", "traced"], &[&program("overflow_in_probe")]);
        assert!(ran.stdout == "1111111" && stops(&ran).is_empty(), "{ran:?}");
        let reel = &scratch.reels()[0];
        assert!(reel["complete"] == true && reel["missed_cycles"] == 0, "{reel}");
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        assert_eq!(report["probes"]["counts"][0]["count"], 7, "{}", report["probes"]);
    });
}

#[test]
fn a_log_has_every_cycle_after_a_stack_overflow_and_says_what_it_lacks() {
    let mut warnings = 0;
    for ruby in rubies() {
        let ran = record(&Scratch::new(), &ruby, &["--paused"], &[&program("log_after_overflow")]);
        assert_eq!(ran.stdout, "[3, 3, 3]\n\"newobj\"\n");
        warnings += ran.stderr.matches("lacks the newobj rows").count();
    }
    // On some Rubies the VM's own stack is full first.
    assert!((1..=rubies().len()).contains(&warnings));
}

#[test]
fn two_open_reels_each_define_every_class() {
    on_each_ruby(|ruby, scratch| {
        assert_eq!(record(scratch, ruby, &[], &[&program("two_reels")]).stdout, "ok\n");
        for folder in ["out", "inner"] {
            let report = scratch.heapreel(&["report", folder, "--json"]).ok().json();
            assert!(report["classes"].as_array().unwrap().iter().any(|class| class["name"] == "MyList"), "{folder}");
        }
    });
}

#[test]
fn a_name_ends_where_its_string_does_although_no_nul_follows() {
    let program = r#"
        require "fiddle"; require "heapreel"
        bytes = Fiddle::Pointer["public-secret"]
        make = Fiddle::Function.new(Fiddle::Handle::DEFAULT["rb_str_new_static"], [Fiddle::TYPE_VOIDP, Fiddle::TYPE_LONG],
                                    Fiddle::TYPE_UINTPTR_T, need_gvl: true)
        Heapreel::Native.mark(Fiddle.dlunwrap(make.call(bytes, 6)))"#;
    for ruby in rubies_that("has Fiddle", |ruby| ruby.can_run(&["-rfiddle", "-e", ""])) {
        let scratch = Scratch::new();
        scratch.record(&ruby, &[], program);
        assert_eq!(scratch.reels()[0]["markers"][0]["label"], "public");
    }
}
