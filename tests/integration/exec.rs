//! Reels that end because their process calls `exec`.

use serde_json::{Value, json};

use crate::harness::{Scratch, newest_ruby, on_each_ruby, system_ruby_with};

fn endings(scratch: &Scratch) -> Vec<Value> {
    scratch.reels().iter().map(|reel| json!([reel["ended_by_exec"], reel["complete"]])).collect()
}

#[test]
fn every_form_of_exec_is_noted() {
    // Between them these reach each of the C library's functions that Ruby calls.
    let program = r#"
        File.write("script", "exit 0\n", perm: 0o755)
        [-> { exec "true" }, -> { Process.exec({ "A" => "1" }, "true") }, -> { Kernel.exec "true; true" },
         -> { exec({ "A" => "1" }, "test $A = 1") }, -> { exec "./script" }, -> { exec "true", 56 => :in, 57 => :in, 58 => :in }].each do |call|
          Process.wait(fork { GC.start; call.() })
          abort unless $?.success?
        end
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &[], program);
        let mut found = endings(scratch);
        found.retain(|ending| *ending != json!([true, false]));
        assert_eq!((found, scratch.reels().len()), (vec![json!([false, true])], 7));
        let info = scratch.heapreel(&["info", "out"]).ok().stdout;
        assert!(info.matches("it ends in exec").count() == 6 && !info.contains("incomplete"), "{info}");
    });
}

#[test]
fn a_failed_exec_or_that_of_a_child_changes_nothing() {
    let program = r#"
        File.write("private", "")
        File.write("broken", %(\#!/no/such/shell\n), perm: 0o755)
        %w[/no/such/program ./private ./broken].each do |path|
          exec path
        rescue SystemCallError => e
          p e, e.backtrace, method(:exec).owner, method(:exec).source_location
          GC.start
        end
        $stdout.flush
        exec "./broken" rescue system "true"
        exit! 0
    "#;
    on_each_ruby(|ruby, scratch| {
        let recorded = scratch.record(ruby, &[], program);
        assert_eq!(recorded.stdout, scratch.run(&ruby.path, &["app.rb"]).ok().stdout);
        assert_eq!(endings(scratch), [json!([false, false])]);
        assert!(scratch.reels()[0]["cycles"].as_u64() >= Some(3) && recorded.stderr.contains("incomplete"));
    });
}

#[test]
fn check_judges_up_to_the_exec() {
    let scratch = Scratch::new();
    let program =
        "8.times { 9000.times { [] }; GC.start }; GC.disable; 500_000.times { [] }; $a = 'x' * (90 << 20); exec 'true'";
    let ran = scratch.record(&newest_ruby(), &[], program);
    assert!(ran.stderr.contains("ends in exec") && !ran.stderr.contains("incomplete"), "{ran:?}");
    let check = |budgets: &str| scratch.heapreel(&[vec!["check", "out"], budgets.split(' ').collect()].concat());
    check("--max-rss 1G --max-growth 1G --max-allocated 600000 --max-allocated Hash=9999 --max-gc-percent 100").ok();
    for budget in ["--max-rss 90M", "--max-growth 80M", "--max-allocated 550000"] {
        let ran = check(budget);
        assert!(ran.code == Some(1) && !ran.stdout.contains("cannot be judged"), "{ran:?}");
    }
    assert_eq!(scratch.heapreel(&["report", "out", "--json"]).ok().json()["coverage"]["ended_by_exec"], true);
}

#[test]
fn bundler_is_neither_reported_on_nor_held_against_a_small_program() {
    let Some(ruby) = system_ruby_with(&["bundler", "railties"]) else { return };
    let scratch = Scratch::new();
    scratch.write("Gemfile", "gem 'railties'");
    scratch.write("small.rb", "ARGV[0].to_i.times { 2000.times { Object.new }; GC.start }");
    for rounds in ["0", "12"] {
        let command =
            ["record", "--force", "--no-frames", "-o", "out", "--", "bundle", "exec", &ruby.path, "small.rb", rounds];
        let ran = scratch.heapreel(&command).ok();
        assert!(ran.stderr.contains("of small.rb") && !ran.stderr.contains("incomplete"), "{ran:?}");
        let told: Vec<_> = scratch.reels().iter().map(|reel| json!([reel["role"], reel["ended_by_exec"]])).collect();
        assert_eq!(told, [json!(["launcher", true]), json!(["main", false])]);
    }
    let report = scratch.heapreel(&["report", "out"]).ok().stdout;
    assert!(report.contains("-2: small.rb") && !report.contains("-1 stands out"), "{report}");
    let budgets = ["--no-leaks", "--max-rss=1G", "--max-growth=1G", "--max-allocated=9000000", "--max-gc-percent=100"];
    let checked = scratch.heapreel(&[&["check", "out"], &budgets[..]].concat()).ok().stdout;
    assert!(checked.lines().count() == 5 && checked.lines().all(|line| line.contains("-2: ")), "{checked}");
}
