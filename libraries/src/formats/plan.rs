//! A collective's tree flattened to what every library's format can say: blocks of process
//! counts, each a row of size thresholds.

use std::collections::{BTreeMap, BTreeSet};

use super::{Format, counts};
use crate::catalogue::{Catalogue, Fallback, Needs};
use colltune_decision_tables::table::Region;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs, Table};

/// Holds from one process count up to the next block's. The first starts at 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub from: Procs,
    /// Each choice holds from its key up to the next. The first key is 0. Keys count bytes as
    /// the library does.
    pub steps: Vec<(u64, Choice)>,
}

impl Block {
    pub fn is_default(&self) -> bool {
        self.steps.iter().all(|(_, choice)| choice.is_default())
    }
}

pub struct FilePlan {
    pub blocks: Vec<Block>,
    /// Where the blocks choose otherwise than the table, and why.
    pub losses: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
enum Loss {
    #[display(
        "the format cannot tell layouts apart, so the default stays wherever the table's choice depends on the layout"
    )]
    Layouts,
    #[display(
        "the library refuses the chosen algorithm at some of these counts, so the default stays there"
    )]
    Refused,
    #[display(
        "the table has a size threshold, on which ranks could disagree and hang, so the default stays at every size"
    )]
    NoThresholds,
    #[display(
        "the table keeps the default for some sizes, and the format cannot hand a range back, so the default stays at every size"
    )]
    NoDefaultRange,
    #[display(
        "the format cannot hand the unswept sizes back to the default, so the nearest rule covers them too"
    )]
    UnsweptSizes,
    #[display(
        "the library's thresholds scale with the process count, so between swept counts they lie up to 2% off"
    )]
    Rounded,
    #[display("the format holds no threshold of 2 GiB or more, so the default decides from there")]
    HugeThreshold,
    #[display(
        "the thresholds do not fit the length that the library reads, so the default stays at every size"
    )]
    TooLong,
}

type SizeSteps = Vec<(u64, Choice)>;

struct Planner<'a> {
    table: &'a Table,
    collective: &'a Collective,
    catalogue: &'a Catalogue,
    format: &'a dyn Format,
    /// The sizes at which the table's rule can change.
    sizes: &'a [Bytes],
    tests_layout: bool,
    /// The first and last process count that each loss touches.
    losses: BTreeMap<Loss, (Procs, Procs)>,
    counts: (Procs, Procs),
}

impl FilePlan {
    pub fn new(
        table: &Table,
        collective: &Collective,
        catalogue: &Catalogue,
        format: &dyn Format,
    ) -> Self {
        let tests_layout = counts::tests_layout(table, collective);
        let sizes = Vec::from_iter(table.size_cuts(collective));
        let mut planner = Planner {
            table,
            collective,
            catalogue,
            format,
            sizes: &sizes,
            tests_layout,
            losses: BTreeMap::new(),
            counts: (Procs(1), Procs(1)),
        };
        let irregular = tests_layout || planner.scales_with_procs();
        let dense = counts::dense().filter(|_| irregular);
        let starts = counts::with_powers_of_two(counts::cuts(table, collective).chain(dense));
        let mut blocks: Vec<Block> = Vec::new();
        for (at, &from) in starts.iter().enumerate() {
            let last = starts.get(at + 1).map_or(u32::MAX, |next| next.0 - 1);
            planner.counts = (from, Procs(last));
            let steps = planner.steps(from);
            if blocks.last().is_none_or(|block| block.steps != steps) {
                blocks.push(Block { from, steps });
            }
        }
        let describe = |(loss, (first, last)): (Loss, _)| {
            let counts = Region::describe_counts(first..=last);
            format!("{collective}, {counts}: {loss}")
        };
        let losses = planner.losses.into_iter().map(describe).collect();
        Self { blocks, losses }
    }
}

impl Planner<'_> {
    fn lose(&mut self, loss: Loss) {
        self.losses.entry(loss).or_insert(self.counts).1 = self.counts.1;
    }

    fn give_up(&mut self, loss: Loss) -> SizeSteps {
        self.lose(loss);
        vec![(0, Choice::default())]
    }

    fn scales_with_procs(&self) -> bool {
        self.format.key(self.collective, Bytes(2), Procs(2)) != 2
    }

    fn steps(&mut self, procs: Procs) -> SizeSteps {
        let layouts = match self.tests_layout {
            true => counts::layouts(self.table, self.collective, procs),
            false => BTreeSet::from([None]),
        };
        let swept = self.table.trees()[self.collective].region().bytes;
        let barrier = *self.collective == Collective::Barrier;
        let sizes = if barrier {
            &[*swept.start()]
        } else {
            self.sizes
        };
        let abilities = self.catalogue.target().abilities(self.collective);
        let fenced = abilities.sizes && abilities.default_ranges;
        let asked = sizes.iter().filter(|bytes| fenced || swept.contains(bytes));
        let mut steps: SizeSteps = asked
            .map(|&b| (b.0, self.choose(procs, &layouts, b)))
            .collect();
        steps.dedup_by(|next, step| next.1 == step.1);
        steps[0].0 = 0;

        let defaults = steps
            .iter()
            .filter(|(_, choice)| choice.is_default())
            .count();
        if defaults == steps.len() {
            return steps;
        } else if !abilities.sizes && steps.len() > 1 {
            return self.give_up(Loss::NoThresholds);
        } else if !abilities.default_ranges && defaults > 0 {
            return self.give_up(Loss::NoDefaultRange);
        }
        let steps = self.keyed(steps, procs);
        if !self.format.fits(&steps) {
            return self.give_up(Loss::TooLong);
        }
        if !fenced && !barrier && swept != Region::ALL.bytes {
            self.lose(Loss::UnsweptSizes);
        }
        steps
    }

    /// The choice on which all `layouts` agree, if the library takes it at this count.
    fn choose(&mut self, procs: Procs, layouts: &BTreeSet<Option<Nodes>>, bytes: Bytes) -> Choice {
        let (table, collective, catalogue) = (self.table, self.collective, self.catalogue);
        let choice = |&nodes| {
            let decision = table.lookup(collective, Cell::new(procs, nodes, bytes));
            catalogue.canonical(collective, decision.choice)
        };
        let mut choices: BTreeSet<Choice> = layouts.iter().map(choice).collect();
        let choice = choices.pop_first().unwrap_or_default();
        let entry = catalogue.entry(collective, &choice.algorithm);
        let refused = match entry.and_then(|entry| entry.needs) {
            Some((Needs::TwoProcs, Fallback::Refused)) => procs.0 != 2,
            Some((Needs::PowerOfTwoProcs, Fallback::Refused)) => !procs.0.is_power_of_two(),
            _ => false,
        };
        if !choices.is_empty() {
            self.lose(Loss::Layouts);
        } else if refused {
            self.lose(Loss::Refused);
        } else {
            return choice;
        }
        Choice::default()
    }

    /// Turns message sizes into the library's keys.
    fn keyed(&mut self, mut steps: SizeSteps, procs: Procs) -> SizeSteps {
        if self.scales_with_procs() && steps.len() > 1 && self.counts.0 != self.counts.1 {
            self.lose(Loss::Rounded);
        }
        for step in &mut steps {
            step.0 = self.format.key(self.collective, Bytes(step.0), procs);
        }
        // Of the steps that share a key, only the last holds a message.
        steps.reverse();
        steps.dedup_by_key(|step| step.0);
        steps.reverse();
        let largest = self.format.largest_key();
        if steps.iter().any(|step| step.0 > largest) {
            let abilities = self.catalogue.target().abilities(self.collective);
            if !abilities.default_ranges {
                return self.give_up(Loss::NoDefaultRange);
            } else if largest < i64::MAX as u64 {
                self.lose(Loss::HugeThreshold);
            }
            steps.retain(|step| step.0 < largest);
            steps.push((largest, Choice::default()));
            steps.dedup_by(|next, step| next.1 == step.1);
        }
        steps
    }
}
