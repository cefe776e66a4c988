//! Sets of slots within one page, a bit per slot, and their sparse encoding.

use super::bytes::{Cursor, Decoded, Malformed, Put};

/// The most words that one page's set can have.
pub const MAX_WORDS: usize = 64;

/// The indices of the set bits, in rising order.
#[inline]
pub fn ones(words: &[u64]) -> impl Iterator<Item = usize> + '_ {
    words.iter().enumerate().flat_map(|(index, &word)| ones_of(word).map(move |bit| index * 64 + bit))
}

/// The indices of one word's set bits, in rising order.
#[inline]
pub fn ones_of(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}

pub fn count(words: &[u64]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}

#[inline]
pub fn get(words: &[u64], index: usize) -> bool {
    words[index / 64] >> (index % 64) & 1 == 1
}

#[inline]
pub fn set(words: &mut [u64], index: usize, value: bool) {
    let word = &mut words[index / 64];
    *word = *word & !(1 << (index % 64)) | u64::from(value) << (index % 64);
}

/// Word `index` of the set of all of a page's `slots`.
#[inline]
pub fn all(slots: usize, index: usize) -> u64 {
    match slots.saturating_sub(index * 64) {
        64.. => u64::MAX,
        rest => (1 << rest) - 1,
    }
}

/// Writes which words are not zero, then for each which of its bytes are not zero, and those bytes.
pub fn encode(out: &mut Vec<u8>, words: &[u64]) {
    let present = words.iter().enumerate().fold(0, |mask, (index, &word)| mask | u64::from(word != 0) << index);
    out.uint(present);
    for index in ones_of(present) {
        let mut packed = [0; 9];
        let mut length = 1;
        for (position, byte) in words[index].to_le_bytes().into_iter().enumerate() {
            packed[length] = byte;
            packed[0] |= u8::from(byte != 0) << position;
            length += usize::from(byte != 0);
        }
        // A copy of fixed length needs no call to `memcpy`.
        out.extend_from_slice(&packed);
        out.truncate(out.len() - packed.len() + length);
    }
}

/// Reads a set into `words`, which has room for exactly `slots` bits.
pub fn decode(input: &mut Cursor, words: &mut [u64], slots: usize) -> Decoded<()> {
    words.fill(0);
    for index in ones_of(input.uint()?) {
        let mut word = 0;
        for position in ones_of(input.byte()?.into()) {
            word |= u64::from(input.byte()?) << (position * 8);
        }
        match words.get_mut(index) {
            Some(place) if word & !all(slots, index) == 0 => *place = word,
            _ => return Err(Malformed("a change names a slot beyond its page")),
        }
    }
    Ok(())
}
