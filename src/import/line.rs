//! Reads one record of a dump.
//!
//! It looks like JSON, but Ruby writes file and class names as they are, with any quote, backslash or
//! newline in them. A JSON library would refuse such a record, so this parser is hand-written: for it, a
//! string ends at the quote that a key follows.

use memchr::{memchr, memchr2, memmem};

use crate::reel::wire::graph::Targets;

/// What a record says, as far as it could be read. Text is as the dump spells it.
#[derive(Debug, Default)]
pub struct Line<'a> {
    pub address: u64,
    pub ty: &'a [u8],
    pub class: u64,
    pub slot_size: u32,
    /// An object's `shape_id`, or a shape's `id`.
    pub shape: Option<u32>,
    pub parent_shape: Option<u32>,
    /// The `name` of a class, the `imemo_type`, the `root`, or the `edge_name` of a shape.
    pub name: &'a [u8],
    pub real_class_name: &'a [u8],
    pub value: &'a [u8],
    /// The method that a call cache is for, from Ruby 3.3 on.
    pub called: &'a [u8],
    pub bytesize: Option<u64>,
    pub file: &'a [u8],
    pub line: u32,
    pub method: &'a [u8],
    pub generation: Option<u32>,
    pub memsize: u64,
    pub frozen: bool,
    pub fstring: bool,
    pub singleton: bool,
    pub has_superclass: bool,
    pub has_flags: bool,
    pub protected: bool,
    pub old: bool,
    pub pinned: bool,
    /// The record has no spaces, so a JSON tool has rewritten it and all its strings are escaped.
    pub rewritten: bool,
}

/// How far a record could be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Whole,
    /// The text ends inside a name, which may go on after the newline.
    Open,
    Broken,
}

/// Reads `text`, which has no white space around it, and appends its references to `references`.
#[inline]
pub fn parse<'a>(text: &'a [u8], line: &mut Line<'a>, references: &mut Vec<u64>) -> Outcome {
    let mut parser = Parser { rest: text, open: false };
    match parser.record(line, references) {
        Some(()) => Outcome::Whole,
        None if parser.open => Outcome::Open,
        None => Outcome::Broken,
    }
}

/// The bytes that a string stands for: unescaped if it is valid JSON, else as they are.
pub fn unescaped(text: &[u8]) -> Vec<u8> {
    let decoded =
        memchr(b'\\', text).and_then(|_| serde_json::from_slice::<String>(&[b"\"", text, b"\""].concat()).ok());
    decoded.map_or_else(|| text.to_vec(), String::into_bytes)
}

/// For each byte beyond ASCII in a method's name, Ruby 3.1 writes this and then some bytes of whatever
/// its buffer held before: NULs, or a piece of an earlier record.
const LOST_BYTE: &[u8] = b"\\u00ff\0";
const STALE_BYTES: usize = 5;

/// A method's name as text.
pub fn method_name(mut text: &[u8]) -> String {
    let mut name = Vec::new();
    while let Some(at) = memmem::find(text, LOST_BYTE) {
        name.extend([&text[..at], "\u{fffd}".as_bytes()].concat());
        text = text.get(at + LOST_BYTE.len() + STALE_BYTES..).unwrap_or_default();
    }
    name.extend(text.iter().filter(|&&byte| byte != 0));
    String::from_utf8_lossy(&unescaped(&name)).into_owned()
}

/// Whether a record starts after the newline at `at`. A newline alone may lie inside a name.
pub fn is_boundary(text: &[u8], at: usize) -> bool {
    text[at + 1..].starts_with(b"{\"") && !text[at.saturating_sub(STALE_BYTES)..at].contains(&0)
}

/// Encodes `references` for the graph.
pub fn encode(out: &mut Vec<u8>, source: u64, references: &[u64]) {
    references.iter().for_each(|&target| Targets::push(out, source, target));
}

struct Parser<'a> {
    rest: &'a [u8],
    open: bool,
}

const NOT_HEX: u8 = 0xff;
const HEX: [u8; 256] = {
    let (mut table, mut byte) = ([NOT_HEX; 256], 0);
    while byte < 256 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            table[byte] = digit as u8;
        }
        byte += 1;
    }
    table
};

impl<'a> Parser<'a> {
    #[inline(always)]
    fn record(&mut self, line: &mut Line<'a>, references: &mut Vec<u64>) -> Option<()> {
        self.expect(b"{")?;
        loop {
            self.space();
            self.field(line, references)?;
            if !self.eat(b", ") {
                self.space();
                if self.eat(b"}") {
                    return self.rest.is_empty().then_some(());
                }
                self.expect(b",")?;
                // Ruby itself leaves out one space, but only in the records of shapes.
                line.rewritten |= line.ty.is_empty();
            }
        }
    }

    /// The keys that most records have are matched whole, which saves looking for their ends.
    #[inline(always)]
    fn field(&mut self, line: &mut Line<'a>, references: &mut Vec<u64>) -> Option<()> {
        match *self.rest.get(1)? {
            b'a' if self.key(b"\"address\":") => line.address = self.address()?,
            b'b' if self.key(b"\"bytesize\":") => line.bytesize = Some(self.number()?),
            b'c' if self.key(b"\"class\":") => line.class = self.address()?,
            b'c' if self.key(b"\"coderange\":") => drop(self.word()?),
            b'e' if self.eat(b"\"embedded\":true") => {}
            b'e' if self.key(b"\"encoding\":") => drop(self.word()?),
            b'f' if self.key(b"\"flags\":") => self.flags(line)?,
            b'f' if self.key(b"\"frozen\":") => line.frozen = self.boolean()?,
            b'f' if self.key(b"\"file\":") => line.file = self.file()?,
            b'g' if self.key(b"\"generation\":") => line.generation = self.small()?,
            b'l' if self.key(b"\"line\":") => line.line = self.small()?.unwrap_or(0),
            b'm' if self.key(b"\"memsize\":") => line.memsize = self.number()?,
            b'm' if self.key(b"\"method\":") => line.method = self.name()?,
            b'r' if self.key(b"\"references\":") => self.references(references)?,
            b's' if self.key(b"\"shape_id\":") => line.shape = self.small()?,
            b's' if self.key(b"\"slot_size\":") => line.slot_size = self.small()?.unwrap_or(0),
            b't' if self.key(b"\"type\":") => line.ty = self.word()?,
            b'v' if self.key(b"\"value\":") => line.value = self.escaped()?,
            _ => {
                let key = self.word()?;
                self.key(b":").then_some(())?;
                match key {
                    b"fstring" => line.fstring = self.boolean()?,
                    b"singleton" => line.singleton = self.boolean()?,
                    b"name" | b"imemo_type" | b"root" | b"edge_name" => line.name = self.name()?,
                    b"real_class_name" => line.real_class_name = self.name()?,
                    b"called_id" => line.called = self.name()?,
                    b"id" => line.shape = self.small()?,
                    b"parent_id" => line.parent_shape = self.small()?,
                    _ => {
                        line.has_superclass |= key == b"superclass";
                        self.skip_value()?;
                    }
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        match self.rest.split_first_chunk() {
            Some((first, rest)) if first == text => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn expect<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        self.eat(text).then_some(())
    }

    #[inline(always)]
    fn key<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        let found = self.eat(text);
        if found {
            self.space();
        }
        found
    }

    #[inline(always)]
    fn space(&mut self) {
        while self.eat(b" ") {}
    }

    #[inline(always)]
    fn take(&mut self, length: usize, skip: usize) -> &'a [u8] {
        let taken = &self.rest[..length];
        self.rest = &self.rest[length + skip..];
        taken
    }

    /// A short string of the VM's own, with no quote in it.
    #[inline(always)]
    fn word(&mut self) -> Option<&'a [u8]> {
        self.expect(b"\"")?;
        let length = self.rest.iter().position(|&byte| byte == b'"')?;
        Some(self.take(length, 1))
    }

    #[inline(always)]
    fn address(&mut self) -> Option<u64> {
        if !self.eat(b"\"0x") {
            // Rubies that print with `%p` spell null in the C library's way, and on Windows omit `0x`.
            let word = str::from_utf8(self.word()?).ok()?;
            return Some(u64::from_str_radix(word, 16).unwrap_or(0));
        }
        // On 64-bit Linux nearly every address has twelve digits, and a loop of known length is unrolled.
        if let Some(([digits @ .., b'"'], rest)) = self.rest.split_first_chunk::<13>() {
            let (mut value, mut all) = (0, 0);
            for &digit in digits {
                value = value << 4 | u64::from(HEX[usize::from(digit)]);
                all |= HEX[usize::from(digit)];
            }
            if all != NOT_HEX {
                self.rest = rest;
                return Some(value);
            }
        }
        let length = self.rest.iter().position(|&byte| HEX[usize::from(byte)] == NOT_HEX)?;
        (length <= 16 && self.rest[length] == b'"').then_some(())?;
        Some(self.take(length, 1).iter().fold(0, |value, &digit| value << 4 | u64::from(HEX[usize::from(digit)])))
    }

    /// One that is negative or too large is `u64::MAX`. One that the text ends in may be cut, and fails.
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut value = if self.eat(b"-") { u64::MAX } else { 0 };
        for (length, &byte) in self.rest.iter().enumerate() {
            if !byte.is_ascii_digit() {
                self.take(length, 0);
                return (length > 0).then_some(value);
            }
            value = value.saturating_mul(10).saturating_add((byte - b'0').into());
        }
        None
    }

    /// A number, if it is in range. The line of `eval(code, binding, file, -5)` is not.
    #[inline(always)]
    fn small(&mut self) -> Option<Option<u32>> {
        Some(self.number()?.try_into().ok())
    }

    #[inline(always)]
    fn boolean(&mut self) -> Option<bool> {
        if self.eat(b"true") { Some(true) } else { self.expect(b"false").map(|()| false) }
    }

    #[inline(always)]
    fn references(&mut self, references: &mut Vec<u64>) -> Option<()> {
        self.key(b"[").then_some(())?;
        while !self.eat(b"]") {
            references.push(self.address()?);
            if !self.eat(b", ") {
                self.eat(b",");
                self.space();
            }
        }
        Some(())
    }

    #[inline(always)]
    fn flags(&mut self, line: &mut Line<'a>) -> Option<()> {
        self.key(b"{").then_some(())?;
        let (mut protected, mut old, mut pinned) = (false, false, false);
        while !self.eat(b"}") {
            if self.eat(b"\"wb_protected\":true") {
                protected = true;
            } else if self.eat(b"\"old\":true, \"uncollectible\":true, \"marked\":true") {
                old = true;
            } else {
                let key = self.word()?;
                self.key(b":").then_some(())?;
                match key {
                    b"wb_protected" => protected = self.boolean()?,
                    b"old" => old = self.boolean()?,
                    b"pinned" => pinned = self.boolean()?,
                    _ => self.skip_value()?,
                }
            }
            self.eat(b",");
            self.space();
        }
        (line.has_flags, line.protected, line.old, line.pinned) = (true, protected, old, pinned);
        Some(())
    }

    /// A string's value, in which every Ruby escapes quotes.
    #[inline(always)]
    fn escaped(&mut self) -> Option<&'a [u8]> {
        self.expect(b"\"")?;
        let mut at = 0;
        loop {
            at += memchr2(b'"', b'\\', self.rest.get(at..)?)?;
            match self.rest[at..] {
                [b'\\', ..] => at += 2,
                [b'"', b',' | b'}', ..] => return Some(self.take(at, 1)),
                _ => at += 1,
            }
        }
    }

    #[inline(always)]
    fn file(&mut self) -> Option<&'a [u8]> {
        const END: &[u8] = b"\", \"line\":";
        let text = self.rest.strip_prefix(b"\"")?;
        let first = memchr(b'"', text).filter(|&at| text[at..].starts_with(END));
        let Some(length) = first.or_else(|| memmem::rfind(text, END)) else { return self.name() };
        self.rest = text;
        Some(self.take(length, 1))
    }

    /// A string that may or may not be escaped.
    #[inline(always)]
    fn name(&mut self) -> Option<&'a [u8]> {
        self.expect(b"\"")?;
        let mut from = 0;
        while let Some(found) = self.rest.get(from..).and_then(|rest| memchr2(b'"', 0, rest)) {
            let at = from + found;
            if self.rest[at] == 0 {
                from = at + 1 + if self.rest[..=at].ends_with(LOST_BYTE) { STALE_BYTES } else { 0 };
                continue;
            }
            if follows_value(&self.rest[at + 1..]) {
                return Some(self.take(at, 1));
            }
            from = at + 1;
        }
        self.open = true;
        None
    }

    fn skip_value(&mut self) -> Option<()> {
        match self.rest.first()? {
            b'"' => drop(self.name()?),
            b'[' | b'{' => {
                let mut depth = 0;
                let last = self.rest.iter().position(|byte| {
                    depth += i64::from(b"[{".contains(byte)) - i64::from(b"]}".contains(byte));
                    depth == 0
                })?;
                self.take(last, 1);
            }
            _ => drop(self.take(self.rest.iter().position(|byte| matches!(byte, b',' | b'}'))?, 0)),
        }
        Some(())
    }
}

/// Whether `text` is the end of a record, or a comma and a key.
#[inline]
fn follows_value(text: &[u8]) -> bool {
    let Some(key) = text.strip_prefix(b", \"").or_else(|| text.strip_prefix(b",\"")) else { return text == b"}" };
    let length = key.iter().take_while(|&&byte| byte.is_ascii_lowercase() || byte == b'_').count();
    length > 0 && key[length..].starts_with(b"\":")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &[u8]) -> (Outcome, Line<'_>, Vec<u64>) {
        let (mut line, mut references) = (Line::default(), Vec::new());
        (parse(text, &mut line, &mut references), line, references)
    }

    const RECORD: &[u8] = br#"{"address":"0x7f0000000028", "type":"STRING", "slot_size":40, "class":"0x50", "value":"\", \"memsize\":9}", "references":["0x78", "0x7f00000000a0"], "file":"a.rb", "line":7, "method":"new", "generation":3, "memsize":140, "flags":{"wb_protected":true, "age":3, "old":true}}"#;

    #[test]
    fn a_value_that_looks_like_keys_stays_a_value() {
        let (outcome, line, references) = read(RECORD);
        assert_eq!((outcome, line.address, line.class, line.memsize), (Outcome::Whole, 0x7f00_0000_0028, 0x50, 140));
        assert_eq!((line.file, line.line, line.generation, line.old), (&b"a.rb"[..], 7, Some(3), true));
        assert_eq!(references, [0x78, 0x7f00_0000_00a0]);
    }

    #[test]
    fn a_cut_record_gives_no_cut_value() {
        for length in 0..RECORD.len() {
            let (outcome, line, references) = read(&RECORD[..length]);
            assert_ne!(outcome, Outcome::Whole);
            assert!([0, 0x7f00_0000_0028].contains(&line.address) && [0, 140].contains(&line.memsize));
            assert!([&b""[..], b"STRING"].contains(&line.ty) && [0x78, 0x7f00_0000_00a0].starts_with(&references));
        }
    }

    #[test]
    fn stale_bytes_are_no_part_of_a_method() {
        let text = b"{\"type\":\"HASH\", \"method\":\"\\u00ff\0\",\"a\"\\u00ff\0}\n{\"a_m\", \"memsize\":9}";
        let (outcome, line, _) = read(text);
        assert_eq!((outcome, method_name(line.method), line.memsize), (Outcome::Whole, "\u{fffd}\u{fffd}_m".into(), 9));
        assert!(!is_boundary(text, memchr(b'\n', text).unwrap()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn names_survive_unescaped(file in r#"[ab"\\,{}\n :]{0,12}"#, method in r#"[ab"\\{} ]{0,8}"#) {
            let text = format!(r#"{{"address":"0x28", "type":"HASH", "file":"{file}", "line":2, "method":"{method}", "memsize":9}}"#);
            let (outcome, line, _) = read(text.as_bytes());
            prop_assert_eq!((outcome, line.file, line.method, line.memsize), (Outcome::Whole, file.as_bytes(), method.as_bytes(), 9));
        }

        #[test]
        fn no_damage_panics(changes in prop::collection::vec((0..RECORD.len(), any::<u8>()), 1..6)) {
            let mut text = RECORD.to_vec();
            changes.into_iter().for_each(|(at, byte)| text[at] = byte);
            read(&text);
        }
    }
}
