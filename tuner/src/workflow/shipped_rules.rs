//! A shipped table, as the checks on a real library see it.

use std::collections::BTreeSet;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs, Table};
use colltune_libraries::catalogue::{Catalogue, Guard, key_factor};
use colltune_libraries::formats::Tuning;
use colltune_libraries::proof::Sign;

use crate::protocol::{Environment, Layout, ObserveCall, Switch};

/// No check gives a rank a larger buffer.
pub const LARGEST_BUFFER: Bytes = Bytes(64 << 20);

pub struct Shipped<'a> {
    /// What sourcing `env.sh` changes for a job of the layout that is checked.
    pub environment: &'a Environment,
    pub table: &'a Table,
}

/// One of the smallest calls that a rule decides.
#[derive(derive_more::Display)]
#[display("{choice} for {collective} of {bytes} on {procs} ranks")]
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
        let cell = Cell::new(self.procs, None, self.bytes);
        file.lookup(&self.collective, cell).choice.algorithm == self.choice.algorithm
    }

    /// The request to make this call on `members`, and to watch for `sign`.
    pub fn call(&self, members: Vec<u32>, sign: Sign) -> ObserveCall {
        ObserveCall {
            members,
            switch: Switch::Untouched,
            collective: self.collective.clone(),
            bytes: self.bytes,
            sign,
        }
    }
}

impl Shipped<'_> {
    /// A call for each rule, at each process count worth checking within `layout`.
    pub fn rules(&self, catalogue: &Catalogue, layout: Layout) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (collective, tree) in self.table.trees() {
            let swept = tree.swept.iter().flat_map(|swept| &swept.layouts);
            let mut counts = communicator_sizes(layout);
            counts.extend(swept.map(|(procs, _)| procs.0));
            counts.retain(|procs| (2..=layout.procs.0).contains(procs));
            for procs in counts.into_iter().map(Procs) {
                let nodes = (procs == layout.procs).then_some(layout.nodes);
                let steps = self.table.steps(collective, procs, nodes);
                for (at, step) in (0..).zip(&steps).filter(|it| !it.1.choice.is_default()) {
                    let end = steps.get(at + 1).map_or(u64::MAX, |next| next.from.0);
                    let choice = catalogue.canonical(collective, step.choice);
                    let largest = LARGEST_BUFFER.0 / key_factor(collective, procs);
                    // A word for each rank, and as many for each, meets most algorithms' needs.
                    let least = step.from.0.clamp(1, largest + 1);
                    let bytes = match collective {
                        Collective::Barrier => step.from,
                        _ => Bytes(least.next_multiple_of(4 * u64::from(procs.0))),
                    };
                    let entry = catalogue.entry(collective, &choice.algorithm);
                    let guards = entry.map_or(&[][..], |entry| entry.guards);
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
    let all = (2..=5).chain([layout.procs.0]);
    all.filter(|it| (2..=layout.procs.0).contains(it)).collect()
}
