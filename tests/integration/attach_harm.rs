//! That `heapreel attach` harms no program, whatever that is doing and however `attach` ends.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::attach::{TRACES, attach_now, start_attach};
use crate::harness::obedient::ask;
use crate::harness::{
    HEAPREEL, PROJECT, Ran, Ruby, Running, Scratch, has, newest_ruby, oldest_ruby, on_each_ruby, on_one_ruby,
    wait_until,
};

fn program(name: &str) -> String {
    format!("{PROJECT}/tests/programs/attach/{name}")
}

fn start(scratch: &Scratch, ruby: &Ruby, args: &[&str]) -> (Running, String) {
    let running = Running::start(scratch.command(&ruby.path, &["--disable-gems"]).args(args));
    let pid = running.id().to_string();
    (running, pid)
}

fn compile(scratch: &Scratch, name: &str) {
    scratch.run("cc", &["-O2", "-shared", "-fPIC", &program(&format!("{name}.c")), "-o", &format!("{name}.so")]).ok();
}

#[test]
fn every_way_to_wait_is_woken_and_keeps_its_length() {
    on_each_ruby(|ruby, scratch| {
        let (mut waiter, pid) = start(scratch, ruby, &[&program("waits.rb")]);
        for _ in 0..8 {
            let name = waiter.await_line("waiting in ");
            attach_now(scratch, &pid, &[]).ok();
            scratch.write(&name, "");
            assert_eq!(waiter.await_line("=> "), "true", "{name}");
        }
        let ran = waiter.finish();
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(3), ""));
    });
}

#[test]
fn no_exception_is_swallowed() {
    on_each_ruby(|ruby, scratch| {
        let (mut raiser, pid) = start(scratch, ruby, &[&program("raises.rb")]);
        raiser.await_line("ready");
        (0..2).for_each(|_| _ = attach_now(scratch, &pid, &["--holders", "--probes=require"]).ok());
        scratch.write("done", "");
        assert_eq!(raiser.await_line("lost "), "0 of some");
    });
}

#[test]
fn a_process_in_its_last_finalizer_is_left_alone() {
    on_one_ruby(|ruby, scratch| {
        let code = "$stdout.sync = true; wait = proc { puts :ready; nil until File.exist?('done') }; \
            ObjectSpace.define_finalizer($kept = Object.new, wait); exit 4";
        let (mut leaver, pid) = start(scratch, ruby, &["-e", code]);
        leaver.await_line("ready");
        assert!(attach_now(scratch, &pid, &[]).stderr.contains("it is exiting"));
        scratch.write("done", "");
        let ran = leaver.finish();
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(4), ""));
    });
}

/// Kills `attach` in place of its first call of `ptrace`, then of its second, and so on until one has let go of the process.
fn kill_at_each_step(scratch: &Scratch, pid: &str, mut check: impl FnMut()) {
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mut has_traced = false;
    for step in 1..80 {
        let mut attach =
            scratch.command(HEAPREEL, &["attach", pid, "-o", "out", "--force", "--no-frames", "--duration=0"]);
        let ran = Ran::of(attach.env("LD_PRELOAD", scratch.path("die_at.so")).env("DIE_AT", step.to_string()));
        assert!(status().contains("TracerPid:\t0\n") && !status().contains("stop"), "at step {step}: {}", status());
        check();
        if ran.code.is_some() {
            break;
        }
        has_traced = step > 20;
    }
    assert!(has_traced);
}

#[test]
fn killing_attach_at_any_step_leaves_a_blocked_read_as_it_was() {
    on_one_ruby(|ruby, scratch| {
        if has("cc") {
            compile(scratch, "die_at");
            let (mut reader, pid) = scratch.start_obedient(&[&ruby.path]);
            kill_at_each_step(scratch, &pid, || assert_eq!(ask(&mut reader, "GC.start; 6 * 7"), "42"));
            attach_now(scratch, &pid, &[]).ok();
            reader.send("exit\n");
            assert_eq!(reader.finish().ok().stderr, "");
        }
    });
}

#[test]
fn killing_attach_at_any_step_leaves_every_register_as_it_was() {
    let scratch = Scratch::new();
    if has("cc") {
        ["die_at", "registers"].into_iter().for_each(|name| compile(&scratch, name));
        let (mut spinner, pid) =
            start(&scratch, &newest_ruby(), &["-e", "require './registers.so'; sleep 0.01 until File.exist?('end')"]);
        spinner.await_line("ready");
        let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        // No Ruby code runs while the extension is loading, so no `attach` would come to its end.
        for step in 1..20 {
            let mut attach = scratch.command(HEAPREEL, &["attach", &pid, "-o", "out", "--force"]);
            let ran = Ran::of(attach.env("LD_PRELOAD", scratch.path("die_at.so")).env("DIE_AT", step.to_string()));
            assert!(ran.code.is_none() && status().contains("TracerPid:\t0\n"), "at step {step}: {ran:?}");
        }
        // Those that wait for it meanwhile share one recorder.
        let waiting = ["one", "two"]
            .map(|out| Running::start(&mut scratch.command(HEAPREEL, &["attach", &pid, "-o", out, "--duration=0"])));
        let maps = || fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        wait_until("a loader", || maps().contains("memfd:heapreel"));
        scratch.write("done", "");
        assert_eq!(spinner.await_line("=> "), "intact");
        waiting.into_iter().for_each(|attach| _ = attach.finish().ok());
        assert_eq!(
            maps().lines().filter(|line| line.contains("memfd:heapreel") && line.contains(" 00000000 ")).count(),
            1
        );
        scratch.write("end", "");
        assert_eq!(spinner.finish().ok().stderr, "");
    }
}

#[test]
fn waking_needs_no_signal_that_a_program_can_trap_or_ignore() {
    on_each_ruby(|ruby, scratch| {
        for handler in ["proc { warn :heard }", "'IGNORE'"] {
            let code =
                format!("$stdout.sync = true; trap('CHLD', {handler}); trap('TERM') {{ exit 5 }}; puts :ready; sleep");
            let (mut sleeper, pid) = start(scratch, ruby, &["-e", &code]);
            sleeper.await_line("ready");
            attach_now(scratch, &pid, &[]).ok();
            sleeper.signal(libc::SIGTERM);
            let ran = sleeper.finish();
            assert_eq!((ran.code, ran.stderr.as_str()), (Some(5), ""));
        }
    });
}

#[test]
fn a_seccomp_filter_that_would_end_the_process_is_seen_first() {
    let scratch = Scratch::new();
    if !has("cc") {
        return;
    }
    compile(&scratch, "filter");
    let (kill, deny) = (libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
    let cases = [
        (319, kill, "calling memfd_create"),
        (47, kill, "calling recvmsg"),
        (319, deny, "cannot open a file"),
        (169, kill, "recorded 0"),
    ];
    for (call, action, words) in cases {
        let (mut program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
        let before = ask(
            &mut program,
            &format!(
                "ENV.update('FILTER_CALL' => '{call}', 'FILTER_ACTION' => '{action}'); require './filter.so'; {TRACES}"
            ),
        );
        let said = attach_now(&scratch, &pid, &[]).stderr;
        assert!(said.contains(words) || said.contains("which only root can read"), "{said}");
        wait_until("it to be as it was", || ask(&mut program, TRACES) == before);
    }
}

#[test]
fn a_set_up_that_cannot_begin_is_tried_again_and_one_that_fails_keeps_its_reason() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let (mut program, pid) = scratch.start_obedient(&[&ruby.path]);
    let attach = |words: &str| {
        let said = attach_now(&scratch, &pid, &[]).stderr;
        assert!(said.contains(words), "{said}");
    };
    ask(&mut program, "module Heapreel; Native = 1; end");
    attach("another copy");
    ask(&mut program, "Object.send(:remove_const, :Heapreel); Heapreel = Module.new.freeze");
    (0..2).for_each(|_| attach("frozen"));
    program.send("exit\n");
    assert_eq!(program.finish().ok().stderr, "");
}

#[test]
fn a_process_that_is_marking_or_deep_in_an_unlimited_stack_is_attached_to() {
    let (scratch, ruby) = (Scratch::new(), oldest_ruby());
    for count in (50_000..50_800).step_by(100) {
        let (mut program, pid) =
            scratch.start_obedient(&["sh", "-c", "ulimit -s unlimited; exec \"$0\" \"$@\"", &ruby.path]);
        let marking = format!("GC.enable; 4.times {{ GC.start }}; $kept = Array.new({count}) {{ Object.new }}");
        let deep = "deep = ->(n) { n == 0 ? (puts '=> deep'; sleep) : [1].each { deep.(n - 1) } }; deep.(500)";
        ask(&mut program, &format!("{marking}; GC.start(immediate_mark: false, immediate_sweep: false); {deep}"));
        attach_now(&scratch, &pid, &[]).ok();
    }
}

#[test]
fn the_recording_of_a_killed_attach_ends_by_itself() {
    on_each_ruby(|ruby, scratch| {
        let (mut program, pid) = scratch.start_obedient(&[&ruby.path]);
        let before = ask(&mut program, TRACES);
        let attach = start_attach(scratch, &[&pid], &["--diagnose"]);
        attach.signal(libc::SIGKILL);
        attach.finish();
        ask(&mut program, "3.times { GC.start }; Process.wait(fork { GC.start })");
        let reels = scratch.reels();
        assert_eq!((reels.len(), &reels[0]["cycles"], &reels[0]["complete"]), (1, &1.into(), &true.into()));
        assert_eq!(ask(&mut program, TRACES), before);
        program.send("exit\n");
        assert_eq!(program.finish().ok().stderr, "");
    });
}

/// Attaches so many times to the master and the workers of a Puma that is being sent requests.
fn attach_to_puma(times: usize) {
    if !has("puma") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("config.ru", r#"run ->(_) { [200, {}, ["size #{Array.new(4000) { |i| i.to_s }.size}"]] }"#);
    let mut puma = Running::start(&mut scratch.command("puma", &["-w", "2", "-t", "3:3", "-b", "tcp://127.0.0.1:0"]));
    let address = puma.await_line("Listening on http://");
    let mut pids = Vec::from([(); 2].map(|()| puma.await_line("(PID: ").split(')').next().unwrap().to_owned()));
    pids.push(puma.id().to_string());

    let is_done = AtomicBool::new(false);
    let load = || {
        let mut served = 0;
        while !is_done.load(Relaxed) {
            let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
            stream.set_read_timeout(Some(crate::harness::DEADLINE)).unwrap();
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).unwrap();
            assert!(response.contains("200 OK") && response.ends_with("size 4000"), "{response}");
            served += 1;
        }
        served
    };
    let attach = || {
        for flags in
            [&["--diagnose"][..], &[], &["--holders"], &["--probes=all", "--sites"]].into_iter().cycle().take(times)
        {
            let words = ["attach", "-o", "out", "--force", "--no-frames", "--duration=0.1"];
            Ran::of(scratch.command(HEAPREEL, &words).args(flags).args(&pids)).ok();
            assert_eq!(scratch.reels().iter().filter(|reel| reel["complete"] == true).count(), 3);
        }
    };
    std::thread::scope(|scope| {
        let clients = [(); 3].map(|()| scope.spawn(load));
        let attached = scope.spawn(attach).join();
        is_done.store(true, Relaxed);
        assert!(attached.is_ok() && clients.into_iter().all(|client| client.join().unwrap() > 0));
    });
    wait_until("the same workers", || pids.iter().all(|pid| fs::exists(format!("/proc/{pid}")).unwrap()));
    puma.signal(libc::SIGINT);
    assert_eq!(puma.finish().ok().stderr, "");
}

#[test]
fn puma_under_load_serves_every_request() {
    attach_to_puma(2);
}

#[test]
#[ignore = "it takes minutes"]
fn puma_under_load_serves_every_request_through_200_attaches() {
    attach_to_puma(200);
}
