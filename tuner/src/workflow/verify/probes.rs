//! The cells in which a table is timed against the default.
//!
//! A protocol switch can make a narrow notch between two swept sizes, so a rule is also tried
//! between them, at both of its edges, and at a process count that the sweep skipped.

use std::collections::BTreeSet;

use colltune_decision_tables::table::Swept;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective};

use super::ShippedTable;
use crate::protocol::Layout;

/// The sizes tried under a rule that has no bounds of its own.
const USUAL_SIZES: std::ops::RangeInclusive<u64> = 4..=1 << 20;
/// The swept layouts tried for each rule: the smallest, the largest and some between.
const LAYOUTS_PER_RULE: usize = 3;
/// Sizes are kept to whole doubles.
const ELEMENT: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    pub collective: Collective,
    pub cell: Cell,
    /// The table's rule for the cell.
    pub rule: String,
    /// What the shipped file picks. `default` where only a component is switched off.
    pub choice: Choice,
    pub swept: bool,
}

/// The cells that the sweep measured, where its timings are at hand.
pub type Measured = BTreeSet<(Collective, Cell)>;

/// `usual` are the layouts that suit the hosts; `possible` says whether a layout can be launched at all.
pub fn choose(
    shipped: &ShippedTable,
    measured: &Measured,
    usual: &[Layout],
    possible: impl Fn(Layout) -> bool,
) -> Vec<Probe> {
    let table = shipped.table();
    let mut probes = BTreeSet::new();
    let ruled: BTreeSet<_> = table.rules().map(|(collective, _)| collective).collect();
    // A collective that only a switch reaches is timed over the range of the first with rules.
    let Some(&first) = ruled.first() else {
        return Vec::new();
    };
    for collective in BTreeSet::from_iter(Collective::SWEPT.iter().chain(ruled.iter().copied())) {
        let switched_off = shipped.reaches_beyond_rules(collective);
        let tree = &table.trees()[ruled.get(collective).unwrap_or(&first)];
        let mut known = tree.swept.as_ref().map_or_else(Vec::new, swept_layouts);
        known.retain(|layout| possible(*layout));
        let mut layouts = BTreeSet::new();
        for (_, leaf) in table.rules().filter(|(owner, _)| *owner == collective) {
            let within = |layout: &Layout| {
                leaf.region.holds_layout(layout.procs, layout.nodes) && possible(*layout)
            };
            let mut own: Vec<_> = known.iter().copied().filter(within).collect();
            layouts.extend(
                own.windows(2)
                    .rev()
                    .filter_map(|pair| between(pair[0], pair[1]))
                    .find(within),
            );
            if own.is_empty() {
                let smallest = leaf
                    .region
                    .counts()
                    .find(|procs| procs.0 > 1)
                    .map(|procs| Layout::new(procs.0, 1));
                own = usual.iter().copied().filter(within).collect();
                own.extend(smallest.filter(|layout| own.is_empty() && within(layout)));
            }
            layouts.extend(spread(&own, LAYOUTS_PER_RULE));
        }
        if switched_off {
            // The component is off for every job, so also try one that no rule serves.
            layouts.extend(spread(&known, LAYOUTS_PER_RULE));
            layouts.extend(usual.iter().rfind(|layout| !known.contains(layout)));
        }
        for layout in layouts {
            let swept_sizes = swept_sizes(collective, layout, tree.swept.as_ref(), measured);
            let starts: Vec<_> = table
                .steps(collective, layout.procs, Some(layout.nodes))
                .iter()
                .map(|step| step.from.0)
                .collect();
            for bytes in sizes(&swept_sizes, &starts) {
                let cell = layout.cell(Bytes(bytes));
                let choice = shipped.picks(collective, cell);
                if !choice.is_default() || switched_off && swept_sizes.contains(&bytes) {
                    let rule = table.lookup(collective, cell).rule.into();
                    let swept = ruled.contains(collective)
                        && known.contains(&layout)
                        && swept_sizes.contains(&bytes);
                    probes.insert(Probe {
                        collective: collective.clone(),
                        cell,
                        rule,
                        choice,
                        swept,
                    });
                }
            }
        }
    }
    probes.into_iter().collect()
}

fn swept_layouts(swept: &Swept) -> Vec<Layout> {
    swept
        .layouts
        .iter()
        .map(|&(procs, nodes)| Layout { procs, nodes })
        .collect()
}

/// A layout between two swept ones that is as dense as the larger.
fn between(small: Layout, large: Layout) -> Option<Layout> {
    let procs = small.procs.0.midpoint(large.procs.0);
    (procs > small.procs.0).then(|| Layout::new(procs, procs.div_ceil(large.ranks_per_node())))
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

/// The measured sizes, or else the doubling sizes that a sweep would have used.
fn swept_sizes(
    collective: &Collective,
    layout: Layout,
    swept: Option<&Swept>,
    measured: &Measured,
) -> BTreeSet<u64> {
    let cells = (collective.clone(), layout.cell(Bytes(0)))
        ..=(collective.clone(), layout.cell(Bytes(u64::MAX)));
    let sizes: BTreeSet<_> = measured
        .range(cells)
        .map(|(_, cell)| cell.bytes.0)
        .collect();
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

    #[test]
    fn an_unswept_count_keeps_the_density() {
        assert_eq!(
            between(Layout::new(8, 2), Layout::new(16, 4)),
            Some(Layout::new(12, 3))
        );
        assert_eq!(between(Layout::new(2, 1), Layout::new(3, 1)), None);
        assert_eq!(spread(&[1, 2, 3, 4, 5, 6], 3), [1, 3, 6]);
    }
}
