//! What every rank would do in a call, recorded without moving any data.

use super::{Algorithm, Kind};
use crate::steps::{Call, Placement, Rank, Step};

/// One rank's steps, and the scratch elements that it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub steps: Vec<Step>,
    pub scratch: usize,
}

/// Every rank's part in one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub kind: Kind,
    pub root: Rank,
    pub count: usize,
    pub programs: Vec<Program>,
}

impl Schedule {
    /// Records `call` as each of its ranks would make it.
    pub fn record(algorithm: Algorithm, call: &Call) -> Self {
        let program = |call: Call| {
            let mut steps = Vec::new();
            let mut recorder = |step| {
                steps.push(step);
                Ok(())
            };
            let recorded = algorithm.run(&mut recorder, &call);
            recorded.expect("only a step can fail, and recording one cannot");
            let scratch = algorithm.scratch(&call);
            Program { steps, scratch }
        };
        Self {
            kind: algorithm.entry().kind,
            root: call.root,
            count: call.count,
            programs: call.on_every_rank().map(program).collect(),
        }
    }
}

impl<'a> Call<'a> {
    /// Rank 0's view of a call with rank 0 as its root.
    pub fn at_rank_zero(placement: &'a Placement, count: usize, element: usize) -> Self {
        Self {
            rank: Rank(0),
            root: Rank(0),
            count,
            element,
            placement,
        }
    }

    pub(super) fn on_every_rank(self) -> impl Iterator<Item = Self> {
        let ranks = (0..self.placement.procs()).map(Rank);
        ranks.map(move |rank| Self { rank, ..self })
    }
}
