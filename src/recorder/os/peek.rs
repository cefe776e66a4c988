//! Reads memory that may be wild, or that another thread may unmap at any moment.
//!
//! The kernel does the reading, through a pipe, so a wrong address is an error and not a crash. Unlike
//! `process_vm_readv` that makes no shared page private, and unlike `/proc/self/mem` it works after a `setuid`.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;

use super::c;

/// No system has smaller pages, so a part of this size is readable as a whole or not at all.
const WINDOW: usize = 4096;
const WORD: usize = size_of::<usize>();

/// It allocates only as it is made, so that it can follow `malloc`'s own lists.
pub struct Peek {
    pipe: Option<(PipeReader, PipeWriter)>,
    /// A copy of the window at `copied`. A window is copied when it is asked for twice in a row.
    copy: Box<[u8]>,
    copied: Option<usize>,
    asked: Option<usize>,
    /// How often the kernel has been asked, which is what a read costs.
    pub calls: u64,
}

impl Default for Peek {
    fn default() -> Peek {
        Peek { pipe: None, copy: vec![0; WINDOW].into(), copied: None, asked: None, calls: 0 }
    }
}

impl Peek {
    /// `None` if they are not readable.
    pub fn words<const N: usize>(&mut self, address: usize) -> Option<[usize; N]> {
        let mut words = [[0; WORD]; N];
        let (bytes, window, within) = (words.as_flattened_mut(), Some(address / WINDOW), address % WINDOW);
        let fits = within + bytes.len() <= WINDOW;
        if fits && self.copied != window && std::mem::replace(&mut self.asked, window) == window {
            self.calls += 1;
            self.copied = copy(&mut self.pipe, address - within, &mut self.copy).and(window);
        }
        if fits && self.copied == window {
            bytes.copy_from_slice(&self.copy[within..][..bytes.len()]);
        } else {
            self.calls += 1;
            copy(&mut self.pipe, address, bytes)?;
        }
        Some(words.map(usize::from_ne_bytes))
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        self.words(address).map(|[word]| word)
    }

    /// What is read from here on is fresh.
    pub fn forget(&mut self) {
        (self.copied, self.asked) = (None, None);
    }
}

/// A pipe whose write has failed may hold a part, so it is not used again.
fn copy(kept: &mut Option<(PipeReader, PipeWriter)>, address: usize, bytes: &mut [u8]) -> Option<()> {
    let (mut reader, writer) = kept.take().or_else(|| io::pipe().ok())?;
    // SAFETY: the kernel checks the address.
    let written = unsafe { c::write(writer.as_raw_fd(), address as *const u8, bytes.len()) };
    (written == bytes.len() as isize).then(|| reader.read_exact(bytes))?.ok()?;
    *kept = Some((reader, writer));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_a_wild_address_is_no_crash() {
        let (words, mut peek) = (Vec::from_iter(0..2000usize), Peek::default());
        for _ in 0..50 {
            assert_eq!([8, 8, usize::MAX - 7].map(|address| peek.word(address)), [None; 3]);
        }
        for pair in words.windows(2) {
            assert_eq!(peek.words::<2>(pair.as_ptr() as usize), Some([pair[0], pair[1]]));
        }
        assert!(peek.calls < 250, "neighbours are read together");
    }
}
