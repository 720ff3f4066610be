//! A table's trees, laid out for lookup.

use std::collections::{BTreeMap, BTreeSet};

use super::{Decision, Leaf, Names, Region, Tree, UNSWEPT, UNTUNED};
use crate::tree::{Node, Test};
use crate::{Bytes, Cell, Choice, Collective, Nodes, Procs};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Index {
    trees: BTreeMap<Collective, Flat>,
    default: Choice,
}

#[derive(Clone, Debug, PartialEq)]
struct Flat {
    swept: Region,
    layouts: Vec<(Procs, Nodes)>,
    /// In preorder, so that a test's `yes` branch follows it.
    slots: Vec<Slot>,
    leaves: Vec<Leaf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slot {
    Test { test: Test, no: usize },
    Leaf(usize),
}

impl Index {
    pub fn new(trees: &BTreeMap<Collective, Tree>, mut names: Names) -> Self {
        let flat = |(collective, tree): (&Collective, &Tree)| {
            let names = names.remove(collective).unwrap_or_default();
            let mut slots = Vec::new();
            flatten(&tree.root, &mut slots, &mut 0);
            let flat = Flat {
                swept: tree.region(),
                layouts: tree.swept.iter().flat_map(|s| s.layouts.clone()).collect(),
                slots,
                leaves: named_leaves(collective, tree, &names),
            };
            (collective.clone(), flat)
        };
        Self {
            trees: trees.iter().map(flat).collect(),
            default: Choice::default(),
        }
    }

    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        let choice = &self.default;
        let Some(flat) = self.trees.get(collective) else {
            return Decision {
                choice,
                rule: UNTUNED,
            };
        };
        if !flat.swept.procs.contains(&cell.procs) || !flat.swept.bytes.contains(&cell.bytes) {
            return Decision {
                choice,
                rule: UNSWEPT,
            };
        }
        let nodes = cell
            .nodes
            .unwrap_or_else(|| densest(&flat.layouts, cell.procs));
        let mut at = 0;
        loop {
            match flat.slots[at] {
                Slot::Test { test, .. } if test.holds(cell.procs, nodes, cell.bytes) => at += 1,
                Slot::Test { no, .. } => at = no,
                Slot::Leaf(leaf) => {
                    let Leaf { rule, choice, .. } = &flat.leaves[leaf];
                    return Decision { choice, rule };
                }
            }
        }
    }

    pub fn leaves(&self, collective: &Collective) -> &[Leaf] {
        self.trees.get(collective).map_or(&[], |flat| &flat.leaves)
    }

    /// The sizes at which the deciding rule can change, from 0.
    pub fn size_cuts(&self, collective: &Collective) -> BTreeSet<Bytes> {
        let ends = self.leaves(collective).iter().flat_map(|leaf| {
            let sizes = &leaf.region.bytes;
            [Some(sizes.start().0), sizes.end().0.checked_add(1)]
        });
        ends.flatten().chain([0]).map(Bytes).collect()
    }
}

fn densest(layouts: &[(Procs, Nodes)], procs: Procs) -> Nodes {
    if let Some(&(_, nodes)) = layouts.iter().find(|layout| layout.0 == procs) {
        return nodes;
    }
    let per_node = layouts.iter().map(|(p, n)| p.0.div_ceil(n.0.max(1))).max();
    let fewest = layouts.iter().map(|(_, nodes)| nodes.0).min().unwrap_or(1);
    let filled = per_node.map_or(1, |per_node| procs.0.div_ceil(per_node.max(1)));
    Nodes(filled.max(fewest).min(procs.0))
}

fn flatten(node: &Node, slots: &mut Vec<Slot>, leaves: &mut usize) {
    let at = slots.len();
    slots.push(Slot::Leaf(*leaves));
    match node {
        Node::Leaf(_) => *leaves += 1,
        Node::Split { test, yes, no } => {
            flatten(yes, slots, leaves);
            slots[at] = Slot::Test {
                test: *test,
                no: slots.len(),
            };
            flatten(no, slots, leaves);
        }
    }
}

/// Leaves without a name are numbered on from the highest number in use.
fn named_leaves(collective: &Collective, tree: &Tree, names: &[Option<String>]) -> Vec<Leaf> {
    let prefix = format!("{collective}.");
    let number = |name: &String| name.strip_prefix(&prefix)?.parse::<u32>().ok();
    let mut last = names
        .iter()
        .flatten()
        .filter_map(number)
        .max()
        .map_or(0, u64::from);
    let leaf = |(at, (choice, region)): (usize, (&Choice, Region))| {
        let rule = names.get(at).cloned().flatten().unwrap_or_else(|| {
            last += 1;
            format!("{prefix}{last}")
        });
        Leaf {
            rule,
            choice: choice.clone(),
            region,
        }
    };
    tree.regions().into_iter().enumerate().map(leaf).collect()
}
