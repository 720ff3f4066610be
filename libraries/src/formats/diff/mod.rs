//! Where two tunings choose differently.
//!
//! Both are asked once for each class of calls that they tell apart. Thresholds keep their file's
//! unit, so a difference in the total size is one difference, whatever the process count.

mod merge;

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use colltune_decision_tables::table::Region;
use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Procs};

use self::merge::{DifferenceSet, RangeDifference};
use super::{CallKind, SizeThreshold, SizeUnit, TestedValues, Tuning, counts};
use crate::Target;
use crate::catalogue::Catalogue;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TuningDiff {
    /// By collective, process count and size.
    pub differences: Vec<ChoiceDifference>,
    /// One side leaves these to the library, and the other may only copy the library's rules.
    pub not_compared: BTreeSet<Collective>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChoiceDifference {
    pub collective: Collective,
    /// The communicators. Its sizes have no bounds.
    pub region: Region,
    pub from: SizeThreshold,
    pub below: Option<SizeThreshold>,
    /// How the calls differ from the common one.
    pub conditions: Vec<&'static str>,
    pub left: Choice,
    pub right: Choice,
}

impl ChoiceDifference {
    /// The bounds on the size that count in `unit`.
    pub fn sizes(&self, unit: SizeUnit) -> RangeInclusive<Bytes> {
        let number = |SizeThreshold(own, number)| (own == unit).then_some(number);
        let last = self
            .below
            .and_then(number)
            .map_or(u64::MAX, |next| next - 1);
        Bytes(number(self.from).unwrap_or(0))..=Bytes(last)
    }

    /// Writes `4 to 8 procs, from 32 KiB in total, in place`.
    pub fn calls(&self) -> String {
        let mut thresholds = self.below.iter().chain([&self.from]);
        let mut text = if thresholds.all(|it| it.0 == SizeUnit::Message) {
            let bytes = self.sizes(SizeUnit::Message);
            Region {
                bytes,
                ..self.region.clone()
            }
            .to_string()
        } else {
            let region = self.region.to_string();
            let communicators = region
                .rsplit_once(", ")
                .map_or("every process count", |it| it.0);
            match self.below {
                Some(below) => format!("{communicators}, {} to under {below}", self.from),
                None => format!("{communicators}, from {}", self.from),
            }
        };
        text.extend(self.conditions.iter().flat_map(|it| [", ", it]));
        text
    }
}

pub fn diff(left: &Tuning, right: &Tuning) -> TuningDiff {
    let (sides, mut found) = ([left, right], TuningDiff::default());
    let either = left.target().or(right.target()).unwrap_or(Target::BUILTIN);
    let catalogues = sides.map(|side| Catalogue::new(side.target().unwrap_or(either), None));
    for collective in &(&left.collectives() | &right.collectives()) {
        let may_copy = |side: &Tuning| {
            side.file()
                .is_some_and(|it| it.may_copy_default(collective))
        };
        let is_silent = |side: &Tuning| match side {
            Tuning::Table(table) => table
                .leaves(collective)
                .iter()
                .all(|it| it.choice.is_default()),
            Tuning::File(_, file) => !file.collectives().contains(collective),
        };
        if sides.into_iter().any(may_copy) && sides.into_iter().any(is_silent) {
            found.not_compared.insert(collective.clone());
            continue;
        }
        let comparer = CollectiveComparer {
            sides,
            catalogues: &catalogues,
            collective,
            reads_copies: sides.into_iter().any(may_copy),
            choices: Vec::new(),
            numbers: HashMap::new(),
        };
        found.differences.extend(comparer.differences());
    }
    found
}

/// The numbers of the left and the right choice, from each threshold on.
type PairSteps = Vec<(SizeThreshold, [usize; 2])>;

struct CollectiveComparer<'a> {
    sides: [&'a Tuning; 2],
    catalogues: &'a [Catalogue; 2],
    collective: &'a Collective,
    reads_copies: bool,
    /// The choices met so far. Two spellings of one choice have one number.
    choices: Vec<Choice>,
    numbers: HashMap<Choice, usize>,
}

/// The ranges from each of `cuts` up to the next.
fn classes(cuts: &BTreeSet<u32>) -> Vec<[u32; 2]> {
    let later = || cuts.range(2..).copied();
    let lasts = later().map(|next| next - 1).chain([u32::MAX]);
    let ranges = [1].into_iter().chain(later()).zip(lasts);
    ranges.map(<[u32; 2]>::from).collect()
}

impl CollectiveComparer<'_> {
    fn tested(&self) -> TestedValues {
        let mut tested = TestedValues::default();
        for side in self.sides {
            side.add_tested(self.collective, &mut tested);
        }
        // Only two files of one library speak of the same unusual calls.
        if !matches!(self.sides, [Tuning::File(a, _), Tuning::File(b, _)] if a.library() == b.library())
        {
            tested.conditions.clear();
        }
        // Thresholds of different units pass each other as the count grows.
        let mixed = tested.units.len() > 1;
        tested.procs.extend(counts::dense().take_while(|_| mixed));
        if mixed || tested.powers_of_two {
            tested
                .procs
                .extend(counts::with_powers_of_two([]).iter().map(|it| it.0));
        }
        tested
    }

    fn differences(mut self) -> Vec<ChoiceDifference> {
        let tested = self.tested();
        let conditions = |set: usize| {
            let all = tested.conditions.iter().enumerate();
            Vec::from_iter(all.filter(|(at, _)| set >> at & 1 == 1).map(|it| *it.1))
        };
        let sets = Vec::from_iter((0..1 << tested.conditions.len()).map(conditions));
        let (procs, mut found) = (classes(&tested.procs), DifferenceSet::new(self.collective));
        let mut known = Default::default();
        for nodes in classes(&tested.nodes) {
            for ranks_per_node in classes(&tested.ranks_per_node) {
                for &procs in &procs {
                    let count = Procs(procs[0]);
                    let call = |conditions| CallKind {
                        procs: count,
                        nodes: Nodes(nodes[0]),
                        ranks_per_node: ranks_per_node[0],
                        conditions,
                        reads_copies: self.reads_copies,
                    };
                    let calls = Vec::from_iter(sets.iter().map(|set| call(set.as_slice())));
                    let rows = Vec::from_iter(calls.iter().map(|&it| self.row(it, &mut known)));
                    for range in (0..rows.len()).flat_map(|set| new_differences(&rows, set, count))
                    {
                        found.add(range, [procs, nodes, ranks_per_node]);
                    }
                }
            }
        }
        let difference = |(range, region): (RangeDifference, Region)| ChoiceDifference {
            collective: self.collective.clone(),
            region,
            from: range.from,
            below: range.below,
            conditions: sets[range.conditions].clone(),
            left: self.choices[range.choices[0]].clone(),
            right: self.choices[range.choices[1]].clone(),
        };
        found.merged().into_iter().map(difference).collect()
    }

    /// Both sides' choices for one kind of call. `known` has the numbers of the rules met so far.
    fn row(&mut self, call: CallKind, known: &mut [HashMap<*const Choice, usize>; 2]) -> PairSteps {
        let mut changes = Vec::new();
        for (at, side) in self.sides.into_iter().enumerate() {
            for (from, choice) in side.steps(self.collective, call) {
                let number = *known[at]
                    .entry(choice)
                    .or_insert_with(|| self.number(at, choice));
                changes.push((from.total(call.procs), from, at, number));
            }
        }
        changes.retain(|change| change.0 == 0 || *self.collective != Collective::Barrier);
        changes.sort_by_key(|change| change.0);
        let (mut row, mut pair) = (PairSteps::new(), [0; 2]);
        for together in changes.chunk_by(|a, b| a.0 == b.0) {
            let mut from = together[0].1;
            for &(_, spelled, at, number) in together {
                (from, pair[at]) = (from.min(spelled), number);
            }
            if row.last().is_none_or(|last| last.1 != pair) {
                row.push((from, pair));
            }
        }
        row
    }

    fn number(&mut self, side: usize, choice: &Choice) -> usize {
        let choice = self.catalogues[side].canonical(self.collective, choice);
        *self.numbers.entry(choice).or_insert_with_key(|choice| {
            self.choices.push(choice.clone());
            self.choices.len() - 1
        })
    }
}

/// The differences under the conditions whose bits are `set`, except those that show with one
/// condition fewer.
fn new_differences(rows: &[PairSteps], set: usize, procs: Procs) -> Vec<RangeDifference> {
    let bits = (0..rows.len().ilog2()).map(|at| 1 << at);
    let plainer = Vec::from_iter(
        bits.filter(|bit| set & bit != 0)
            .map(|bit| &rows[set ^ bit]),
    );
    let mut cuts = Vec::from_iter(
        rows[set]
            .iter()
            .chain(plainer.iter().copied().flatten())
            .map(|it| it.0),
    );
    cuts.sort_by_key(|cut| cut.total(procs));
    let step = |cut: SizeThreshold| {
        let pair = |row: &PairSteps| {
            row[row.partition_point(|it| it.0.total(procs) <= cut.total(procs)) - 1].1
        };
        let own = pair(&rows[set]);
        let is_new = own[0] != own[1] && plainer.iter().all(|row| pair(row) != own);
        (cut, is_new.then_some(own))
    };
    let mut steps = Vec::from_iter(cuts.into_iter().map(step));
    steps.dedup_by_key(|step| step.1);
    let range = |(at, &(from, choices)): (usize, &(SizeThreshold, Option<_>))| {
        Some(RangeDifference {
            conditions: set,
            from,
            below: steps.get(at + 1).map(|next| next.0),
            choices: choices?,
        })
    };
    steps.iter().enumerate().filter_map(range).collect()
}
