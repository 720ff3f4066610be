//! colltune's own algorithms inside any library, through the shared object.

use std::ops::RangeInclusive;
use std::path::Path;

use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::{Collective, Table};
use colltune_preload::plan::{PinEffect, Plan};
use colltune_preload::rules::{self, Rule};

use crate::catalogue::{Abilities, Entry};
use crate::formats::Format;
use crate::formats::export::{ExportError, Exported};
use crate::ship::guard::{Forwarding, Guard};
use crate::{Delivery, LIBRARIES, LibraryVersion, Target};

pub struct Preload;

impl Delivery for Preload {
    fn target(&self) -> Target {
        Target::PRELOAD
    }

    fn file_name(&self) -> &'static str {
        Target::BUILTIN.file_name()
    }

    fn file_variable(&self) -> Option<&'static str> {
        None
    }

    fn entries(&self, _: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        Vec::new()
    }

    fn abilities(&self, collective: &Collective) -> Abilities {
        Target::BUILTIN.abilities(collective)
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(None)
    }

    fn add_switches(&self, table: &Table, exported: &mut Exported) -> Result<(), ExportError> {
        exported.rules = Some(rules_text(table));
        Ok(())
    }

    /// Each library's own guard says how to know it, how to reach its ranks, and what is a pin.
    fn guard(&self, exported: &Exported, version: Option<LibraryVersion>) -> Option<Guard> {
        let tuned = Exported {
            tuned: exported.tuned.clone(),
            ..Exported::default()
        };
        let mut all = Guard::default();
        for (delivery, version) in served(version) {
            let Guard { plans, forwarding } = delivery.guard(&tuned, Some(version))?;
            all.plans.extend(plans.into_iter().map(for_own_algorithms));
            all.forwarding.add(forwarding);
        }
        Some(all)
    }
}

/// The library of this version, or else all that are known.
fn served(only: Option<LibraryVersion>) -> Vec<(&'static dyn Delivery, LibraryVersion)> {
    if let Some(version) = only {
        return vec![(version.nearest_delivery(), version)];
    }
    let (mut all, version) = (Vec::new(), [0; 3]);
    for &library in LIBRARIES {
        let about = library.description();
        for (&delivery, product) in itertools::iproduct!(about.deliveries, about.products) {
            let version = LibraryVersion {
                library,
                product,
                version,
            };
            all.push((delivery, version));
        }
    }
    all
}

/// What makes every known launcher hand `LD_PRELOAD` to all nodes.
pub fn forwarding() -> Forwarding {
    Preload
        .guard(&Exported::default(), None)
        .unwrap_or_default()
        .forwarding
}

/// The library gets no variable. Our algorithms would override any pin of theirs, and wake none.
fn for_own_algorithms(mut plan: Plan) -> Plan {
    plan.pins
        .retain(|pin| !matches!(pin.effect, PinEffect::Sleeps { .. }));
    for pin in plan
        .pins
        .iter_mut()
        .filter(|pin| pin.effect != PinEffect::SkipsBarrier)
    {
        pin.effect = PinEffect::Stops;
    }
    Plan {
        settings: Vec::new(),
        rules: Some(rules::FILE.into()),
        ..plan
    }
}

/// The table's rules as the shared object reads them. It leaves out any that name no built-in algorithm.
pub fn rules_text(table: &Table) -> String {
    fn wide<T: Copy>(range: &RangeInclusive<T>, number: fn(T) -> u64) -> RangeInclusive<u64> {
        number(*range.start())..=number(*range.end())
    }
    let rule = |(collective, Leaf { choice, region, .. }): (&Collective, &Leaf)| {
        let algorithm = Algorithm::resolve(collective, choice).ok()?;
        let rule = Rule {
            procs: wide(&region.procs, |it| it.0.into()),
            nodes: wide(&region.nodes, |it| it.0.into()),
            ranks_per_node: wide(&region.ranks_per_node, u64::from),
            power_of_two: region
                .power_of_two
                .map_or(0..=1, |it| it.into()..=it.into()),
            bytes: wide(&region.bytes, |it| it.0),
            ..Rule::always(algorithm, &algorithm.choice().to_string())
        };
        Some(rule.to_string())
    };
    table.rules().filter_map(rule).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use colltune_decision_tables::table::{Source, Tree};
    use colltune_decision_tables::tree::{Node, Test};
    use colltune_decision_tables::{Bytes, Cell, Choice, Nodes, Procs};

    use super::*;

    fn random_tree(rng: &mut fastrand::Rng, depth: u32) -> Node {
        let test = match rng.u32(..if depth == 0 { 1 } else { 6 }) {
            0 => {
                return Node::Leaf(Choice::named(
                    ["default", "linear", "binomial", "bine"][rng.usize(..4)],
                ));
            }
            1 => Test::BytesBelow(Bytes(rng.u64(..20))),
            2 => Test::ProcsBelow(Procs(rng.u32(..20))),
            3 => Test::NodesBelow(Nodes(rng.u32(..8))),
            4 => Test::RanksPerNodeBelow(rng.u32(..8)),
            _ => Test::ProcsPowerOfTwo,
        };
        Node::split(
            test,
            random_tree(rng, depth - 1),
            random_tree(rng, depth - 1),
        )
    }

    #[test]
    fn the_shared_objects_rules_choose_as_the_table_does() {
        let mut rng = fastrand::Rng::with_seed(13);
        for _ in 0..200 {
            let tree = Tree {
                root: random_tree(&mut rng, 5),
                swept: None,
                score: None,
            };
            let table = Table::new(
                Source::default(),
                BTreeMap::from([(Collective::Bcast, tree)]),
            );
            let rules = Rule::read_all(&rules_text(&table)).unwrap();
            for _ in 0..50 {
                let (procs, bytes) = (rng.u32(1..22), rng.u64(..22));
                let nodes = rng.u32(1..=procs);
                let holds = |rule: &&Rule| {
                    rule.holds_layout(procs.into(), nodes.into()) && rule.bytes.contains(&bytes)
                };
                let found =
                    Vec::from_iter(rules.iter().filter(holds).map(|it| it.algorithm.choice()));
                let cell = Cell {
                    procs: Procs(procs),
                    nodes: Some(Nodes(nodes)),
                    bytes: Bytes(bytes),
                };
                let wanted = Some(table.lookup(&Collective::Bcast, cell).choice.clone());
                assert_eq!(found, Vec::from_iter(wanted.filter(|it| !it.is_default())));
            }
        }
    }
}
