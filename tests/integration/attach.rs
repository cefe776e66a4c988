//! `heapreel attach`: what it records, and what it refuses.

use std::fs;

use crate::harness::obedient::{OBEDIENT, ask};
use crate::harness::users::can;
use crate::harness::{HEAPREEL, Ran, Running, Scratch, has, newest_ruby, on_each_ruby, on_one_ruby, wait_until};

/// Records the heap as it is now into `out`.
#[track_caller]
pub fn attach_now(scratch: &Scratch, pid: &str, flags: &[&str]) -> Ran {
    scratch.heapreel(&[&["attach", pid, "-o", "out", "--force", "--no-frames", "--duration", "0"], flags].concat())
}

/// Attaches until it is interrupted, and waits for the reels of all these processes.
#[track_caller]
pub fn start_attach(scratch: &Scratch, pids: &[&str], flags: &[&str]) -> Running {
    let attach = Running::start(&mut scratch.command(HEAPREEL, &[&["attach", "-o", "out"], pids, flags].concat()));
    let has_answered =
        |pid: &&str| fs::metadata(scratch.path(format!("out/.heapreel/{pid}.status"))).is_ok_and(|it| it.len() > 0);
    wait_until("the reels to begin", || pids.iter().all(has_answered));
    attach
}

#[track_caller]
pub fn interrupt(attach: Running) -> Ran {
    attach.signal(libc::SIGINT);
    attach.finish().ok()
}

/// What a program can see of itself.
pub const TRACES: &str = "[Thread.list.size, Dir.children('/proc/self/fd').size]";

#[test]
fn a_running_ruby_is_recorded_exactly_and_can_be_attached_to_again() {
    on_each_ruby(|ruby, scratch| {
        let (mut program, pid) = scratch.start_obedient(&[&ruby.path]);
        ask(
            &mut program,
            "$0 = 'shop --token=secret'; Order = Struct.new(:id); $orders = Array.new(3000) { Order.new }; 0",
        );
        let before = (ask(&mut program, TRACES), ask(&mut program, "GC.count"));

        let attach = start_attach(scratch, &[&pid], &["--sites", "--malloc", "--probes=require", "--verbose"]);
        let count = ask(&mut program, "4.times { $orders.concat(Array.new(500) { Order.new }); GC.start }; GC.count");
        let said = interrupt(attach).stderr;
        assert!(said.contains(&format!("[{pid}] GC {count} major")) && said.contains("painted"), "{said}");
        let reel = &scratch.reels()[0];
        let counts = (reel["gc_count_at_begin"].to_string(), reel["gc_count_at_end"].to_string());
        assert_eq!((counts, &reel["complete"], &reel["command"]), ((before.1, count), &true.into(), &"ruby".into()));
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        let orders = report["classes"].as_array().unwrap().iter().find(|class| class["name"] == "Order").unwrap();
        assert_eq!((&orders["allocated"], &orders["live"]), (&2000.into(), &5000.into()), "{orders}");

        attach_now(scratch, &pid, &["--holders"]).ok();
        let holders = scratch.heapreel(&["holders", "out"]).ok().stdout;
        // The thread that took the graph is heapreel's, and its stack is none of the program's memory.
        assert!(holders.contains("$orders") && holders.matches("Thread").count() <= 1, "{holders}");
        wait_until("its thread and files to be gone", || ask(&mut program, TRACES) == before.0);
        program.send("exit 7\n");
        let ran = program.finish();
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(7), ""));
    });
}

#[test]
fn hooks_and_patches_are_taken_out() {
    // The library's table of imports is in its writable and relocated pages, which hold no address in the recorder then.
    let pointers = "maps = File.readlines('/proc/self/maps').map(&:split); \
        range = ->(map) { Range.new(*map[0].split('-').map(&:hex), true) }; \
        code = maps.select { |map| map[1] == 'r-xp' && map[5].to_s.include?('heapreel_recorder') }.map(&range); \
        tables = maps.select { |map| map[1] != 'r-xp' && map[1] != '---p' && map[5].to_s.match?(/libruby|libc.so/) }.map(&range); \
        words = File.open('/proc/self/mem') { |mem| tables.flat_map { |it| mem.pread(it.size, it.begin).unpack('Q*') } }; \
        words.count { |word| word > code[0].begin && code.any? { |it| it.cover?(word) } }";
    on_one_ruby(|ruby, scratch| {
        let (mut program, pid) = scratch.start_obedient(&[&ruby.path]);
        attach_now(scratch, &pid, &[]).ok();
        let count = |program: &mut Running| ask(program, pointers).parse::<u32>().unwrap();
        let without = count(&mut program);
        fs::remove_dir_all(scratch.path("out")).unwrap();
        let attach = start_attach(scratch, &[&pid], &["--malloc", "--no-frames"]);
        assert!(count(&mut program) > without + 3);
        interrupt(attach);
        let bytes = scratch.reels()[0]["bytes"].clone();
        ask(&mut program, "GC.start");
        // The VM keeps the functions of its postponed jobs, and of its hook for threads.
        assert!(count(&mut program) <= without + 1 && scratch.reels()[0]["bytes"] == bytes);
    });
}

#[test]
fn several_processes_and_their_forks_are_recorded_until_they_end() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let [(mut first, first_pid), (mut second, second_pid)] = [(); 2].map(|()| scratch.start_obedient(&[&ruby.path]));
    let attach = start_attach(&scratch, &[&first_pid, &second_pid], &["--no-frames"]);
    let child = ask(&mut first, "Process.wait(fork { GC.start })");
    scratch.heapreel(&["stop", "out", "--pid", &second_pid]).ok();
    first.send("exit\n");
    attach.finish().ok();
    assert_eq!(ask(&mut second, "1"), "1");
    let mut expected = [first_pid, second_pid, child].map(|pid| (pid.parse::<u64>().ok(), true));
    expected.sort();
    assert_eq!(
        Vec::from_iter(scratch.reels().iter().map(|reel| (reel["pid"].as_u64(), reel["complete"] == true))),
        expected
    );
}

#[test]
fn a_process_that_is_killed_meanwhile_is_a_failure() {
    let scratch = Scratch::new();
    let (program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    let attach = start_attach(&scratch, &[&pid], &["--no-frames", "--holders"]);
    program.signal(libc::SIGKILL);
    let ran = attach.finish();
    assert!(
        ran.code == Some(1) && ran.stderr.contains("incomplete") && !ran.stderr.contains("heapreel holders"),
        "{ran:?}"
    );
}

#[test]
fn the_total_size_limit_holds_for_a_fork_for_each_job() {
    let scratch = Scratch::new();
    let (mut program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    let attach = start_attach(&scratch, &[&pid], &["--no-frames", "--max-total-size", "300K"]);
    ask(&mut program, "30.times { Process.wait(fork { GC.start }) }");
    interrupt(attach);
    let reels = scratch.reels();
    let bytes: u64 = reels.iter().map(|reel| reel["bytes"].as_u64().unwrap()).sum();
    assert!((3..30).contains(&reels.len()) && bytes <= 300 << 10, "{} reels, {bytes} bytes", reels.len());
}

#[test]
fn a_process_under_record_is_served_by_its_own_recorder() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    let mut program = scratch.start_recording(&[], &[&newest_ruby().path, "-e", OBEDIENT]);
    let pid = ask(&mut program, "$$");
    attach_now(&other, &pid, &["--holders"]).ok();
    assert_eq!(ask(&mut program, "GC.start; File.read('/proc/self/maps').include?('memfd:heapreel')"), "false");
    program.send("exit\n");
    program.finish().ok();
    let summary = |it: &Scratch| {
        it.reels()
            .iter()
            .map(|reel| format!("{} {} {}", reel["cycles"], reel["graph"], reel["complete"]))
            .collect::<Vec<_>>()
    };
    assert_eq!([summary(&scratch), summary(&other)], [["2 false true"], ["1 true true"]]);
}

#[test]
fn a_process_in_other_namespaces_is_recorded_by_the_id_that_it_has_outside() {
    on_one_ruby(|ruby, scratch| {
        let unshare =
            ["unshare", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--kill-child", "--mount-proc"];
        if !can(scratch, "namespaces", &[&unshare[..], &["true"]].concat()) {
            return;
        }
        // It can reach neither the recording nor a temporary folder.
        let hide = "mount -t tmpfs -o ro,noexec none $PWD && cd / && exec \"$0\" \"$@\"";
        let (mut program, inside) = scratch.start_obedient(&[&unshare[..], &["sh", "-c", hide, &ruby.path]].concat());
        let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", program.id())).unwrap().trim().to_owned();
        let attach = start_attach(scratch, &[&pid], &["--no-frames", "--holders"]);
        // A descriptor of a folder outside would be a way out.
        assert_eq!(ask(&mut program, "GC.start; Dir['/proc/self/fd/*'].any? { |fd| File.directory?(fd) }"), "false");
        interrupt(attach);
        let reel = &scratch.reels()[0];
        assert_eq!(
            (inside.as_str(), reel["pid"].to_string(), &reel["cycles"], &reel["graph"]),
            ("1", pid, &2.into(), &true.into())
        );
    });
}

#[test]
fn a_ruby_that_has_only_just_been_started_is_waited_for() {
    on_each_ruby(|ruby, scratch| {
        let script = "\"$0\" -e 'sleep 0.01 until File.exist?(%(done))' & \"$1\" attach $! -o out --no-frames --duration 0; \
            touch done; wait $!";
        scratch.run("sh", &["-c", script, &ruby.path, HEAPREEL]).ok();
        assert_eq!(scratch.reels()[0]["complete"], true);
    });
}

/// Starts a C program that only waits, and has these definitions.
fn start_impostor(scratch: &Scratch, definitions: &str) -> (Running, String) {
    let main = "int main(void) { dprintf(1, \"=> %d\\n\", getpid()); pause(); }";
    scratch.write("fake.c", format!("#include <stdio.h>\n#include <unistd.h>\n{definitions}\n{main}"));
    scratch.run("cc", &["-rdynamic", "fake.c", "-o", "fake"]).ok();
    let mut running = Running::start(&mut scratch.command("./fake", &[]));
    let pid = running.await_line("=> ");
    (running, pid)
}

#[test]
fn what_cannot_be_recorded_gets_one_sentence_and_is_not_touched() {
    if !has("cc") {
        return;
    }
    let foreign = "#include <fcntl.h>\n#include <sys/mman.h>\n__attribute__((constructor)) void load(void) { \
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(\"libruby.so\", O_RDONLY), 0); }";
    let cases = [
        ("", "is no CRuby"),
        ("const char ruby_version[] = \"2.7.8\", ruby_engine[] = \"ruby\";", "Ruby 2.7.8 is not one of"),
        ("const char ruby_version[] = \"3.3.5\", ruby_engine[] = \"truffleruby\";", "is no CRuby"),
        (foreign, "another processor"),
    ];
    std::thread::scope(|scope| {
        for (definitions, words) in cases {
            scope.spawn(move || {
                let scratch = Scratch::new();
                // The start of a library for arm64, as an emulator maps it.
                scratch.write("libruby.so", [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], &[3, 0, 183, 0], &[0; 44]].concat());
                let (_impostor, pid) = start_impostor(&scratch, definitions);
                let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
                let switches = || status().lines().filter(|line| line.contains("ctxt")).collect::<String>();
                wait_until("it to wait", || status().contains("(sleeping)"));
                let before = switches();
                let ran = attach_now(&scratch, &pid, &[]);
                ran.refused(1, &[words, &pid]);
                assert_eq!((ran.stderr.lines().count(), switches(), scratch.path("out").exists()), (1, before, false));
            });
        }
    });
}

#[test]
fn a_wrong_id_or_command_is_told_the_right_one() {
    let scratch = Scratch::new();
    attach_now(&scratch, "2147483647", &[]).refused(1, &["no process 2147483647"]);
    assert!(scratch.heapreel(&["attach", "1", "--duration", "soon"]).stderr.contains("give a number of seconds"));
    scratch.heapreel(&["start", "4242"]).refused(1, &["heapreel attach 4242"]);
    let (program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    program.signal(libc::SIGSTOP);
    wait_until("it to stop", || fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("(stopped)"));
    attach_now(&scratch, &pid, &[]).refused(1, &["is stopped", "kill -CONT"]);
}
