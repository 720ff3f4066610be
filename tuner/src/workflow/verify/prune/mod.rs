//! Takes out of a table what did not hold up on fresh launches.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Choice, Collective, Procs, Table};
use itertools::Itertools;

use super::paired::{CellTimes, LEAST_RATIO, PairNoise, PairedResults};
use super::speed_up_text;
use crate::workflow::safety::callers;

/// The least gain for which a rule is worth its risk.
pub const LEAST_GAIN: f64 = 1.03;
/// A rule is not shipped while most of its cells may be this slow.
const LEAST_BOUND: f64 = 0.8;

/// A table without what failed.
pub struct Pruned {
    pub table: Table,
    /// A reason for each change.
    pub reasons: Vec<String>,
    /// The greatest gain that a dropped rule may have had. Infinite if one was not timed.
    pub doubt: f64,
}

/// `None` if all of the table held. Otherwise the result replaces the default in fewer calls.
pub fn prune(table: &Table, results: &PairedResults) -> Option<Pruned> {
    let (mut source, mut trees) = table.clone().into_parts();
    let (mut reasons, mut doubt, noise) = (Vec::new(), 1.0f64, results.noise());
    let by_rule = results.timed().into_group_map_by(|it| &it.probe.rule);
    for (collective, tree) in &mut trees {
        let (before, leaves) = (reasons.len(), table.leaves(collective));
        let mut nodes = Vec::from_iter(leaves.iter().map(|it| Node::Leaf(it.choice.clone())));
        let has_rules = table.rules().any(|(ruled, _)| ruled == collective);
        if let Some(reason) = harm_beyond_rules(table, collective, results).filter(|_| has_rules) {
            reasons.push(format!("all of {collective}: {reason}"));
            nodes.fill(Node::Leaf(Choice::default()));
        } else {
            let is_rule = |leaf: &Leaf| !leaf.choice.is_default() && !leaf.region.is_empty();
            for (node, leaf) in nodes.iter_mut().zip(leaves).filter(|it| is_rule(it.1)) {
                let cells = by_rule.get(&leaf.rule).map_or(&[][..], Vec::as_slice);
                let reason = match judge(leaf, cells, noise) {
                    Judgement::Holds => continue,
                    Judgement::Narrowed(kept, reason) => {
                        *node = kept;
                        format!("narrowed, as it {reason}")
                    }
                    Judgement::Dropped(most_gain, reason) => {
                        (*node, doubt) = (Node::Leaf(Choice::default()), doubt.max(most_gain));
                        format!("dropped, as it {reason}")
                    }
                };
                reasons.push(format!(
                    "{collective} {} for {}: {reason}",
                    leaf.choice, leaf.region
                ));
            }
        }
        if reasons.len() > before {
            tree.root = graft(&tree.root, &mut nodes.into_iter()).simplified();
            tree.score = None;
        }
        if tree.root.choices_mut().iter().all(|it| it.is_default()) {
            source.switch_off.remove(collective);
        }
    }
    (!reasons.is_empty()).then(|| Pruned {
        table: Table::new(source, trees),
        reasons,
        doubt,
    })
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
    let noise = results.noise();
    let timed = results
        .timed()
        .filter(unruled)
        .find(|it| noise.is_slower(it))?;
    let cause = match everywhere.is_empty() {
        true => "what shipping changes outside its rules".into(),
        false => format!("switching off {}", everywhere.join(" and ")),
    };
    Some(format!(
        "{cause} gives {:.2}x for {} of {}",
        noise.of(timed).ratio,
        timed.probe.collective,
        timed.probe.cell.bytes
    ))
}

enum Judgement {
    Holds,
    Narrowed(Node, String),
    /// With the greatest gain that the rule may have.
    Dropped(f64, String),
}

fn judge(leaf: &Leaf, cells: &[&CellTimes], noise: PairNoise) -> Judgement {
    let Some(all) = noise.speed_up(cells.iter().copied()) else {
        return Judgement::Dropped(
            f64::INFINITY,
            "was not timed with a core for each rank".into(),
        );
    };
    let loses = |cell: &CellTimes| noise.of(cell).high < 1.0 || noise.of(cell).ratio < LEAST_RATIO;
    let lost = BTreeSet::from_iter(
        cells
            .iter()
            .filter(|it| loses(it))
            .map(|it| (it.probe.cell.bytes, it.probe.cell.procs)),
    );
    let lost_sizes = BTreeSet::from_iter(lost.iter().map(|it| it.0));
    let idle = &idle_ends(cells, noise) - &lost_sizes;
    // A cell that only seems slower still counts, or cutting it would turn noise into a gain.
    let counts =
        |cell: &&CellTimes| noise.of(cell).high >= 1.0 && !idle.contains(&cell.probe.cell.bytes);
    let gain = noise.speed_up(cells.iter().copied().filter(counts));
    if !gain.is_some_and(|it| it.low > 1.0 && it.ratio >= LEAST_GAIN) {
        return Judgement::Dropped(all.high, format!("gave {}", speed_up_text(all)));
    } else if 2 * cells
        .iter()
        .filter(|it| noise.of(it).low < LEAST_BOUND && noise.of(it).high >= 1.0)
        .count()
        > cells.len()
    {
        return Judgement::Dropped(
            all.high,
            "is too noisy to rule out a loss in most of its cells".into(),
        );
    }
    let checked = Vec::from_iter(cells.iter().map(|it| it.probe.cell.procs).sorted().dedup());
    let range = checked[0]..=checked[checked.len() - 1];
    let mut faults = Vec::new();
    for (fault, sizes) in [("was slower", &lost_sizes), ("gained nothing", &idle)] {
        faults
            .extend((!sizes.is_empty()).then(|| format!("{fault} at {}", sizes.iter().join(", "))));
    }
    if leaf
        .region
        .counts()
        .any(|procs| procs.0 > 1 && !range.contains(&procs))
    {
        let range = colltune_decision_tables::table::Region::describe_counts(range);
        faults.push(format!("was checked only at {range}"));
    }
    if faults.is_empty() {
        return Judgement::Holds;
    }
    let holds = |bytes: Bytes| {
        let holds = checked
            .iter()
            .map(|&procs| !idle.contains(&bytes) && !lost.contains(&(bytes, procs)));
        (bytes, Vec::from_iter(holds))
    };
    let sizes = cells.iter().map(|it| it.probe.cell.bytes).sorted().dedup();
    let kept = carve(&leaf.choice, &checked, &Vec::from_iter(sizes.map(holds)));
    Judgement::Narrowed(kept, faults.join(" and "))
}

/// The smallest and the largest sizes of a rule, as far as it was seen to gain on none of its layouts.
fn idle_ends(cells: &[&CellTimes], noise: PairNoise) -> BTreeSet<Bytes> {
    let mut is_idle = BTreeMap::<Bytes, bool>::new();
    for cell in cells {
        *is_idle.entry(cell.probe.cell.bytes).or_insert(true) &= noise.of(cell).ratio < LEAST_GAIN;
    }
    let smallest = is_idle.iter().take_while(|it| *it.1);
    let largest = is_idle.iter().rev().take_while(|it| *it.1);
    smallest.chain(largest).map(|(&bytes, _)| bytes).collect()
}

/// A tree with `choice` between cells that hold. `sizes` says at which of `counts` each does.
/// All between a cell that holds and one that does not is the default's.
fn carve(choice: &Choice, counts: &[Procs], sizes: &[(Bytes, Vec<bool>)]) -> Node {
    let default = || Node::Leaf(Choice::default());
    let by_count = |holds: &[bool]| {
        let marked = Vec::from_iter(counts.iter().zip(holds));
        let runs = marked.chunk_by(|a, b| a.1 == b.1).filter(|run| *run[0].1);
        runs.rev().fold(default(), |above, run| {
            let end = Test::ProcsBelow(Procs(run[run.len() - 1].0.0 + 1));
            let from_start = Node::split(end, Node::Leaf(choice.clone()), above);
            Node::split(Test::ProcsBelow(*run[0].0), default(), from_start)
        })
    };
    let last = sizes
        .last()
        .map_or_else(default, |(_, holds)| by_count(holds));
    let changes = sizes
        .iter()
        .tuple_windows()
        .filter(|(low, high)| low.1 != high.1);
    Vec::from_iter(changes)
        .into_iter()
        .rev()
        .fold(last, |above, ((low, below), (high, beyond))| {
            let both = Vec::from_iter(below.iter().zip(beyond).map(|(a, b)| a & b));
            let (past_low, at_high) = (Test::BytesBelow(Bytes(low.0 + 1)), Test::BytesBelow(*high));
            if both == *below {
                Node::split(at_high, by_count(below), above)
            } else if both == *beyond {
                Node::split(past_low, by_count(below), above)
            } else {
                Node::split(
                    past_low,
                    by_count(below),
                    Node::split(at_high, default(), above),
                )
            }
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
mod tests;
