//! One collective's decision tree.

use crate::{Bytes, Choice, Nodes, Procs};

/// A question about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    BytesBelow(Bytes),
    ProcsBelow(Procs),
    NodesBelow(Nodes),
    /// Ranks per node: processes over nodes, rounded up.
    RanksPerNodeBelow(u32),
    ProcsPowerOfTwo,
}

impl Test {
    pub fn holds(self, procs: Procs, nodes: Nodes, bytes: Bytes) -> bool {
        match self {
            Self::BytesBelow(limit) => bytes < limit,
            Self::ProcsBelow(limit) => procs < limit,
            Self::NodesBelow(limit) => nodes < limit,
            Self::RanksPerNodeBelow(limit) => procs.0.div_ceil(nodes.0.max(1)) < limit,
            Self::ProcsPowerOfTwo => procs.0.is_power_of_two(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Leaf(Choice),
    Split {
        test: Test,
        yes: Box<Node>,
        no: Box<Node>,
    },
}

impl Node {
    pub fn split(test: Test, yes: Node, no: Node) -> Self {
        Self::Split {
            test,
            yes: Box::new(yes),
            no: Box::new(no),
        }
    }

    pub fn choose(&self, procs: Procs, nodes: Nodes, bytes: Bytes) -> &Choice {
        match self {
            Self::Leaf(choice) => choice,
            Self::Split { test, yes, .. } if test.holds(procs, nodes, bytes) => {
                yes.choose(procs, nodes, bytes)
            }
            Self::Split { no, .. } => no.choose(procs, nodes, bytes),
        }
    }
}
