//! The calls that reach a node of a tree.

use std::fmt;
use std::ops::RangeInclusive;

use crate::tree::Test;
use crate::{Bytes, Nodes, Procs};

/// A box of calls. A range that ends at its type's maximum has no upper bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub procs: RangeInclusive<Procs>,
    pub nodes: RangeInclusive<Nodes>,
    pub ranks_per_node: RangeInclusive<u32>,
    pub bytes: RangeInclusive<Bytes>,
    /// Whether the process count must be a power of two, or must not.
    pub power_of_two: Option<bool>,
}

impl Region {
    pub const ALL: Self = Self {
        procs: Procs(1)..=Procs(u32::MAX),
        nodes: Nodes(1)..=Nodes(u32::MAX),
        ranks_per_node: 1..=u32::MAX,
        bytes: Bytes(0)..=Bytes(u64::MAX),
        power_of_two: None,
    };

    const NONE: Self = Self {
        procs: RangeInclusive::new(Procs(1), Procs(0)),
        ..Self::ALL
    };

    /// The part in which `test` gives `answer`.
    pub fn given(&self, test: Test, answer: bool) -> Self {
        fn cut<T: Ord + Copy>(range: &mut RangeInclusive<T>, below: bool, last: T, next: T) {
            *range = match below {
                true => *range.start()..=last.min(*range.end()),
                false => next.max(*range.start())..=*range.end(),
            };
        }
        let mut part = self.clone();
        match test {
            Test::BytesBelow(Bytes(0)) if answer => return Self::NONE,
            Test::BytesBelow(n) => cut(&mut part.bytes, answer, Bytes(n.0.saturating_sub(1)), n),
            Test::ProcsBelow(n) => cut(&mut part.procs, answer, Procs(n.0.saturating_sub(1)), n),
            Test::NodesBelow(n) => cut(&mut part.nodes, answer, Nodes(n.0.saturating_sub(1)), n),
            Test::RanksPerNodeBelow(n) => {
                cut(&mut part.ranks_per_node, answer, n.saturating_sub(1), n);
            }
            Test::ProcsPowerOfTwo if self.power_of_two == Some(!answer) => return Self::NONE,
            Test::ProcsPowerOfTwo => part.power_of_two = Some(answer),
        }
        part
    }

    /// Whether the tests on some axis contradict each other.
    pub fn is_empty(&self) -> bool {
        self.counts().next().is_none()
            || self.nodes.is_empty()
            || self.ranks_per_node.is_empty()
            || self.bytes.is_empty()
    }

    /// The process counts inside, ascending.
    pub fn counts(&self) -> impl Iterator<Item = Procs> + use<> {
        let (last, wanted) = (self.procs.end().0, self.power_of_two);
        let from = move |count: u32| match wanted {
            Some(true) => count.checked_next_power_of_two(),
            Some(false) => (count..=u32::MAX).find(|count| !count.is_power_of_two()),
            None => Some(count),
        };
        std::iter::successors(from(self.procs.start().0), move |n| from(n.checked_add(1)?))
            .take_while(move |&count| count <= last)
            .map(Procs)
    }

    /// Whether a communicator lies inside, at some size.
    pub fn holds_layout(&self, procs: Procs, nodes: Nodes) -> bool {
        self.procs.contains(&procs)
            && self.nodes.contains(&nodes)
            && (self.ranks_per_node).contains(&procs.0.div_ceil(nodes.0.max(1)))
            && (self.power_of_two).is_none_or(|wanted| wanted == procs.0.is_power_of_two())
    }

    /// Writes `2 to 8 procs`.
    pub fn describe_counts(procs: RangeInclusive<Procs>) -> String {
        count(procs.start().0, procs.end().0, "proc").unwrap_or_else(|| "any procs".to_owned())
    }
}

impl fmt::Display for Region {
    /// Writes `2 to 8 procs, 4 KiB to under 64 KiB`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (*self.bytes.start(), *self.bytes.end());
        let sizes = match last.0.checked_add(1) {
            None if first.0 == 0 => "any size".to_owned(),
            None => format!("from {first}"),
            Some(_) if first == last => first.to_string(),
            Some(next) if next.is_multiple_of(1024) => format!("{first} to under {}", Bytes(next)),
            Some(_) => format!("{first} to {last}"),
        };
        let per_node = &self.ranks_per_node;
        let parts = [
            count(self.procs.start().0, self.procs.end().0, "proc"),
            self.power_of_two.map(|wanted| match wanted {
                true => "a power of two".to_owned(),
                false => "not a power of two".to_owned(),
            }),
            count(self.nodes.start().0, self.nodes.end().0, "node"),
            count(*per_node.start(), *per_node.end(), "rank").map(|ranks| ranks + " a node"),
            Some(sizes),
        ];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// `None` for a range without bounds.
fn count(first: u32, last: u32, unit: &str) -> Option<String> {
    match (first, last) {
        (1, u32::MAX) => None,
        (_, u32::MAX) => Some(format!("{first} or more {unit}s")),
        (1, 1) => Some(format!("1 {unit}")),
        _ if first == last => Some(format!("{first} {unit}s")),
        _ => Some(format!("{first} to {last} {unit}s")),
    }
}
