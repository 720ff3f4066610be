//! A table's trees, laid out for lookup.
//!
//! A tree's thresholds cut each axis into a few classes, and a grid over those classes holds the
//! deciding leaf. A lookup then takes the same few steps at any depth, and has no branch that
//! depends on the call.

use std::collections::{BTreeMap, BTreeSet};

use super::{Decision, Leaf, Names, Region, Tree, UNSWEPT, UNTUNED};
use crate::tree::{Node, Test};
use crate::{Bytes, Cell, Choice, Collective, Nodes, Procs};

/// A tree that needs a larger grid is walked instead.
const MAX_CELLS: usize = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Index {
    swept: [Option<Box<Flat>>; Collective::SWEPT.len()],
    others: BTreeMap<Collective, Flat>,
    default: Choice,
}

#[derive(Clone, Debug, PartialEq)]
struct Flat {
    /// The tree's leaves, and last the one for calls that were not swept.
    leaves: Vec<Leaf>,
    /// The tests in preorder, each with the place of its `no` branch.
    slots: Vec<Slot>,
    /// Where each axis's classes start.
    bytes: Vec<Bytes>,
    procs: Vec<u32>,
    nodes: Vec<u32>,
    ranks_per_node: Vec<u32>,
    /// A leaf for each combination of classes, with sizes changing fastest.
    grid: Vec<u32>,
    densest: Densest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slot {
    Test { test: Test, no: usize },
    Leaf(u32),
}

/// A call, by all that a tree can ask about it.
#[derive(Clone, Copy)]
struct Point {
    nodes: u32,
    ranks_per_node: u32,
    power_of_two: bool,
    procs: u32,
    bytes: Bytes,
}

impl Index {
    pub fn new(trees: &BTreeMap<Collective, Tree>, mut names: Names) -> Self {
        let mut index = Self::default();
        for (collective, tree) in trees {
            let names = names.remove(collective).unwrap_or_default();
            let flat = Flat::new(tree, named_leaves(collective, tree, &names));
            match collective.position() {
                Some(position) => index.swept[position] = Some(flat.into()),
                None => index.others.extend([(collective.clone(), flat)]),
            }
        }
        index
    }

    #[inline]
    fn of(&self, collective: &Collective) -> Option<&Flat> {
        match collective.position() {
            Some(position) => self.swept[position].as_deref(),
            None => self.others.get(collective),
        }
    }

    #[inline]
    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        let Some(flat) = self.of(collective) else {
            return Decision {
                choice: &self.default,
                rule: UNTUNED,
            };
        };
        let Leaf { rule, choice, .. } = &flat.leaves[flat.find(cell) as usize];
        Decision { choice, rule }
    }

    pub fn leaves(&self, collective: &Collective) -> &[Leaf] {
        self.of(collective)
            .map_or(&[], |flat| &flat.leaves[..flat.leaves.len() - 1])
    }

    pub fn size_cuts(&self, collective: &Collective) -> &[Bytes] {
        self.of(collective).map_or(&[Bytes(0)], |flat| &flat.bytes)
    }
}

impl Flat {
    fn new(tree: &Tree, mut leaves: Vec<Leaf>) -> Self {
        let swept = tree.region();
        let mut slots = Vec::new();
        flatten(&tree.root, &mut slots, &mut 0);
        let mut bytes = BTreeSet::from([Bytes(0), *swept.bytes.start()]);
        bytes.extend(swept.bytes.end().0.checked_add(1).map(Bytes));
        let mut procs = BTreeSet::from([0, swept.procs.start().0]);
        procs.extend(swept.procs.end().0.checked_add(1));
        let (mut nodes, mut ranks_per_node) = (BTreeSet::from([0]), BTreeSet::from([0]));
        for slot in &slots {
            let Slot::Test { test, .. } = *slot else {
                continue;
            };
            match test {
                Test::BytesBelow(limit) => bytes.insert(limit),
                Test::ProcsBelow(limit) => procs.insert(limit.0),
                Test::NodesBelow(limit) => nodes.insert(limit.0),
                Test::RanksPerNodeBelow(limit) => ranks_per_node.insert(limit),
                Test::ProcsPowerOfTwo => continue,
            };
        }
        leaves.push(Leaf {
            rule: UNSWEPT.into(),
            choice: Choice::default(),
            region: swept,
        });
        let mut flat = Self {
            leaves,
            slots,
            bytes: bytes.into_iter().collect(),
            procs: procs.into_iter().collect(),
            nodes: nodes.into_iter().collect(),
            ranks_per_node: ranks_per_node.into_iter().collect(),
            grid: Vec::new(),
            densest: Densest::new(tree.swept.as_ref().map_or(&[], |swept| &swept.layouts)),
        };
        flat.grid = flat.filled_grid().unwrap_or_default();
        flat
    }

    fn filled_grid(&self) -> Option<Vec<u32>> {
        let classes = [
            self.bytes.len(),
            self.procs.len(),
            2,
            self.ranks_per_node.len(),
            self.nodes.len(),
        ];
        let cells = classes
            .iter()
            .try_fold(1_usize, |cells, &count| cells.checked_mul(count))?;
        let leaf = |mut cell: usize| {
            let [bytes, procs, power, per_node, nodes] = classes.map(|count| {
                let class = cell % count;
                cell /= count;
                class
            });
            self.walk(Point {
                nodes: self.nodes[nodes],
                ranks_per_node: self.ranks_per_node[per_node],
                power_of_two: power == 1,
                procs: self.procs[procs],
                bytes: self.bytes[bytes],
            })
        };
        (cells <= MAX_CELLS).then(|| (0..cells).map(leaf).collect())
    }

    #[inline]
    fn find(&self, cell: Cell) -> u32 {
        fn class<T: Ord + Copy>(starts: &[T], value: T) -> usize {
            starts.partition_point(|&start| start <= value) - 1
        }
        let (procs, bytes) = (cell.procs.0, cell.bytes);
        let power_of_two = procs.is_power_of_two();
        let (mut nodes, mut ranks_per_node, mut layout) = (1, procs, 0);
        if self.nodes.len() > 1 || self.ranks_per_node.len() > 1 {
            nodes = cell
                .nodes
                .unwrap_or_else(|| self.densest.nodes(cell.procs))
                .0;
            ranks_per_node = procs.div_ceil(nodes.max(1));
            layout = class(&self.nodes, nodes) * self.ranks_per_node.len()
                + class(&self.ranks_per_node, ranks_per_node);
        }
        let row =
            (layout * 2 + usize::from(power_of_two)) * self.procs.len() + class(&self.procs, procs);
        match self
            .grid
            .get(row * self.bytes.len() + class(&self.bytes, bytes))
        {
            Some(&leaf) => leaf,
            None => self.walk(Point {
                nodes,
                ranks_per_node,
                power_of_two,
                procs,
                bytes,
            }),
        }
    }

    #[cold]
    fn walk(&self, point: Point) -> u32 {
        let unswept = self.leaves.len() - 1;
        let swept = &self.leaves[unswept].region;
        if !swept.procs.contains(&Procs(point.procs)) || !swept.bytes.contains(&point.bytes) {
            return unswept as u32;
        }
        let mut at = 0;
        loop {
            let (test, no) = match self.slots[at] {
                Slot::Test { test, no } => (test, no),
                Slot::Leaf(leaf) => return leaf,
            };
            let holds = match test {
                Test::BytesBelow(limit) => point.bytes < limit,
                Test::ProcsBelow(limit) => point.procs < limit.0,
                Test::NodesBelow(limit) => point.nodes < limit.0,
                Test::RanksPerNodeBelow(limit) => point.ranks_per_node < limit,
                Test::ProcsPowerOfTwo => point.power_of_two,
            };
            at = if holds { at + 1 } else { no };
        }
    }
}

/// The placement to assume for a call that does not give one.
#[derive(Clone, Debug, PartialEq)]
struct Densest {
    layouts: Vec<(Procs, Nodes)>,
    most_per_node: u32,
    fewest_nodes: u32,
}

impl Densest {
    fn new(layouts: &[(Procs, Nodes)]) -> Self {
        let per_node = layouts
            .iter()
            .map(|(procs, nodes)| procs.0.div_ceil(nodes.0.max(1)));
        Self {
            layouts: layouts.to_vec(),
            most_per_node: per_node.max().unwrap_or(u32::MAX).max(1),
            fewest_nodes: layouts.iter().map(|(_, nodes)| nodes.0).min().unwrap_or(1),
        }
    }

    /// The fewest nodes that this count was swept on, or else nodes as full as any that were swept.
    fn nodes(&self, procs: Procs) -> Nodes {
        match self
            .layouts
            .get(self.layouts.partition_point(|layout| layout.0 < procs))
        {
            Some(&(swept, nodes)) if swept == procs => nodes,
            _ => Nodes(
                procs
                    .0
                    .div_ceil(self.most_per_node)
                    .max(self.fewest_nodes)
                    .min(procs.0),
            ),
        }
    }
}

fn flatten(node: &Node, slots: &mut Vec<Slot>, leaves: &mut u32) {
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
