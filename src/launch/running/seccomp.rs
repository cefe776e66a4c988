//! Whether a process's seccomp filters would end it for a system call that attaching makes, as systemd's
//! `SystemCallFilter=` does.

use anyhow::{Context, Result, bail, ensure};
use libc::sock_filter as Instruction;
use procfs::process::Process;

use super::target::Vm;
use super::thread::Held;

/// Those that a Ruby may never have made, with the first arguments that a filter may look at.
const CALLS: [(&str, i64, [i32; 3]); 16] = [
    ("socketpair", libc::SYS_socketpair, [libc::AF_UNIX, libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC, 0]),
    ("memfd_create", libc::SYS_memfd_create, [0; 3]),
    ("mmap", libc::SYS_mmap, [0, 0, libc::PROT_READ | libc::PROT_EXEC]),
    ("mprotect", libc::SYS_mprotect, [0, 0, libc::PROT_READ | libc::PROT_WRITE]),
    ("openat", libc::SYS_openat, [0; 3]),
    ("clone", libc::SYS_clone, [libc::CLONE_VM | libc::CLONE_THREAD, 0, 0]),
    ("sendmsg", libc::SYS_sendmsg, [0; 3]),
    ("recvmsg", libc::SYS_recvmsg, [0; 3]),
    ("sendto", libc::SYS_sendto, [0; 3]),
    ("poll", libc::SYS_poll, [0; 3]),
    ("statx", libc::SYS_statx, [0; 3]),
    ("fstat", libc::SYS_fstat, [0; 3]),
    ("pwrite64", libc::SYS_pwrite64, [0; 3]),
    ("mincore", libc::SYS_mincore, [0; 3]),
    ("getpid", libc::SYS_getpid, [0; 3]),
    ("getppid", libc::SYS_getppid, [0; 3]),
];
const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const REMEDY: &str = "start it with `heapreel record`";

/// It makes no call in the process.
pub fn check(vm: &Vm, held: &Held) -> Result<()> {
    if vm.process.status()?.seccomp.unwrap_or(0) == 0 {
        return Ok(());
    }
    let Ok(filters) = held.seccomp_filters() else {
        // As in a container, whose one filter heapreel has too, and has survived.
        let count = |process: &Process| super::target::status_line(process, "Seccomp_filters:");
        let is_same =
            count(&vm.process).is_some_and(|its| Some(its) == Process::myself().ok().and_then(|own| count(&own)));
        ensure!(
            is_same,
            "it has a seccomp filter that might end it, which only root can read; attach as root, or {REMEDY}"
        );
        return Ok(());
    };
    for (name, number, [first, second, third]) in CALLS {
        let words = [number as u32, AUDIT_ARCH_X86_64, 0, 0, first as u32, 0, second as u32, 0, third as u32];
        for filter in &filters {
            let action =
                run(filter, &words).with_context(|| format!("its seccomp filter cannot be understood; {REMEDY}"))?;
            let fatal = [libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_KILL_THREAD, libc::SECCOMP_RET_TRAP];
            if fatal.contains(&(action & libc::SECCOMP_RET_ACTION_FULL)) {
                bail!("its seccomp filter would end it for calling {name}; allow that call, or {REMEDY}");
            }
        }
    }
    Ok(())
}

/// Runs a filter on the first words of a `struct seccomp_data`. It knows the instructions that libseccomp writes.
fn run(filter: &[Instruction], words: &[u32]) -> Option<u32> {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
    let (mut at, mut value) = (0, 0);
    loop {
        let Instruction { code, jt, jf, k } = *filter.get(at)?;
        let branch = |holds: bool| usize::from(if holds { jt } else { jf });
        at += 1;
        match (u32::from(code) & 7, u32::from(code) & !7) {
            (BPF_LD, BPF_ABS) => value = words.get(k as usize / 4).copied().unwrap_or(0),
            (BPF_ALU, BPF_AND) => value &= k,
            (BPF_JMP, BPF_JA) => at += k as usize,
            (BPF_JMP, BPF_JEQ) => at += branch(value == k),
            (BPF_JMP, BPF_JGT) => at += branch(value > k),
            (BPF_JMP, BPF_JGE) => at += branch(value >= k),
            (BPF_JMP, BPF_JSET) => at += branch(value & k != 0),
            (BPF_RET, 0) => return Some(k),
            _ => return None,
        }
    }
}
