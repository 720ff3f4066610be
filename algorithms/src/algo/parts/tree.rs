//! Pipelined broadcast and reduction along any tree.

use super::group::Group;
use crate::steps::{Buffer, Call, Order, Rank, Span, StepError, Steps};

/// A rank's children, from the one whose subtree takes longest to the quickest.
pub trait Children: DoubleEndedIterator<Item = Rank> + Clone {}

impl<I: DoubleEndedIterator<Item = Rank> + Clone> Children for I {}

/// One rank's neighbours in a tree.
pub struct Links<C> {
    pub parent: Option<Rank>,
    pub children: C,
}

impl Group<'_> {
    /// The links to these places. Children beyond the group's end are left out.
    pub fn links(
        self,
        parent: Option<usize>,
        children: impl DoubleEndedIterator<Item = usize> + Clone,
    ) -> Links<impl Children> {
        let children = children.filter(move |&place| place < self.size);
        Links {
            parent: parent.map(|place| self.rank(place)),
            children: children.map(move |place| self.rank(place)),
        }
    }
}

impl<C: Children> Links<C> {
    /// Passes `data` down the tree, forwarding each segment while the next one arrives.
    pub fn bcast(
        &self,
        steps: &mut dyn Steps,
        data: Span,
        segment: usize,
    ) -> Result<(), StepError> {
        for piece in data.segments(segment) {
            if let Some(parent) = self.parent {
                steps.recv(parent, piece)?;
            }
            steps.wait()?;
            for child in self.children.clone() {
                steps.send(child, piece)?;
                // Sends that share a link all finish late. With no later segment to make up
                // for that, the deepest subtree must get its copy first.
                if piece == data {
                    steps.wait()?;
                }
            }
        }
        steps.wait()
    }

    /// Reduces the inputs into the root's output. A rank's own operand comes first, then its
    /// children's from the last to the first.
    pub fn reduce(
        &self,
        steps: &mut dyn Steps,
        call: &Call,
        segment: usize,
    ) -> Result<(), StepError> {
        let children = self.children.clone().rev();
        let operands = children.map(|child| (child, Order::OwnFirst));
        reduce(steps, call, self.parent, operands, segment)
    }
}

/// Combines this rank's input with each of `operands` in turn, and passes the result to
/// `parent` while the next segment arrives. Without a parent the result is the output.
pub fn reduce(
    steps: &mut dyn Steps,
    call: &Call,
    parent: Option<Rank>,
    operands: impl Iterator<Item = (Rank, Order)> + Clone,
    segment: usize,
) -> Result<(), StepError> {
    for mut partial in call.input().segments(segment) {
        let into = partial.at(Buffer::Output);
        for (child, order) in operands.clone() {
            steps.recv_reduce(child, partial, into, order)?;
            steps.wait()?;
            partial = into;
        }
        // A leaf has not waited yet, and keeps only one segment in flight.
        steps.wait()?;
        match parent {
            Some(parent) => steps.send(parent, partial)?,
            None => steps.copy(partial, into)?,
        }
    }
    steps.wait()
}
