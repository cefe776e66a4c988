//! The machine code that loads the recorder into a process which has none.
//!
//! `dlopen` is not safe wherever a thread may have been stopped, so that thread only asks Ruby for a postponed job.

use std::ffi::CStr;
use std::mem::offset_of;

use anyhow::{Context, Result};

use super::target::Vm;

pub const PAGE: usize = 4096;

/// What the code reads. It has the page after the code's.
#[repr(C)]
struct Data {
    /// 1 until the job has begun. It may be asked for more than once.
    pending: u64,
    library: u64,
    socket: u64,
    functions: [u64; FUNCTIONS.len()],
    entry: [u8; 32],
    path: [u8; 64],
}

const FUNCTIONS: [&str; 6] =
    ["ruby_native_thread_p", "rb_postponed_job_register_one", "__errno_location", "dlopen", "dlsym", "dlerror"];
const ENTRY: &CStr = c"heapreel_load";

std::arch::global_asm!(
    ".pushsection .rodata",
    ".globl heapreel_loader_start, heapreel_loader_end",
    ".hidden heapreel_loader_start, heapreel_loader_end",
    // The function that the stopped thread calls.
    "heapreel_loader_start:",
    "2:  push rbx",
    "    lea rbx, [rip + 2b + {page}]",
    "    call [rbx + {functions}]",
    "    test eax, eax",
    "    jz 3f",
    "    xor edi, edi",
    "    lea rsi, [rip + 4f]",
    "    mov rdx, rbx",
    "    call [rbx + {functions} + 8]",
    "3:  pop rbx",
    "    ret",
    // The job. It keeps the address of `errno` in r12, its value in r13, and the library's handle in r14.
    "4:  xor eax, eax",
    "    xchg rax, [rdi]",
    "    test eax, eax",
    "    jz 8f",
    "    push rbx; push r12; push r13; push r14; push rax",
    "    mov rbx, rdi",
    "    call [rbx + {functions} + 16]",
    "    mov r12, rax",
    "    mov r13d, [rax]",
    "    lea rdi, [rbx + {path}]",
    "    mov esi, {now}",
    "    call [rbx + {functions} + 24]",
    "    mov r14, rax",
    "    mov eax, {close}",
    "    mov rdi, [rbx + {library}]",
    "    syscall",
    "    test r14, r14",
    "    jz 5f",
    "    mov rdi, r14",
    "    lea rsi, [rbx + {entry}]",
    "    call [rbx + {functions} + 32]",
    "    test rax, rax",
    "    jz 5f",
    "    mov rdi, [rbx + {socket}]",
    "    call rax",
    "    jmp 7f",
    // It has failed: send the loader's reason, and close the socket.
    "5:  call [rbx + {functions} + 40]",
    "    mov rsi, rax",
    "    mov rdi, [rbx + {socket}]",
    "    or rdx, -1",
    "6:  inc rdx",
    "    cmp byte ptr [rsi + rdx], 0",
    "    jne 6b",
    "    mov r10d, {flags}",
    "    xor r8d, r8d",
    "    xor r9d, r9d",
    "    mov eax, {send}",
    "    syscall",
    "    mov eax, {close}",
    "    syscall",
    "7:  mov [r12], r13d",
    "    pop rax; pop r14; pop r13; pop r12; pop rbx",
    "8:  ret",
    "heapreel_loader_end:",
    ".popsection",
    page = const PAGE,
    functions = const offset_of!(Data, functions),
    library = const offset_of!(Data, library),
    socket = const offset_of!(Data, socket),
    entry = const offset_of!(Data, entry),
    path = const offset_of!(Data, path),
    now = const libc::RTLD_NOW,
    close = const libc::SYS_close,
    send = const libc::SYS_sendto,
    flags = const libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT,
);

pub struct Loader {
    functions: [u64; FUNCTIONS.len()],
}

impl Loader {
    pub fn new(vm: &Vm) -> Result<Loader> {
        let mut functions = [0; FUNCTIONS.len()];
        for (address, name) in functions.iter_mut().zip(FUNCTIONS) {
            *address = vm.symbol(name).with_context(|| format!("it lacks the function {name}"))?;
        }
        Ok(Loader { functions })
    }

    /// The page of code and that of data, for these descriptors of the process.
    pub fn pages(&self, library: u64, socket: u64) -> Vec<u8> {
        fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
            std::array::from_fn(|at| text.get(at).copied().unwrap_or(0))
        }
        unsafe extern "C" {
            safe static heapreel_loader_start: u8;
            safe static heapreel_loader_end: u8;
        }
        // The loader takes two libraries of one path for the same, and the program may use the plain path for its own.
        let path = padded(format!("/proc/self/fd/../fd/{library}").as_bytes());
        let data =
            Data { pending: 1, library, socket, functions: self.functions, entry: padded(ENTRY.to_bytes()), path };
        let (start, end) = (&raw const heapreel_loader_start, &raw const heapreel_loader_end);
        // SAFETY: the two labels enclose the code above, and `Data` has no padding.
        let parts = unsafe {
            [(start, end as usize - start as usize), ((&raw const data).cast(), size_of::<Data>())]
                .map(|(start, length)| std::slice::from_raw_parts(start, length))
        };
        parts.into_iter().flat_map(padded::<PAGE>).collect()
    }
}
