//! A tree of bytes, cut down to what the file has room for. The holders and the flame graph are both one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::reel::text::printable;

/// What sets a node apart from the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Mark {
    #[default]
    Plain,
    Application,
    /// The end of a stack: a class, or malloc's blocks.
    Made,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Node {
    /// It comes before this node. The first node is the root.
    pub parent: usize,
    /// Without those of its children.
    pub bytes: u64,
    pub objects: u64,
    pub mark: Mark,
}

pub struct Tree {
    /// For the list of trees, and a few sentences on what it shows.
    pub name: String,
    pub about: String,
    pub nodes: Vec<Node>,
    /// A node, and the sentence of the verdict whose cause it is.
    pub causes: Vec<(usize, usize)>,
}

impl Tree {
    /// With the causes and the `most` largest nodes. A node's bytes include those of the children that are left out.
    pub fn to_json(&self, most: usize, label: impl Fn(usize) -> String) -> Value {
        let nodes = &self.nodes;
        let mut totals: Vec<u64> = nodes.iter().map(|node| node.bytes).collect();
        let mut children = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent] = totals[node.parent].saturating_add(totals[index]);
            children[node.parent].push(index);
        }
        let kept = self.largest(&totals, &children, most);

        let (mut rows, mut words, mut places) = (Vec::new(), IndexSet::new(), vec![0; nodes.len()]);
        let mut pending = vec![0];
        while let Some(index) = pending.pop() {
            let Node { parent, bytes, objects, mark } = nodes[index];
            places[index] = rows.len();
            let word = words.insert_full(printable(&label(index)).into_owned()).0;
            rows.push(json!([rows.len() - places[parent], word, mark as u8, totals[index], bytes, objects]));
            children[index].retain(|&child| kept[child]);
            children[index].sort_by_key(|&child| (totals[child], Reverse(child)));
            pending.extend(&children[index]);
        }
        let causes = self.causes.iter().map(|&(node, sentence)| json!({ "node": places[node], "sentence": sentence }));
        json!({
            "name": self.name,
            "about": self.about,
            "words": Vec::from_iter(words),
            "nodes": rows,
            "causes": causes.collect::<Vec<_>>(),
        })
    }

    /// For each node, whether it is kept. Those above a kept node are too.
    fn largest(&self, totals: &[u64], children: &[Vec<usize>], most: usize) -> Vec<bool> {
        let mut kept = vec![false; totals.len()];
        let mut keep = |start: usize, most: usize| {
            let mut open = BinaryHeap::from([(totals[start], Reverse(start))]);
            for _ in 0..most {
                let Some((_, Reverse(index))) = open.pop() else { break };
                kept[index] = true;
                open.extend(children[index].iter().map(|&child| (totals[child], Reverse(child))));
            }
        };
        keep(0, most);
        self.causes.iter().for_each(|&(node, _)| keep(node, NODES_OF_A_CAUSE));
        for &(node, _) in &self.causes {
            let above = std::iter::successors(Some(node), |&node| (node > 0).then(|| self.nodes[node].parent));
            above.for_each(|node| kept[node] = true);
        }
        kept
    }
}

/// A cause keeps this many nodes from its own down, however small it is.
const NODES_OF_A_CAUSE: usize = 12;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_cut_still_counts_and_a_small_cause_stays() {
        let nodes = [(0, 0), (0, 5), (0, 100), (2, 30), (1, 2), (0, 20)];
        let nodes = nodes.map(|(parent, bytes)| Node { parent, bytes, ..Node::default() }).into();
        let tree = Tree { name: String::new(), about: String::new(), nodes, causes: vec![(4, 7)] };
        let cut = tree.to_json(2, |node| node.to_string());
        assert_eq!(cut["words"], json!(["0", "2", "1", "4"]));
        let rows = [[0, 0, 0, 157, 0, 0], [1, 1, 0, 130, 100, 0], [2, 2, 0, 7, 5, 0], [1, 3, 0, 2, 2, 0]];
        assert_eq!((&cut["nodes"], &cut["causes"]), (&json!(rows), &json!([{ "node": 3, "sentence": 7 }])));
    }
}
