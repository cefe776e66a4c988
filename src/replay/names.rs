//! The classes and allocation sites of a reel, under dense ids.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::reel::wire::kinds::{KindRecord, Role, Type};
use crate::reel::wire::sites::Frame;

/// Numbers values in order of first appearance.
type Distinct<T> = IndexSet<T, FxBuildHasher>;

/// An index into [`Kinds::kinds`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindId(pub u32);

impl KindId {
    pub const FREE: KindId = KindId(0);
    /// A slot whose dead object awaits its finalizer.
    pub const ZOMBIE: KindId = KindId(1);
}

/// An index into [`Kinds::classes`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(pub u32);

/// An index into [`Sites::stacks`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

/// An index into [`Sites::frames`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub ty: Type,
    pub class: ClassId,
}

/// Classes of one name are one class here, as after code is reloaded, and so are all anonymous ones.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Class {
    /// As the program spelled it: escape it before it is shown.
    pub name: String,
    pub role: Role,
}

/// Every type and class in a reel, each class under the last name it had.
#[derive(Debug, Default)]
pub struct Kinds {
    /// Begins with [`KindId::FREE`] and [`KindId::ZOMBIE`], which no object has.
    pub kinds: Vec<Kind>,
    pub classes: Vec<Class>,
    ids: IdMap,
}

impl Kinds {
    pub(super) fn new(records: BTreeMap<u32, KindRecord>) -> Kinds {
        let (mut kinds, mut classes, mut ids) = (Distinct::default(), Distinct::default(), IdMap::default());
        let slots =
            [Type::NONE, Type::ZOMBIE].map(|ty| KindRecord { id: 0, ty, role: Role::Internal, name: Vec::new() });
        let mut add = |record: &KindRecord| {
            let class = ClassId(classes.insert_full(Class { name: record.class_name(), role: record.role }).0 as u32);
            kinds.insert_full(Kind { ty: record.ty, class }).0 as u32
        };
        for record in &slots {
            add(record);
        }
        for record in records.values().filter(|record| slots.iter().all(|slot| slot.ty != record.ty)) {
            ids.insert(record.id, add(record));
        }
        Kinds { kinds: kinds.into_iter().collect(), classes: classes.into_iter().collect(), ids }
    }

    #[inline]
    pub fn kind(&self, id: KindId) -> Kind {
        self.kinds[id.0 as usize]
    }

    pub fn class(&self, id: ClassId) -> &Class {
        &self.classes[id.0 as usize]
    }

    /// The kind that the file calls `id`.
    #[inline]
    pub fn resolve(&self, id: u32) -> Option<KindId> {
        self.ids.get(id).map(KindId)
    }
}

/// Every stack that allocated an object. Equal stacks, and equal frames, have one id.
#[derive(Debug, Default)]
pub struct Sites {
    pub frames: Vec<Frame>,
    /// Innermost frame first; never empty.
    pub stacks: Vec<Vec<FrameId>>,
    ids: IdMap,
}

impl Sites {
    pub(super) fn new(frame_records: BTreeMap<u32, Frame>, stack_records: BTreeMap<u32, Vec<u32>>) -> Sites {
        let (mut frames, mut stacks, mut ids) = (Distinct::default(), Distinct::default(), IdMap::default());
        let frame_ids: FxHashMap<u32, FrameId> =
            frame_records.into_iter().map(|(id, frame)| (id, FrameId(frames.insert_full(frame).0 as u32))).collect();
        for (id, stack) in stack_records {
            let stack: Vec<FrameId> = stack.iter().map_while(|frame| frame_ids.get(frame).copied()).collect();
            if !stack.is_empty() {
                ids.insert(id, stacks.insert_full(stack).0 as u32);
            }
        }
        Sites { frames: frames.into_iter().collect(), stacks: stacks.into_iter().collect(), ids }
    }

    /// The line that an allocation is attributed to.
    #[inline]
    pub fn top(&self, site: SiteId) -> FrameId {
        self.stacks[site.0 as usize][0]
    }

    pub fn stack(&self, site: SiteId) -> &[FrameId] {
        &self.stacks[site.0 as usize]
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    pub(super) fn resolve(&self, id: u32) -> Option<SiteId> {
        self.ids.get(id).map(SiteId)
    }
}

/// From the file's ids to dense ones. It is asked once for each allocation, so the usual small ids index
/// an array and are not hashed. A damaged file may hold any id, so large ones go in a map.
#[derive(Debug, Default)]
struct IdMap {
    small: Vec<u32>,
    large: FxHashMap<u32, u32>,
}

impl IdMap {
    const SMALL: u32 = 1 << 18;
    const NONE: u32 = u32::MAX;

    fn insert(&mut self, id: u32, dense: u32) {
        if id < Self::SMALL {
            self.small.resize(self.small.len().max(id as usize + 1), Self::NONE);
            self.small[id as usize] = dense;
        } else {
            self.large.insert(id, dense);
        }
    }

    #[inline]
    fn get(&self, id: u32) -> Option<u32> {
        match self.small.get(id as usize) {
            Some(&dense) => (dense != Self::NONE).then_some(dense),
            None => self.large.get(&id).copied(),
        }
    }
}
