//! A signal frame of x86-64 Linux. A thread that returns into one puts all of its registers back by itself, so it does
//! not need its tracer to live.

use libc::user_regs_struct as Registers;

/// The machine code of the C library that calls are made with: `syscall; ret`, and the call of `rt_sigreturn`.
pub const SYSCALL: &[u8] = &[0x0f, 0x05, 0xc3];
pub const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// A function may use so many bytes below its stack pointer.
const RED_ZONE: u64 = 128;
/// The return address, `struct ucontext` and a `siginfo_t`.
const CONTEXT_BYTES: usize = 440;
/// In the saved extended state: the kernel's description of it, the features in use, and the end of the fixed part.
const DESCRIPTION_AT: usize = 464;
const FEATURES_AT: usize = 512;
const FIXED_BYTES: usize = 576;
/// `FP_XSTATE_MAGIC1` and `FP_XSTATE_MAGIC2`.
const OPENING_MAGIC: u32 = 0x4650_5853;
const CLOSING_MAGIC: u32 = 0x4650_5845;

pub struct Frame {
    /// The stack pointer for a function that is to return into the frame.
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Frame {
    /// `sigreturn` is where [`SIGRETURN`] stands, and `extended` is the state in the form of `XSAVE`.
    pub fn new(stopped: &Registers, extended: &[u8], blocked: u64, sigreturn: u64) -> Frame {
        let extended = described(extended);
        let extended_at = stopped.rsp.wrapping_sub(RED_ZONE + extended.len() as u64) & !63;
        // As a call leaves it: 8 bytes off a multiple of 16.
        let address = extended_at.wrapping_sub(CONTEXT_BYTES as u64);
        let r = restarted(*stopped);
        // All three flags of `uc_flags`; and flags that no alternate stack can have, so that the thread's stays as it is.
        let mut words = vec![sigreturn, 7, 0, 0, 0x7f, 0];
        words.extend([r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx, r.rdx]);
        words.extend([r.rax, r.rcx, r.rsp, r.rip, r.eflags, r.cs | r.ss << 48, 0, 0, 0, 0, extended_at]);
        words.extend([0; 8].into_iter().chain([blocked]));
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.resize(CONTEXT_BYTES, 0);
        bytes.extend(extended);
        Frame { address, bytes }
    }
}

/// The kernel starts an interrupted system call again as the thread leaves a stop, but not after `rt_sigreturn`.
fn restarted(mut registers: Registers) -> Registers {
    match -(registers.rax as i64) {
        _ if (registers.orig_rax as i64) < 0 => {}
        // ERESTARTSYS, ERESTARTNOINTR and ERESTARTNOHAND.
        512..=514 => (registers.rax, registers.rip) = (registers.orig_rax, registers.rip - 2),
        // ERESTART_RESTARTBLOCK. `rt_sigreturn` forgets the time that was left, so the call ends as after any signal.
        516 => registers.rax = -libc::EINTR as u64,
        _ => {}
    }
    registers
}

/// The state up to its last feature in use, with the marks that a signal frame has. Without them, or if it is larger
/// than the thread's own, the kernel would restore only the oldest registers.
fn described(extended: &[u8]) -> Vec<u8> {
    let features = u64::from_le_bytes(std::array::from_fn(|byte| extended[FEATURES_AT + byte])) | 3;
    let end = |feature: u32| {
        #[allow(unused_unsafe, reason = "older compilers ask for it")]
        // SAFETY: every x86-64 processor has the instruction.
        let place = unsafe { std::arch::x86_64::__cpuid_count(0xd, feature) };
        (place.ebx + place.eax) as usize
    };
    let length = (2..64).filter(|feature| features >> feature & 1 == 1).map(end).fold(FIXED_BYTES, usize::max);
    let mut bytes = extended[..length].to_vec();
    let description = [OPENING_MAGIC, length as u32 + 4, features as u32, (features >> 32) as u32, length as u32];
    bytes.splice(DESCRIPTION_AT..DESCRIPTION_AT + 20, description.into_iter().flat_map(u32::to_le_bytes));
    bytes.extend(CLOSING_MAGIC.to_le_bytes());
    bytes
}
