//! The cells in which a table is timed against the default.
//!
//! A protocol switch can make a narrow notch between two swept sizes, so a rule is also tried
//! between them and at both of its edges. It reaches every root and every order of ranks, so
//! some cells take another root, or ranks that are dealt out to the nodes in turn.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Swept;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Table};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::layouts::{self, Hosts, swept_layouts};
use crate::protocol::Layout;

/// The sizes tried under a rule that has no bounds of its own.
const USUAL_SIZES: std::ops::RangeInclusive<u64> = 4..=1 << 20;
/// Sizes are kept to whole doubles.
const ELEMENT: u64 = 8;
/// Beyond this many cells, rules lose inner sizes, which bounds the cost of a large table.
pub const MOST_PROBES: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Probe {
    pub collective: Collective,
    pub cell: Cell,
    pub root: u32,
    pub round_robin: bool,
    /// The table's rule for the cell.
    pub rule: String,
    /// What the shipped file picks. `default` where only a component is switched off.
    pub choice: Choice,
    pub swept: bool,
}

/// The cells that the sweep measured, where its timings are at hand.
pub type Measured = BTreeSet<(Collective, Cell)>;

/// A table as jobs get it.
pub trait InForce {
    fn table(&self) -> &Table;

    /// What the shipped file picks, which a format's limits or an edit may set apart from the table.
    fn picks(&self, collective: &Collective, cell: Cell) -> Choice;

    /// Whether shipping also changes the calls of this collective that the table leaves to the default.
    fn reaches_beyond_rules(&self, collective: &Collective) -> bool;

    /// Whether the file can tell layouts of as many ranks apart.
    fn sees_placement(&self) -> bool;

    /// `probe` under this table. `None` if the table changes nothing there.
    fn relabel(&self, probe: &Probe) -> Option<Probe> {
        let choice = self.picks(&probe.collective, probe.cell);
        (!choice.is_default() || self.reaches_beyond_rules(&probe.collective)).then(|| Probe {
            rule: self
                .table()
                .lookup(&probe.collective, probe.cell)
                .rule
                .into(),
            choice,
            ..probe.clone()
        })
    }
}

/// The probes, with those of the most telling layout first.
pub fn choose(shipped: &impl InForce, measured: &Measured, hosts: &impl Hosts) -> Vec<Probe> {
    let table = shipped.table();
    let ruled: BTreeSet<_> = table.rules().map(|(collective, _)| collective).collect();
    // A collective that only a switch reaches is timed over the range of the first with rules.
    let Some(&first) = ruled.first() else {
        return Vec::new();
    };
    let collectives = BTreeSet::from_iter(Collective::SWEPT.iter().chain(ruled.iter().copied()));
    let reaches_all = collectives
        .iter()
        .any(|it| shipped.reaches_beyond_rules(it));
    let layouts = layouts::choose(table, hosts, shipped.sees_placement(), reaches_all);
    let mut groups = BTreeMap::<_, Vec<Probe>>::new();
    for ((order, &layout), &collective) in
        layouts.iter().enumerate().cartesian_product(&collectives)
    {
        let tree = &table.trees()[ruled.get(collective).unwrap_or(&first)];
        let is_swept = ruled.contains(collective) && swept_layouts(tree).contains(&layout);
        let swept_sizes = swept_sizes(collective, layout, tree.swept.as_ref(), measured);
        let steps = table.steps(collective, layout.procs, Some(layout.nodes));
        let sizes = sizes(
            &swept_sizes,
            &Vec::from_iter(steps.iter().map(|step| step.from.0)),
        );
        let can_deal = !shipped.sees_placement() && (2..layout.procs.0).contains(&layout.nodes.0);
        for bytes in sizes {
            let is_swept_size = swept_sizes.contains(&bytes);
            let last = if collective.has_root() {
                layout.procs.0 - 1
            } else {
                0
            };
            let variants = match is_swept_size {
                true => [Some((0, false)), can_deal.then_some((last, true))],
                false => [Some((last, false)), None],
            };
            for (root, round_robin) in variants.into_iter().flatten() {
                let probe = shipped.relabel(&Probe {
                    collective: collective.clone(),
                    cell: layout.cell(Bytes(bytes)),
                    root,
                    round_robin,
                    rule: String::new(),
                    choice: Choice::default(),
                    swept: is_swept && is_swept_size && !round_robin,
                });
                if let Some(probe) = probe.filter(|it| is_swept_size || !it.choice.is_default()) {
                    let key = (order, collective, probe.rule.clone(), round_robin);
                    groups.entry(key).or_default().push(probe);
                }
            }
        }
    }
    let count = |most: usize| groups.values().map(|it| it.len().min(most)).sum::<usize>();
    let longest = groups.values().map(Vec::len).max().unwrap_or_default();
    let most = (2..=longest).rev().find(|&most| count(most) <= MOST_PROBES);
    groups
        .values()
        .flat_map(|it| spread(it, most.unwrap_or(2)))
        .collect()
}

/// At most `most` items, evenly apart, with the first and the last.
pub fn spread<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    if items.len() <= most {
        return items.to_vec();
    }
    (0..most)
        .map(|index| items[index * (items.len() - 1) / (most - 1).max(1)].clone())
        .collect()
}

/// The sizes measured on this layout or else on others, or else the doubling sizes that a sweep would have used.
fn swept_sizes(
    collective: &Collective,
    layout: Layout,
    swept: Option<&Swept>,
    measured: &Measured,
) -> BTreeSet<u64> {
    let cells = (collective.clone(), layout.cell(Bytes(0)))
        ..=(collective.clone(), layout.cell(Bytes(u64::MAX)));
    let mut sizes = BTreeSet::from_iter(measured.range(cells).map(|(_, cell)| cell.bytes.0));
    if sizes.is_empty() {
        let elsewhere = measured.iter().filter(|(of, _)| of == collective);
        sizes.extend(elsewhere.map(|(_, cell)| cell.bytes.0));
    }
    if *collective == Collective::Barrier {
        return [0].into();
    } else if !sizes.is_empty() {
        return sizes;
    }
    let bounded = swept
        .map(|swept| swept.bytes.start().0..=swept.bytes.end().0)
        .filter(|range| *range.end() < u64::MAX);
    let range = bounded.unwrap_or(USUAL_SIZES);
    (0..u64::BITS)
        .map(|shift| 1 << shift)
        .filter(|size| range.contains(size))
        .chain([*range.start(), *range.end()])
        .collect()
}

/// The swept sizes, one between each two, and one on each side of every threshold among them.
fn sizes(swept: &BTreeSet<u64>, thresholds: &[u64]) -> BTreeSet<u64> {
    let (Some(&first), Some(&last)) = (swept.first(), swept.last()) else {
        return BTreeSet::new();
    };
    let middles = swept
        .iter()
        .zip(swept.iter().skip(1))
        .map(|(low, high)| low.midpoint(*high) / ELEMENT * ELEMENT);
    let inner = thresholds
        .iter()
        .filter(|&&start| first < start && start <= last);
    let edges = inner.flat_map(|start| {
        [
            (start - 1) / ELEMENT * ELEMENT,
            start.next_multiple_of(ELEMENT),
        ]
    });
    swept
        .iter()
        .copied()
        .chain(middles)
        .chain(edges)
        .filter(|size| (first..=last).contains(size))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_fall_between_the_swept_ones_and_on_both_sides_of_a_threshold() {
        let tried = sizes(&[1024, 2048, 4096].into(), &[0, 1024, 2896, 4097]);
        assert_eq!(
            Vec::from_iter(tried),
            [1024, 1536, 2048, 2888, 2896, 3072, 4096]
        );
    }
}
