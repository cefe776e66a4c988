//! What can be learnt of a process without touching it, and whether it can be recorded.

use std::io::{self, ErrorKind};

use anyhow::{Context, Result, anyhow, bail, ensure};
use procfs::process::{MemoryMap, Process};

use super::frame;
use super::memory::{Memory, Object};
use crate::reel::wire::rubies::Ruby;

const PERMISSION_REMEDY: &str = "run heapreel as root or with CAP_SYS_PTRACE, or as the process's user \
    with the sysctl kernel.yama.ptrace_scope at 0";

/// The functions of `recorder::entry::exports`, and the address of the flag.
#[derive(Clone, Copy)]
pub struct Recorder {
    pub attach: u64,
    pub wake: u64,
    pub pending: u64,
}

/// A process that runs a CRuby which heapreel knows.
pub struct Vm {
    pub pid: u32,
    pub process: Process,
    pub memory: Memory,
    pub maps: Vec<MemoryMap>,
    pub ruby: Ruby,
    /// Where its C library has the two pieces of code of [`frame`].
    pub syscall: u64,
    pub sigreturn: u64,
    objects: Vec<Object>,
}

impl Vm {
    /// The error is a sentence for the user.
    pub fn inspect(pid: u32) -> Result<Vm> {
        let process = Process::new(pid as i32).and_then(|process| Ok((process.status()?, process)));
        let (status, process) =
            process.map_err(|_| anyhow!("there is no process {pid}; `pgrep -a ruby` lists Rubies"))?;
        let named = format!("process {pid} ({})", status.name);
        ensure!(status.tgid == process.pid, "{pid} is a thread; attach to its process, {}", status.tgid);
        ensure!(!status.state.starts_with(['Z', 'X']), "{named} has ended");
        let no_ruby = || anyhow!("{named} is no CRuby; give the id of the Ruby itself, which `pgrep -a ruby` may show");
        let memory = Memory::open(pid).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => denied(pid),
            _ => no_ruby(),
        })?;
        let maps = process.maps().with_context(|| format!("cannot read the memory map of {named}"))?.0;
        let objects = memory.objects(&maps);
        if objects.iter().any(|object| !object.is_x86_64 && object.name.contains("ruby")) {
            bail!("{named} is for another processor, and attach works only on x86-64; start it with `heapreel record`");
        }
        let word = |name| objects.iter().find_map(|object| memory.word(memory.symbol(object, name)?));
        let version =
            word("ruby_version").filter(|_| word("ruby_engine").as_deref() == Some("ruby")).ok_or_else(no_ruby)?;
        let ruby = Ruby::of(&version).map_err(|reason| anyhow!("cannot attach to {named}, as {reason}"))?;

        let glibc = objects.iter().find(|object| memory.symbol(object, "gnu_get_libc_version").is_some());
        let [syscall, sigreturn] =
            glibc.and_then(|glibc| memory.find_code(glibc, [frame::SYSCALL, frame::SIGRETURN])).with_context(|| {
                format!("cannot attach to {named}, as its C library is not the glibc that the recorder needs")
            })?;
        let vm = Vm { pid, process, memory, maps, ruby, syscall, sigreturn, objects };
        ensure!(
            !vm.has_shadow_stack(),
            "cannot attach to {named}, as it has a shadow stack; start it with `heapreel record`"
        );
        ensure!(!status.state.starts_with('T'), "{named} is stopped; continue it first, with `kill -CONT {pid}`");
        Ok(vm)
    }

    /// The processor would refuse a return to an address that no call has left.
    fn has_shadow_stack(&self) -> bool {
        status_line(&self.process, "x86_Thread_features:").is_some_and(|line| line.contains("shstk"))
    }

    /// Whether the address is in the code of the VM itself.
    pub fn is_in_ruby(&self, address: u64) -> bool {
        self.objects.iter().any(|it| it.has_code_at(address) && self.memory.symbol(it, "ruby_engine").is_some())
    }

    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.objects.iter().find_map(|object| self.memory.symbol(object, name))
    }

    pub fn has_recorder(&self) -> bool {
        self.symbol("Init_heapreel_recorder").is_some()
    }

    /// `None` if it has none, or one of the first release, or one that is still being loaded.
    pub fn recorder(&self) -> Option<Recorder> {
        let pending = self.memory.read(self.symbol("HEAPREEL_PENDING")?)?;
        // The loader has not finished until it has filled this pointer in.
        self.memory.read::<u8>(pending)?;
        Some(Recorder { attach: self.symbol("heapreel_attach")?, wake: self.symbol("heapreel_wake")?, pending })
    }

    /// Whether Ruby has come as far as its command line.
    pub fn has_booted(&self) -> bool {
        self.symbol("rb_argv0").and_then(|address| self.memory.read::<u64>(address)).is_some_and(|name| name != 0)
    }
}

/// A line of `/proc/PID/status` that `procfs` does not know.
pub fn status_line(process: &Process, start: &str) -> Option<String> {
    let status = io::read_to_string(process.open_relative("status").ok()?).ok()?;
    status.lines().find(|line| line.starts_with(start)).map(String::from)
}

pub fn denied(pid: u32) -> anyhow::Error {
    anyhow!("heapreel may not trace process {pid}; {PERMISSION_REMEDY}")
}
