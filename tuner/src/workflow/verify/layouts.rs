//! The layouts on which a table is timed. Each costs launches, so the most telling come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use colltune_decision_tables::table::{Region, Tree};
use colltune_decision_tables::{Nodes, Procs, Table};

use super::probes::spread;
use crate::cluster::Cluster;
use crate::protocol::Layout;
use crate::workflow::sweep::Capacity;

/// Beyond each rule's smallest and largest swept layout, layouts are added up to this many.
pub const MOST_LAYOUTS: usize = 16;

/// The hosts that a table is tried on.
pub trait Hosts {
    fn can_run(&self, layout: Layout) -> bool;

    /// The layouts that suit them.
    fn usual(&self) -> Vec<Layout>;

    /// The fewest and the most nodes that so many ranks can be given.
    fn node_counts(&self, procs: Procs) -> Option<[Nodes; 2]>;
}

impl Hosts for Cluster {
    fn can_run(&self, layout: Layout) -> bool {
        self.can_run(layout)
    }

    fn usual(&self) -> Vec<Layout> {
        Capacity::of(&self.pool).usual
    }

    fn node_counts(&self, procs: Procs) -> Option<[Nodes; 2]> {
        self.pool.node_counts(procs).filter(|_| self.places_ranks())
    }
}

/// Why a layout is timed, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    SweptEnd,
    /// The sweep skipped the count at which a rule starts or ends.
    UnsweptEnd,
    /// The file cannot tell it from a swept layout of as many ranks.
    Placement,
    Inside,
}

pub fn swept_layouts(tree: &Tree) -> Vec<Layout> {
    let layouts = tree.swept.iter().flat_map(|swept| &swept.layouts);
    Vec::from_iter(layouts.map(|&(procs, nodes)| Layout { procs, nodes }))
}

/// `sees_placement` says whether the tuning file can tell layouts of one count apart, and
/// `reaches_all` whether shipping changes calls that no rule decides.
pub fn choose(
    table: &Table,
    hosts: &impl Hosts,
    sees_placement: bool,
    reaches_all: bool,
) -> Vec<Layout> {
    let (usual, mut wanted) = (hosts.usual(), Vec::new());
    for (collective, leaf) in table.rules() {
        let mut swept = swept_layouts(&table.trees()[collective]);
        swept.retain(|it| hosts.can_run(*it));
        let within =
            |it: &Layout| leaf.region.holds_layout(it.procs, it.nodes) && hosts.can_run(*it);
        let mut own = Vec::from_iter(swept.iter().copied().filter(within));
        let mut others = Vec::new();
        if own.is_empty() {
            let smallest = leaf.region.counts().find(|procs| procs.0 > 1);
            own.extend(usual.iter().copied().filter(within));
            own.extend(
                smallest
                    .map(|it| Layout::new(it.0, 1))
                    .filter(|it| own.is_empty() && within(it)),
            );
        } else {
            others.extend(
                unswept_ends(&leaf.region, &own, &swept).map(|it| (Reason::UnsweptEnd, it)),
            );
            let gaps = own
                .windows(2)
                .rev()
                .filter_map(|pair| between(pair[0], pair[1]));
            others.extend(gaps.filter(within).take(1).map(|it| (Reason::Inside, it)));
        }
        let ends = spread(&own, 2);
        for Layout { procs, .. } in ends.iter().copied().filter(|_| !sees_placement) {
            let placements = hosts.node_counts(procs).into_iter().flatten();
            others.extend(placements.map(|nodes| (Reason::Placement, Layout { procs, nodes })));
        }
        others.extend(spread(&own, 3).into_iter().map(|it| (Reason::Inside, it)));
        wanted.extend(others.into_iter().filter(|(_, it)| within(it)));
        wanted.extend(ends.into_iter().map(|it| (Reason::SweptEnd, it)));
        if reaches_all {
            let unswept = usual.iter().copied().rfind(|it| !swept.contains(it));
            let everywhere = spread(&swept, 3).into_iter().chain(unswept);
            wanted.extend(everywhere.map(|it| (Reason::SweptEnd, it)));
        }
    }
    wanted.sort_by_key(|&(reason, _)| Reverse(reason));
    let reasons = BTreeMap::from_iter(wanted.into_iter().map(|(reason, layout)| (layout, reason)));
    let mut ranked = Vec::from_iter(reasons.into_iter().rev());
    ranked.sort_by_key(|&(_, reason)| reason);
    let needed = ranked.partition_point(|&(_, reason)| reason == Reason::SweptEnd);
    ranked.truncate(needed.max(MOST_LAYOUTS));
    ranked.into_iter().map(|(layout, _)| layout).collect()
}

/// A rule's first and last count, where those lie between swept ones, as dense as its nearest layout.
fn unswept_ends(region: &Region, own: &[Layout], swept: &[Layout]) -> impl Iterator<Item = Layout> {
    let most = swept.last().map_or(0, |it| it.procs.0);
    let counts = || {
        region
            .counts()
            .skip_while(|it| it.0 < 2)
            .take_while(|it| it.0 <= most)
    };
    let ends = [
        (counts().next(), own.first()),
        (counts().last(), own.last()),
    ];
    let ends = ends.map(|(procs, nearest)| {
        let (procs, nearest) = (procs?, nearest?);
        let nodes = procs.0.div_ceil(nearest.ranks_per_node());
        (procs != nearest.procs)
            .then(|| Layout::new(procs.0, if nearest.spans_nodes() { nodes } else { 1 }))
    });
    ends.into_iter().flatten()
}

/// A layout between two swept ones that is as dense as the larger.
fn between(small: Layout, large: Layout) -> Option<Layout> {
    let procs = small.procs.0.midpoint(large.procs.0);
    (procs > small.procs.0).then(|| Layout::new(procs, procs.div_ceil(large.ranks_per_node())))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::cluster::hosts::{Pool, pool_of};

    impl Hosts for Pool {
        fn can_run(&self, layout: Layout) -> bool {
            self.place(layout.procs, layout.nodes)
                .is_some_and(|it| !self.is_oversubscribed(&it))
        }

        fn usual(&self) -> Vec<Layout> {
            Capacity::of(self).usual
        }

        fn node_counts(&self, procs: Procs) -> Option<[Nodes; 2]> {
            self.node_counts(procs)
        }
    }

    #[test]
    fn a_rule_is_tried_at_both_ends_packed_and_spread_and_in_between() {
        let text = "version: 1\ncollectives: {bcast: {swept: {procs: 4 to 16, bytes: 8, layouts: '4 on 1, 8 on 2, 16 on 4'},
            rules: [{if: procs < 12, use: chain}, use: default]}}";
        let table = Table::from_yaml(text, "t".as_ref()).unwrap();
        let chosen = |sees_placement| {
            let layouts = choose(&table, &pool_of(&[4; 4]), sees_placement, false).into_iter();
            Vec::from_iter(layouts.map(|it| (it.procs.0, it.nodes.0)))
        };
        assert_eq!(
            chosen(false),
            [(8, 2), (4, 1), (11, 3), (8, 4), (4, 4), (6, 2)]
        );
        assert_eq!(chosen(true), [(8, 2), (4, 1), (11, 3), (6, 2)]);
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
