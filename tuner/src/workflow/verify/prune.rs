//! Takes out of a table what did not hold up on fresh launches.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Choice, Collective, Table};

use super::paired::{CellTimes, PairedResults, speed_up};
use crate::workflow::safety::callers;

/// The least gain for which a rule is worth its risk.
const LEAST_GAIN: f64 = 1.03;

/// How much doubt a rule may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// A rule must show its gain. It loses the sizes at which it even seems slower, and its idle ends.
    Trial,
    /// A rule must still gain beyond noise. It loses only the sizes at which it is slower beyond noise.
    Confirmation,
    /// One slower size now costs the whole rule, so that the rounds come to an end.
    Last,
}

/// The table without what failed, and a reason for each change. `None` if it all held.
pub fn prune(
    table: &Table,
    results: &PairedResults,
    strictness: Strictness,
) -> Option<(Table, Vec<String>)> {
    let (mut source, mut trees) = table.clone().into_parts();
    let mut reasons = Vec::new();
    for (collective, tree) in &mut trees {
        let before = reasons.len();
        let mut leaves: Vec<Node> = table
            .leaves(collective)
            .iter()
            .map(|leaf| Node::Leaf(leaf.choice.clone()))
            .collect();
        let has_rules = table.rules().any(|(ruled, _)| ruled == collective);
        if let Some(reason) = harm_beyond_rules(table, collective, results).filter(|_| has_rules) {
            reasons.push(format!("all of {collective}: {reason}"));
            leaves.fill(Node::Leaf(Choice::default()));
        } else {
            for (node, leaf) in leaves
                .iter_mut()
                .zip(table.leaves(collective))
                .filter(|(_, leaf)| !leaf.choice.is_default())
            {
                let cells: Vec<_> = results
                    .cells
                    .iter()
                    .filter(|timed| timed.probe.rule == leaf.rule)
                    .collect();
                if let Some((kept, reason)) = judge(leaf, &cells, strictness) {
                    reasons.push(format!(
                        "{collective} {} for {}: {reason}",
                        leaf.choice, leaf.region
                    ));
                    *node = kept;
                }
            }
        }
        if reasons.len() > before {
            tree.root = graft(&tree.root, &mut leaves.into_iter()).simplified();
            tree.score = None;
        }
        if tree
            .root
            .choices_mut()
            .iter()
            .all(|choice| choice.is_default())
        {
            source.switch_off.remove(collective);
        }
    }
    (!reasons.is_empty()).then(|| (Table::new(source, trees), reasons))
}

/// The table without the rules behind each of these failed calls, and the reasons. A collective
/// without rules of its own fails through those that it is built from. `None` if no rule is to blame.
pub fn prune_unsafe(
    table: &Table,
    faults: &[(Collective, String)],
) -> Option<(Table, Vec<String>)> {
    let ruled: BTreeSet<_> = table.rules().map(|(collective, _)| collective).collect();
    let (mut source, mut trees) = table.clone().into_parts();
    let mut reasons = Vec::new();
    for (collective, tree) in trees.iter_mut().filter(|(it, _)| ruled.contains(it)) {
        let blames = |called| {
            called == collective || !ruled.contains(called) && callers(collective).contains(called)
        };
        if let Some((_, fault)) = faults.iter().find(|(called, _)| blames(called)) {
            reasons.push(format!("all of {collective}: {fault}"));
            (tree.root, tree.score) = (Node::Leaf(Choice::default()), None);
            source.switch_off.remove(collective);
        }
    }
    (!reasons.is_empty()).then(|| (Table::new(source, trees), reasons))
}

/// A failure, or a loss where the table says `default` but the shipped folder cannot keep to that.
fn harm_beyond_rules(
    table: &Table,
    collective: &Collective,
    results: &PairedResults,
) -> Option<String> {
    if let Some((probe, failure)) = results
        .failed
        .iter()
        .find(|(probe, _)| probe.collective == *collective)
    {
        return Some(format!(
            "{} at {} under the table",
            failure.name(),
            probe.cell.bytes
        ));
    }
    // A switch that reaches every call answers for a loss in any collective.
    let off = table
        .source()
        .switch_off
        .get(collective)
        .into_iter()
        .flatten();
    let everywhere = Vec::from_iter(
        off.filter(|it| table.source().switch_off_everywhere.contains(*it))
            .cloned(),
    );
    let unruled = |timed: &&CellTimes| {
        (timed.probe.collective == *collective || !everywhere.is_empty())
            && table
                .lookup(&timed.probe.collective, timed.probe.cell)
                .choice
                .is_default()
    };
    let timed = results
        .cells
        .iter()
        .filter(unruled)
        .find(|timed| timed.is_slower())?;
    let cause = match everywhere.is_empty() {
        true => "what shipping changes outside its rules".into(),
        false => format!("switching off {}", everywhere.join(" and ")),
    };
    Some(format!(
        "{cause} gives {:.2}x for {} of {}",
        timed.speed_up().ratio,
        timed.probe.collective,
        timed.probe.cell.bytes
    ))
}

/// What is left of a rule, and why, unless it stays whole.
fn judge(leaf: &Leaf, cells: &[&CellTimes], strictness: Strictness) -> Option<(Node, String)> {
    let dropped = |reason: String| Some((Node::Leaf(Choice::default()), reason));
    if cells.is_empty() {
        return dropped("dropped, as it could not be timed with a core for each rank".into());
    }
    let loses = |timed: &CellTimes| {
        let speed_up = timed.speed_up();
        timed.is_slower()
            || strictness == Strictness::Trial && (speed_up.high < 1.0 || speed_up.ratio < 0.95)
    };
    let lost: BTreeSet<Bytes> = cells
        .iter()
        .filter(|timed| loses(timed))
        .map(|timed| timed.probe.cell.bytes)
        .collect();
    let idle = match strictness {
        Strictness::Trial => &idle_ends(cells) - &lost,
        Strictness::Confirmation | Strictness::Last => BTreeSet::new(),
    };
    let cut = &lost | &idle;
    let held: Vec<_> = cells
        .iter()
        .copied()
        .filter(|timed| !cut.contains(&timed.probe.cell.bytes))
        .collect();
    let gains = speed_up(held.iter().copied()).is_some_and(|gain| {
        gain.low > 1.0 && (strictness != Strictness::Trial || gain.ratio >= LEAST_GAIN)
    });
    let faults = [("was slower", &lost), ("gained nothing", &idle)]
        .into_iter()
        .filter(|(_, sizes)| !sizes.is_empty())
        .map(|(fault, sizes)| {
            let sizes = Vec::from_iter(sizes.iter().map(Bytes::to_string));
            format!("{fault} at {}", sizes.join(", "))
        });
    let faults = Vec::from_iter(faults).join(" and ");
    if !gains {
        let all = speed_up(cells.iter().copied())?;
        return dropped(format!(
            "dropped, as it gave {:.2}x ({:.2} to {:.2})",
            all.ratio, all.low, all.high
        ));
    } else if cut.is_empty() {
        return None;
    } else if strictness == Strictness::Last {
        return dropped(format!("dropped, as it {faults}"));
    }
    let holds: BTreeMap<Bytes, bool> = cells
        .iter()
        .map(|timed| timed.probe.cell.bytes)
        .map(|bytes| (bytes, !cut.contains(&bytes)))
        .collect();
    Some((
        carve(&leaf.choice, &Vec::from_iter(holds)),
        format!("narrowed, as it {faults}"),
    ))
}

/// The smallest and the largest sizes of a rule, as far as it was seen to gain on none of its layouts.
fn idle_ends(cells: &[&CellTimes]) -> BTreeSet<Bytes> {
    let layout = |timed: &CellTimes| (timed.probe.cell.procs, timed.probe.cell.nodes);
    let layouts = BTreeSet::from_iter(cells.iter().map(|timed| layout(timed)));
    let mut idle_on = BTreeMap::<Bytes, BTreeSet<_>>::new();
    for timed in cells {
        let idle = (timed.speed_up().ratio < LEAST_GAIN).then(|| layout(timed));
        idle_on
            .entry(timed.probe.cell.bytes)
            .or_default()
            .extend(idle);
    }
    let everywhere = |(_, on): &(_, &BTreeSet<_>)| **on == layouts;
    let smallest = idle_on.iter().take_while(everywhere);
    let largest = idle_on.iter().rev().take_while(everywhere);
    smallest.chain(largest).map(|(&bytes, _)| bytes).collect()
}

/// A tree with `choice` around the sizes that hold. All between a size that holds and one that does not is the default's.
fn carve(choice: &Choice, sizes: &[(Bytes, bool)]) -> Node {
    let leaf = |holds| {
        Node::Leaf(if holds {
            choice.clone()
        } else {
            Choice::default()
        })
    };
    let last = leaf(sizes.last().is_some_and(|&(_, holds)| holds));
    sizes
        .windows(2)
        .rev()
        .fold(last, |above, pair| match (pair[0], pair[1]) {
            ((low, true), (_, false)) => {
                Node::split(Test::BytesBelow(Bytes(low.0 + 1)), leaf(true), above)
            }
            ((_, false), (high, true)) => Node::split(Test::BytesBelow(high), leaf(false), above),
            _ => above,
        })
}

/// `node` with each leaf, depth first, replaced by the next of `leaves`.
fn graft(node: &Node, leaves: &mut impl Iterator<Item = Node>) -> Node {
    match node {
        Node::Leaf(_) => leaves.next().unwrap_or_else(|| node.clone()),
        Node::Split { test, yes, no } => Node::split(*test, graft(yes, leaves), graft(no, leaves)),
    }
}

#[cfg(test)]
mod tests {
    use colltune_decision_tables::table::{Source, Tree};
    use colltune_models::timings::Micros;

    use super::super::probes::Probe;
    use super::*;
    use crate::protocol::Layout;

    /// Prunes a one-rule table whose speed-up at each size is given, with 1% of noise.
    fn pruned(speed_ups: &[(u64, f64)], strictness: Strictness) -> Option<Table> {
        pruned_with([0.99, 1.0, 1.01, 1.0], speed_ups, strictness)
    }

    fn pruned_with(
        noise: [f64; 4],
        speed_ups: &[(u64, f64)],
        strictness: Strictness,
    ) -> Option<Table> {
        let choice = Choice::named("ring");
        let tree = Tree {
            root: Node::Leaf(choice.clone()),
            swept: None,
            score: None,
        };
        let table = Table::new(Source::default(), [(Collective::Allreduce, tree)].into());
        let timed = |&(bytes, ratio): &(u64, f64)| CellTimes {
            probe: Probe {
                collective: Collective::Allreduce,
                cell: Layout::new(2, 1).cell(Bytes(bytes)),
                rule: "allreduce.1".into(),
                choice: choice.clone(),
                swept: true,
            },
            times: noise
                .map(|noise| [Micros(ratio * noise), Micros(1.0)])
                .into(),
            oversubscribed: false,
        };
        let results = PairedResults {
            cells: speed_ups.iter().map(timed).collect(),
            ..PairedResults::default()
        };
        prune(&table, &results, strictness).map(|(table, _)| table)
    }

    fn picks(table: &Table, bytes: u64) -> &str {
        &table
            .lookup(&Collective::Allreduce, Layout::new(2, 1).cell(Bytes(bytes)))
            .choice
            .algorithm
    }

    const NOTCHED: [(u64, f64); 4] = [(16, 1.5), (32, 1.5), (64, 0.65), (128, 1.5)];

    #[test]
    fn a_notch_is_cut_out_up_to_the_sizes_that_held() {
        let table = pruned(&NOTCHED, Strictness::Trial).unwrap();
        assert_eq!(
            [8, 32, 33, 64, 127, 128].map(|bytes| picks(&table, bytes)),
            ["ring", "ring", "default", "default", "default", "ring"]
        );
    }

    #[test]
    fn in_the_last_round_a_notch_costs_the_rule() {
        assert_eq!(
            pruned(&NOTCHED, Strictness::Last).unwrap().rules().count(),
            0
        );
    }

    #[test]
    fn a_wrong_result_costs_the_rules_that_reach_the_call() {
        use Collective::{Allreduce, Barrier, Bcast, Reduce, ReduceScatter};
        let ruled = |collective| {
            let root = Node::Leaf(Choice::named("linear"));
            (
                collective,
                Tree {
                    root,
                    swept: None,
                    score: None,
                },
            )
        };
        let table = Table::new(
            Source::default(),
            [Bcast, Reduce, Allreduce].map(ruled).into(),
        );
        let left = |called| {
            let (table, _) = prune_unsafe(&table, &[(called, "wrong".into())])?;
            Some(Vec::from_iter(table.rules().map(|(it, _)| it.clone())))
        };
        assert_eq!(left(Allreduce), Some(vec![Bcast, Reduce]));
        assert_eq!(left(ReduceScatter), Some(vec![Bcast, Allreduce]));
        assert_eq!(left(Barrier), None);
    }

    #[test]
    fn a_rule_must_show_a_gain() {
        assert_eq!(
            pruned(&[(16, 1.01), (32, 1.0)], Strictness::Trial)
                .unwrap()
                .rules()
                .count(),
            0
        );
        let faded = pruned(&[(16, 1.004), (32, 1.0)], Strictness::Confirmation);
        assert_eq!(faded.unwrap().rules().count(), 0);
    }

    #[test]
    fn a_rule_whose_interval_holds_one_is_dropped_in_every_round() {
        for strictness in [
            Strictness::Trial,
            Strictness::Confirmation,
            Strictness::Last,
        ] {
            let gains = [(16, 1.3), (32, 1.3)];
            let noisy = pruned_with([0.6, 1.0, 1.6, 1.0], &gains, strictness);
            assert_eq!(noisy.unwrap().rules().count(), 0);
            assert_eq!(pruned(&gains, strictness), None);
        }
    }

    #[test]
    fn the_default_stays_at_the_ends_that_gain_nothing() {
        let gains = [(8, 1.0), (16, 1.2), (32, 1.0), (64, 1.2), (128, 1.01)];
        let table = pruned(&gains, Strictness::Trial).unwrap();
        assert_eq!(
            gains.map(|(bytes, _)| picks(&table, bytes)),
            ["default", "ring", "ring", "ring", "default"]
        );
        assert_eq!(pruned(&gains[1..4], Strictness::Trial), None);
        assert_eq!(pruned(&gains, Strictness::Confirmation), None);
    }
}
