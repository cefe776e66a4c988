//! Processes that fork, and recordings that are started, stopped and read while the program runs.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::obedient::{OBEDIENT, ask};
use crate::harness::sidekiq::JobQueue;
use crate::harness::{
    DEADLINE, HEAPREEL, Ruby, Running, Scratch, has, newest_ruby, on_each_ruby, on_each_ruby_that, wait_until,
};

#[track_caller]
fn terminate(running: Running) {
    running.signal(libc::SIGTERM);
    running.finish();
}

fn reels_of(scratch: &Scratch, pid: &str) -> Vec<Value> {
    scratch.reels().into_iter().filter(|reel| reel["id"].as_str().unwrap().starts_with(&format!("{pid}-"))).collect()
}

#[test]
fn fork_exec_daemon_and_spawn_each_get_a_reel() {
    let program = r#"
        $stdout.sync = true
        def work(name) = 4.times { GC.start } && puts([name, $$].join(" "))
        work :parent
        Process.wait(fork { work :fork })
        Process.wait(fork { puts "idle #{$$}" })
        Process.wait(fork { Process.daemon(true, true); work :daemon })
        system RbConfig.ruby, "-e", "4.times { GC.start }; puts %(spawn \#{$$})"
        system "true"
        exec RbConfig.ruby, "-e", "4.times { GC.start }; puts %(exec \#{$$})"
    "#;
    on_each_ruby(|ruby, scratch| {
        // The daemon keeps the output open, so this waits for it too.
        let ran = scratch.record(ruby, &[], program);
        assert_eq!(ran.stdout.lines().count(), 6);
        for (name, pid) in ran.stdout.lines().map(|line| line.split_once(' ').unwrap()) {
            let reels = reels_of(scratch, pid);
            let reel = &reels[usize::from(name == "exec")];
            assert_eq!((&reel["complete"], &reel["missed_cycles"]), (&(name != "parent").into(), &0.into()), "{name}");
            assert!(name == "idle" || reel["cycles"].as_u64() >= Some(4), "{name}: {reel}");
            let id = reel["id"].as_str().unwrap();
            std::fs::create_dir_all(scratch.path(format!("{name}/reels"))).unwrap();
            scratch.run("cp", &["-r", &format!("out/reels/{id}"), &format!("{name}/reels")]).ok();
            scratch.heapreel(&["frames", name, "--picker", "class", "--max-frames", "3"]).ok();
        }
        // The process that became the daemon may have lived long enough for one. A spawned `true` has none.
        assert!((6..=7).contains(&scratch.reels().len()));
    });
}

#[test]
fn start_and_stop_wake_an_idle_process() {
    on_each_ruby(|ruby, scratch| {
        let mut running = scratch.start_recording(&["--paused"], &[&ruby.path, "-e", OBEDIENT]);
        let pid = ask(&mut running, "3.times { GC.start }; $$");
        scratch.heapreel(&["info", "out"]).refused(1, &["heapreel start out"]);
        scratch.heapreel(&["start", "out", "--pid", "1"]).refused(1, &["process 1", &pid]);

        for round in 0..2 {
            let began = ask(&mut running, "GC.count");
            scratch.heapreel(&["start", "out"]).ok();
            wait_until("the reel", || scratch.read(&format!("out/.heapreel/{pid}.status")).starts_with('1'));
            assert_eq!(ask(&mut running, "5.times { GC.start }; Thread.list.size"), "1");
            let reel = &scratch.reels()[round];
            assert_eq!(
                (reel["gc_count_at_begin"].to_string(), &reel["cycles"], &reel["recording"]),
                (began, &5.into(), &true.into())
            );

            scratch.heapreel(&["stop", "out"]).ok();
            ask(&mut running, "3.times { GC.start }");
            let reels = scratch.reels();
            assert_eq!(
                (reels.len(), &reels[round]["cycles"], &reels[round]["complete"]),
                (round + 1, &5.into(), &true.into())
            );
        }
        terminate(running);
        scratch.heapreel(&["start", "out"]).refused(1, &["no Ruby is running"]);
    });
}

#[test]
fn an_idle_sidekiq_is_stopped_and_started() {
    let scratch = Scratch::new();
    let Some(queue) = JobQueue::start(&scratch) else { return };
    let mut sidekiq = scratch.start_recording(&[], JobQueue::SIDEKIQ);
    let threads = queue.perform(&mut sidekiq, "GC.disable; Thread.list.size");
    ["stop", "start", "stop"].into_iter().for_each(|verb| _ = scratch.heapreel(&[verb, "out"]).ok());
    assert_eq!(scratch.reels().iter().map(|reel| reel["complete"] == true).collect::<Vec<_>>(), [true, true]);
    assert_eq!(queue.perform(&mut sidekiq, "Thread.list.size"), threads);
}

#[test]
fn a_process_that_cannot_be_woken_is_named_and_acts_at_its_next_collection() {
    let scratch = Scratch::new();
    let mut running = scratch.start_recording(&[], &[&newest_ruby().path, "-e", OBEDIENT]);
    let pid = ask(&mut running, "$$");
    scratch.run("sh", &["-c", "kill -STOP $0", &pid]).ok();
    scratch.heapreel(&["stop", "out"]).refused(1, &["pending", "is stopped", &pid]);
    // A start that overtakes the stop still makes a new reel.
    assert!(scratch.heapreel(&["start", "out"]).ok().stderr.contains("from the next collection"));
    running.signal_group(libc::SIGCONT);
    ask(&mut running, "GC.start");
    assert_eq!(scratch.reels().iter().map(|reel| reel["complete"] == true).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn every_command_reads_a_recording_that_is_being_written() {
    let scratch = Scratch::new();
    let mut running = scratch.start_recording(&["--sites", "--max-size", "2M"], &[&newest_ruby().path, "-e", OBEDIENT]);
    ask(&mut running, "GC.enable; 3.times { GC.start }; Thread.new { loop { Array.new(5000) { [] }; sleep 0.002 } }");
    for command in [
        "info out",
        "frames out --max-frames 6",
        "gif out -o heap.gif --max-frames 6",
        "compare out -o both.png",
        "report out",
        "diff out out",
        "check out --max-gc-percent 100",
        "export out --to trace -o trace.json",
        "view out -o view.html",
    ] {
        scratch.heapreel(&command.split(' ').collect::<Vec<_>>()).ok();
    }
    assert!(scratch.heapreel(&["info", "out"]).stdout.contains("still recording"));
}

#[test]
fn puma_in_cluster_mode_serves_every_request() {
    if !has("puma") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("config.ru", r#"run ->(_) { [200, {}, ["pid #{$$} #{Array.new(4000) { |i| i.to_s }.size}"]] }"#);
    let mut puma =
        scratch.start_recording(&[], &["puma", "--preload", "-w", "2", "-t", "2:2", "-b", "tcp://127.0.0.1:0"]);
    let address = puma.await_line("Listening on http://");
    let mut worker = || puma.await_line("(PID: ").split(')').next().unwrap().to_owned();
    let workers = [worker(), worker()];

    let request = || {
        let mut stream = TcpStream::connect_timeout(&address.parse().unwrap(), DEADLINE).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).and_then(|()| stream.set_write_timeout(Some(DEADLINE))).unwrap();
        let mut response = String::new();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).unwrap();
        assert!(response.contains("200 OK") && response.contains(" 4000"), "{response}");
    };
    let load =
        || std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| (0..40).for_each(|_| request())))));
    load();
    // One worker is stopped and started again under load, and the other is left alone.
    let mut stop = Running::start(&mut scratch.command(HEAPREEL, &["stop", "out", "--pid", &workers[0]]));
    wait_until("the worker to stop", || {
        load();
        stop.has_ended()
    });
    scratch.heapreel(&["start", "out", "--pid", &workers[0]]).ok();
    assert!((0..20).any(|_| (load(), reels_of(&scratch, &workers[0]).len()).1 == 2));
    terminate(puma);

    let reels = workers.each_ref().map(|pid| reels_of(&scratch, pid));
    assert_eq!((reels[0].len(), reels[1].len(), scratch.reels().len()), (2, 1, 4));
    for reel in [&reels[0][0], &reels[1][0]] {
        assert!(reel["cycles"].as_u64() > Some(0) && reel["missed_cycles"] == 0 && reel["complete"] == true, "{reel}");
        scratch.heapreel(&["frames", "out", "--reel", reel["id"].as_str().unwrap(), "--max-frames", "6"]).ok();
    }
}

#[test]
fn a_stop_with_a_final_collection_lets_the_programs_timeouts_through() {
    on_each_ruby(|ruby, scratch| {
        let mut running = scratch.start_recording(&["--final-gc"], &[&ruby.path, "-e", OBEDIENT]);
        // The final collection itself raises in the program's thread, as a timeout might at that moment.
        let program = "
            File.write('out/.heapreel/requests', %(stop 0\\n)); main = Thread.current;
            trace = TracePoint.new(:return) { |it| main.raise(IOError) if it.self == GC && Thread.current != main };
            trace.enable; begin; GC.start; sleep 60; rescue IOError; :delivered; end
        ";
        assert_eq!(ask(&mut running, &program.replace('\n', " ")), "delivered");
        scratch.heapreel(&["stop", "out"]).ok();
        assert_eq!((&scratch.reels()[0]["cycles"], &scratch.reels()[0]["complete"]), (&2.into(), &true.into()));
    });
}

#[test]
fn more_reels_than_the_usual_limit_of_open_files_can_be_read() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &[], "80.times { Process.wait(fork { GC.start }) }");
    let info = scratch.run("sh", &["-c", "ulimit -S -n 40 && exec \"$0\" info out --json", HEAPREEL]).ok().json();
    assert_eq!(info["reels"].as_array().unwrap().len(), 81);
}

#[test]
fn a_daemon_that_closes_its_descriptors_is_still_known() {
    let scratch = Scratch::new();
    let mut running = scratch.start_recording(&[], &[&newest_ruby().path, "-e", OBEDIENT]);
    ask(&mut running, "(20..100).each { |number| IO.for_fd(number).close rescue nil }; GC.start");
    assert_eq!(scratch.reels()[0]["recording"], true);
}

#[test]
fn reels_begin_and_finish_beside_a_ractor_that_collects() {
    let program = r#"
        require "heapreel"
        Warning[:experimental] = false
        Ractor.new { 400.times { Array.new(50_000) { Object.new }; 3.times { GC.start } } }
        12.times { |round| Heapreel.record("reel-#{round}", frames: false) { 1000.times { [] } } }
    "#;
    // Older Rubies end the recording when a Ractor starts.
    let records_ractors = |ruby: &Ruby| ruby.version >= (3, 3, 0);
    on_each_ruby_that("is 3.3 or later", records_ractors, |ruby, scratch| {
        let ran = scratch.record(ruby, &["--probes", "method"], program);
        assert!(!ran.stderr.contains("recording stops"), "{ran:?}");
        for round in 0..12 {
            let info = scratch.heapreel(&["info", &format!("reel-{round}"), "--json"]).ok().json();
            assert_eq!(info["reels"][0]["complete"], true);
        }
    });
}
