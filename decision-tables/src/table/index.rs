//! A table's trees, laid out for lookup.
//!
//! A tree's thresholds cut each axis into a few classes, and a grid over those classes holds the
//! deciding leaf. A lookup then takes the same few steps at any depth, and seldom has a branch
//! that depends on the call.

use std::collections::BTreeMap;

use super::classes::Classes;
use super::{Decision, Leaf, Names, Region, Tree, UNSWEPT, UNTUNED};
use crate::tree::{Node, Test};
use crate::{Bytes, Cell, Choice, Collective, Nodes, Procs};

/// A tree that needs a larger grid, or tests a larger count, is walked instead.
const MAX_CELLS: usize = 1 << 16;
const LISTED_COUNTS: usize = 1 << 12;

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
    bytes: Classes,
    procs: Offsets,
    nodes: Offsets,
    ranks_per_node: Offsets,
    tests_layouts: bool,
    /// A leaf for each combination of classes, with sizes changing fastest. Empty if too large.
    grid: Vec<u32>,
    densest: Densest,
}

/// What each count adds to a call's place in the grid. The last holds for all larger counts.
#[derive(Clone, Debug, PartialEq)]
struct Offsets(Vec<u32>);

impl Offsets {
    fn none() -> Self {
        Self(vec![0])
    }

    fn new(classes: &Classes, stride: usize) -> Self {
        let counts = 0..=classes.last_start();
        Self(
            counts
                .map(|count| (classes.of(count) * stride) as u32)
                .collect(),
        )
    }

    /// Adds `stride` at the powers of two. If they matter without bound, a count beyond those
    /// that are listed gets a place outside the grid.
    fn mark_powers_of_two(&mut self, stride: usize, unbounded: bool) {
        if unbounded {
            let last = self.0[self.0.len() - 1];
            self.0.resize(self.0.len().max(LISTED_COUNTS), last);
            self.0.push(MAX_CELLS as u32);
        }
        for count in (0..self.0.len()).filter(|count| count.is_power_of_two()) {
            self.0[count] += stride as u32;
        }
    }

    #[inline]
    fn of(&self, count: u32) -> usize {
        self.0[(count as usize).min(self.0.len() - 1)] as usize
    }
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
            return Decision::new(&self.default, UNTUNED);
        };
        let Leaf { rule, choice, .. } = &flat.leaves[flat.find(cell) as usize];
        Decision { choice, rule }
    }

    pub fn leaves(&self, collective: &Collective) -> &[Leaf] {
        self.of(collective)
            .map_or(&[], |flat| &flat.leaves[..flat.leaves.len() - 1])
    }

    pub fn size_cuts(&self, collective: &Collective) -> impl Iterator<Item = Bytes> {
        let starts = self
            .of(collective)
            .map_or(&[0][..], |flat| flat.bytes.starts());
        starts.iter().copied().map(Bytes)
    }
}

impl Flat {
    fn new(tree: &Tree, mut leaves: Vec<Leaf>) -> Self {
        let swept = tree.region();
        let mut slots = Vec::new();
        flatten(&tree.root, &mut slots, &mut 0);
        let mut bytes = vec![swept.bytes.start().0];
        bytes.extend(swept.bytes.end().0.checked_add(1));
        let mut procs = vec![swept.procs.start().0];
        procs.extend(swept.procs.end().0.checked_add(1));
        let (mut nodes, mut ranks_per_node) = (Vec::new(), Vec::new());
        for slot in &slots {
            let Slot::Test { test, .. } = *slot else {
                continue;
            };
            match test {
                Test::BytesBelow(limit) => bytes.push(limit.0),
                Test::ProcsBelow(limit) => procs.push(limit.0),
                Test::NodesBelow(limit) => nodes.push(limit.0),
                Test::RanksPerNodeBelow(limit) => ranks_per_node.push(limit),
                Test::ProcsPowerOfTwo => {}
            }
        }
        leaves.push(Leaf {
            rule: UNSWEPT.into(),
            choice: Choice::default(),
            region: swept,
        });
        let mut flat = Self {
            leaves,
            slots,
            bytes: Classes::new(bytes),
            procs: Offsets::none(),
            nodes: Offsets::none(),
            ranks_per_node: Offsets::none(),
            tests_layouts: !(nodes.is_empty() && ranks_per_node.is_empty()),
            grid: Vec::new(),
            densest: Densest::new(tree.swept.as_ref().map_or(&[], |swept| &swept.layouts)),
        };
        let counts = [procs, ranks_per_node, nodes];
        flat.fill_grid(counts.map(|starts| Classes::new(starts.into_iter().map(u64::from))));
        flat
    }

    /// `counts` are the classes of processes, ranks per node and nodes.
    fn fill_grid(&mut self, counts: [Classes; 3]) {
        let [procs, per_node, nodes] = &counts;
        let axes = [
            self.bytes.starts(),
            &[0, 1],
            procs.starts(),
            per_node.starts(),
            nodes.starts(),
        ];
        let mut cells = 1_usize;
        let strides = axes.map(|starts| {
            let stride = cells;
            cells = cells.saturating_mul(starts.len());
            stride
        });
        if cells > MAX_CELLS || counts.iter().any(|it| it.last_start() > MAX_CELLS as u64) {
            return;
        }
        let leaf = |cell: usize| {
            let start = |axis: usize| axes[axis][cell / strides[axis] % axes[axis].len()];
            self.walk(Point {
                bytes: Bytes(start(0)),
                power_of_two: start(1) == 1,
                procs: start(2) as u32,
                ranks_per_node: start(3) as u32,
                nodes: start(4) as u32,
            })
        };
        self.grid = (0..cells).map(leaf).collect();
        self.procs = Offsets::new(procs, strides[2]);
        let unbounded = self.leaves[self.leaves.len() - 1].region.procs.end().0 == u32::MAX;
        let asks =
            |it: &Slot| matches!(it, Slot::Test { test, .. } if *test == Test::ProcsPowerOfTwo);
        if self.slots.iter().any(asks) {
            self.procs.mark_powers_of_two(strides[1], unbounded);
        }
        self.ranks_per_node = Offsets::new(per_node, strides[3]);
        self.nodes = Offsets::new(nodes, strides[4]);
    }

    #[inline]
    fn find(&self, cell: Cell) -> u32 {
        let procs = cell.procs.0;
        let mut place = self.bytes.of(cell.bytes.0) + self.procs.of(procs);
        if self.tests_layouts {
            let point = self.point(cell);
            place += self.nodes.of(point.nodes) + self.ranks_per_node.of(point.ranks_per_node);
        }
        match self.grid.get(place) {
            Some(&leaf) => leaf,
            None => self.walk(self.point(cell)),
        }
    }

    #[inline]
    fn point(&self, cell: Cell) -> Point {
        let Cell { procs, bytes, .. } = cell;
        let Nodes(nodes) = cell.nodes.unwrap_or_else(|| self.densest.nodes(procs));
        Point {
            nodes,
            ranks_per_node: procs.0.div_ceil(nodes.max(1)),
            power_of_two: procs.0.is_power_of_two(),
            procs: procs.0,
            bytes,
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
    #[inline(never)]
    fn nodes(&self, procs: Procs) -> Nodes {
        let at = self.layouts.partition_point(|layout| layout.0 < procs);
        let filled = procs.0.div_ceil(self.most_per_node);
        match self.layouts.get(at) {
            Some(&(swept, nodes)) if swept == procs => nodes,
            _ => Nodes(filled.max(self.fewest_nodes).min(procs.0)),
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
