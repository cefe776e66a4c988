//! Which reel a command takes when none is named, the processes' roles, and which reels it opens.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{HEAPREEL, Scratch, has, newest_ruby};

fn role_of(scratch: &Scratch, id: &str) -> String {
    let info = scratch.heapreel(&["info", "out", "--reel", id, "--json"]).ok().json();
    info["reels"][0]["role"].as_str().unwrap().to_owned()
}

/// The role of the reel that `record` speaks of, and all roles in order.
fn chosen_role(program: &str) -> (String, Vec<String>) {
    let scratch = Scratch::new();
    let said = scratch.record(&newest_ruby(), &[], program).stderr;
    let id = said.split_once("that is reel ").unwrap().1.split([' ', ';']).next().unwrap();
    let mut roles: Vec<String> = scratch.reels().iter().map(|reel| reel["role"].as_str().unwrap().into()).collect();
    roles.sort();
    (role_of(&scratch, id), roles)
}

#[test]
fn work_and_growth_after_start_up_decide() {
    let work = "def work(count) = count.times { Object.new }; def worker(&) = Process.wait(fork(&))\n";
    for (program, chosen, all) in [
        // The master has the most cycles and allocations.
        ("work 900_000; worker { work 50_000 }; worker { work 99_000 }", "worker 2", "master, worker 1, worker 2"),
        (
            "worker { work 30_000; $a = 'x' * (40 << 20) }; worker { work 300_000 }",
            "worker 1",
            "master, worker 1, worker 2",
        ),
        ("work 900_000; worker { work 20_000 }", "master", "master, worker 1"),
        ("worker { work 50_000 }; work 300_000", "master", "master, worker 1"),
        (
            "%w[rdoc/rdoc optparse net/http].each { require _1 }; 9.times { GC.start }; system RbConfig.ruby, '-e', '99_000.times { [] }'",
            "child",
            "child, main",
        ),
        ("work 300_000; exec RbConfig.ruby, '-e', '9.times { GC.start }'", "main", "main, main"),
        ("worker { $0 = 'worker 7 hunter2'; work 50_000 }", "worker 1", "master, worker 1"),
    ] {
        let (role, roles) = chosen_role(&format!("{work}{program}"));
        assert_eq!((role.as_str(), roles.join(", ").as_str()), (chosen, all), "{program}");
    }
}

#[test]
fn every_command_takes_the_puma_worker_that_grew() {
    if !has("puma") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "config.ru",
        r#"require "active_support/all"
           30.times { 9000.times { [] }; GC.start(full_mark: false) }
           kept = []
           run ->(_) { kept << "x" * (1 << 20) if $0.include?("worker 1"); [200, {}, ["kept #{kept.size}."]] }"#,
    );
    let command = ["puma", "--preload", "--tag", "hunter2", "-w", "2", "-t", "1:1", "-b", "tcp://127.0.0.1:0"];
    let mut puma = scratch.start_recording(&["--holders"], &command);
    let address = puma.await_line("Listening on http://");
    let grown = puma.await_line("Worker 1 (PID: ").split(')').next().unwrap().to_owned() + "-1";
    crate::harness::wait_until("worker 1 to grow", || {
        let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.set_read_timeout(Some(crate::harness::DEADLINE)).unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).unwrap();
        response.contains("kept 30.")
    });
    puma.signal(libc::SIGTERM);
    assert!(puma.finish().stderr.contains(&format!("that is reel {grown} (worker 1)")));

    let mut roles: Vec<_> = scratch.reels().iter().map(|reel| reel["role"].as_str().unwrap().to_owned()).collect();
    roles.sort();
    assert_eq!(roles, ["master", "worker 0", "worker 1"]);
    assert_eq!(scratch.run("grep", &["-r", "hunter2", "out"]).code, Some(1));
    for command in [
        "report out",
        "diff out out",
        "holders out",
        "export out --to trace -o trace.json",
        "gif out -o heap.gif --max-frames 2",
        "frames out --max-frames 2",
        "compare out -o both.png",
    ] {
        let ran = scratch.heapreel(&command.split(' ').collect::<Vec<_>>()).ok();
        assert!(ran.stderr.contains(&format!("taking {grown} (worker 1)")), "{ran:?}");
    }
    // A file that has no room names the reel that it would open with.
    scratch.heapreel(&["view", "out", "--max-size", "1K"]).refused(1, &[&format!("reel {grown}")]);
}

#[test]
fn a_command_opens_only_the_reels_that_it_needs() {
    let scratch = Scratch::new();
    let program =
        "40.times { Process.wait(fork { 20_000.times { [] } }) }; Process.wait(fork { print $$; 99_000.times { [] } })";
    let limited =
        |command: &str| scratch.run("sh", &["-c", &format!("ulimit -n 30 && exec \"$0\" {command}"), HEAPREEL]).ok();
    scratch.write("app.rb", program);
    let recorded = scratch
        .run("sh", &["-c", "ulimit -n 30 && exec \"$0\" record -o out -- \"$1\" app.rb", HEAPREEL, &newest_ruby().path])
        .ok();
    let pid = &recorded.stdout;
    assert!(
        recorded.stderr.contains(&format!("that is reel {pid}-1 (worker 41)")) && recorded.stderr.contains("41 others"),
        "{recorded:?}"
    );
    assert!(limited("diff out out").stderr.contains(&format!("has 42 reels; taking {pid}-1")));

    // Opening a pipe that has no writer never ends.
    scratch.write("out/reels/1-1/note", "");
    scratch.run("mkfifo", &["out/reels/1-1/000001.seg"]).ok();
    for command in ["report out", "check out --max-rss 1G", "view out", "gif out -o heap.gif"] {
        limited(&format!("{command} --reel {pid}"));
    }
}
