//! What every rank would do in a call, recorded without moving any data.

use super::{Algorithm, Kind};
use crate::steps::{Call, Order, Placement, Rank, Span, StepError, Steps};

/// One call of a [`Steps`] method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Send {
        to: Rank,
        data: Span,
    },
    Recv {
        from: Rank,
        data: Span,
    },
    RecvReduce {
        from: Rank,
        own: Span,
        into: Span,
        order: Order,
    },
    Wait,
    Reduce {
        left: Span,
        into: Span,
    },
    Copy {
        from: Span,
        into: Span,
    },
}

/// Hands each step to a function.
pub struct Recorder<F>(pub F);

impl<F: FnMut(Step) -> Result<(), StepError>> Steps for Recorder<F> {
    fn send(&mut self, to: Rank, data: Span) -> Result<(), StepError> {
        self.0(Step::Send { to, data })
    }

    fn recv(&mut self, from: Rank, data: Span) -> Result<(), StepError> {
        self.0(Step::Recv { from, data })
    }

    fn recv_reduce(
        &mut self,
        from: Rank,
        own: Span,
        into: Span,
        order: Order,
    ) -> Result<(), StepError> {
        self.0(Step::RecvReduce {
            from,
            own,
            into,
            order,
        })
    }

    fn wait(&mut self) -> Result<(), StepError> {
        self.0(Step::Wait)
    }

    fn reduce(&mut self, left: Span, into: Span) -> Result<(), StepError> {
        self.0(Step::Reduce { left, into })
    }

    fn copy(&mut self, from: Span, into: Span) -> Result<(), StepError> {
        self.0(Step::Copy { from, into })
    }
}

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
            let mut recorder = Recorder(|step| {
                steps.push(step);
                Ok(())
            });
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
