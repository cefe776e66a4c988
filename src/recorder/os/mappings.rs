//! What Linux tells of this process's mappings and their pages.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::collections::List;
use super::{c, linux};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backing {
    /// Also shared memory, and the kernel's own pages.
    #[default]
    File,
    Anonymous,
    /// The region that `brk` grows.
    Break,
    MainStack,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<usize>,
    pub backing: Backing,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    /// It was mapped with `MAP_NORESERVE`.
    pub is_unreserved: bool,
    /// In bytes.
    pub rss: u64,
    pub pss: u64,
    pub private: u64,
}

/// In address order; `None` where the system does not tell.
pub fn mappings() -> Option<List<Mapping>> {
    parse(BufReader::with_capacity(16 << 10, linux::kernel_file("/proc/self/smaps")?))
}

fn parse(mut text: impl BufRead) -> Option<List<Mapping>> {
    let (mut all, mut line) = (List::<Mapping>::default(), Vec::new());
    while text.read_until(b'\n', &mut line).ok()? > 0 {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if !line[0].is_ascii_uppercase() {
            let mapping = parse_head(words)?;
            // The kernel lists a mapping twice if it grows meanwhile.
            while all.last().is_some_and(|last| last.range.end > mapping.range.start) {
                all.pop();
            }
            all.push(mapping);
        } else if let (b'R' | b'P' | b'V', Some(last)) = (line[0], all.last_mut()) {
            match words.next()? {
                b"Rss:" => last.rss = number(words.next()?, 10)? << 10,
                b"Pss:" => last.pss = number(words.next()?, 10)? << 10,
                b"Private_Clean:" | b"Private_Dirty:" => last.private += number(words.next()?, 10)? << 10,
                b"VmFlags:" => last.is_unreserved = words.any(|flag| flag == b"nr"),
                _ => {}
            }
        }
        line.clear();
    }
    Some(all)
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn parse_head<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<Mapping> {
    let mut ends = words.next()?.split(|&byte| byte == b'-').map(|end| Some(number(end, 16)? as usize));
    let (range, rights) = (ends.next()??..ends.next()??, words.next()?);
    let backing = match words.nth(3) {
        None => Backing::Anonymous,
        Some(name) if name.starts_with(b"[anon:") => Backing::Anonymous,
        Some(b"[heap]") => Backing::Break,
        Some(b"[stack]") => Backing::MainStack,
        Some(_) => Backing::File,
    };
    let [is_readable, is_writable, is_executable] = b"rwx".map(|right| rights.contains(&right));
    Some(Mapping { range, backing, is_readable, is_writable, is_executable, ..Mapping::default() })
}

/// The resident parts of a range of anonymous memory, one for each of the system's pages, in address order. A page
/// that has only ever been read is among them, though RSS does not count it.
pub fn each_resident(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    const BATCH: usize = 16 << 10;
    let size = c::getpagesize() as usize;
    let first = range.start - range.start % size;
    let mut flags = vec![0; (range.end - first).div_ceil(size).min(BATCH)];
    for start in (first..range.end).step_by(BATCH * size) {
        let flags = &mut flags[..(range.end - start).div_ceil(size).min(BATCH)];
        // The end of the range may have been unmapped meanwhile. The call then fails, but has told of the rest.
        flags.fill(0);
        // SAFETY: the kernel checks the range, and writes at most one byte for each of its pages.
        unsafe { c::mincore(start, flags.len() * size, flags.as_mut_ptr()) };
        let resident = (start..).step_by(size).zip(&*flags).filter(|(_, flag)| *flag & 1 == 1);
        resident.for_each(|(page, _)| visit(page.max(range.start)..range.end.min(page + size)));
    }
}

/// Tells which pages this process alone maps.
pub struct PageMap {
    file: File,
    /// The entries of the pages from `first` on.
    entries: Vec<[u8; 8]>,
    first: Option<usize>,
}

impl PageMap {
    /// `None` where the system does not tell, as after a `setuid`.
    pub fn open() -> Option<PageMap> {
        Some(PageMap { file: linux::kernel_file("/proc/self/pagemap")?, entries: vec![[0; 8]; 256], first: None })
    }

    /// For a resident page. Asking in address order is quickest.
    pub fn is_private(&mut self, address: usize) -> Option<bool> {
        const EXCLUSIVE_BIT: u32 = 56;
        let page = address / c::getpagesize() as usize;
        let first = page - page % self.entries.len();
        if self.first.take() != Some(first) {
            self.file.read_exact_at(self.entries.as_flattened_mut(), first as u64 * 8).ok()?;
        }
        self.first = Some(first);
        Some(u64::from_ne_bytes(self.entries[page - first]) >> EXCLUSIVE_BIT & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_of_a_range_whose_end_is_not_mapped() {
        let (local, mut found) = (std::hint::black_box(1u8), Vec::new());
        let address = &raw const local as usize;
        each_resident(address..address + (1 << 32), |part| found.push(part.start));
        assert_eq!(found[0], address);
    }

    #[test]
    fn reads_each_kind_of_mapping_once() {
        let text = b"1000-2000 r-xp 00000000 fe:00 12   /a b/\xff[heap] (deleted)\nRss:   4 kB\nPss:   1 kB\n\
            2000-3000 rw-p 00000000 00:00 0 \nRss: 4 kB\n\
            2000-5000 rw-p 00000000 00:00 0   [anon:Ruby:GC x]\nRss: 12 kB\nPss_Dirty: 9 kB\nPrivate_Clean: 4 kB\n\
            Private_Dirty: 8 kB\nVmFlags: rd wr nr \na000-b000 rw-p 00000000 00:00 0   [heap]\n";
        let all = parse(&text[..]).unwrap();
        let brief = |it: &Mapping| (it.range.end, it.backing, it.rss, it.pss, it.private, it.is_unreserved);
        let expected = [
            (0x2000, Backing::File, 4096, 1024, 0, false),
            (0x5000, Backing::Anonymous, 12_288, 0, 12_288, true),
            (0xb000, Backing::Break, 0, 0, 0, false),
        ];
        assert_eq!(Vec::from_iter(all.iter().map(brief)), expected);
    }
}
