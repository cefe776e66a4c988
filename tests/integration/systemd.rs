//! `record` as a service of systemd's, whose sockets the tests open themselves, and as the first process of a container.

use std::io::{IoSliceMut, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;

use nix::sys::socket::{self, ControlMessageOwned, MsgFlags, UnixCredentials, sockopt};

use crate::harness::sidekiq::JobQueue;
use crate::harness::{DEADLINE, HEAPREEL, Ran, Running, Scratch, newest_ruby, skip, system_ruby_with};

/// The socket at which systemd hears its services.
struct Manager(UnixDatagram);

#[derive(Debug, PartialEq)]
struct Heard {
    text: String,
    sender: i32,
    files: usize,
}

impl Manager {
    fn on(socket: UnixDatagram) -> Manager {
        socket::setsockopt(&socket, sockopt::PassCred, &true).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        Manager(socket)
    }

    fn hear(&self) -> Heard {
        let (mut text, mut space) = ([0; 4096], nix::cmsg_space!(UnixCredentials, [RawFd; 4]));
        let mut parts = [IoSliceMut::new(&mut text)];
        let got = socket::recvmsg::<()>(self.0.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)
            .unwrap();
        let (mut sender, mut files, length) = (0, 0, got.bytes);
        for attachment in got.cmsgs().unwrap() {
            match attachment {
                ControlMessageOwned::ScmCredentials(credentials) => sender = credentials.pid(),
                ControlMessageOwned::ScmRights(rights) => files = rights.into_iter().map(nix::unistd::close).count(),
                _ => {}
            }
        }
        Heard { text: String::from_utf8_lossy(&text[..length]).into(), sender, files }
    }

    /// Waits for these messages in any order. As with `NotifyAccess=main`, all must come from `main`.
    #[track_caller]
    fn await_from(&self, main: i32, wanted: &[&str]) {
        let mut wanted = wanted.to_vec();
        while !wanted.is_empty() {
            let heard = self.hear();
            assert_eq!(heard.sender, main, "{heard:?}");
            wanted.retain(|text| *text != heard.text);
        }
    }
}

/// Records `words` as systemd would start that: `setup` is shell code in which `$$` is the main process.
fn service(scratch: &Scratch, setup: &str, words: &[&str]) -> Command {
    let script = format!("echo main $$; {setup} exec \"$@\"");
    let mut command =
        scratch.command("sh", &["-c", &script, "sh", HEAPREEL, "record", "-o", "out", "--no-frames", "--"]);
    command.args(words).env("NOTIFY_SOCKET", scratch.path("notify"));
    command
}

const WATCHDOG: &str = "export WATCHDOG_PID=$$ WATCHDOG_USEC=1000000;";

#[test]
fn puma_takes_its_socket_and_reports_that_it_is_ready() {
    if system_ruby_with(&["puma", "sd_notify"]).is_none() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("config.ru", "run ->(_) { [200, {}, ['served']] }");
    let manager = Manager::on(UnixDatagram::bind(scratch.path("notify")).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let setup = format!("exec 3<&0 </dev/null; export LISTEN_FDS=1 LISTEN_PID=$$; {WATCHDOG}");
    let mut command = service(&scratch, &setup, &["puma", "-w", "1", "-b", &format!("tcp://{address}")]);
    let mut puma = Running::start(command.stdin(OwnedFd::from(listener)));
    let main = puma.await_line("main ").parse().unwrap();
    puma.await_line("Activated tcp://");
    manager.await_from(main, &["READY=1", "WATCHDOG=1"]);

    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).unwrap();
    assert!(response.ends_with("served"), "{response}");
    puma.signal(libc::SIGTERM);
    assert_eq!(puma.finish().code, Some(143));
}

#[test]
fn sidekiq_reports_and_feeds_the_watchdog() {
    let scratch = Scratch::new();
    let Some(_queue) = JobQueue::start(&scratch) else { return };
    let manager = Manager::on(UnixDatagram::bind(scratch.path("notify")).unwrap());
    let mut sidekiq = Running::start(&mut service(&scratch, WATCHDOG, JobQueue::SIDEKIQ));
    let main = sidekiq.await_line("main ").parse().unwrap();
    manager.await_from(main, &["READY=1", "WATCHDOG=1"]);
    sidekiq.signal(libc::SIGTERM);
    manager.await_from(main, &["STOPPING=1"]);
    sidekiq.finish().ok();
}

#[test]
fn only_the_command_itself_speaks_as_the_main_process() {
    let program = r#"
        require "socket"
        def tell(text, *files) = Socket.new(:UNIX, :DGRAM).sendmsg(text, 0, Addrinfo.unix(ENV["NOTIFY_SOCKET"]), *files)
        Process.wait(fork { tell "STOPPING=1" })
        tell "FDSTORE=1", Socket::AncillaryData.unix_rights($stdin)
        tell "MAINPID=#{$$}\nREADY=1"
        puts "for #{ENV["LISTEN_PID"]}", ENV["NOTIFY_SOCKET"]
    "#;
    let scratch = Scratch::new();
    let name = scratch.path("abstract").display().to_string();
    let manager = Manager::on(UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap());
    let mut command = service(&scratch, "export LISTEN_PID=1;", &[&newest_ruby().path, "-e", program]);
    let ran = Ran::of(command.env("NOTIFY_SOCKET", format!("@{name}"))).ok();
    let [main, sockets, relay] = ran.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
    let main = main.strip_prefix("main ").unwrap().parse().unwrap();
    assert!(sockets == "for 1" && !std::path::Path::new(relay).parent().unwrap().exists(), "{ran:?}");

    let worker = manager.hear();
    assert!(worker.text == "STOPPING=1" && worker.sender != main, "{worker:?}");
    assert_eq!(manager.hear(), Heard { text: "FDSTORE=1".into(), sender: main, files: 1 });
    assert_eq!(manager.hear(), Heard { text: format!("MAINPID={main}\nREADY=1"), sender: main, files: 0 });

    let mut missing = service(&Scratch::new(), WATCHDOG, &["no-such-command"]);
    Ran::of(missing.current_dir(scratch.write("empty/file", "").parent().unwrap())).refused(127, &["not found"]);
}

#[test]
fn as_the_first_process_it_reaps_orphans_and_passes_signals_on() {
    let program = r#"
        orphans = Array.new(5) { `sleep 0.05 >/dev/null & echo $!`.to_i }
        sleep 0.01 while orphans.any? { |pid| File.exist?("/proc/#{pid}") }
        print Process.ppid
        trap("TERM") { exit 7 }
        Process.kill(:TERM, 1) if Process.ppid == 1
        sleep
    "#;
    let (scratch, container) = (Scratch::new(), ["--map-root-user", "--pid", "--kill-child", "--mount-proc"]);
    if scratch.run("unshare", &[&container[..], &["true"]].concat()).code != Some(0) {
        return skip("the right to make a PID namespace");
    }
    let record = [HEAPREEL, "record", "-o", "out", "--no-frames", "--", &newest_ruby().path, "-e", program];
    let ran = scratch.run("unshare", &[&container[..], &record].concat());
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(7), "1"), "{ran:?}");
    assert_eq!(scratch.reels()[0]["complete"], true);
}
