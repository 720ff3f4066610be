//! Where two tunings choose differently.

use std::collections::BTreeSet;

use super::{Tuning, counts};
use crate::Identity;
use crate::Target;
use crate::catalogue::Catalogue;
use colltune_decision_tables::table::Region;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};

#[derive(Clone, Debug, PartialEq)]
pub struct ChoiceDifference {
    pub collective: Collective,
    pub region: Region,
    pub left: Choice,
    pub right: Choice,
}

/// The differences, by collective, process count and size. Where a choice depends on the
/// layout, the swept layouts are compared.
pub fn diff(left: &Tuning, right: &Tuning) -> Vec<ChoiceDifference> {
    let target = left.target().or(right.target()).unwrap_or(Target::BUILTIN);
    let pair = Pair {
        sides: [left, right],
        catalogue: Catalogue::new(target, None),
    };
    let collectives = &left.collectives() | &right.collectives();
    collectives
        .iter()
        .flat_map(|collective| pair.differences(collective))
        .collect()
}

struct Pair<'a> {
    sides: [&'a Tuning; 2],
    /// Makes two spellings of one choice equal.
    catalogue: Catalogue,
}

impl Pair<'_> {
    fn differences(&self, collective: &Collective) -> Vec<ChoiceDifference> {
        let by_layout = self.sides.map(|side| side.tests_layout(collective));
        let scaled = self
            .sides
            .iter()
            .any(|side| side.scales_with_procs(collective));
        let dense = counts::dense().filter(|_| scaled || by_layout.contains(&true));
        let cuts = self
            .sides
            .iter()
            .flat_map(|side| side.count_cuts(collective));
        let starts = counts::with_powers_of_two(cuts.chain(dense));

        let (mut found, mut open): (Vec<ChoiceDifference>, Vec<ChoiceDifference>) =
            Default::default();
        let mut since = Procs(1);
        let mut close = |open: Vec<ChoiceDifference>, first: Procs, last: u32| {
            found.extend(open.into_iter().map(|mut difference| {
                difference.region.procs = first..=Procs(last);
                difference
            }));
        };
        for procs in starts {
            let testing = self.sides.iter().zip(by_layout).filter(|(_, tests)| *tests);
            let layouts = testing
                .flat_map(|(side, _)| side.layouts(collective, procs))
                .collect();
            let here = self.at_count(collective, procs, layouts);
            if here != open {
                close(std::mem::replace(&mut open, here), since, procs.0 - 1);
                since = procs;
            }
        }
        close(open, since, u32::MAX);
        found
    }

    fn at_count(
        &self,
        collective: &Collective,
        procs: Procs,
        layouts: BTreeSet<Option<Nodes>>,
    ) -> Vec<ChoiceDifference> {
        let row = |&nodes: &Option<Nodes>| (nodes, self.row(collective, procs, nodes));
        let rows: Vec<_> = layouts.iter().map(row).collect();
        if rows.windows(2).all(|pair| pair[0].1 == pair[1].1) {
            return rows
                .into_iter()
                .next()
                .map_or_else(|| self.row(collective, procs, None), |row| row.1);
        }
        let placed = rows
            .into_iter()
            .filter_map(|(nodes, row)| Some((nodes?, row)));
        let placed = placed.flat_map(|(nodes, row)| {
            row.into_iter().map(move |mut difference| {
                difference.region.nodes = nodes..=nodes;
                difference
            })
        });
        placed.collect()
    }

    /// The size ranges that differ on one communicator.
    fn row(
        &self,
        collective: &Collective,
        procs: Procs,
        nodes: Option<Nodes>,
    ) -> Vec<ChoiceDifference> {
        let cuts = self
            .sides
            .iter()
            .flat_map(|side| side.size_cuts(collective, procs));
        let sized = cuts.filter(|_| *collective != Collective::Barrier);
        let sizes: BTreeSet<u64> = sized.chain([0]).collect();
        let choices = |from: u64| {
            let cell = Cell {
                procs,
                nodes,
                bytes: Bytes(from),
            };
            let choice = |side: &Tuning| {
                self.catalogue
                    .canonical(collective, side.lookup(collective, cell).choice)
            };
            (from, self.sides.map(choice))
        };
        let mut steps: Vec<_> = sizes.into_iter().map(choices).collect();
        steps.dedup_by(|next, step| next.1 == step.1);
        let ends: Vec<_> = steps
            .iter()
            .skip(1)
            .map(|step| step.0 - 1)
            .chain([u64::MAX])
            .collect();
        let differing = steps
            .into_iter()
            .zip(ends)
            .filter(|((_, [left, right]), _)| left != right);
        let difference =
            |((from, [left, right]), last): ((u64, [Choice; 2]), u64)| ChoiceDifference {
                collective: collective.clone(),
                region: Region {
                    bytes: Bytes(from)..=Bytes(last),
                    ..Region::ALL
                },
                left,
                right,
            };
        differing.map(difference).collect()
    }
}

impl Tuning {
    fn target(&self) -> Option<Target> {
        match self {
            Self::Table(table) => Identity::of(table.source()).target(),
            Self::File(target, _) => Some(*target),
        }
    }

    fn scales_with_procs(&self, collective: &Collective) -> bool {
        matches!(self, Self::File(_, file) if file.scales_with_procs(collective))
    }

    fn tests_layout(&self, collective: &Collective) -> bool {
        matches!(self, Self::Table(table) if counts::tests_layout(table, collective))
    }

    fn layouts(&self, collective: &Collective, procs: Procs) -> BTreeSet<Option<Nodes>> {
        match self {
            Self::Table(table) => counts::layouts(table, collective, procs),
            _ => BTreeSet::new(),
        }
    }

    /// The process counts at which a choice can change, powers of two aside.
    fn count_cuts(&self, collective: &Collective) -> Vec<u32> {
        match self {
            Self::Table(table) => counts::cuts(table, collective).collect(),
            Self::File(_, file) => file.count_cuts(collective),
        }
    }

    /// The message sizes at which a choice can change.
    pub fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64> {
        match self {
            Self::Table(table) => table.size_cuts(collective).map(|size| size.0).collect(),
            Self::File(_, file) => file.size_cuts(collective, procs),
        }
    }
}
