//! Makes an algorithm's moves on real buffers.
//!
//! A move in flight is only a span, and becomes a slice for the moment that it makes progress.
//! So no pointer outlives a call, and the compiler checks all of it.

use super::message::{Envelope, Fold, Incoming};
use super::network::{Network, Receive};
use super::operation::Kernel;
use crate::steps::{Buffer, Order, Rank, Span, Step, StepError, Steps};

/// One call's buffers. Here a span counts bytes.
#[derive(Default)]
pub(super) struct Memory<'a> {
    pub input: &'a [u8],
    pub output: &'a mut [u8],
    pub scratch: &'a mut [u8],
    /// Set in a reduction.
    pub kernel: Option<&'a dyn Kernel>,
}

fn range(span: Span) -> std::ops::Range<usize> {
    span.start..span.start + span.len
}

impl<'a> Memory<'a> {
    pub fn read(&self, span: Span) -> &[u8] {
        match span.buffer {
            Buffer::Input => &self.input[range(span)],
            Buffer::Output => &self.output[range(span)],
            Buffer::Scratch => &self.scratch[range(span)],
        }
    }

    /// A span to write, and one apart from it to read, if any.
    fn split(&mut self, read: Option<Span>, write: Span) -> (Option<&[u8]>, &mut [u8]) {
        let (written, other) = match write.buffer {
            Buffer::Output => (&mut *self.output, &*self.scratch),
            Buffer::Scratch => (&mut *self.scratch, &*self.output),
            Buffer::Input => unreachable!("the checker proves that no algorithm writes its input"),
        };
        match read {
            None => (None, &mut written[range(write)]),
            Some(read) if read.buffer == write.buffer => {
                let both = written.get_disjoint_mut([range(read), range(write)]);
                let [read, write] = both.expect("the checker proves that the spans lie apart");
                (Some(read), write)
            }
            Some(read) => {
                let from_input = read.buffer == Buffer::Input;
                let source = if from_input { self.input } else { other };
                (Some(&source[range(read)]), &mut written[range(write)])
            }
        }
    }

    /// Nothing is lent in a reduction. An operand is better reduced straight from the ring, and a
    /// panic in the operation could free a buffer that a peer is still reading.
    pub fn is_lendable(&self) -> bool {
        self.kernel.is_none()
    }

    fn kernel(&self) -> &'a dyn Kernel {
        self.kernel.expect("only reductions reduce")
    }

    pub fn incoming<'b>(&'b mut self, receive: &Receive, partial: &'b mut Vec<u8>) -> Incoming<'b> {
        let operand = receive
            .operand
            .map(|(own, order)| (self.kernel(), own, order));
        let own = operand
            .map(|(_, own, _)| own)
            .filter(|&own| own != receive.into);
        let lendable = self.is_lendable();
        let (own, into) = self.split(own, receive.into);
        Incoming {
            envelope: receive.envelope,
            into,
            lendable,
            fold: operand.map(|(kernel, _, order)| Fold {
                kernel,
                own,
                order,
                partial,
            }),
        }
    }
}

pub(super) struct Executor<'a> {
    pub network: &'a mut Network,
    pub memory: Memory<'a>,
    /// The job's rank for each of the algorithm's.
    pub members: &'a [u32],
    pub envelope: Envelope,
    pub element: usize,
}

impl Executor<'_> {
    fn in_bytes(&self, span: Span) -> Span {
        Span {
            buffer: span.buffer,
            start: span.start * self.element,
            len: span.len * self.element,
        }
    }

    fn receive(
        &mut self,
        from: Rank,
        into: Span,
        operand: Option<(Span, Order)>,
    ) -> Result<(), StepError> {
        let (from, into) = (self.members[from.0 as usize], self.in_bytes(into));
        self.network.recv(from, self.envelope, into, operand)
    }
}

impl Steps for Executor<'_> {
    #[inline(always)]
    fn step(&mut self, step: Step) -> Result<(), StepError> {
        match step {
            Step::Send { to, data } => {
                let (to, data) = (self.members[to.0 as usize], self.in_bytes(data));
                self.network.send(to, self.envelope, data, &self.memory)
            }
            Step::Recv { from, data } => self.receive(from, data, None),
            Step::RecvReduce {
                from,
                own,
                into,
                order,
            } => self.receive(from, into, Some((self.in_bytes(own), order))),
            Step::Wait => self.network.wait(&mut self.memory),
            Step::Copy { from, into } => {
                let (from, into) = (self.in_bytes(from), self.in_bytes(into));
                if let (Some(from), into) = self.memory.split(Some(from), into) {
                    into.copy_from_slice(from);
                }
                Ok(())
            }
        }
    }
}
