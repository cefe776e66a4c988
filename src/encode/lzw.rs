//! GIF's compression, for pixels that may each be written in two ways.
//!
//! A pixel that did not change may be written as transparent or as its own colour. In a heap, changed
//! and unchanged slots are finely mixed, so either fixed choice breaks up runs. This encoder takes
//! whichever makes the current match longer, which a general LZW library cannot do.

const CODES: usize = 4096;

/// The minimum code size, then the codes. Pixel `i` decodes as `first[i]` or as `second[i]`; all are
/// below `colours`. There is at least one.
pub fn compress(first: &[u8], second: &[u8], colours: usize) -> Vec<u8> {
    assert_eq!(first.len(), second.len());
    let depth = colours.max(4).next_power_of_two().trailing_zeros();
    let mut strings = Strings::new(depth);
    let mut out = Bits { bytes: vec![depth as u8], pending: 0, count: 0 };
    out.put(strings.clear_code(), strings.width());

    let mut at = 0;
    loop {
        let (code, length) = strings.longest(&first[at..], &second[at..]);
        out.put(code, strings.width());
        at += length;
        let Some(&next) = first.get(at) else { break };
        if strings.next < CODES {
            strings.add(code, next, length);
        } else {
            out.put(strings.clear_code(), strings.width());
            strings.clear();
        }
    }
    // The decoder adds a string for the last code too, which may widen the one that ends the stream.
    strings.next = CODES.min(strings.next + 1);
    out.put(strings.clear_code() + 1, strings.width());
    out.finish()
}

/// The dictionary, as a tree with a row of children for each code.
struct Strings {
    depth: u32,
    /// 0 where there is no child.
    children: Vec<u16>,
    next: usize,
    /// For each symbol, the codes of its runs of length 1, 2, and so on: a shortcut down the tree.
    runs: Vec<Vec<u16>>,
}

impl Strings {
    fn new(depth: u32) -> Strings {
        let runs = (0..1 << depth).map(|symbol| vec![symbol]).collect();
        Strings { depth, children: vec![0; CODES << depth], next: (1 << depth) + 2, runs }
    }

    fn clear_code(&self) -> usize {
        1 << self.depth
    }

    fn clear(&mut self) {
        self.children.fill(0);
        self.runs.iter_mut().for_each(|run| run.truncate(1));
        self.next = self.clear_code() + 2;
    }

    /// The bits that the decoder expects of the next code.
    fn width(&self) -> u32 {
        (self.next - 1).ilog2() + 1
    }

    /// The code and the length of a long string that the pixels start with.
    #[inline]
    fn longest(&self, first: &[u8], second: &[u8]) -> (usize, usize) {
        let run = &self.runs[usize::from(first[0])];
        let mut length = run_length(&first[..first.len().min(run.len())]);
        let mut code = usize::from(run[length - 1]);
        for (&one, &other) in first[length..].iter().zip(&second[length..]) {
            let child = |symbol: u8| self.children[code << self.depth | usize::from(symbol)];
            let (one, other) = (child(one), child(other));
            if one | other == 0 {
                break;
            }
            code = usize::from(if one != 0 { one } else { other });
            length += 1;
        }
        (code, length)
    }

    #[inline]
    fn add(&mut self, code: usize, symbol: u8, length: usize) {
        self.children[code << self.depth | usize::from(symbol)] = self.next as u16;
        let run = &mut self.runs[usize::from(symbol)];
        if run.len() == length && usize::from(run[length - 1]) == code {
            run.push(self.next as u16);
        }
        self.next += 1;
    }
}

/// How often the first byte repeats, itself included.
#[inline]
fn run_length(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let differs = u64::from_le_bytes(*word) ^ u64::from_le_bytes([bytes[0]; 8]);
        if differs != 0 {
            return index * 8 + differs.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|&&byte| byte == bytes[0]).count()
}

struct Bits {
    bytes: Vec<u8>,
    pending: u64,
    count: u32,
}

impl Bits {
    #[inline]
    fn put(&mut self, code: usize, width: u32) {
        self.pending |= (code as u64) << self.count;
        self.count += width;
        if self.count >= 32 {
            self.bytes.extend((self.pending as u32).to_le_bytes());
            (self.pending, self.count) = (self.pending >> 32, self.count - 32);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes.extend(&self.pending.to_le_bytes()[..self.count.div_ceil(8) as usize]);
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    /// Every length passes each point where the codes widen, the one that ends the stream included.
    #[test]
    fn without_a_choice_the_bytes_are_those_of_plain_lzw() {
        let noise = std::iter::successors(Some(1u32), |state| Some(state.wrapping_mul(1_664_525).wrapping_add(1)));
        let pixels: Vec<u8> = [7].into_iter().chain(noise.map(|state| (state >> 29) as u8)).take(3000).collect();
        for length in 1..=pixels.len() {
            let pixels = &pixels[..length];
            let mut plain = gif::Frame { buffer: pixels.into(), ..Default::default() };
            plain.make_lzw_pre_encoded();
            assert!(super::compress(pixels, pixels, 8) == *plain.buffer, "{length} pixels");
        }
    }
}
