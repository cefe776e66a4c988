//! Numbers and byte strings: LEB128, zigzag for signed values, and a length before each string.

use std::fmt;

/// Bytes that do not follow the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

pub type Decoded<T> = Result<T, Malformed>;

/// Appends encoded values to a buffer.
pub trait Put {
    fn uint(&mut self, value: u64);
    fn int(&mut self, value: i64);
    fn bytes(&mut self, value: &[u8]);
}

impl Put for Vec<u8> {
    #[inline]
    fn uint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn int(&mut self, value: i64) {
        self.uint(((value << 1) ^ (value >> 63)) as u64);
    }

    fn bytes(&mut self, value: &[u8]) {
        self.uint(value.len() as u64);
        self.extend_from_slice(value);
    }
}

/// Reads encoded values from the front of a chunk's payload.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

const SHORT: Malformed = Malformed("a record runs past the end of its chunk");

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn byte(&mut self) -> Decoded<u8> {
        let (&first, rest) = self.0.split_first().ok_or(SHORT)?;
        self.0 = rest;
        Ok(first)
    }

    #[inline]
    pub fn uint(&mut self) -> Decoded<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed("a number is longer than 64 bits"))
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.uint()?.try_into().map_err(|_| Malformed("a number is longer than 32 bits"))
    }

    #[inline]
    pub fn int(&mut self) -> Decoded<i64> {
        let zigzag = self.uint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = usize::try_from(self.uint()?).map_err(|_| SHORT)?;
        let (value, rest) = self.0.split_at_checked(length).ok_or(SHORT)?;
        self.0 = rest;
        Ok(value)
    }

    pub fn text(&mut self) -> Decoded<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// Reads a count and then that many items. The list grows as items are read, so a false count
    /// allocates nothing.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        (0..self.uint()?).map(|_| item(self)).collect()
    }

    /// Reads items up to the end of the payload, or the first malformed one.
    pub fn each<T>(mut self, mut item: impl FnMut(&mut Self) -> Decoded<T>) -> impl Iterator<Item = Decoded<T>> {
        std::iter::from_fn(move || (!self.is_empty()).then(|| item(&mut self).inspect_err(|_| self.0 = &[])))
    }
}
