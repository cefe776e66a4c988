//! The machine code that loads the recorder into a process which has none.
//!
//! `dlopen` is not safe wherever a thread may have been stopped, so that thread only asks Ruby for a postponed job.

use std::ffi::CStr;
use std::mem::offset_of;

use anyhow::{Context, Result};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::target::Vm;
use super::wake::Job;

pub const PAGE: usize = 4096;
/// The name of the file in memory that has the library and the loader.
pub const MAPPED_NAME: &str = "heapreel_recorder.so";

/// The program may close it before the job runs, and open a file of its own under that number.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub number: u64,
    pub inode: u64,
}

/// What the code reads. It has the page after the code's, whose rest takes a `struct stat`.
#[repr(C)]
struct Data {
    /// 1 until the job has begun. It may be asked for more than once.
    pending: u64,
    /// 1 until it has ended.
    unfinished: u64,
    library: Descriptor,
    socket: Descriptor,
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
    "    lea rdx, [rbx + {library}]",
    "    call 20f",
    "    jne 9f",
    "    lea rdx, [rbx + {socket}]",
    "    call 20f",
    "    jne 9f",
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
    "9:  mov qword ptr [rbx + {unfinished}], 0",
    "    pop rax; pop r14; pop r13; pop r12; pop rbx",
    "8:  ret",
    // Sets the zero flag if the `Descriptor` at rdx is still what it was.
    "20: mov rdi, [rdx]",
    "    lea rsi, [rbx + {stat}]",
    "    mov eax, {fstat}",
    "    syscall",
    "    test eax, eax",
    "    jnz 21f",
    "    mov rax, [rsi + {inode}]",
    "    cmp rax, [rdx + 8]",
    "21: ret",
    "heapreel_loader_end:",
    ".popsection",
    page = const PAGE,
    functions = const offset_of!(Data, functions),
    library = const offset_of!(Data, library),
    socket = const offset_of!(Data, socket),
    entry = const offset_of!(Data, entry),
    path = const offset_of!(Data, path),
    unfinished = const offset_of!(Data, unfinished),
    stat = const size_of::<Data>(),
    inode = const offset_of!(libc::stat, st_ino),
    fstat = const libc::SYS_fstat,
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

    /// The job of a loader that an earlier `attach` has mapped, and that has not come to its end.
    pub fn unfinished(vm: &Vm, maps: &[MemoryMap]) -> Option<Job> {
        let is_ours = |map: &MemoryMap| matches!(&map.pathname, MMapPath::Path(path) if path.to_string_lossy().contains(MAPPED_NAME));
        maps.windows(2).find_map(|pair| {
            let [request, pending] = [pair[0].address.0, pair[1].address.0];
            let is_loader = pair.iter().all(is_ours)
                && pair[1].perms.contains(MMPermissions::WRITE)
                && vm.memory.bytes(request, code().len()).is_ok_and(|found| found == code());
            let unfinished = || vm.memory.read::<u64>(pending + offset_of!(Data, unfinished) as u64);
            (is_loader && unfinished() == Some(1)).then_some(Job { request, pending })
        })
    }

    /// The page of code and that of data, for these descriptors of the process.
    pub fn pages(&self, library: Descriptor, socket: Descriptor) -> Vec<u8> {
        fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
            std::array::from_fn(|at| text.get(at).copied().unwrap_or(0))
        }
        // The loader takes two libraries of one path for the same, and the program may use the plain path for its own.
        let path = padded(format!("/proc/self/fd/../fd/{}", library.number).as_bytes());
        let data = Data {
            pending: 1,
            unfinished: 1,
            library,
            socket,
            functions: self.functions,
            entry: padded(ENTRY.to_bytes()),
            path,
        };
        // SAFETY: `Data` has no padding.
        let data = unsafe { std::slice::from_raw_parts((&raw const data).cast(), size_of::<Data>()) };
        [code(), data].into_iter().flat_map(padded::<PAGE>).collect()
    }
}

fn code() -> &'static [u8] {
    unsafe extern "C" {
        safe static heapreel_loader_start: u8;
        safe static heapreel_loader_end: u8;
    }
    let (start, end) = (&raw const heapreel_loader_start, &raw const heapreel_loader_end);
    // SAFETY: the two labels enclose the code above.
    unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) }
}
