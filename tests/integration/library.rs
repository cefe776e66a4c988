//! `require "heapreel"`, against the VM's own counters.

use crate::harness::{HEAPREEL, PROJECT, Scratch, examples, newest_ruby, on_each_ruby, packaged, system_ruby_with};

#[test]
fn after_gc_gets_every_cycle_once() {
    packaged::check("after_gc.rb", &[], |ran| {
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
        assert!(ran.stderr.contains("NotImplementedError (on purpose)"), "{}", ran.stderr);
    });
}

#[test]
fn records_marks_and_counts() {
    packaged::check("record.rb", &[], |ran| assert_eq!(ran.stderr, ""));
}

#[test]
fn what_is_left_running_ends_with_the_process() {
    // The first handler runs last, as minitest's does.
    let program = r#"
        at_exit { GC.start; puts "last #{GC.count}" }
        require "heapreel"
        Heapreel.start("out", final_gc: true)
        Heapreel.after_gc { |cycle| puts "got #{cycle.number}" }
        GC.start(immediate_sweep: false)
        puts "lazy #{GC.count}"
        exit 3"#;
    on_each_ruby(|ruby, scratch| {
        let ran = packaged::run(ruby, scratch, &["-e", program]);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(3), ""));
        let number = |word| ran.stdout.lines().find_map(|line| line.strip_prefix(word)).unwrap();
        assert!(ran.stdout.contains(&format!("got {}\n", number("lazy "))), "{}", ran.stdout);
        let reel = &scratch.reels()[0];
        assert!(reel["complete"] == true && reel["missed_cycles"] == 0, "{reel}");
        let frame = format!("{:0>8}.2.png", number("last "));
        assert!(scratch.list("out/frames/age").contains(&frame));
    });
}

#[test]
fn a_block_can_end_the_program() {
    on_each_ruby(|ruby, scratch| {
        let program = "Heapreel.after_gc { exit 9 }; GC.start; sleep 100";
        let ran = packaged::run(ruby, scratch, &["-e", "require 'heapreel'", "-e", program]);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(9), ""));
    });
}

#[test]
fn cycles_in_other_ractors_are_delivered_or_counted() {
    let program = r#"
        require "heapreel"
        Warning[:experimental] = false
        GC.disable
        before, seen = GC.count, 0
        handle = Heapreel.after_gc { seen += 1 }
        GC.start
        ractor = Ractor.new { 3.times { GC.start } }
        ractor.respond_to?(:value) ? ractor.value : ractor.take
        GC.start
        handle.cancel
        p [seen >= 1, GC.count - before >= 5, GC.count - before - seen - handle.missed]"#;
    on_each_ruby(|ruby, scratch| {
        assert_eq!(packaged::run(ruby, scratch, &["-e", program]).ok().stdout, "[true, true, 0]\n");
    });
}

#[test]
fn the_manuals_examples_run() {
    on_each_ruby(|ruby, scratch| {
        for example in
            examples::examples("docs/reference/ruby.md", "ruby").iter().filter(|it| !it.code.contains("/autorun"))
        {
            scratch.write("example.rb", &example.code);
            let ran = packaged::run(ruby, scratch, &["example.rb"]).ok();
            assert_eq!(ran.stderr, "", "{}", example.place);
            example.assert_prints(&ran.stdout);
        }
    });
}

#[test]
fn the_manuals_tests_pass_and_fail_on_a_leak() {
    let Some(ruby) = system_ruby_with(&["rspec", "minitest"]) else { return };
    let (scratch, mut examples) = (Scratch::new(), examples::examples("docs/reference/ruby.md", "ruby"));
    examples.retain(|example| example.code.contains("/autorun"));
    assert_eq!(examples.len(), 2);
    for example in examples {
        scratch.write("shop_test.rb", &example.code);
        let ran = packaged::run(&ruby, &scratch, &["shop_test.rb"]).ok();
        assert!(ran.stdout.contains("1 example, 0 failures") || ran.stdout.contains("1 runs, 1 assertions"), "{ran:?}");

        let leaking = example.code.split_inclusive('\n').filter(|line| !line.contains("Without this line"));
        scratch.write("shop_test.rb", leaking.collect::<String>());
        let ran = packaged::run(&ruby, &scratch, &["shop_test.rb"]);
        let explains = ["1 failure", "Shop::Audit", "shop_test.rb:9", "Shop::AUDIT"];
        assert!(ran.code == Some(1) && explains.iter().all(|words| ran.stdout.contains(words)), "{ran:?}");
    }
}

#[test]
fn a_blocks_report_is_never_clean_by_default() {
    let program = format!("{PROJECT}/tests/programs/library/report.rb");
    on_each_ruby(|ruby, scratch| assert_eq!(packaged::run(ruby, scratch, &[&program]).all_checked().stderr, ""));
}

#[test]
fn the_manuals_markers_bound_a_film() {
    let scratch = Scratch::new();
    let marking =
        examples::examples("docs/reference/ruby.md", "ruby").into_iter().find(|it| it.code.contains(".mark(")).unwrap();
    scratch.record(&newest_ruby(), &[], &marking.code);
    let command = examples::examples("docs/reference/ruby.md", "sh").pop().unwrap().code;
    let words: Vec<_> = command.split_whitespace().skip(1).collect();
    scratch.run(HEAPREEL, &words).ok();
    assert!(scratch.path("parse.gif").is_file());
    // The reel of `heapreel record` has them too.
    scratch.heapreel(&["frames", "out", "--gc", "parse..index"]).ok();
}
