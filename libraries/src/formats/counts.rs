//! The process and node counts at which a table has to be asked, to learn all that it says.

use std::collections::BTreeSet;

use colltune_decision_tables::table::Region;
use colltune_decision_tables::{Collective, Nodes, Procs, Table};

/// Up to here, a rule that differs for every process count gets a block for each.
pub const EXACT: u32 = 1024;
/// A communicator's size is a C `int`.
const LARGEST: u32 = i32::MAX as u32;

/// Where to ask about something that can change with every count: all up to [`EXACT`], then
/// counts 2% apart.
pub fn dense() -> impl Iterator<Item = u32> {
    let next = |&count: &u32| Some(count + if count < EXACT { 1 } else { count / 50 });
    std::iter::successors(Some(1), next).take_while(|&count| count <= LARGEST)
}

/// Sorts `cuts`, and adds those that set apart 1 and each power of two.
pub fn with_powers_of_two(cuts: impl IntoIterator<Item = u32>) -> Vec<Procs> {
    let powers = (0..31).flat_map(|shift| [1 << shift, (1 << shift) + 1]);
    let all = cuts
        .into_iter()
        .chain(powers)
        .filter(|count| (1..=LARGEST).contains(count));
    all.map(Procs)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// The counts at which a leaf begins or has ended, and those that were swept.
pub fn cuts<'a>(table: &'a Table, collective: &Collective) -> impl Iterator<Item = u32> + use<'a> {
    let ranges = table
        .leaves(collective)
        .iter()
        .map(|leaf| &leaf.region.procs);
    let swept = swept_layouts(table, collective)
        .iter()
        .map(|&(procs, _)| (procs, procs));
    let ranges = ranges
        .map(|range| (*range.start(), *range.end()))
        .chain(swept);
    ranges.flat_map(|(first, last)| [first.0, last.0.saturating_add(1)])
}

pub fn tests_layout(table: &Table, collective: &Collective) -> bool {
    let tested = |region: &Region| {
        region.nodes != Region::ALL.nodes || region.ranks_per_node != Region::ALL.ranks_per_node
    };
    table
        .leaves(collective)
        .iter()
        .any(|leaf| tested(&leaf.region))
}

/// The placements that matter at one process count: those swept there or at the counts next to
/// it, or one for each leaf if the table records none. `None` is the table's own assumption.
pub fn layouts(table: &Table, collective: &Collective, procs: Procs) -> BTreeSet<Option<Nodes>> {
    let swept = swept_layouts(table, collective);
    let fitting = |nodes: u32| Some(Nodes(nodes.min(procs.0)));
    if swept.is_empty() {
        let fewest = |region: &Region| {
            let filled = procs.0.div_ceil(*region.ranks_per_node.end().max(&1));
            fitting(region.nodes.start().0.max(filled))
        };
        return table
            .leaves(collective)
            .iter()
            .map(|leaf| fewest(&leaf.region))
            .collect();
    }
    let at = |count: Procs| swept.iter().filter(move |layout| layout.0 == count);
    if at(procs).next().is_some() {
        return at(procs).map(|&(_, nodes)| Some(nodes)).collect();
    }
    let (below, above) = swept.split_at(swept.partition_point(|layout| layout.0 < procs));
    let neighbours = below
        .last()
        .into_iter()
        .chain(above.first())
        .map(|layout| layout.0);
    let varied = neighbours
        .filter(|&count| at(count).count() > 1)
        .flat_map(at);
    varied
        .map(|(_, nodes)| fitting(nodes.0))
        .chain([None])
        .collect()
}

fn swept_layouts<'a>(table: &'a Table, collective: &Collective) -> &'a [(Procs, Nodes)] {
    let swept = table
        .trees()
        .get(collective)
        .and_then(|tree| tree.swept.as_ref());
    swept.map_or(&[], |swept| &swept.layouts)
}
