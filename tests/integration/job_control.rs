//! The signals that stop a program in a terminal, and that steer Sidekiq and Puma.

use libc::{SIGCONT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

use crate::harness::sidekiq::JobQueue;
use crate::harness::{HEAPREEL, Scratch, has, newest_ruby, oldest_ruby, wait_until};

fn is_stopped(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

#[test]
fn each_reaches_a_program_that_traps_it_once() {
    let program = "seen = Queue.new; %w[TSTP TTIN TTOU CONT USR1].each { |name| trap(name) { seen << name } }
        $stdout.sync = true; puts :ready
        loop { sleep 0.01 while seen.empty?; puts(name = seen.pop) }";
    let scratch = Scratch::new();
    let mut running = scratch.start_recording(&[], &[&newest_ruby().path, "-e", program]);
    let mut expected = running.await_line("ready") + "ready\n";
    for to_group in [false, true] {
        for (signal, name) in [(SIGTSTP, "TSTP"), (SIGTTIN, "TTIN"), (SIGTTOU, "TTOU"), (SIGCONT, "CONT")] {
            if to_group {
                running.signal_group(signal)
            } else {
                running.signal(signal)
            }
            running.await_line(name);
            // By the time that this one has been passed on, heapreel is done with the other.
            running.signal(libc::SIGUSR1);
            running.await_line("USR1");
            expected += &format!("{name}\nUSR1\n");
        }
    }
    running.signal(SIGTERM);
    assert_eq!(running.finish().stdout, expected);
}

#[test]
fn heapreel_is_stopped_just_as_long_as_the_program() {
    let scratch = Scratch::new();
    let mut running = scratch.start_recording(&[], &["sh", "-c", "echo ids $$ $PPID; read line; exit 7"]);
    let ids = running.await_line("ids ");
    let (program, heapreel) = ids.split_once(' ').unwrap();
    let send = |signal: &str, pid: &str| drop(scratch.run("sh", &["-c", &format!("kill -{signal} {pid}")]).ok());
    for (signal, stopped, continued) in
        [("TSTP", heapreel, heapreel), ("STOP", program, program), ("TTIN", heapreel, program)]
    {
        send(signal, stopped);
        wait_until("both to stop", || is_stopped(program) && is_stopped(heapreel));
        send("CONT", continued);
        wait_until("both to go on", || !is_stopped(program) && !is_stopped(heapreel));
    }
    assert_eq!(running.finish().code, Some(7));
}

#[test]
fn ctrl_z_bg_and_fg_work_in_a_shell() {
    let driver = r##"
        require "pty"
        require "expect"
        File.write("app.rb", 'puts :up.upcase; $stdin.each_line { |line| puts line.upcase }; exit 7')
        PTY.spawn({ "TERM" => "dumb", "PS1" => "prompt> ", "HISTFILE" => "" }, *%w[bash --norc -b -i]) do |screen, keys, pid|
          step = ->(typed, text) { keys.write(typed); screen.expect(text, 120) or abort "no #{text} after #{typed.inspect}" }
          step.("#{ARGV[0]} record -o out -- #{RbConfig.ruby} app.rb\n", "UP")
          step.("\x1a", /Stopped.*prompt> /m)
          # It stops again as it reads from the terminal.
          step.("bg\n", "Stopped")
          step.("fg\n", "app.rb")
          step.("hello\n", "HELLO")
          step.("\x1a", /Stopped.*prompt> /m)
          step.("fg\n", "app.rb")
          step.("\x04", /painted.*prompt> /m)
          keys.puts "exit"
          exit Process.wait2(pid).last.exitstatus
        end
    "##;
    let scratch = Scratch::new();
    let ran = scratch.run(&oldest_ruby().path, &["-e", driver, HEAPREEL]);
    assert_eq!(ran.code, Some(7), "{ran:?}");
    assert_eq!(scratch.reels()[0]["complete"], true);
}

#[test]
fn sidekiq_lists_its_threads_and_goes_quiet() {
    let scratch = Scratch::new();
    let Some(queue) = JobQueue::start(&scratch) else { return };
    let mut sidekiq = scratch.start_recording(&[], JobQueue::SIDEKIQ);
    assert_eq!(queue.perform(&mut sidekiq, "6 * 7"), "42");
    sidekiq.signal(SIGTTIN);
    sidekiq.await_line("Thread TID-");
    sidekiq.signal(SIGTSTP);
    sidekiq.await_line("no longer accepting new work");
    sidekiq.signal(SIGTERM);
    sidekiq.finish().ok();
    assert_eq!(scratch.reels()[0]["complete"], true);
}

#[test]
fn puma_adds_a_worker_and_removes_it() {
    if !has("puma") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("config.ru", "run ->(_) { [200, {}, []] }");
    let mut puma = scratch.start_recording(&[], &["puma", "-w", "1", "-b", "tcp://127.0.0.1:0"]);
    puma.await_line("Worker 0 (PID: ");
    puma.signal(SIGTTIN);
    let added = puma.await_line("Worker 1 (PID: ").split(')').next().unwrap().to_owned();
    puma.signal(SIGTTOU);
    wait_until("the worker to end", || !std::path::Path::new("/proc").join(&added).exists());
    puma.signal(SIGTERM);
    puma.finish();
    assert_eq!(scratch.reels().len(), 3);
}
