//! Writes a dump's references as the reel's graph.

use std::collections::hash_map::Entry;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::PlacedDump;
use super::classes::{Classes, Kind};
use super::dump::Transition;
use super::table::Table;
use crate::reel::ReelWriter;
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::graph::{GraphWriter, Scope, Via};
use crate::reel::wire::sites::Frame;

/// Objects with more shapes above theirs get no names for their references.
const MAX_SHAPE_DEPTH: usize = 1000;

/// The most dumps whose graphs a reel keeps.
const MOST_GRAPHS: u64 = 6;
/// With fewer dumps no leak is looked for, so only the last has a graph.
const LEAST_DUMPS_TO_COMPARE: u64 = 3;

/// Whether dump `number`, which is not the last of `dumps`, gets a graph, after `written` others did.
pub fn is_due(number: u64, dumps: u64, written: u64) -> bool {
    let steps = MOST_GRAPHS - 1;
    dumps >= LEAST_DUMPS_TO_COMPARE && written < steps && number > (written * (dumps - 1) + steps / 2) / steps
}

/// `kinds` and `sites` are those that `placed` uses the ids of.
pub fn write<W: Write>(
    writer: &mut ReelWriter<W>,
    placed: &PlacedDump,
    kinds: &Table<Kind>,
    sites: &Table<Frame>,
    number: u64,
) -> io::Result<()> {
    let dump = &placed.dump;
    let mut chunk = |payload: &[u8]| writer.chunk(Tag::GRAPH, payload);
    let whole = !dump.is_partial() && !dump.contents.roots.is_empty();
    let mut graph = GraphWriter::begin(Scope { cycle: number, scale: placed.scale, whole }, &mut chunk);
    for kind in kinds {
        graph.kind(&kind.record(0))?;
    }
    for (group, targets) in &dump.contents.roots {
        let name = graph.name(Via::Root, group)?;
        targets.iter().try_for_each(|&target| graph.root(name, target))?;
    }

    let shapes: FxHashMap<u32, &Transition> = dump.contents.shapes.iter().map(|(id, shape)| (*id, shape)).collect();
    let mut ids = FxHashMap::default();
    let mut variables = Vec::new();
    for form in &dump.forms {
        let mut names = Vec::new();
        let lineage =
            std::iter::successors(form.shape.and_then(|id| shapes.get(&id)), |shape| shapes.get(&shape.parent?));
        for variable in lineage.take(MAX_SHAPE_DEPTH).filter_map(|shape| shape.variable.as_ref()) {
            if !ids.contains_key(variable) {
                ids.insert(variable, graph.name(Via::Variable, variable)?);
            }
            names.push(ids[variable]);
        }
        names.reverse();
        variables.push(names);
    }

    let (procs, mut blocks) = (kinds.iter().position(|kind| kind.name == b"Proc"), FxHashMap::default());
    for (_, slot) in dump.objects() {
        let (details, names) = (dump.details(slot), &variables[slot.form as usize]);
        // A dump leaves out values such as nil and small integers, so the names line up with the
        // references only if every variable has one. The last reference is the class.
        let lines_up = !names.is_empty() && names.len() + 1 == details.targets.count();
        graph.object(placed.kind(slot), details.size, if lines_up { names } else { &[] }, details.targets)?;
        // A Proc is allocated at the line of its block.
        if let Some(site) = sites.get_index(slot.site as usize).filter(|_| procs == Some(placed.kind(slot) as usize)) {
            let name = match blocks.entry(slot.site) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    *new.insert(graph.name(Via::Block, format!("{}:{}", site.file, site.line).as_bytes())?)
                }
            };
            graph.title(slot.address, name)?;
        }
    }
    for (address, name) in Classes::of(dump).named() {
        let name = graph.name(Via::Module, name)?;
        graph.title(address, name)?;
    }
    graph.end()
}

#[cfg(test)]
mod tests {
    use super::is_due;

    #[test]
    fn graphs_are_spread_evenly() {
        let chosen = |dumps| {
            let mut chosen = Vec::new();
            for number in 1..dumps {
                chosen.extend(is_due(number, dumps, chosen.len() as u64).then_some(number));
            }
            chosen
        };
        assert!(chosen(2).is_empty());
        assert_eq!((chosen(3), chosen(6)), (vec![1, 2], vec![1, 2, 3, 4, 5]));
        assert_eq!((chosen(7), chosen(101)), (vec![1, 2, 3, 5, 6], vec![1, 21, 41, 61, 81]));
    }
}
