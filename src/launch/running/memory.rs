//! Another process's memory, and the libraries in it. They are read there and not from their files, which an upgrade
//! may have replaced, or which may be in another mount namespace.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{self, Dyn64, FileHeader64, GnuHashHeader, ProgramHeader64, Sym64};
use object::{LittleEndian as LE, Pod, pod};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

/// More than any real table has, so that a broken one ends.
const LONGEST_CHAIN: u64 = 1 << 16;
/// The C library's code is a few megabytes.
const MOST_CODE_BYTES: u64 = 32 << 20;

/// It stays with the program that the process ran when this was opened: after an `exec`, every read fails.
pub struct Memory(File);

/// A library or an executable.
pub struct Object {
    /// Its file's name, without the folder.
    pub name: String,
    pub is_x86_64: bool,
    /// What is added to the addresses in its file.
    bias: u64,
    code: Vec<Range<u64>>,
    dynamic: Vec<(elf::DynamicTag, u64)>,
}

impl Object {
    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }
}

impl Memory {
    pub fn open(pid: u32) -> io::Result<Memory> {
        OpenOptions::new().read(true).write(true).open(format!("/proc/{pid}/mem")).map(Memory)
    }

    pub fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        self.list(address, 1)?.pop()
    }

    fn list<T: Pod>(&self, address: u64, count: usize) -> Option<Vec<T>> {
        pod::slice_from_all_bytes(&self.bytes(address, count * size_of::<T>()).ok()?).ok().map(<[T]>::to_vec)
    }

    /// A C string of a few letters.
    pub fn word(&self, address: u64) -> Option<String> {
        let bytes = (address..address + 32).map_while(|at| self.read::<u8>(at).filter(|&byte| byte != 0));
        String::from_utf8(bytes.collect()).ok()
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }

    /// Only files that have code mapped are looked at, since reading a device's mapping can have effects.
    pub fn objects(&self, maps: &[MemoryMap]) -> Vec<Object> {
        let has_code = |(at, first): &(usize, &MemoryMap)| {
            let mut parts = maps[*at..].iter().take(8).filter(|map| (map.dev, map.inode) == (first.dev, first.inode));
            first.offset == 0 && parts.any(|map| map.perms.contains(MMPermissions::EXECUTE))
        };
        maps.iter().enumerate().filter(has_code).filter_map(|(_, map)| self.object(map)).collect()
    }

    fn object(&self, map: &MemoryMap) -> Option<Object> {
        let (MMapPath::Path(path), start) = (&map.pathname, map.address.0) else { return None };
        let header = self.read::<FileHeader64<LE>>(start).filter(|header| header.e_ident.magic == elf::ELFMAG)?;
        let is_x86_64 = header.e_ident.class == elf::ELFCLASS64 && header.e_machine.get(LE) == elf::EM_X86_64;
        let name = path.file_name()?.to_string_lossy().into_owned();
        let mut object = Object { name, is_x86_64, bias: 0, code: Vec::new(), dynamic: Vec::new() };
        if is_x86_64 {
            let at = start.wrapping_add(header.e_phoff.get(LE));
            let parts: Vec<ProgramHeader64<LE>> = self.list(at, header.e_phnum.get(LE).into())?;
            let of_type = |kind| parts.iter().filter(move |part| part.p_type.get(LE) == kind);
            object.bias = start.wrapping_sub(of_type(elf::PT_LOAD).next()?.p_vaddr.get(LE));
            let range = |part: &ProgramHeader64<LE>| {
                let start = object.bias.wrapping_add(part.p_vaddr.get(LE));
                start..start.saturating_add(part.p_filesz.get(LE).min(MOST_CODE_BYTES))
            };
            let table = range(of_type(elf::PT_DYNAMIC).next()?);
            let entries: Vec<Dyn64<LE>> =
                self.list(table.start, (table.end - table.start) as usize / size_of::<Dyn64<LE>>())?;
            object.code =
                of_type(elf::PT_LOAD).filter(|part| part.p_flags.get(LE) & elf::PF_X == elf::PF_X).map(range).collect();
            object.dynamic = entries.iter().map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE))).collect();
        }
        Some(object)
    }

    /// The address of a symbol that the object exports.
    pub fn symbol(&self, object: &Object, name: &str) -> Option<u64> {
        let table = |tag| {
            let &(_, address) = object.dynamic.iter().find(|entry| entry.0 == tag)?;
            // glibc's loader adds the bias to these entries, and others leave them.
            Some(if address < object.bias { address + object.bias } else { address })
        };
        let (hashes, symbols, strings) = (table(elf::DT_GNU_HASH)?, table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
        let header: GnuHashHeader<LE> = self.read(hashes)?;
        let [bucket_count, first, bloom_words] =
            [header.bucket_count, header.symbol_base, header.bloom_count].map(|number| u64::from(number.get(LE)));
        let buckets = hashes + size_of_val(&header) as u64 + 8 * bloom_words;
        let bucket = u64::from(elf::gnu_hash(name.as_bytes())).checked_rem(bucket_count)?;
        let start = u64::from(self.read::<u32>(buckets + 4 * bucket)?);
        for index in start..start + LONGEST_CHAIN {
            let hash: u32 = self.read(buckets + 4 * (bucket_count + index.checked_sub(first)?))?;
            let symbol: Sym64<LE> = self.read(symbols + index * size_of::<Sym64<LE>>() as u64)?;
            let found = self.bytes(strings + u64::from(symbol.st_name.get(LE)), name.len() + 1).ok()?;
            if found.strip_suffix(b"\0") == Some(name.as_bytes()) && symbol.st_value.get(LE) != 0 {
                return Some(object.bias.wrapping_add(symbol.st_value.get(LE)));
            }
            if hash & 1 == 1 {
                break;
            }
        }
        None
    }

    /// For each piece of machine code, an address in the object at which it stands.
    pub fn find_code<const N: usize>(&self, object: &Object, pieces: [&[u8]; N]) -> Option<[u64; N]> {
        let code = object.code.first()?;
        let bytes = self.bytes(code.start, (code.end - code.start) as usize).ok()?;
        let found = pieces.iter().map(|piece| Some(code.start + memchr::memmem::find(&bytes, piece)? as u64));
        found.collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}
