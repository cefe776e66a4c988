//! Root, and programs of another user's: they are recorded, and cannot read the recording or steer root's writes.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, lchown, symlink};

use crate::attach::{attach_now, interrupt, start_attach};
use crate::harness::obedient::{OBEDIENT, ask};
use crate::harness::users::{NOBODY, can_run_as_nobody};
use crate::harness::{HEAPREEL, Ruby, Scratch, files_under, newest_ruby, on_each_ruby, wait_until};

const DROP: &str = "Process.groups = []; Process::GID.change_privilege(65534); Process::UID.change_privilege(65534)";

/// A folder that the other user owns, as an application's is, and in it one of root's that must stay as it is.
fn shared_folder() -> Option<(Scratch, Ruby)> {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    can_run_as_nobody(&scratch, &ruby).then(|| {
        chown(scratch.path(""), Some(65534), Some(65534)).unwrap();
        scratch.set_mode("", 0o755);
        scratch.write("victim/file", "precious");
        (scratch, ruby)
    })
}

#[track_caller]
fn assert_private(scratch: &Scratch, folder: &str) {
    for path in files_under(&scratch.path(folder)) {
        let found = path.symlink_metadata().unwrap();
        assert_eq!((found.uid(), found.mode() & 0o077), (0, 0), "{path:?}");
    }
}

#[track_caller]
fn assert_victim_untouched(scratch: &Scratch) {
    assert_eq!((scratch.list("victim"), scratch.read("victim/file")), (vec!["file".into()], "precious".into()));
}

#[test]
fn a_server_that_drops_to_another_user_is_recorded() {
    on_each_ruby(|ruby, scratch| {
        if !can_run_as_nobody(scratch, ruby) {
            return;
        }
        // A worker drops after the fork, the master drops too, and then it forks and starts another Ruby.
        let program = format!(
            "def work = 4.times {{ Array.new(20_000) {{ [] }}; GC.start }}
            Process.wait(fork {{ {DROP}; work }}); {DROP}; work; Process.wait(fork {{ work }})
            system RbConfig.ruby, '-e', '4.times {{ GC.start }}'; p File.readable?('out/reels')"
        );
        let ran = scratch.record(ruby, &["--holders", "--max-total-size=4M"], &program);
        assert!(ran.stdout == "false\n" && ran.stderr.starts_with("heapreel: recorded"), "{ran:?}");
        let reels = scratch.reels();
        let is_whole = |reel: &serde_json::Value| {
            reel["complete"] == true && reel["graph"] == true && reel["cycles"].as_u64() > Some(4)
        };
        assert!(reels.len() == 4 && reels.iter().all(is_whole), "{reels:#?}");
        assert_private(scratch, "out");
    });
}

#[test]
fn a_daemon_of_another_user_outlives_record_and_can_be_stopped_and_started() {
    let Some((scratch, ruby)) = shared_folder() else { return };
    let program = "Process.daemon(true); File.write('new', \"#{$$} #{ENV['HEAPREEL_SERVER']}\"); File.rename('new', 'ready'); \
        100.times { sleep 3 unless File.exist?('done') }";
    let words = [&["record", "-o", "out", "--no-frames", "--"], &NOBODY[..], &[&ruby.path, "-e", program]].concat();
    scratch.heapreel(&words).ok();
    wait_until("the daemon", || scratch.path("ready").exists());
    let ready = scratch.read("ready");
    let (pid, socket) = ready.split_once(' ').unwrap();
    assert!(!fs::read_to_string("/proc/net/unix").unwrap().contains(socket));
    ["stop", "start", "stop"].into_iter().for_each(|verb| _ = scratch.heapreel(&[verb, "out"]).ok());
    assert_eq!(
        scratch
            .reels()
            .iter()
            .filter(|reel| reel["pid"].as_u64() == pid.parse().ok() && reel["complete"] == true)
            .count(),
        2
    );
    scratch.write("done", "");
    wait_until("the server of files to end with it", || !fs::exists(socket).unwrap());
}

#[test]
fn root_attaches_to_another_users_process_and_follows_none_of_its_links() {
    let Some((scratch, ruby)) = shared_folder() else { return };
    let (mut program, pid) = scratch.start_obedient(&[&ruby.path]);
    ask(
        &mut program,
        &format!("{DROP}; File.symlink('victim', 'out'); Dir.mkdir('theirs'); Dir.mkdir('theirs/reels')"),
    );
    attach_now(&scratch, &pid, &[]).refused(1, &["does not follow out"]);
    scratch.heapreel(&["attach", &pid, "-o", "theirs"]).refused(1, &["theirs/reels is another user's"]);

    ask(&mut program, "File.delete('out')");
    let attach = start_attach(&scratch, &[&pid], &["--holders"]);
    let swap = "File.rename('out', 'moved'); Dir.mkdir('out'); %w[reels .heapreel frames].each { File.symlink('../victim', 'out/' + _1) }";
    ask(&mut program, &format!("{swap}; Process.wait(fork {{ GC.start }})"));
    assert_eq!(ask(&mut program, "File.readable?('moved/reels')"), "false");
    attach.signal(libc::SIGINT);
    attach.finish();
    assert_victim_untouched(&scratch);
    assert_private(&scratch, "moved");
    let info = scratch.heapreel(&["info", "moved", "--json"]).ok().json();
    assert_eq!(info["reels"].as_array().unwrap().iter().filter(|reel| reel["graph"] == true).count(), 2);

    fs::remove_dir_all(scratch.path("out")).unwrap();
    assert!(interrupt(start_attach(&scratch, &[&pid], &[])).stderr.contains("into out/frames/age"));
    assert_private(&scratch, "out");
}

#[test]
fn roots_recorder_and_its_requests_follow_no_link_either() {
    let Some((scratch, ruby)) = shared_folder() else { return };
    let mut program = scratch.start_recording(&[], &[&ruby.path, "-e", OBEDIENT]);
    ask(&mut program, "File.rename('out', 'moved')");
    fs::create_dir_all(scratch.path("out/.heapreel")).unwrap();
    for (link, target) in [("out/reels", "victim"), ("out/.heapreel/requests", "victim/file")] {
        symlink(scratch.path(target), scratch.path(link))
            .and_then(|()| lchown(scratch.path(link), Some(65534), None))
            .unwrap();
    }
    ask(&mut program, "Process.wait(fork { GC.start })");
    scratch.heapreel(&["stop", "out"]).refused(1, &["cannot write out/.heapreel/requests"]);
    assert_victim_untouched(&scratch);

    // Nor one above those folders, to another recording.
    fs::remove_dir_all(scratch.path("out")).and_then(|()| fs::create_dir_all(scratch.path("other/reels"))).unwrap();
    ask(&mut program, "File.symlink('other', 'out'); Process.wait(fork { GC.start })");
    assert_eq!((scratch.list("other/reels").len(), scratch.list("moved/reels").len() > 1), (0, true));
}

#[test]
fn a_user_attaches_to_their_own_process_and_to_no_other() {
    let Some((scratch, ruby)) = shared_folder() else { return };
    fs::copy(HEAPREEL, scratch.path("heapreel")).unwrap();
    let attach = |pid: &str| {
        scratch.run("env", &[&NOBODY[..], &["./heapreel", "attach", pid, "-o", "out", "--duration=0"]].concat())
    };
    let (_roots, pid) = scratch.start_obedient(&[&ruby.path]);
    attach(&pid).refused(1, &["ptrace_scope", "CAP_SYS_PTRACE", &pid]);
    let (_own, pid) = scratch.start_obedient(&[&NOBODY[..], &[&ruby.path]].concat());
    match fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
        Ok("0\n") | Err(_) => _ = attach(&pid).ok(),
        Ok(_) => attach(&pid).refused(1, &["ptrace_scope"]),
    }
}
