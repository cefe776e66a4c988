//! `heapreel record` and `info` as a user meets them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::harness::{
    HEAPREEL, PROJECT, Ran, Running, Scratch, files_under, has, newest_ruby, on_each_ruby, on_one_ruby,
};

#[test]
fn streams_and_exit_status_pass_through() {
    on_one_ruby(|ruby, scratch| {
        let program = "$stdout.write $stdin.binmode.read.reverse; $stderr.write %(mine\\n); exit 42";
        let mut command = scratch.command(HEAPREEL, &["record", "-o", "out", "--", &ruby.path, "-e", program]);
        let mut running = Running::start(command.stdin(Stdio::piped()));
        running.send(b"a\xff\0\n");
        let output = running.finish_with_bytes();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(42), &b"\n\0\xffa"[..]));
        let stderr = String::from_utf8(output.stderr).unwrap();
        let ours = stderr.strip_prefix("mine\n").unwrap();
        assert!(ours.lines().all(|line| line.starts_with("heapreel: ")) && ours.lines().count() == 3, "{ours}");
        assert!(ours.contains("out/frames/age") && ours.contains("heapreel gif out"), "{ours}");
    });
}

#[test]
fn a_program_that_never_collects_gets_frames() {
    on_each_ruby(|ruby, scratch| {
        scratch.heapreel(&["record", "-o", "out", "--", &ruby.path, "--disable-gems", "-e", "GC.disable"]).ok();
        let reel = &scratch.reels()[0];
        assert_eq!((&reel["cycles"], &reel["complete"], &reel["command"]), (&0.into(), &true.into(), &"ruby".into()));
        let (major, minor, patch) = ruby.version;
        assert_eq!(reel["ruby"], format!("{major}.{minor}.{patch}"));
        for picker in ["age", "type"] {
            let names = scratch.list(&format!("out/frames/{picker}"));
            let frames: Vec<_> = names.iter().filter(|name| name.starts_with('0')).map(|name| &name[8..]).collect();
            assert_eq!(frames, [".3.png", ".4.png"]);
        }
    });
}

#[test]
fn paths_with_spaces_and_letters_beyond_ascii_work() {
    on_each_ruby(|ruby, scratch| {
        scratch
            .write("mes données/größe app.rb", "Dir.chdir('/'); GC.start; print ENV['RUBYOPT'][/-W0/], defined?(Own)");
        scratch.write("own lib/own.rb", "Own = 1");
        for locale in ["C.UTF-8", "C"] {
            let words = ["record", "--force", "-o", "ré sultat/日本", "--", &ruby.path, "mes données/größe app.rb"];
            let mut command = scratch.command(HEAPREEL, &words);
            command.env("XDG_CACHE_HOME", scratch.path("a caché")).env("LC_ALL", locale);
            let ran = Ran::of(command.env("RUBYOPT", "-W0 -rown").env("RUBYLIB", scratch.path("own lib"))).ok();
            assert_eq!(ran.stdout, "-W0constant");
            assert!(ran.stderr.contains("heapreel gif 'ré sultat/日本'"), "{ran:?}");
            let info = scratch.heapreel(&["info", "ré sultat/日本", "--json"]).ok().json();
            assert_eq!(info["reels"][0]["command"], "größe app.rb");
        }
    });
}

#[test]
fn bundle_exec_works_with_an_unchanged_gemfile() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("Gemfile", "");
        scratch.write("app.rb", "7.times { GC.start }; print defined?(Bundler)");
        let bundle = "load Gem.bin_path('bundler', 'bundle')";
        let ran = scratch
            .heapreel(&[
                "record",
                "-o",
                "out",
                "--no-frames",
                "--",
                &ruby.path,
                "-e",
                bundle,
                "exec",
                &ruby.path,
                "app.rb",
            ])
            .ok();
        assert_eq!((ran.stdout.as_str(), scratch.read("Gemfile").as_str()), ("constant", ""));
        let app = scratch.reels().into_iter().find(|reel| reel["command"] == "app.rb").unwrap();
        assert!(app["complete"] == true && app["cycles"].as_u64() >= Some(7));
        assert!(ran.stderr.contains("of app.rb") && !ran.stderr.contains("incomplete"), "{ran:?}");
    });
}

#[test]
fn a_used_folder_is_refused_and_force_removes_only_what_heapreel_wrote() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let record = |flags: &[&str]| {
        scratch.heapreel(&[&["record", "-o", "out"], flags, &["--", &ruby.path, "-e", "GC.start"]].concat())
    };
    scratch.write("out/notes.txt", "mine");
    record(&[]).refused(1, &["out", "--force"]);
    record(&["--force", "--picker", "age,class"]).ok();
    let old = scratch.list("out/reels").remove(0);
    let mine = ["out/notes.txt", "out/frames/age/mine.png", "out/frames/mine.txt", "out/reels/mine.txt"];
    mine.iter().for_each(|name| drop(scratch.write(name, "mine")));

    record(&["--force", "--no-frames"]).ok();
    assert!(mine.iter().all(|name| scratch.read(name) == "mine"));
    assert_eq!(scratch.list("out/frames"), ["age", "mine.txt"]);
    assert_eq!(scratch.list("out/frames/age"), ["mine.png"]);
    assert!(scratch.reels().len() == 1 && !scratch.list("out/reels").contains(&old));
}

#[test]
fn each_slip_gets_one_sentence() {
    let scratch = Scratch::new();
    scratch.heapreel(&["record", "-o", "out", "--", "sh", "-c", "exit 3"]).refused(3, &["sh started no Ruby"]);
    scratch.heapreel(&["info", "out"]).refused(1, &["no recorded event"]);
    scratch.heapreel(&["record", "-o", "out", "--", "no-such-command"]).refused(127, &["no-such-command", "not found"]);
    scratch.heapreel(&["record", "--picker", "aeg", "--", "true"]).refused(2, &["aeg", "age"]);
    scratch.heapreel(&["record", "--picker", "site", "--", "true"]).refused(2, &["--sites"]);
    scratch.write("script.rb", "");
    scratch.heapreel(&["record", "--", "./script.rb"]).refused(126, &["script.rb", "`ruby`"]);
    scratch.heapreel(&["record", "-o", "script.rb", "--", "true"]).refused(1, &["is a file"]);
    assert_eq!(scratch.list("."), ["script.rb"]);

    scratch.heapreel(&["info", "missing"]).refused(1, &["missing does not exist"]);
    scratch.heapreel(&["info", "."]).refused(1, &["not a heapreel recording"]);
    scratch.write("empty/reels/1-1/000001.seg", "");
    scratch.heapreel(&["info", "empty"]).refused(1, &["no recorded event"]);
    scratch.write("foreign/reels/1-1/000001.seg", "GIF89a and so on");
    scratch.heapreel(&["frames", "foreign"]).refused(1, &["not a heapreel reel"]);
    let fixture = format!("{PROJECT}/tests/fixtures/format-1");
    scratch.heapreel(&["info", &fixture, "--reel", "7"]).refused(1, &["no reel", "heapreel info"]);
}

#[test]
fn an_unknown_ruby_or_a_failed_proof_is_one_line_and_the_program_runs_on() {
    on_each_ruby(|ruby, scratch| {
        // The pages of 3.1 have another size than those of every later Ruby.
        let other_layout = if ruby.version < (3, 2, 0) { "3.3.9" } else { "3.1.9" };
        for (version, cause) in
            [("9.9.0", "Ruby 9.9.0 is not one of"), ("3.0.7", "3.1 or later"), (other_layout, "not laid out")]
        {
            scratch.write("pose.rb", format!("Object.send(:remove_const, :RUBY_VERSION); RUBY_VERSION = {version:?}"));
            let ran = scratch
                .heapreel(&["record", "-o", "out", "--", &ruby.path, "-r./pose", "-e", "GC.start; print :ran"])
                .ok();
            let lines: Vec<_> = ran.stderr.lines().collect();
            assert!(
                ran.stdout == "ran" && lines.len() == 2 && lines[0].contains(cause) && lines[0].contains("runs on"),
                "{ran:?}"
            );
            let doctor = scratch.heapreel(&["doctor", "--", &ruby.path, "-r./pose"]);
            assert!(
                doctor.code == Some(1) && doctor.stdout.contains(cause) && doctor.stdout.contains("heapreel import"),
                "{doctor:?}"
            );
        }
        let doctor = scratch.heapreel(&["doctor", "--", &ruby.path]).ok().stdout;
        assert!(doctor.contains("yes      recording"), "{doctor}");
        assert_eq!(doctor.contains("yes      Ractors"), ruby.version.0 >= 4);
    });
}

#[test]
fn a_jruby_child_runs_as_usual() {
    if !has("jruby") {
        return;
    }
    let scratch = Scratch::new();
    let ran = scratch.record(
        &newest_ruby(),
        &[],
        "system('jruby', '--dev', '-e', 'print RUBY_ENGINE; exit 5'); print $?.exitstatus",
    );
    assert_eq!((ran.stdout.as_str(), scratch.reels().len()), ("jruby5", 1));
    assert_eq!(ran.stderr.lines().filter(|line| line.contains("jruby")).count(), 1, "{ran:?}");
}

#[test]
fn verbose_prints_each_cycle_and_final_gc_adds_one() {
    on_each_ruby(|ruby, scratch| {
        let ran = scratch.record(
            ruby,
            &["--verbose", "--final-gc"],
            "3.times { GC.start }; print GC.count, ' ', GC.stat(:heap_marked_slots)",
        );
        let (count, marked) = ran.stdout.split_once(' ').unwrap();
        let reel = &scratch.reels()[0];
        assert_eq!(reel["gc_count_at_end"], count.parse::<u64>().unwrap() + 1);
        assert_eq!(reel["cycles"], ran.stderr.lines().filter(|line| line.contains("] GC ")).count());
        let line = ran.stderr.lines().find(|line| line.contains(&format!("GC {count} major"))).unwrap();
        assert!(line.contains(&format!("-> {marked} objects")), "{line} and {marked}");
    });
}

#[test]
fn a_recording_is_private_and_holds_no_secret() {
    on_each_ruby(|ruby, scratch| {
        let program = "
            KEPT = [ENV['TOKEN'].dup, ARGV[0].to_sym, { ENV['TOKEN'] => 1 }, File.read('secret.txt') * 100, Regexp.new(ARGV[0])]
            $0 = ARGV[0]
            begin; raise ARGV[0]; rescue; end
            fork { GC.start }; Process.wait
            3.times { GC.start }
        ";
        scratch.write("app.rb", program);
        scratch.write("secret.txt", "hunter2-file");
        let words = ["record", "-o", "out", "--sites", "--holders", "--", &ruby.path, "app.rb", "hunter2-argument"];
        let ran = Ran::of(scratch.command(HEAPREEL, &words).env("TOKEN", "hunter2-environment")).ok();
        let mut outputs =
            vec![ran.stderr.into_bytes(), scratch.heapreel(&["info", "out", "--json"]).ok().stdout.into_bytes()];
        for path in [files_under(&scratch.path("out")), vec![scratch.path("out")]].concat() {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
            outputs.extend(path.is_file().then(|| fs::read(&path).unwrap()));
        }
        assert!(outputs.iter().all(|output| memchr::memmem::find(output, b"hunter2").is_none()));
    });
}

#[test]
fn a_reel_of_format_version_1_still_tells_all() {
    let (scratch, fixture) = (Scratch::new(), format!("{PROJECT}/tests/fixtures/format-1"));
    let report = scratch.heapreel(&["report", &fixture, "--json"]).ok().json();
    let items = report["classes"].as_array().unwrap().iter().find(|class| class["name"] == "Item").unwrap();
    assert_eq!((&items["allocated"], &items["live"]), (&12_345.into(), &309.into()));
    assert_eq!((&report["sites"][0]["line"], &report["probes"]["counts"][0]["count"]), (&6.into(), &7.into()));
    assert!(scratch.heapreel(&["holders", &fixture, "--class", "Item"]).ok().stdout.contains("kept → Array → Item"));

    assert!(scratch.heapreel(&["report", &fixture]).ok().stdout.contains("compacting"));
    assert!(
        scratch.heapreel(&["export", &fixture, "--to", "trace", "-o", "-"]).ok().stdout.contains(r#""compacting""#)
    );
}
