//! Holds one thread of another process still, and has it make calls.
//!
//! From the first call to the last step of [`Held::release`], the thread is on its way into a [`Frame`]. So heapreel may
//! die between any two lines here, and the thread goes on as it was.

use std::ffi::c_int;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use libc::user_regs_struct as Registers;
use procfs::process::{LimitValue, MMPermissions, MMapPath, MemoryMap};

use super::frame::Frame;
use super::target::{Vm, denied};

/// For a thread that the kernel cannot interrupt, as in a read from a dead file server, or that has no stack to spare.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// For the frame, and for calls that may have to bind a symbol.
const STACK_BYTES: u64 = 48 << 10;
const STACK_GAP: u64 = 1 << 20;
const PTRACE_SECCOMP_GET_FILTER: libc::c_uint = 0x420c;
const NT_X86_XSTATE: usize = 0x202;
const LARGEST_STATE: usize = 16 << 10;
/// The flags that make string instructions run backward, and that step.
const DIRECTION_AND_TRAP: u64 = 0x500;
/// Blocking these would not hold a fault back, but take the program's handler for it away.
const FAULTS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS];

enum Stop {
    Interrupted,
    /// At the entry of a system call, or at its exit.
    Syscall,
    Signal(c_int),
    /// The whole process has been stopped by a signal.
    Group,
}

pub struct Held<'a> {
    vm: &'a Vm,
    tracee: Tracee,
    registers: Registers,
    extended: Vec<u8>,
    blocked: u64,
    frame: Frame,
}

/// Runs `work` while the thread stands still.
pub fn hold<T: Send>(vm: &Vm, thread: i32, work: impl FnOnce(&mut Held) -> Result<T> + Send) -> Result<T> {
    // Ctrl-Z would keep the other process still for as long as heapreel is.
    // SAFETY: ignoring a signal has no precondition.
    unsafe { libc::signal(libc::SIGTSTP, libc::SIG_IGN) };
    // A tracer is a thread. The end of this one lets go of a tracee in any state.
    let trace = || {
        let mut held = Held::new(vm, thread)?;
        let outcome = work(&mut held);
        held.release().map_err(Into::into).and(outcome)
    };
    std::thread::scope(|scope| scope.spawn(trace).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Held<'_> {
    fn new(vm: &Vm, thread: i32) -> Result<Held<'_>> {
        let (tracee, deadline) = (Tracee(thread), Instant::now() + STOP_TIMEOUT);
        tracee.seize(vm, deadline)?;
        let registers = loop {
            tracee.interrupt(0, Instant::now() + STOP_TIMEOUT)?;
            let registers = tracee.registers()?;
            ensure!(vm.memory.read::<u8>(vm.sigreturn).is_some(), "it has just started another program; try again");
            if has_room(vm, &vm.maps, registers.rsp) || has_room(vm, &vm.process.maps()?.0, registers.rsp) {
                break registers;
            }
            ensure!(thread == vm.process.pid && Instant::now() < deadline, "its stack has no room to spare");
            tracee.request(libc::PTRACE_CONT, 0, 0)?;
            std::thread::sleep(Duration::from_millis(1));
        };
        let (mut extended, mut blocked) = (vec![0; LARGEST_STATE], 0);
        let mut part = [extended.as_mut_ptr() as usize, extended.len()];
        tracee.request(libc::PTRACE_GETREGSET, NT_X86_XSTATE, &raw mut part as usize)?;
        extended.truncate(part[1]);
        tracee.request(libc::PTRACE_GETSIGMASK, size_of::<u64>(), &raw mut blocked as usize)?;
        let frame = Frame::new(&registers, &extended, blocked, vm.sigreturn);
        vm.memory.write(frame.address, &frame.bytes)?;
        Ok(Held { vm, tracee, registers, extended, blocked, frame })
    }

    /// Memory that the calls may use, between the frame and the stack that they grow.
    pub fn scratch(&self) -> u64 {
        self.frame.address - 64
    }

    /// Sets the thread off from `start`, and lets it run up to its first system call.
    fn run(&mut self, start: u64, number: i64, arguments: &[u64]) -> Result<()> {
        let [rdi, rsi, rdx, r10, r8, r9] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        let (rip, rsp, rax, eflags) =
            (start, self.frame.address, number as u64, self.registers.eflags & !DIRECTION_AND_TRAP);
        self.tracee.set_registers(&Registers {
            rip,
            rsp,
            rax,
            eflags,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.returning(u64::MAX)
        })?;
        self.tracee.block(FAULTS.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1))))?;
        self.step()
    }

    /// The registers of a thread that is about to return into the frame, after the system call of this number.
    fn returning(&self, orig_rax: u64) -> Registers {
        Registers { rip: self.vm.sigreturn, rsp: self.frame.address + 8, rax: 0, orig_rax, ..self.registers }
    }

    /// Up to the next entry or exit of a system call.
    fn step(&mut self) -> Result<()> {
        let mut passed = 0;
        loop {
            self.tracee.request(libc::PTRACE_SYSCALL, 0, passed)?;
            passed = match self.tracee.wait(0)? {
                Some(Stop::Syscall) => return Ok(()),
                // As when Ruby has already taken its VM apart. The program never gets this signal.
                Some(Stop::Signal(signal)) if FAULTS.contains(&signal) => {
                    bail!("a call in it ended with signal {signal}")
                }
                Some(Stop::Signal(signal)) => signal as usize,
                _ => 0,
            };
        }
    }

    pub fn syscall(&mut self, number: i64, arguments: &[u64]) -> Result<u64> {
        self.run(self.vm.syscall, number, arguments)?;
        self.step()?;
        match self.tracee.registers()?.rax as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32).into()),
            result => Ok(result as u64),
        }
    }

    /// The function must be safe in a signal handler.
    pub fn call(&mut self, function: u64, argument: u64) -> Result<()> {
        self.run(function, 0, &[argument])?;
        while self.tracee.registers()?.rsp != self.frame.address + 8 {
            self.step()?;
        }
        // It is entering `rt_sigreturn`. A seccomp filter may kill for a call that is skipped, so it gets a harmless one.
        self.tracee.set_registers(&self.returning(libc::SYS_getpid as u64))?;
        self.step()
    }

    /// It needs CAP_SYS_ADMIN.
    pub fn seccomp_filters(&self) -> io::Result<Vec<Vec<libc::sock_filter>>> {
        let mut filters = Vec::new();
        loop {
            let mut filter = vec![libc::sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; libc::BPF_MAXINSNS as usize];
            match self.tracee.request(PTRACE_SECCOMP_GET_FILTER, filters.len(), filter.as_mut_ptr() as usize) {
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) => return Ok(filters),
                outcome => outcome.map(|()| filters.push(filter))?,
            }
        }
    }

    /// The thread takes this signal as it goes on, so the signal cannot outlast an `exec`. Tells whether it was sent.
    pub fn send_if_caught(&self, signal: c_int) -> Result<bool> {
        let is_caught = (self.vm.process.status()?.sigcgt & !self.blocked) >> (signal - 1) & 1 == 1;
        // SAFETY: a plain system call. A thread that is held keeps its id.
        Ok(is_caught && unsafe { libc::syscall(libc::SYS_tgkill, self.vm.process.pid, self.tracee.0, signal) } == 0)
    }

    /// Puts everything back in a stop like the first, from which the kernel restarts a system call just as it was.
    fn release(mut self) -> io::Result<()> {
        self.tracee.set_registers(&self.returning(u64::MAX))?;
        self.tracee.request(libc::PTRACE_INTERRUPT, 0, 0)?;
        self.tracee.request(libc::PTRACE_CONT, 0, 0)?;
        // With any other stop it has already left through the frame.
        if let Some(Stop::Interrupted | Stop::Group) = self.tracee.wait(0)? {
            let part = [self.extended.as_mut_ptr() as usize, self.extended.len()];
            self.tracee.request(libc::PTRACE_SETREGSET, NT_X86_XSTATE, &raw const part as usize)?;
            self.tracee.block(self.blocked)?;
            self.tracee.set_registers(&self.registers)?;
            self.tracee.request(libc::PTRACE_DETACH, 0, 0)?;
        }
        Ok(())
    }
}

/// Whether the pointer is well inside a stack whose end can be seen. Those of Go, and most for signal handlers, lie
/// among other data.
fn has_room(vm: &Vm, maps: &[MemoryMap], pointer: u64) -> bool {
    maps.windows(2).any(|pair| {
        let (below, stack) = (&pair[0], &pair[1]);
        let has_guard = below.address.1 == stack.address.0 && !below.perms.contains(MMPermissions::READ);
        // The first thread's stack grows as it is used, up to its limit and to a gap above the next mapping.
        let grown = || match vm.process.limits().map(|limits| limits.max_stack_size.soft_limit) {
            Ok(LimitValue::Value(limit)) => stack.address.1.saturating_sub(limit).max(below.address.1 + STACK_GAP),
            Ok(LimitValue::Unlimited) => below.address.1 + STACK_GAP,
            Err(_) => stack.address.0,
        };
        let is_first = stack.pathname == MMapPath::Stack;
        (stack.address.0..stack.address.1).contains(&pointer)
            && stack.perms.contains(MMPermissions::WRITE)
            && (has_guard || is_first)
            && (pointer >= stack.address.0 + STACK_BYTES || is_first && pointer >= grown() + STACK_BYTES)
    })
}

/// A thread's id.
struct Tracee(i32);

impl Tracee {
    /// Where the request takes a pointer, the caller gives one to memory of the size that it needs.
    fn request(&self, request: impl Into<i64>, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: see above; the callers are all in this file.
        let result = unsafe { libc::ptrace(request.into() as _, self.0, address, data) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Another heapreel may be holding it for a moment.
    fn seize(&self, vm: &Vm, deadline: Instant) -> Result<()> {
        let (mut refusals, deadline) = (0, deadline - STOP_TIMEOUT / 2);
        while let Err(error) = self.request(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACESYSGOOD as usize) {
            ensure!(error.raw_os_error() != Some(libc::ESRCH), "it has ended");
            match vm.process.task_from_tid(self.0)?.status()?.tracerpid {
                0 if refusals > 2 => return Err(denied(vm.pid)),
                0 => refusals += 1,
                tracer => ensure!(Instant::now() < deadline, "process {tracer} is tracing it; end that debugger first"),
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    fn interrupt(&self, mut signal: c_int, deadline: Instant) -> Result<()> {
        loop {
            self.request(libc::PTRACE_INTERRUPT, 0, 0)?;
            if signal != 0 {
                self.request(libc::PTRACE_CONT, 0, signal as usize)?;
            }
            signal = loop {
                match self.wait(libc::WNOHANG)? {
                    Some(Stop::Signal(signal)) => break signal,
                    Some(Stop::Group) => bail!("it has been stopped; continue it first"),
                    Some(_) => return Ok(()),
                    None => std::thread::sleep(Duration::from_micros(50)),
                }
                (Instant::now() < deadline)
                    .then_some(())
                    .context("it is waiting in the kernel, and cannot be interrupted")?;
            };
        }
    }

    /// The stop is not taken off the thread, or else a signal that it was about to get would die with heapreel.
    fn wait(&self, flags: c_int) -> io::Result<Option<Stop>> {
        let flags = flags | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        // SAFETY: all fields are integers, the pointer is valid, and a child's status is what the call fills in.
        let (code, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            while libc::waitid(libc::P_PID, self.0 as u32, &mut info, flags) != 0 {
                Some(io::Error::last_os_error())
                    .filter(|it| it.kind() != io::ErrorKind::Interrupted)
                    .map_or(Ok(()), Err)?;
            }
            (info.si_code, info.si_status())
        };
        Ok(Some(match (code, status >> 8, status & 0xff) {
            (0, ..) => return Ok(None),
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Interrupted,
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, _) => Stop::Group,
            (libc::CLD_TRAPPED, _, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
            (libc::CLD_TRAPPED, _, signal) => Stop::Signal(signal),
            _ => return Err(io::Error::other(anyhow!("it has ended"))),
        }))
    }

    fn registers(&self) -> io::Result<Registers> {
        // SAFETY: all fields are integers.
        let mut registers: Registers = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETREGS, 0, &raw mut registers as usize).map(|()| registers)
    }

    fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        self.request(libc::PTRACE_SETREGS, 0, &raw const *registers as usize)
    }

    fn block(&self, signals: u64) -> io::Result<()> {
        self.request(libc::PTRACE_SETSIGMASK, size_of::<u64>(), &raw const signals as usize)
    }
}
