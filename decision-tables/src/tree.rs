//! One collective's decision tree.

use crate::spelling::Condition;
use crate::table::Region;
use crate::{Bytes, Choice, Nodes, Procs};

/// A question about a call. It is shown as a table's file has it: `bytes < 4 KiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{}", Condition { test: *self, answer: true })]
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

    pub fn leaf_count(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Split { yes, no, .. } => yes.leaf_count() + no.leaf_count(),
        }
    }

    /// The leaves' choices, depth first with `yes` before `no`.
    pub fn choices_mut(&mut self) -> Vec<&mut Choice> {
        let (mut choices, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            match node {
                Self::Leaf(choice) => choices.push(choice),
                Self::Split { yes, no, .. } => pending.extend([&mut **no, &mut **yes]),
            }
        }
        choices
    }

    /// A tree that chooses the same, without the tests that make no difference.
    pub fn simplified(&self) -> Self {
        self.within(&Region::ALL)
    }

    fn within(&self, region: &Region) -> Self {
        let Self::Split { test, yes, no } = self else {
            return self.clone();
        };
        let (passed, failed) = (region.given(*test, true), region.given(*test, false));
        if passed.is_empty() {
            return no.within(region);
        } else if failed.is_empty() {
            return yes.within(region);
        }
        let (yes, no) = (yes.within(&passed), no.within(&failed));
        // A branch can do the work of both if it chooses as its sibling leaf does over there.
        match (&yes, &no) {
            _ if yes == no => yes,
            (Self::Leaf(choice), _) if no.always(choice, &passed) => no,
            (_, Self::Leaf(choice)) if yes.always(choice, &failed) => yes,
            _ => Self::split(*test, yes, no),
        }
    }

    fn always(&self, wanted: &Choice, region: &Region) -> bool {
        region.is_empty()
            || match self {
                Self::Leaf(choice) => choice == wanted,
                Self::Split { test, yes, no } => {
                    yes.always(wanted, &region.given(*test, true))
                        && no.always(wanted, &region.given(*test, false))
                }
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
