//! The steps that algorithms are written in.
//!
//! The executor and the recorder both implement [`Steps`], so the code that is checked and
//! priced is the code that runs.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// A process's number in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// One of a call's three buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// This rank's operand of a reduction. Read-only, and apart from the other two.
    Input,
    /// A broadcast's data, or a reduction's result. Every rank has one: off the root of a
    /// reduce it is working space.
    Output,
    /// Working space, as much as the algorithm asks for.
    Scratch,
}

/// A run of elements in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub buffer: Buffer,
    pub start: usize,
    pub len: usize,
}

/// A step failed. Whoever implements [`Steps`] keeps the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepError;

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
    WaitAllBut(usize),
    Copy {
        from: Span,
        into: Span,
    },
    Reduce {
        from: Span,
        into: Span,
        order: Order,
    },
}

impl Step {
    /// The elements that the step starts to send or receive.
    pub fn message(self) -> Option<Span> {
        match self {
            Self::Send { data, .. }
            | Self::Recv { data, .. }
            | Self::RecvReduce { into: data, .. } => Some(data),
            Self::Wait | Self::WaitAllBut(_) | Self::Copy { .. } | Self::Reduce { .. } => None,
        }
    }
}

/// One rank's steps. Messages between two ranks match in the order posted.
pub trait Steps {
    /// The one method to implement. Inlined into the others, its `match` costs nothing.
    fn step(&mut self, step: Step) -> Result<(), StepError>;

    /// Starts a send. `data` must stay unchanged until a wait completes it.
    fn send(&mut self, to: Rank, data: Span) -> Result<(), StepError> {
        self.step(Step::Send { to, data })
    }

    /// Starts a receive. `data` must stay untouched until a wait completes it.
    fn recv(&mut self, from: Rank, data: Span) -> Result<(), StepError> {
        self.step(Step::Recv { from, data })
    }

    /// Starts a receive that sets `into` to `own ∘ message`, or to `message ∘ own`, so that a
    /// transport can reduce straight out of its own buffers. `own` is `into` or lies apart
    /// from it. Until a wait completes it, `into` must stay untouched and `own` unchanged.
    fn recv_reduce(
        &mut self,
        from: Rank,
        own: Span,
        into: Span,
        order: Order,
    ) -> Result<(), StepError> {
        self.step(Step::RecvReduce {
            from,
            own,
            into,
            order,
        })
    }

    /// Completes all that was started, or fails at the deadline.
    fn wait(&mut self) -> Result<(), StepError> {
        self.step(Step::Wait)
    }

    /// Completes all messages but the `latest` that were started, which stay in flight.
    fn wait_all_but(&mut self, latest: usize) -> Result<(), StepError> {
        self.step(Step::WaitAllBut(latest))
    }

    /// Sets `into` to `into ∘ from`, or with [`Order::MessageFirst`] to `from ∘ into`.
    fn reduce(&mut self, from: Span, into: Span, order: Order) -> Result<(), StepError> {
        self.step(Step::Reduce { from, into, order })
    }

    fn copy(&mut self, from: Span, into: Span) -> Result<(), StepError> {
        self.step(Step::Copy { from, into })
    }
}

/// A function that is handed each step.
impl<F: FnMut(Step) -> Result<(), StepError>> Steps for F {
    fn step(&mut self, step: Step) -> Result<(), StepError> {
        self(step)
    }
}

/// Which operand of [`Steps::recv_reduce`] stands on the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    OwnFirst,
    MessageFirst,
}

/// A receive in flight.
#[derive(Clone, Copy, Debug)]
pub struct PostedReceive {
    pub into: Span,
    /// This rank's operand and its side, if the message is to be reduced.
    pub operand: Option<(Span, Order)>,
}

/// One rank's view of one collective call.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub rank: Rank,
    /// Rank 0 in an allreduce.
    pub root: Rank,
    /// The vector's length in elements.
    pub count: usize,
    /// The size of one element in bytes.
    pub element: usize,
    pub placement: &'a Placement,
}

/// Which ranks share a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    node_of: Vec<u32>,
    members: Vec<Vec<Rank>>,
}

impl Placement {
    /// Takes each rank's host, in rank order. Nodes are numbered by their lowest rank.
    pub fn new<H: Ord>(hosts: impl IntoIterator<Item = H>) -> Self {
        let mut numbers = BTreeMap::new();
        let (mut node_of, mut members) = (Vec::new(), Vec::new());
        for (rank, host) in (0..).zip(hosts) {
            let next = members.len() as u32;
            let node = *numbers.entry(host).or_insert(next);
            if node == next {
                members.push(Vec::new());
            }
            members[node as usize].push(Rank(rank));
            node_of.push(node);
        }
        Self { node_of, members }
    }

    pub fn procs(&self) -> u32 {
        self.node_of.len() as u32
    }

    pub fn node_of(&self, rank: Rank) -> u32 {
        self.node_of[rank.0 as usize]
    }

    /// Each node's ranks, ascending.
    pub fn nodes(&self) -> &[Vec<Rank>] {
        &self.members
    }
}
