//! Sorts objects into groups that mean the same in every graph of a reel: those of one class and site that one
//! kind of holder has. A holder is known by its own class and site, or else by the names that lead to it.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::counts::Counts;
use super::strata::Stratum;
use crate::analysis::holders::{Graph, NO_NODE, Node, Owners, PathRole, ROOT};
use crate::reel::wire::graph::Via;
use crate::reel::wire::kinds::Type;
use crate::replay::{ClassId, SiteId};

/// A holder without a site is known by at most this many steps. It keeps the groups of a long chain few.
const MOST_STEPS: u8 = 8;

pub type GroupId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub class: ClassId,
    pub site: Option<SiteId>,
    pub slot_size: u32,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub stratum: Stratum,
    /// All that the Arrays or Hashes of one site hold; for other holders, all of the same class.
    pub family: GroupId,
    /// The group of the first holder that it was seen with.
    pub holder: GroupId,
    pub ty: Type,
    /// Its members are the hidden storage of their holders, and hold in their name.
    pub is_part: bool,
    /// What its members are known by as holders.
    signature: u64,
    /// The last signature that was made of all the steps before it, and their number.
    anchor: (u64, u8),
}

/// A group in one graph.
#[derive(Default)]
pub struct Tally {
    pub members: Counts,
    /// Their own, with the room that they have reserved; and those of the largest.
    pub bytes: u64,
    pub largest: u64,
    /// How many objects from after start-up they own.
    pub children: u64,
}

#[derive(Default)]
pub struct Groups {
    /// Families are groups too, each its own family.
    pub all: Vec<Group>,
    pub shapes: IndexSet<Shape, FxBuildHasher>,
    ids: FxHashMap<(u64, u64), GroupId>,
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Groups {
    /// Each node's group. `stratum` has a site only if every object has one.
    pub fn sort(&mut self, graph: &Graph, owners: &Owners, stratum: impl Fn(Node) -> Stratum) -> Vec<GroupId> {
        let names: Vec<u64> = graph.names.iter().map(|name| hash(&name.text)).collect();
        let blank = Group {
            stratum: stratum(ROOT),
            family: 0,
            holder: 0,
            ty: Type::NONE,
            is_part: false,
            signature: 0,
            anchor: (0, 0),
        };
        let (root, mut last) = (self.add((0, 0), blank), ((0, 0), NO_NODE));
        owners.inherit(root, |node, above| {
            let (holder, stratum) = (self.all[above as usize], stratum(node));
            // Only the last graph names a block's variables.
            let name = Some(owners.name(node))
                .filter(|&name| graph.names[name as usize].via != Via::Local || owners.owner(node) == ROOT);
            let title = graph.is_module(node).then(|| graph.titles.get(&node)).flatten();
            let own = match stratum.1 {
                Some(_) => hash(stratum),
                None => hash((stratum.0, names[*title.or(name.as_ref()).unwrap_or(&0) as usize])),
            };
            let key = (holder.signature, own);
            if last.0 != key || last.1 == NO_NODE {
                let is_part = matches!(owners.role(graph, node), PathRole::Storage | PathRole::Locals);
                let known = self.ids.get(&key).copied();
                last =
                    (key, known.unwrap_or_else(|| self.add_below(above, own, stratum, graph.kind(node).ty, is_part)));
            }
            last.1
        })
    }

    fn add_below(&mut self, above: GroupId, own: u64, stratum: Stratum, ty: Type, is_part: bool) -> GroupId {
        let holder = self.all[above as usize];
        let is_container = |ty| matches!(ty, Type::ARRAY | Type::HASH);
        let is_link = stratum.0 == holder.stratum.0 && !is_container(ty) && !matches!(ty, Type::CLASS | Type::MODULE);
        let (anchor, steps) = holder.anchor;
        let (signature, anchor) = match stratum.1 {
            _ if is_part => (holder.signature, holder.anchor),
            Some(_) => (own, (own, 0)),
            None if is_link => (holder.signature, holder.anchor),
            None if steps < MOST_STEPS => (hash((anchor, own)), (hash((anchor, own)), steps + 1)),
            None => (hash((anchor, own)), holder.anchor),
        };
        let mut group =
            Group { stratum, family: self.all.len() as GroupId, holder: above, ty, is_part, signature, anchor };
        let kin = Some(stratum.0).filter(|_| !is_container(holder.ty) || holder.stratum.1.is_none());
        group.family = self.add((holder.signature, hash(("family", kin))), group);
        self.add((holder.signature, own), group)
    }

    fn add(&mut self, key: (u64, u64), group: Group) -> GroupId {
        *self.ids.entry(key).or_insert_with(|| (self.all.push(group), self.all.len() as GroupId - 1).1)
    }
}
