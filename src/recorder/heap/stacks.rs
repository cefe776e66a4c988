//! The stack table: numbers the stacks that allocate, and names their frames and the methods that are called.
//!
//! It holds frames by address; `heap::tables` has the rule that makes that sound.

use std::sync::Arc;

use super::line::Line;
use super::name::Name;
use crate::os::collections::Table;
use crate::vm::access::Still;
use crate::vm::frames::{Frame, Origin, Place, Stack, StackKey, WholeStack};
use crate::vm::object::Object;
use crate::vm::page_list::{Fate, Pages};

/// How many frames a site has at most, counting those of C functions, which are then left out.
pub const SITE_DEPTH: usize = 6;
/// The table is emptied when it has this many stacks, which bounds the recorder's memory.
pub const MOST_STACKS: usize = 100_000;

/// A stack's number. None is used twice, so a stack that was dropped comes back under a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackId(u64);

struct KnownStack {
    id: StackId,
    /// It has code from `eval`, whose path may be freed while its frames live on.
    has_foreign_path: bool,
}

struct KnownFrame {
    origin: Origin,
    /// It is found when it is first asked for.
    method: Option<Name>,
    /// Those that were asked for, by their number.
    lines: Vec<(u32, Arc<Line>)>,
    is_old: bool,
}

impl KnownFrame {
    #[inline]
    fn method(&mut self, frame: Frame) -> &Name {
        self.method.get_or_insert_with(|| Name::new(frame.method_name()))
    }

    #[inline]
    fn line(&mut self, frame: Frame, number: u32) -> &Arc<Line> {
        let at = self.lines.binary_search_by_key(&number, |known| known.0).unwrap_or_else(|at| {
            let line = Line::new(frame.file(), number, self.method(frame).text());
            self.lines.insert(at, (number, line));
            at
        });
        &self.lines[at].1
    }
}

pub struct CalledMethod {
    pub name: Name,
    /// The number of the filter that has last judged the name, and whether it let it pass. Keeping that here
    /// saves a second look-up at each call.
    pub verdict: Option<(u64, bool)>,
}

/// Who makes an object.
pub enum Maker<'a> {
    Method(&'a Name),
    Heapreel,
    /// No Ruby code of the program's is running.
    Nobody,
}

#[derive(Default)]
pub struct StackTable {
    stacks: Table<StackKey<SITE_DEPTH>, KnownStack>,
    frames: Table<u64, KnownFrame>,
    /// By the addresses of the owner and of the String of the name.
    methods: Table<(u64, u64), CalledMethod>,
    next_id: u64,
    generation: u64,
}

impl StackTable {
    /// It rises whenever stacks are dropped. Until then a stack's fingerprint stands for its id.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn identify(&mut self, stack: &Stack<SITE_DEPTH>) -> StackId {
        if let Some(known) = self.stacks.get(stack.key()) {
            return known.id;
        }
        if self.stacks.len() >= MOST_STACKS {
            self.clear();
        }
        stack.frames().for_each(|frame| _ = self.learn(frame));
        self.next_id += 1;
        let id = StackId(self.next_id);
        self.stacks.insert(*stack.key(), KnownStack { id, has_foreign_path: stack.has_foreign_path() });
        id
    }

    #[inline]
    fn learn(&mut self, frame: Frame) -> &mut KnownFrame {
        let new = || KnownFrame { origin: frame.origin(), method: None, lines: Vec::new(), is_old: false };
        self.frames.entry(frame.address()).or_insert_with(new)
    }

    /// A Ruby frame's method, such as `Shop#price` or `<main>`.
    #[inline]
    pub fn method_of(&mut self, frame: Frame) -> &Name {
        self.learn(frame).method(frame)
    }

    /// A frame of a short stack, as text.
    pub fn line_of(&mut self, place: Place) -> Arc<Line> {
        if place.file == place.frame.file() {
            self.learn(place.frame).line(place.frame, place.line).clone()
        } else {
            Line::new(place.file, place.line, self.method_of(place.frame).text())
        }
    }

    /// The frames of the program's code, innermost first, as text. The stack must have been read in this epoch
    /// and since the last marking ended; what is running now does not matter.
    pub fn lines_of(&mut self, still: Still, stack: &WholeStack) -> Vec<Arc<Line>> {
        let mut lines = Vec::with_capacity(stack.depth());
        self.each_line(still, stack, |line| lines.push(line.clone()));
        lines
    }

    /// As [`StackTable::lines_of`], without the cost of counting references.
    #[inline]
    pub fn each_line(&mut self, still: Still, stack: &WholeStack, mut visit: impl FnMut(&Arc<Line>)) {
        for (frame, number, evaluated) in stack.frames(still) {
            let known = self.learn(frame);
            match evaluated {
                None if known.origin == Origin::Program => visit(known.line(frame, number)),
                Some(file) if still.origin_of(file) == Origin::Program => {
                    visit(&Line::new(file, number, known.method(frame).text()));
                }
                _ => {}
            }
        }
    }

    /// The innermost running method that is written in Ruby, outside Ruby's internals.
    #[inline]
    pub fn maker(&mut self, still: Still) -> Maker<'_> {
        match self.first_ruby_frame::<3>(still).or_else(|| self.first_ruby_frame::<128>(still)) {
            Some((frame, Origin::Program)) => Maker::Method(self.method_of(frame)),
            Some(_) => Maker::Heapreel,
            None => Maker::Nobody,
        }
    }

    fn first_ruby_frame<'a, const N: usize>(&mut self, still: Still<'a>) -> Option<(Frame<'a>, Origin)> {
        let stack = Stack::<N>::without_lines(still);
        stack.frames().map(|frame| (frame, self.learn(frame).origin)).find(|&(_, origin)| origin != Origin::Ruby)
    }

    /// A method that is being called, by its owner and the String of its name.
    #[inline]
    pub fn called_method(&mut self, owner: Object, label: Object) -> &mut CalledMethod {
        let name = || Name::new(owner.method_name(label.name_bytes().unwrap_or_default()));
        let entry = self.methods.entry((owner.address(), label.address()));
        entry.or_insert_with(|| CalledMethod { name: name(), verdict: None })
    }

    pub(super) fn clear(&mut self) {
        self.stacks.clear();
        self.frames.clear();
        self.methods.clear();
        self.generation += 1;
    }

    pub(super) fn drop_dead(&mut self, pages: Pages, old_can_die: bool) {
        let (frames, stacks) = (self.frames.len(), self.stacks.len());
        self.frames.retain(|&address, known| {
            if known.is_old && !old_can_die {
                return true;
            }
            // The method's class may have got a name meanwhile.
            known.method = None;
            known.lines.clear();
            let fate = pages.fate(address);
            known.is_old = fate == Fate::Old;
            fate != Fate::Dead
        });
        let all_alive = self.frames.len() == frames;
        self.stacks.retain(|stack, known| {
            !known.has_foreign_path && (all_alive || stack.frames().all(|frame| self.frames.contains_key(&frame)))
        });
        self.methods.clear();
        self.generation += u64::from(self.stacks.len() != stacks);
    }
}
