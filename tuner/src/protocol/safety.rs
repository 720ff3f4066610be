//! The legal ways to call a collective that an algorithm may get wrong.

use std::collections::BTreeSet;
use std::fmt;

use colltune_decision_tables::Assumption;
use colltune_decision_tables::Collective;
use serde::{Deserialize, Serialize};

use super::{Switch, Task};

/// Cases count 4-byte words. A table changes algorithm with the size, so a prime lies under each
/// power of two up to 1 MiB, and the smallest counts are below the number of ranks.
pub const COUNTS: [usize; 23] = [
    0, 1, 2, 3, 4, 5, 7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521,
    131071, 262139, 262144,
];

/// What ranks pass as counts and datatypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arguments {
    Same,
    /// The shares of a reduce_scatter differ, and one is empty.
    Uneven,
    /// Ranks pass null and 0 for the buffer that only the root uses.
    Unused,
    /// The root sends and receives one element of a derived type.
    BlockOnRoot,
    /// The other ranks use one element of a type with gaps.
    GapsOffRoot,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind {
    pub collective: Collective,
    pub arguments: Arguments,
    pub in_place: bool,
    pub commutative: bool,
}

/// One call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// The size as a table counts it, in words.
    pub count: usize,
    pub root: usize,
}

impl Kind {
    /// The kinds that programs may use if they keep the promises in `assume`. Those that tend to
    /// hang come last.
    pub fn all(collective: &Collective, assume: &BTreeSet<Assumption>) -> Vec<Self> {
        use Arguments::{BlockOnRoot, GapsOffRoot, Same, Uneven, Unused};
        use Collective::*;
        let (arguments, reduces): (&[_], _) = match collective {
            Barrier => (&[Same], false),
            Reduce | Allreduce | ReduceScatterBlock => (&[Same], true),
            ReduceScatter => (&[Same, Uneven], true),
            Bcast | Allgather | Alltoall => (&[Same, BlockOnRoot, GapsOffRoot], false),
            Gather | Scatter => (&[Same, Unused, BlockOnRoot, GapsOffRoot], false),
            _ => (&[], false),
        };
        let mut kinds = Vec::new();
        for &arguments in arguments {
            for (commutative, in_place) in
                [(true, false), (true, true), (false, false), (false, true)]
            {
                let mixed = matches!(arguments, BlockOnRoot | GapsOffRoot);
                let exists = (commutative || reduces)
                    && !(in_place && (mixed || matches!(collective, Bcast | Barrier)));
                let promised_away = !commutative && assume.contains(&Assumption::Commutative)
                    || mixed && assume.contains(&Assumption::SameDatatypes);
                if exists && !promised_away {
                    let collective = collective.clone();
                    kinds.push(Self {
                        collective,
                        arguments,
                        in_place,
                        commutative,
                    });
                }
            }
        }
        kinds
    }

    /// Each count with every root, or with the telling ones on a large communicator.
    pub fn cases(&self, procs: usize, counts: &BTreeSet<usize>) -> Vec<Case> {
        use Collective::{Barrier, Bcast, Gather, Reduce, Scatter};
        let roots = match self.collective {
            Bcast | Reduce | Gather | Scatter | Barrier if procs <= 8 => (0..procs).collect(),
            Bcast | Reduce | Gather | Scatter | Barrier => vec![0, 1, procs / 2, procs - 1],
            _ => vec![0],
        };
        let counts = counts
            .iter()
            .filter(|&&count| self.collective != Barrier || count == 0);
        counts
            .flat_map(|&count| roots.iter().map(move |&root| Case { count, root }))
            .collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = match self.arguments {
            Arguments::Same => "",
            Arguments::Uneven => " with uneven shares",
            Arguments::Unused => " with null for unused arguments",
            Arguments::BlockOnRoot => " with mixed datatypes (one block on the root)",
            Arguments::GapsOffRoot => " with mixed datatypes (a vector off the root)",
        };
        let operation = if self.commutative {
            ""
        } else {
            " of a non-commutative operation"
        };
        let place = if self.in_place { " in place" } else { "" };
        write!(f, "{}{operation}{place}{arguments}", self.collective)
    }
}

/// Calls one kind on a fresh communicator, and stops at the first case that goes wrong: its stray
/// messages would spoil the rest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub members: Vec<u32>,
    pub switch: Switch,
    pub kind: Kind,
    pub cases: Vec<Case>,
}

impl Task for Trial {
    /// The index of the wrong case, if there is one. The step is the case under way.
    type Reply = Vec<usize>;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(collective: Collective, assume: &[Assumption]) -> Vec<String> {
        let kinds = Kind::all(&collective, &assume.iter().copied().collect());
        kinds.iter().map(Kind::to_string).collect()
    }

    #[test]
    fn a_promise_removes_only_the_kinds_that_break_it() {
        assert_eq!(
            names(Collective::Reduce, &[Assumption::SameDatatypes]).len(),
            4
        );
        assert_eq!(
            names(Collective::Reduce, &[Assumption::Commutative]),
            ["reduce", "reduce in place"]
        );
        assert_eq!(
            names(Collective::Bcast, &[Assumption::Commutative]).len(),
            3
        );
        assert_eq!(
            names(Collective::Bcast, &[Assumption::SameDatatypes]),
            ["bcast"]
        );
    }
}
