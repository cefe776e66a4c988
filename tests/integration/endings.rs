//! However a program or its disk ends, what was recorded stays and the program is not disturbed.

use crate::harness::users::can;
use crate::harness::{HEAPREEL, Ran, Running, Scratch, newest_ruby, oldest_ruby, on_each_ruby, on_one_ruby};

#[test]
fn every_finished_event_outlives_a_sudden_end() {
    let endings = [("Process.kill(:KILL, $$)", 137), ("exit!(3)", 3), ("Process.kill(:SEGV, $$); sleep", 0)];
    on_each_ruby(|ruby, scratch| {
        for (ending, code) in endings {
            let program =
                format!("Process.setrlimit(:CORE, 0); 3.times {{ GC.start }}; print GC.count; $stdout.flush; {ending}");
            let ran = scratch
                .heapreel(&["record", "-o", "out", "--force", "--picker", "age", "--", &ruby.path, "-e", &program]);
            // After its report of a segfault, Ruby ends by ABRT or by SEGV.
            assert!(ran.code == Some(code) || code == 0 && matches!(ran.code, Some(134 | 139)), "{ran:?}");
            assert!(scratch.list("out/frames/age").contains(&format!("{:0>8}.2.png", ran.stdout)));
            assert_eq!(scratch.reels()[0]["complete"], false);
            assert!(scratch.heapreel(&["info", "out"]).ok().stdout.contains("incomplete"));
        }
    });
}

#[test]
fn a_failed_write_is_one_warning() {
    let failures = [
        ("FileUtils.rm_r('out')", "removed"),
        // Unguarded, this one would kill the program with SIGXFSZ.
        ("Process.setrlimit(:FSIZE, 100)", "size limit"),
    ];
    on_each_ruby(|ruby, scratch| {
        for (failure, cause) in failures {
            let ran = scratch.record(
                ruby,
                &["--force"],
                &format!("require 'fileutils'; GC.start; {failure}; 5.times {{ GC.start }}; print :done"),
            );
            let warnings: Vec<_> = ran.stderr.lines().filter(|line| line.contains("cannot write")).collect();
            assert!(ran.stdout == "done" && warnings.len() == 1 && warnings[0].contains(cause), "{ran:?}");
        }
        scratch.heapreel(&["frames", "out"]).ok();
    });
}

#[test]
fn a_full_disk_is_one_warning() {
    on_one_ruby(|ruby, scratch| {
        if !can(scratch, "a mount namespace", &["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."]) {
            return;
        }
        let program = "
            GC.disable
            GC.start
            File.open('disk/filler', 'w') { |file| loop { file.syswrite('x' * 4096) } rescue nil }
            5.times { GC.start }
            File.unlink('disk/filler')
            print :done
        ";
        let script = "mkdir disk && mount -t tmpfs -o size=8m none disk && exec \"$0\" record -o disk/out -- \"$@\"";
        let mut command = scratch.command("unshare", &["-rm", "sh", "-c", script, HEAPREEL, &ruby.path, "-e", program]);
        let ran = Ran::of(command.env("HEAPREEL_SEGMENT_BYTES", "0")).ok();
        assert_eq!((ran.stdout.as_str(), ran.stderr.matches("No space left").count()), ("done", 1), "{ran:?}");
        assert!(ran.stderr.contains("incomplete") && ran.stderr.contains("painted"), "{ran:?}");
    });
}

#[test]
fn a_signal_reaches_the_command_once_and_frames_are_painted() {
    // USR1 is passed on after the signal under test, so by then any second copy of that has arrived.
    let program = "
        seen = Queue.new
        %w[INT TERM USR1].each { |name| trap(name) { seen << name } }
        $stdout.sync = true
        puts :ready
        GC.start
        loop { sleep 0.01 while seen.empty?; puts(name = seen.pop); break if name == 'USR1' }
        sleep 0.1
        puts seen.size
    ";
    let ruby = newest_ruby();
    for (signal, name) in [(libc::SIGINT, "INT"), (libc::SIGTERM, "TERM")] {
        for to_group in [false, true] {
            let scratch = Scratch::new();
            let mut command = scratch.command(HEAPREEL, &["record", "-o", "out", "--", &ruby.path, "-e", program]);
            let mut running = Running::start(&mut command);
            running.await_line("ready");
            if to_group {
                running.signal_group(signal);
            } else {
                running.signal(signal);
            }
            running.await_line(name);
            running.signal(libc::SIGUSR1);
            assert_eq!(running.finish().ok().stdout, format!("ready\n{name}\nUSR1\n0\n"));
            assert!(scratch.list("out/frames/age").len() > 4);
        }
    }
}

#[test]
fn irb_works_on_a_terminal_and_ctrl_c_only_interrupts_it() {
    let driver = r#"
        require "pty"
        require "expect"
        irb = [RbConfig.ruby, "-rirb", "-e", "IRB.start", "--", "-f", "--nomultiline", "--nosingleline", "--nocolorize"]
        PTY.spawn({ "TERM" => "dumb", "HOME" => Dir.pwd }, ARGV[0], "record", "-o", "out", "--", *irb) do |screen, keys, pid|
          await = ->(text) { screen.expect(text, 120) or abort "no #{text}" }
          await.("> ")
          keys.puts "[$stdin.tty?, 6 * 7]"
          await.("[true, 42]")
          keys.puts "puts(:asleep.upcase) || sleep"
          await.("ASLEEP")
          keys.write "\x03"
          await.("Abort")
          await.("> ")
          keys.puts "exit"
          await.("painted")
          exit Process.wait2(pid).last.exitstatus
        end
    "#;
    let scratch = Scratch::new();
    scratch.run(&oldest_ruby().path, &["-e", driver, HEAPREEL]).ok();
    assert_eq!(scratch.reels()[0]["complete"], true);
}

#[test]
fn max_size_keeps_the_newest() {
    on_one_ruby(|ruby, scratch| {
        let ran =
            scratch.record(ruby, &["--max-size", "600K"], "2_000_000.times { |i| i.odd? ? [] : +'' }; print GC.count");
        let reel = &scratch.reels()[0];
        assert!(
            reel["deleted_segments"].as_u64() > Some(0)
                && (300_000..=614_400).contains(&reel["bytes"].as_u64().unwrap()),
            "{reel}"
        );
        assert_eq!((reel["gc_count_at_end"].to_string(), &reel["missed_cycles"]), (ran.stdout, &0.into()));
        assert!(scratch.heapreel(&["info", "out"]).ok().stdout.contains("--max-size deleted the oldest"));
        scratch.heapreel(&["frames", "out", "--picker", "fate", "--max-frames", "6"]).ok();
    });
}
