//! Pipelines that keep several rounds in flight, so that no link idles while a rank waits.

use crate::steps::{Span, Step, StepError, Steps};

/// A pipeline keeps about this many messages in flight from one rank, in two rounds or more.
const IN_FLIGHT: usize = 16;
const LONGEST_LAG: usize = 8;

/// A vector cut into rounds, each with one block for each owner.
#[derive(Clone, Copy)]
pub struct Rounds {
    owners: usize,
    count: usize,
    /// The rounds that are in flight at once.
    lag: usize,
    /// The elements of the longest block.
    longest: usize,
}

impl Rounds {
    /// No block is longer than `segment` elements.
    pub fn new(len: usize, owners: usize, segment: usize) -> Self {
        let count = len.div_ceil(owners).div_ceil(segment).max(1);
        Self {
            owners,
            count,
            lag: (IN_FLIGHT / owners).clamp(2, LONGEST_LAG).min(count),
            longest: len.div_ceil(count * owners),
        }
    }

    pub fn block(self, vector: Span, round: usize, owner: usize) -> Span {
        vector.block(round * self.owners + owner, self.count * self.owners)
    }

    /// The elements of scratch for an operand from each owner in each round in flight.
    pub fn scratch(self) -> usize {
        self.lag * self.owners * self.longest
    }

    /// Where the operand of `len` elements from `sender` goes.
    pub fn slot(self, round: usize, sender: usize, len: usize) -> Span {
        Span::scratch(
            (round % self.lag * self.owners + sender) * self.longest,
            len,
        )
    }

    /// Starts `first` for each round, and `second` for it once those messages are complete. Both
    /// ends of a message must start it in the same one of the two, so that no wait can deadlock.
    pub fn run(
        self,
        steps: &mut dyn Steps,
        first: impl Fn(&mut dyn Steps, usize) -> Result<(), StepError>,
        second: impl Fn(&mut dyn Steps, usize) -> Result<(), StepError>,
    ) -> Result<(), StepError> {
        let mut steps = Counted { steps, started: 0 };
        let mut ends = [0; LONGEST_LAG];
        for turn in 0..self.count + self.lag {
            let end = &mut ends[turn % self.lag];
            if let Some(round) = turn.checked_sub(self.lag) {
                steps.wait_all_but(steps.started - *end)?;
                second(&mut steps, round)?;
            }
            if turn < self.count {
                first(&mut steps, turn)?;
            }
            *end = steps.started;
        }
        steps.wait()
    }
}

/// Counts the messages that are started. An empty one is never sent.
struct Counted<'a> {
    steps: &'a mut dyn Steps,
    started: usize,
}

impl Steps for Counted<'_> {
    #[inline]
    fn step(&mut self, step: Step) -> Result<(), StepError> {
        self.started += usize::from(step.message().is_some_and(|data| data.len > 0));
        self.steps.step(step)
    }
}
