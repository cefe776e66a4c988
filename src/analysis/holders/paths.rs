//! The paths from the roots, as a tree in which objects that are held the same way share a path.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Name, Node, STACK_ROOT, UNKNOWN_ROOT};
use crate::reel::wire::graph::{UNNAMED, Via};
use crate::reel::wire::kinds::Type;

pub type PathId = u32;

/// The name of a step to a block's variable whose name is not known.
pub const CAPTURED: u32 = u32::MAX;
/// Stands for any number of further steps like those after it.
pub const REPEATS: &str = "…";
/// A path this long is folded even if nothing in it repeats.
const MAX_STEPS: usize = 64;
/// Arrays in arrays, the class of a class and the like count as a recursion only beyond some depth.
const NESTING: [Type; 4] = [Type::ARRAY, Type::HASH, Type::CLASS, Type::STRING];
const MAX_NESTING: usize = 3;

/// What a path calls an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    /// The first of the graph's kinds with its class's name.
    Class(u32),
    Title(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    before: PathId,
    name: u32,
    label: Label,
}

pub struct Paths {
    /// The last step of each path.
    steps: Vec<Step>,
    /// For each path, whether longer ones were folded into it.
    repeats: Vec<bool>,
    /// Not an index into `steps`, as an `IndexSet` would be: a step that repeats maps to an earlier path.
    known: FxHashMap<Step, PathId>,
    /// By kind.
    classes: Vec<u32>,
}

impl Paths {
    pub const EMPTY: PathId = 0;

    pub fn new(graph: &Graph) -> Paths {
        let mut first = FxHashMap::default();
        let classes = graph.kinds.iter().zip(0..).map(|(kind, id)| *first.entry(&kind.class).or_insert(id)).collect();
        let empty = Step { before: Self::EMPTY, name: UNNAMED, label: Label::Class(0) };
        Paths { steps: vec![empty], repeats: vec![false], known: FxHashMap::default(), classes }
    }

    /// The path that goes on from `before`, by `name`, to the object `to`. A step that the path has taken
    /// already leads back to there, so a list or a tree of any size has only a few paths.
    #[inline]
    pub fn extend(&mut self, graph: &Graph, before: PathId, name: u32, to: Node) -> PathId {
        let may_have_title = matches!(graph.kind(to).ty, Type::CLASS | Type::MODULE | Type::DATA);
        let label = match may_have_title.then(|| graph.titles.get(&to)).flatten() {
            Some(&title) => Label::Title(title),
            None => Label::Class(self.classes[graph.node_kinds[to as usize] as usize]),
        };
        let step = Step { before, name, label };
        if let Some(&path) = self.known.get(&step) {
            return path;
        }
        let is_nested = name == UNNAMED && NESTING.contains(&graph.kind(to).ty);
        let alike =
            || self.lineage(before).filter(|&path| (self.step(path).name, self.step(path).label) == (name, label));
        let earlier = alike().next().filter(|_| !is_nested || alike().count() >= MAX_NESTING);
        let path = match earlier {
            Some(earlier) => {
                self.repeats[earlier as usize] = true;
                earlier
            }
            None if self.lineage(before).count() < MAX_STEPS => {
                self.steps.push(step);
                self.repeats.push(false);
                self.steps.len() as PathId - 1
            }
            None => {
                let path = self.extend(graph, self.step(before).before, name, to);
                self.repeats[path as usize] = true;
                path
            }
        };
        self.known.insert(step, path);
        path
    }

    /// The path one step shorter.
    pub fn before(&self, path: PathId) -> PathId {
        self.step(path).before
    }

    /// The path to the start of the list or tree that `path` ends in; else `path` itself.
    pub fn head(&self, path: PathId) -> PathId {
        let (label, mut head, mut has_repeated) = (self.step(path).label, path, false);
        for earlier in self.lineage(path) {
            if has_repeated && self.step(earlier).label == label {
                head = earlier;
            }
            has_repeated |= self.repeats[earlier as usize];
        }
        head
    }

    /// Root first.
    pub fn words(&self, graph: &Graph, path: PathId) -> Vec<String> {
        let mut lineage: Vec<PathId> = self.lineage(path).collect();
        lineage.reverse();
        let (mut words, mut module) = (Vec::new(), None);
        for path in lineage {
            let Step { before, name, label } = self.step(path);
            if self.repeats[path as usize] {
                words.push(REPEATS.into());
                module = None;
            }
            match (name, graph.names.get(name as usize), module) {
                (UNNAMED, ..) => {}
                (_, None, _) => words.push("captured variable".into()),
                (_, Some(Name { via: Via::Constant, text }), Some(module)) => {
                    words.pop();
                    words.push(if module == "Object" { text.clone() } else { format!("{module}::{text}") });
                }
                (_, Some(name), _) => words.push(spell(name, before == Self::EMPTY)),
            }
            module = None;
            words.push(match label {
                Label::Class(kind) => graph.kinds[kind as usize].class.clone(),
                Label::Title(title) => {
                    let title = &graph.names[title as usize];
                    module = (title.via == Via::Module).then_some(title.text.as_str());
                    spell(title, words.is_empty())
                }
            });
        }
        words
    }

    fn step(&self, path: PathId) -> Step {
        self.steps[path as usize]
    }

    /// `path` and the shorter ones that it starts with, longest first.
    fn lineage(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |&path| Some(self.before(path))).take_while(|&path| path != Self::EMPTY)
    }
}

fn spell(Name { via, text }: &Name, is_first: bool) -> String {
    match via {
        Via::Root => match text.as_str() {
            "vm" => "the VM".into(),
            "global_tbl" => "a global variable".into(),
            "global_list" => "a C variable".into(),
            STACK_ROOT => "the running thread's stack".into(),
            "end_proc" => "an at_exit block".into(),
            "finalizers" => "a finalizer".into(),
            UNKNOWN_ROOT => "(holder not in the dump)".into(),
            other => format!("the VM's {other}"),
        },
        Via::Constant | Via::Global | Via::Variable => text.clone(),
        Via::Member => format!(".{text}"),
        Via::Local if is_first => format!("top-level variable {text}"),
        Via::Local => format!("local variable {text}"),
        Via::ThreadLocal => format!("thread-local :{text}"),
        Via::ThreadVariable => format!("thread variable :{text}"),
        Via::Module if is_first => text.clone(),
        // Further on, a bare name would read as an instance.
        Via::Module => format!("{text} itself"),
        Via::Block => format!("block at {text}"),
        Via::Thread if text.is_empty() => "Thread".into(),
        Via::Thread => format!("{text} Thread"),
    }
}
