//! Gives a process the order to record, and the recorder if it has none.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use procfs::process::MemoryMap;
use rustix::fs::{SealFlags, fcntl_add_seals};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::link::Link;
use super::loader::{Descriptor, Loader, MAPPED_NAME, PAGE};
use super::seccomp;
use super::target::{Recorder, Vm, denied};
use super::thread::{Held, hold};
use super::wake::Job;
use crate::launch::unpack;

/// How long a process may take from its start to running Ruby, and to loading the recorder of a `heapreel record`.
const BOOT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the loader of an earlier `attach` may take to be run.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

enum Ordered {
    Given(Link, Job),
    /// Another `attach` is putting the recorder in, or has since this one looked.
    Loading(Job),
    Loaded,
}

enum Way {
    Ask(Recorder),
    Load(Loader),
}

/// A process that can be attached to. It has not been touched.
pub struct Target {
    vm: Vm,
    handle: OwnedFd,
    way: Way,
}

impl Target {
    pub fn inspect(pid: u32) -> Result<Target> {
        let vm = booted(pid)?;
        let handle = pidfd_open(Pid::from_raw(vm.process.pid).context("no process")?, PidfdFlags::empty());
        // Asking for a descriptor that cannot exist tells whether the kernel has the call, and allows it.
        let handle = match handle.map(|handle| (pidfd_getfd(&handle, i32::MAX, PidfdGetfdFlags::empty()).err(), handle))
        {
            Ok((Some(Errno::BADF), handle)) => handle,
            Ok((Some(Errno::PERM), _)) | Err(Errno::PERM) => return Err(denied(pid)),
            Ok((Some(Errno::NOSYS), _)) | Err(Errno::NOSYS) => {
                bail!("attach needs Linux 5.6 or later; start the program with `heapreel record`")
            }
            _ => bail!("process {pid} has ended"),
        };
        let way = match vm.recorder() {
            Some(recorder) => Way::Ask(recorder),
            None if vm.has_recorder() => {
                bail!("process {pid} has the recorder of an older heapreel; use `heapreel start` on its recording")
            }
            None if std::fs::symlink_metadata(format!("/proc/{pid}/root/proc/self")).is_err() => {
                bail!("process {pid} has no /proc, through which it would load the recorder; mount one in its root")
            }
            None => Way::Load(Loader::new(&vm).with_context(|| format!("cannot attach to process {pid}"))?),
        };
        Ok(Target { vm, handle, way })
    }

    pub fn pid(&self) -> u32 {
        self.vm.pid
    }

    /// `listen` gets the link before the process is woken, and must have it answered from then on.
    pub fn attach(&self, listen: impl FnOnce(Link)) -> Result<()> {
        self.attach_by(Instant::now() + LOAD_TIMEOUT, listen)
    }

    fn attach_by(&self, deadline: Instant, listen: impl FnOnce(Link)) -> Result<()> {
        let ordered = hold(&self.vm, self.vm.process.pid, |held| {
            seccomp::check(&self.vm, held)?;
            if let Some(other) = self.other_load(held)? {
                return Ok(other);
            }
            let mut opened = Vec::new();
            let ordered = self.order(held, &mut opened);
            // These are what the recorder has not been given.
            opened.into_iter().for_each(|fd| _ = held.syscall(libc::SYS_close, &[fd]));
            ordered
        })?;
        match ordered {
            Ordered::Given(link, job) => {
                listen(link);
                job.hurry(&self.vm);
                return Ok(());
            }
            Ordered::Loading(job) => {
                job.hurry(&self.vm);
                ensure!(
                    job.begins_within(&self.vm, LOAD_TIMEOUT),
                    "it runs no Ruby code: it may be inside a C function"
                );
            }
            Ordered::Loaded => {}
        }
        std::thread::sleep(LOOK_INTERVAL);
        ensure!(
            Instant::now() < deadline + BOOT_TIMEOUT,
            "another attach is still loading the recorder into it; try again"
        );
        Target::inspect(self.pid())?.attach_by(deadline, listen)
    }

    /// A process must get one recorder, though another `attach` may have come first. Only one can be holding it.
    fn other_load(&self, held: &mut Held) -> Result<Option<Ordered>> {
        let Way::Load(_) = self.way else { return Ok(None) };
        let maps = self.vm.process.maps()?.0;
        if let Some(job) = Loader::unfinished(&self.vm, &maps) {
            // That one may have been killed before it asked.
            held.call(job.request, 0)?;
            return Ok(Some(Ordered::Loading(job)));
        }
        let is_new =
            |map: &&MemoryMap| !self.vm.maps.iter().any(|old| (old.address.0, old.inode) == (map.address.0, map.inode));
        let is_recorder = |map: &MemoryMap| map.offset == 0 && format!("{:?}", map.pathname).contains(MAPPED_NAME);
        Ok(maps.iter().filter(is_new).any(is_recorder).then_some(Ordered::Loaded))
    }

    fn order(&self, held: &mut Held, opened: &mut Vec<u64>) -> Result<Ordered> {
        let kind = (libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC) as u64;
        held.syscall(libc::SYS_socketpair, &[libc::AF_UNIX as u64, kind, 0, held.scratch()])
            .context("it cannot open a socket")?;
        let [near, far] = self.vm.memory.read::<[u32; 2]>(held.scratch()).context("it has ended")?.map(u64::from);
        opened.push(far);
        // From here on the recorder can tell when heapreel is gone.
        let link = self.copy(near).map(Link::new);
        held.syscall(libc::SYS_close, &[near])?;
        let link = link?;
        let job = match &self.way {
            Way::Ask(recorder) => {
                opened.clear();
                held.call(recorder.attach, far)?;
                Job::of(&self.vm, recorder)?
            }
            Way::Load(loader) => self.put_loader(held, loader, far, opened)?,
        };
        opened.clear();
        held.call(job.request, 0)?;
        Ok(Ordered::Given(link, job))
    }

    /// The library and the loader's pages go into a sealed file in memory, which needs no path that both can reach, and
    /// which nobody can change.
    fn put_loader(&self, held: &mut Held, loader: &Loader, socket: u64, opened: &mut Vec<u64>) -> Result<Job> {
        self.vm.memory.write(held.scratch(), format!("{MAPPED_NAME}\0").as_bytes())?;
        let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into();
        let fd = held
            .syscall(libc::SYS_memfd_create, &[held.scratch(), flags])
            .context("it cannot open a file in memory")?;
        opened.push(fd);
        let (mut file, library) = (File::from(self.copy(fd)?), unpack::recorder());
        let offset = library.len().next_multiple_of(PAGE);
        let describe = |number| anyhow::Ok(Descriptor { number, inode: rustix::fs::fstat(self.copy(number)?)?.st_ino });
        let pages = loader.pages(describe(fd)?, describe(socket)?);
        for part in [library, &vec![0; offset - library.len()], &pages] {
            file.write_all(part)?;
        }
        fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;

        let (page, private) = (PAGE as u64, libc::MAP_PRIVATE as u64);
        let [code, data] = [libc::PROT_EXEC, libc::PROT_WRITE].map(|right| (libc::PROT_READ | right) as u64);
        let start = held
            .syscall(libc::SYS_mmap, &[0, 2 * page, code, private, fd, offset as u64])
            .context("it may not map code")?;
        held.syscall(libc::SYS_mprotect, &[start + page, page, data])?;
        Ok(Job { request: start, pending: start + page })
    }

    /// A descriptor of heapreel's for one of the process.
    fn copy(&self, fd: u64) -> Result<OwnedFd> {
        Ok(pidfd_getfd(&self.handle, fd as i32, PidfdGetfdFlags::empty())?)
    }
}

/// Gives a process that has only just been started the time to become what it will be.
fn booted(pid: u32) -> Result<Vm> {
    let age = || {
        let started = procfs::process::Process::new(pid as i32).ok()?.stat().ok()?.starttime;
        let uptime = <procfs::Uptime as procfs::Current>::current().ok()?.uptime_duration();
        Some(uptime.saturating_sub(Duration::from_millis(started * 1000 / procfs::ticks_per_second())))
    };
    let (now, is_recorded) = (Instant::now(), |vm: &Vm| {
        vm.process.environ().is_ok_and(|variables| variables.contains_key(std::ffi::OsStr::new("HEAPREEL_DIR")))
    });
    let (young_until, deadline) =
        (now + BOOT_TIMEOUT.saturating_sub(age().unwrap_or(BOOT_TIMEOUT)), now + BOOT_TIMEOUT);
    loop {
        match Vm::inspect(pid) {
            Err(error) if Instant::now() >= young_until => return Err(error),
            Ok(vm) if vm.has_booted() && (vm.recorder().is_some() || !vm.has_recorder() && !is_recorded(&vm)) => {
                return Ok(vm);
            }
            Ok(vm) if Instant::now() >= deadline => {
                ensure!(vm.has_booted(), "process {pid} has loaded Ruby, but has not started it; try again later");
                return Ok(vm);
            }
            _ => std::thread::sleep(LOOK_INTERVAL),
        }
    }
}
