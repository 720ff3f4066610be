//! Which cases a tuning file must face: every kind of call, at the sizes that its rules reach.

use std::collections::BTreeSet;

use colltune_decision_tables::Assumption;
use colltune_decision_tables::{Bytes, Choice, Collective, Procs};
use colltune_libraries::catalogue::key_factor;

use crate::protocol::safety::{CallKind, Case, ReduceOp, TypeShape};
use crate::workflow::shipped_rules::LARGEST_BUFFER;

/// The counts for plain words. A prime lies under each power of two up to 1 MiB, and the smallest
/// counts are below the number of ranks.
const WORD_COUNTS: [usize; 23] = [
    0, 1, 2, 3, 4, 5, 7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521,
    131071, 262139, 262144,
];
/// The counts for other kinds, on each side of the usual eager limits and segment sizes.
const OTHER_COUNTS: [usize; 4] = [5, 64, 1500, 9000];
/// From this size of a buffer on, kinds take turns, since a case then takes milliseconds.
const COSTLY: Bytes = Bytes(1 << 20);
/// Past 2 GiB, and a multiple of 2 MiB when divided by 2 or 4.
const HUGE_TOTAL: u64 = 2096 << 20;

/// What is known of one collective on one communicator size.
pub struct Matrix<'a> {
    pub collective: &'a Collective,
    pub procs: u32,
    /// Whether this is the largest communicator that is checked.
    pub largest: bool,
    pub assume: &'a BTreeSet<Assumption>,
    /// The sizes at which the table's rules start.
    pub starts: &'a BTreeSet<Bytes>,
    /// What the file picks at a size.
    pub picks: &'a dyn Fn(Bytes) -> Choice,
}

impl Matrix<'_> {
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (turn, kind) in CallKind::all(self.collective, self.assume)
            .into_iter()
            .enumerate()
        {
            let (ruled, unruled) = self.counts(kind, turn);
            for count in ruled {
                let roots = self.roots(kind, turn).into_iter();
                cases.extend(roots.map(|root| Case { kind, count, root }));
            }
            // A library may crash here by its own fault, and each crash costs two launches.
            for count in unruled {
                let other = self.largest && self.collective.has_root() && count == 9000;
                let root = if other { self.procs as usize - 1 } else { 0 };
                cases.push(Case { kind, count, root });
            }
        }
        cases
    }

    /// A call of more than 2 GiB in all, if a rule reaches it.
    pub fn huge_case(&self) -> Option<Case> {
        let bytes = HUGE_TOTAL / key_factor(self.collective, Procs(self.procs));
        let kind = *CallKind::all(self.collective, self.assume).first()?;
        let wanted = *self.collective != Collective::Barrier
            && !self.assume.contains(&Assumption::Under2GiB)
            && !(self.picks)(Bytes(bytes)).is_default();
        wanted.then_some(Case {
            kind,
            count: (bytes / kind.item.size()) as usize,
            root: 1,
        })
    }

    /// The counts that a rule decides, and a few that none does. Rules of other collectives, and
    /// switches that come with the file, may still reach those.
    fn counts(&self, kind: CallKind, turn: usize) -> (BTreeSet<usize>, BTreeSet<usize>) {
        if *self.collective == Collective::Barrier {
            return ([0].into(), BTreeSet::new());
        }
        let bytes = |count: usize| count as u64 * kind.item.size();
        let choice = |count| (self.picks)(Bytes(bytes(count)));
        let total = |count| bytes(count) * key_factor(self.collective, Procs(self.procs));
        let starts = self
            .starts
            .iter()
            .map(|start| start.0.div_ceil(kind.item.size()) as usize);
        let mut ruled = BTreeSet::new();
        let mut unruled = BTreeSet::new();
        if kind.is_plain() && kind.op != ReduceOp::UserSum {
            ruled.extend(starts.clone().chain(WORD_COUNTS));
            unruled.extend(
                [64, 9000]
                    .into_iter()
                    .chain(self.largest.then_some(0))
                    .chain(starts),
            );
        } else {
            ruled.extend(OTHER_COUNTS);
            let mut met = BTreeSet::from(OTHER_COUNTS.map(choice));
            let starts = starts
                .map(|start| start.max(1))
                .filter(|&start| met.insert(choice(start)));
            // MPICH's scratch space for reduced columns grows with the square of their count.
            let quadratic = kind.shape == TypeShape::Column && kind.op != ReduceOp::None;
            let its_turn = |(at, count): &(usize, usize)| {
                total(*count) < COSTLY.0 || (turn + at).is_multiple_of(3)
            };
            let starts = starts.enumerate().filter(its_turn).map(|(_, count)| count);
            ruled.extend(starts.filter(|&count| !quadratic || count <= 9000));
        }
        let fits = |count| total(count) <= LARGEST_BUFFER.0;
        ruled.retain(|&count| fits(count) && !choice(count).is_default());
        unruled.retain(|&count| fits(count) && choice(count).is_default());
        (ruled, unruled)
    }

    /// Plain words get every root, or the telling ones of many. Other kinds get 0 and another.
    fn roots(&self, kind: CallKind, turn: usize) -> Vec<usize> {
        let procs = self.procs as usize;
        match (self.collective.has_root(), kind.is_plain()) {
            (true, true) if procs <= 8 => (0..procs).collect(),
            (true, true) => vec![0, 1, procs / 2, procs - 1],
            (true, false) => vec![0, 1 + turn % (procs - 1)],
            (false, _) => vec![turn % procs],
        }
    }
}
