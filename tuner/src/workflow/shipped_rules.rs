//! A shipped table, as the checks on a real library see it.

use std::collections::BTreeSet;
use std::fmt;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs, Table};
use colltune_libraries::catalogue::{Catalogue, Guard, key_factor};
use colltune_libraries::formats::Tuning;

use crate::protocol::{Environment, Layout};

/// No check gives a rank a larger buffer.
pub const LARGEST_BUFFER: Bytes = Bytes(64 << 20);

pub struct Shipped<'a> {
    /// What sourcing `env.sh` changes for a job of the layout that is checked.
    pub environment: &'a Environment,
    pub table: &'a Table,
}

/// One of the smallest calls that a rule decides.
pub struct Rule {
    pub collective: Collective,
    pub procs: Procs,
    pub bytes: Bytes,
    pub choice: Choice,
}

impl Rule {
    /// Whether the library's own file makes the same choice. A format cannot hold every rule, and
    /// it is the file that jobs get.
    pub fn is_in(&self, file: &Tuning) -> bool {
        let cell = Cell {
            procs: self.procs,
            nodes: None,
            bytes: self.bytes,
        };
        file.lookup(&self.collective, cell).choice.algorithm == self.choice.algorithm
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            collective,
            procs,
            bytes,
            choice,
        } = self;
        write!(f, "{choice} for {collective} of {bytes} on {procs} ranks")
    }
}

impl Shipped<'_> {
    /// A call for each rule, at each process count worth checking within `layout`.
    pub fn rules(&self, catalogue: &Catalogue, layout: Layout) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (collective, tree) in self.table.trees() {
            let swept = tree
                .swept
                .iter()
                .flat_map(|swept| &swept.layouts)
                .map(|(procs, _)| procs.0);
            let counts = swept
                .filter(|&procs| procs <= layout.procs.0)
                .chain(communicator_sizes(layout));
            for procs in counts
                .filter(|&procs| procs > 1)
                .map(Procs)
                .collect::<BTreeSet<_>>()
            {
                let nodes = (procs == layout.procs).then_some(layout.nodes);
                let steps = self.table.steps(collective, procs, nodes);
                let ends = steps
                    .iter()
                    .skip(1)
                    .map(|step| step.from.0)
                    .chain([u64::MAX]);
                for (step, end) in steps
                    .iter()
                    .zip(ends)
                    .filter(|(step, _)| !step.choice.is_default())
                {
                    let choice = catalogue.canonical(collective, step.choice);
                    let largest = LARGEST_BUFFER.0 / key_factor(collective, procs);
                    // A word for each rank, and as many for each, meets most algorithms' needs.
                    let bytes = Bytes(
                        step.from
                            .0
                            .clamp(1, largest + 1)
                            .next_multiple_of(4 * u64::from(procs.0)),
                    );
                    let bytes = if *collective == Collective::Barrier {
                        step.from
                    } else {
                        bytes
                    };
                    let guards = catalogue
                        .entry(collective, &choice.algorithm)
                        .map_or(&[][..], |entry| entry.guards);
                    // Calls that a guard turns away never reach the rule.
                    let hierarchical = layout.spans_nodes() && layout.nodes.0 < procs.0;
                    let turned_away = guards.contains(&Guard::InPlace)
                        || guards.contains(&Guard::Parent) && !hierarchical
                        || guards.contains(&Guard::PowerOfTwo) && !procs.0.is_power_of_two();
                    if bytes.0 < end && bytes.0 <= largest && !turned_away {
                        rules.push(Rule {
                            collective: collective.clone(),
                            procs,
                            bytes,
                            choice,
                        });
                    }
                }
            }
        }
        rules
    }
}

/// All of `layout`, and 2 to 5 of its ranks: odd, even and power-of-two counts show most faults.
pub fn communicator_sizes(layout: Layout) -> BTreeSet<u32> {
    let small = 2..=layout.procs.0.min(5);
    small
        .chain([layout.procs.0])
        .filter(|&procs| procs > 1)
        .collect()
}
