//! Runs an algorithm's steps on real buffers, over any point-to-point layer.
//!
//! A message in flight is only a span, and becomes a slice for the moment that a layer asks.

pub mod operation;
mod simd;

pub use self::simd::Pod;

use self::operation::Kernel;
use crate::steps::{Buffer, Order, PostedReceive, Rank, Span, Step, StepError, Steps};

/// Carries one call's messages. Those between two ranks match in the order posted, and both
/// ends know each one's length. Spans count bytes. The layer keeps the cause of a failure.
pub trait PointToPoint {
    /// Starts to send `buffers.read(data)`, which stays unchanged until it is complete.
    fn send(&mut self, to: Rank, data: Span, buffers: &CallBuffers) -> Result<(), StepError>;
    /// Starts a receive into `buffers.destination(&receive)`.
    fn recv(
        &mut self,
        from: Rank,
        receive: PostedReceive,
        buffers: &mut CallBuffers,
    ) -> Result<(), StepError>;
    /// Completes all messages but the `latest` that were started.
    fn wait(&mut self, latest: usize, buffers: &mut CallBuffers) -> Result<(), StepError>;
}

/// One call's buffers. Here a span counts bytes.
#[derive(Default)]
pub struct CallBuffers<'a> {
    pub input: &'a [u8],
    pub output: &'a mut [u8],
    pub scratch: &'a mut [u8],
    /// Set in a reduction.
    pub kernel: Option<&'a dyn Kernel>,
}

fn range(span: Span) -> core::ops::Range<usize> {
    span.start..span.start + span.len
}

impl CallBuffers<'_> {
    #[inline]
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

    #[inline]
    pub fn destination(&mut self, receive: &PostedReceive) -> ReceiveBuffer<'_> {
        let (own, order) = receive.operand.unzip();
        let reduction = order.map(|order| (self.kernel.expect("only reductions reduce"), order));
        let (own, into) = self.split(own.filter(|&own| own != receive.into), receive.into);
        ReceiveBuffer {
            into,
            own,
            reduction,
        }
    }
}

/// Where a message goes.
pub struct ReceiveBuffer<'a> {
    /// A layer may write here itself, unless the message is an operand.
    pub into: &'a mut [u8],
    /// The other operand, unless that is `into`.
    pub own: Option<&'a [u8]>,
    /// Set if the message is an operand.
    pub reduction: Option<(&'a dyn Kernel, Order)>,
}

impl ReceiveBuffer<'_> {
    /// Copies or reduces the part of the message at `offset`. An operand comes in whole elements.
    #[inline]
    pub fn put(&mut self, offset: usize, part: &[u8]) {
        let range = offset..offset + part.len();
        let own = self.own.map(|own| &own[range.clone()]);
        match self.reduction {
            None => self.into[range].copy_from_slice(part),
            Some((kernel, order)) => kernel.combine(own, part, &mut self.into[range], order),
        }
    }
}

/// The [`Steps`] to hand to [`Algorithm::run`](crate::algo::Algorithm::run).
pub struct Executor<'a, P> {
    pub layer: P,
    pub buffers: CallBuffers<'a>,
    /// The size of one element in bytes.
    pub element: usize,
}

impl<P: PointToPoint> Executor<'_, P> {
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
        let into = self.in_bytes(into);
        self.layer
            .recv(from, PostedReceive { into, operand }, &mut self.buffers)
    }
}

impl<P: PointToPoint> Steps for Executor<'_, P> {
    #[inline(always)]
    fn step(&mut self, step: Step) -> Result<(), StepError> {
        match step {
            Step::Send { to, data } => self.layer.send(to, self.in_bytes(data), &self.buffers),
            Step::Recv { from, data } => self.receive(from, data, None),
            Step::RecvReduce {
                from,
                own,
                into,
                order,
            } => self.receive(from, into, Some((self.in_bytes(own), order))),
            Step::Wait => self.layer.wait(0, &mut self.buffers),
            Step::WaitAllBut(latest) => self.layer.wait(latest, &mut self.buffers),
            Step::Reduce { from, into, order } => {
                let (from, into) = (self.in_bytes(from), self.in_bytes(into));
                let kernel = self.buffers.kernel.expect("only reductions reduce");
                if let (Some(from), into) = self.buffers.split(Some(from), into) {
                    kernel.combine(None, from, into, order);
                }
                Ok(())
            }
            Step::Copy { from, into } => {
                let (from, into) = (self.in_bytes(from), self.in_bytes(into));
                if let (Some(from), into) = self.buffers.split(Some(from), into) {
                    into.copy_from_slice(from);
                }
                Ok(())
            }
        }
    }
}
