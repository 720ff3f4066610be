//! What a call gets from a selection tree.

use std::collections::BTreeSet;

use colltune_decision_tables::Collective;

use super::key::{Flag, Key, Measure};
use super::{Branch, DEVICE_TITLE, Selection};
use crate::formats::lint::LintFinding;
use crate::formats::{CallKind, FileSteps, SizeThreshold, SizeUnit, TestedValues, TuningFile};

/// The element size that a lookup assumes, where the tree counts elements.
const ELEMENT: u64 = 4;

/// How a call differs from the common one, if a test of it has not the common answer.
fn condition(flag: Flag) -> Option<&'static str> {
    Some(match flag {
        Flag::Intra => "between two groups",
        Flag::Consecutive => "with a node's ranks not in a row",
        Flag::Threaded => "with threads",
        Flag::Commutative => "for an operation that is not commutative",
        Flag::BuiltIn => "for a user's operation",
        Flag::InPlace => "in place",
        Flag::Regular => "with unequal blocks",
        Flag::PowerOfTwo | Flag::OneNode | Flag::Parent => return None,
    })
}

/// The size from which a test fails, if it is a test of the size.
fn size_limit(key: &Key, collective: &Collective, procs: u32) -> Option<SizeThreshold> {
    use SizeUnit::{Message, Total};
    Some(match *key {
        Key::FewElements => SizeThreshold(Message, ELEMENT << procs.max(1).ilog2()),
        Key::Below(Measure::Size, limit) => SizeThreshold(Message, limit),
        Key::Below(Measure::Count, limit) => SizeThreshold(Message, limit * ELEMENT),
        Key::Below(Measure::TotalSize, limit) => match collective {
            Collective::Gather | Collective::Scatter => SizeThreshold(Total, limit * ELEMENT),
            Collective::ReduceScatter | Collective::ReduceScatterBlock => {
                SizeThreshold(Message, limit)
            }
            _ => SizeThreshold(Total, limit),
        },
        _ => return None,
    })
}

/// Answers any other test.
fn holds(key: &Key, call: CallKind) -> bool {
    let unusual = |flag| condition(flag).is_some_and(|it| call.conditions.contains(&it));
    let answer = |flag| match flag {
        Flag::PowerOfTwo => call.procs.0.is_power_of_two(),
        Flag::OneNode => call.nodes.0 == 1,
        Flag::Parent => call.ranks_per_node > 1,
        Flag::InPlace | Flag::Threaded => unusual(flag),
        Flag::BuiltIn => !unusual(flag) && !unusual(Flag::Commutative),
        Flag::Intra | Flag::Commutative | Flag::Regular | Flag::Consecutive => !unusual(flag),
    };
    match *key {
        Key::Below(Measure::Procs, limit) => u64::from(call.procs.0) < limit,
        Key::Below(Measure::RanksPerNode, limit) => u64::from(call.ranks_per_node) < limit,
        Key::Is(flag, wanted) => answer(flag) == wanted,
        _ => matches!(key, Key::Any | Key::Leaf),
    }
}

/// Adds the steps for the sizes from `from` up to the total `end`.
fn walk<'a>(
    branches: &'a [Branch],
    (collective, call): (&Collective, CallKind),
    (mut from, end): (SizeThreshold, u128),
    steps: &mut FileSteps<'a>,
) {
    let passed = branches.partition_point(|it| it.procs_taken <= call.procs.0.into());
    for branch in &branches[passed..] {
        let limit = size_limit(&branch.key, collective, call.procs.0);
        let taken = match limit {
            Some(limit) => limit.total(call.procs).min(end),
            None if holds(&branch.key, call) => end,
            None => continue,
        };
        if taken <= from.total(call.procs) {
            continue;
        }
        match &branch.outcome {
            Some(rule) if branch.key == Key::Leaf || !call.reads_copies => {
                steps.push((from, Some(rule)))
            }
            _ => walk(&branch.branches, (collective, call), (from, taken), steps),
        }
        match limit {
            Some(limit) if taken < end => from = limit,
            _ => return,
        }
    }
    steps.push((from, None));
}

/// The tests and leaves under `branches`, without the leaves' parameters.
fn descendants(branches: &[Branch]) -> impl Iterator<Item = &Branch> {
    let mut pending = Vec::from_iter(branches.iter().rev());
    std::iter::from_fn(move || {
        let branch = pending.pop()?;
        if branch.key != Key::Leaf {
            pending.extend(branch.branches.iter().rev());
        }
        Some(branch)
    })
}

impl TuningFile for Selection {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.branches
            .iter()
            .filter_map(Branch::collective)
            .cloned()
            .collect()
    }

    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_> {
        let mut steps = Vec::new();
        let sizes = (SizeThreshold::ZERO, u128::MAX);
        walk(self.of(collective), (collective, call), sizes, &mut steps);
        steps
    }

    fn add_tested(&self, collective: &Collective, tested: &mut TestedValues) {
        for Branch { key, .. } in descendants(self.of(collective)) {
            tested
                .units
                .extend(size_limit(key, collective, 1).map(|it| it.0));
            match *key {
                Key::Below(Measure::Procs, limit) => tested.procs.extend(u32::try_from(limit)),
                Key::Below(Measure::RanksPerNode, limit) => {
                    tested.ranks_per_node.extend(u32::try_from(limit))
                }
                Key::FewElements | Key::Is(Flag::PowerOfTwo, _) => tested.powers_of_two = true,
                Key::Is(Flag::OneNode, _) => tested.nodes.extend([2]),
                Key::Is(Flag::Parent, _) => tested.ranks_per_node.extend([2]),
                Key::Is(flag, _) => tested.conditions.extend(condition(flag)),
                _ => {}
            }
        }
    }

    fn unclear(&self, collective: &Collective) -> Option<LintFinding> {
        let is_odd = |it: &&Branch| {
            matches!(it.key, Key::Unknown | Key::Collective(_))
                || !it.key.is_defined_for(collective)
        };
        let odd = descendants(self.of(collective)).find(is_odd)?;
        let cause = format!(
            "what {collective} gets, since colltune knows no test `{:.80}` for it",
            odd.text
        );
        let remedy = "run `colltune lint` on the file";
        Some(LintFinding::unclear(odd.line, cause, remedy))
    }

    fn component(&self) -> Option<&'static str> {
        self.is_device.then_some(DEVICE_TITLE)
    }

    /// Export marks the library's own branches wherever it adds a rule.
    fn may_copy_default(&self, collective: &Collective) -> bool {
        let is_mark = |it: &Branch| it.outcome.is_some() && it.key != Key::Leaf;
        self.may_hold_defaults && !descendants(self.of(collective)).any(is_mark)
    }
}
