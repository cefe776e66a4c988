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
/// So many places of four words fill a window.
pub const MOST_GATHERED: usize = WINDOW / WORD / 4;

/// It allocates only as it is made, so that it can follow `malloc`'s own lists.
pub struct Peek {
    pipe: Option<(PipeReader, PipeWriter)>,
    /// A copy of the window at `copied`. A window is copied when it is asked for twice in a row.
    copy: Box<[u8]>,
    copied: Option<usize>,
    asked: Option<usize>,
    /// For [`Peek::gather`]: addresses with their lengths.
    parts: Vec<[usize; 2]>,
}

impl Default for Peek {
    fn default() -> Peek {
        Peek {
            pipe: None,
            copy: vec![0; WINDOW].into(),
            copied: None,
            asked: None,
            parts: Vec::with_capacity(MOST_GATHERED),
        }
    }
}

impl Peek {
    /// `None` if they are not readable.
    pub fn words<const N: usize>(&mut self, address: usize) -> Option<[usize; N]> {
        let mut words = [[0; WORD]; N];
        let (bytes, window, within) = (words.as_flattened_mut(), Some(address / WINDOW), address % WINDOW);
        let fits = within + bytes.len() <= WINDOW;
        if fits && self.copied != window && std::mem::replace(&mut self.asked, window) == window {
            self.copied = copy(&mut self.pipe, &[[address - within, WINDOW]], &mut self.copy).and(window);
        }
        if fits && self.copied == window {
            bytes.copy_from_slice(&self.copy[within..][..bytes.len()]);
        } else {
            copy(&mut self.pipe, &[[address, bytes.len()]], bytes)?;
        }
        Some(words.map(usize::from_ne_bytes))
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        self.words(address).map(|[word]| word)
    }

    /// Four words from each of the first [`MOST_GATHERED`] addresses, for little more than one read costs. `None` if
    /// any is not readable.
    pub fn gather<'a>(
        &'a mut self,
        addresses: &mut dyn Iterator<Item = usize>,
    ) -> Option<impl Iterator<Item = [usize; 4]> + use<'a>> {
        self.parts.clear();
        self.parts.extend(addresses.take(MOST_GATHERED).map(|address| [address, 4 * WORD]));
        self.copied = None;
        let bytes = &mut self.copy[..self.parts.len() * 4 * WORD];
        copy(&mut self.pipe, &self.parts, bytes)?;
        Some(bytes.as_chunks::<WORD>().0.as_chunks::<4>().0.iter().map(|words| words.map(usize::from_ne_bytes)))
    }

    /// What is read from here on is fresh.
    pub fn forget(&mut self) {
        (self.copied, self.asked) = (None, None);
    }
}

/// A pipe whose write has failed may hold a part, so it is not used again.
fn copy(kept: &mut Option<(PipeReader, PipeWriter)>, parts: &[[usize; 2]], bytes: &mut [u8]) -> Option<()> {
    let (mut reader, writer) = kept.take().or_else(|| io::pipe().ok())?;
    // SAFETY: the kernel checks the addresses. An address and a length are a `struct iovec`.
    let written = unsafe { c::writev(writer.as_raw_fd(), parts.as_ptr(), parts.len() as _) };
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
        let places = [&words[7], &words[1500]].map(|word| std::ptr::from_ref(word) as usize);
        assert_eq!(
            Vec::from_iter(peek.gather(&mut places.into_iter()).unwrap()),
            [[7, 8, 9, 10], [1500, 1501, 1502, 1503]]
        );
        assert!(peek.gather(&mut [places[0], 8].into_iter()).is_none());
    }
}
