//! The two-tree algorithms of Sanders, Speck and Träff.
//!
//! Each half of the data streams down its own binary tree. The trees mirror each other, so an
//! inner node of one is a leaf of the other, and no rank sends more than it receives. Edges are
//! coloured so that a rank sends one segment and receives one in every round. With 7 ranks:
//! 0→4→2,6 with 2→1,3 and 6→5; and 0→3→5,1 with 5→6,4 and 1→2.
//!
//! Cost: at most (k + 2⌈log₂ p⌉)(α + nβ/k). A reduction adds γ to β.
//! Restrictions: it takes two elements to fill both trees. The reduction needs a commutative
//! operation.

use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::algo::parts::rounds::RoundSchedule;
use crate::steps::{Call, Rank, Span};

pub static BCAST: Entry = Entry {
    params: &[Param::SEGMENTS],
    needs: &[Need::Elements(2)],
    ..Entry::new(Kind::Bcast, "double_binary", |steps, call, settings| {
        TwoTrees::new(call, settings).bcast(steps)
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::SEGMENTS],
    needs: &[Need::Elements(2)],
    ..Entry::new(Kind::Reduce, "double_binary", |steps, call, settings| {
        TwoTrees::new(call, settings).reduce(steps, call)
    })
};

/// The first tree: a search tree on the places from 1, hanging below place 0. A place's lowest
/// set bit is its height, so odd places are leaves.
#[derive(Clone, Copy)]
struct TreeShape {
    last: usize,
    /// `last`, rounded down to even. An odd last place is its own mirror image.
    mirrored: usize,
}

impl TreeShape {
    fn mirror(self, place: usize) -> usize {
        match (1..=self.mirrored).contains(&place) {
            true => self.mirrored + 1 - place,
            false => place,
        }
    }

    /// The left and the right child.
    fn children(self, place: usize) -> [Option<usize>; 2] {
        if place == 0 {
            return [None, self.last.checked_ilog2().map(|height| 1 << height)];
        }
        let height = place.trailing_zeros();
        let left = height.checked_sub(1).map(|below| place - (1 << below));
        let mut right = (0..height).rev().map(|below| place + (1 << below));
        [left, right.find(|&child| child <= self.last)]
    }

    /// The edges from place 0 down to `place`, each as parent and child.
    fn path(self, place: usize) -> impl Iterator<Item = (usize, usize)> {
        let down = move |parent| {
            let child = self.children(parent)[usize::from(place > parent)];
            child.filter(|_| parent != place).map(|it| (parent, it))
        };
        core::iter::successors(down(0), move |&(_, child)| down(child))
    }

    /// Whether the edge into `place` works in odd rounds. Siblings differ, and the mirrored
    /// tree has the opposite colours, so a rank's two incoming edges differ too.
    fn colour(self, place: usize) -> bool {
        if place > self.mirrored {
            let [sibling, _] = self.children(self.mirrored);
            return sibling.is_some_and(|sibling| !self.colour(sibling));
        }
        if place % 2 == 1 {
            return self.colour(self.mirror(place));
        }
        let flips_right = self.mirrored % 4 == 2;
        let flips = |&(parent, child): &(usize, usize)| (child > parent) == flips_right;
        self.path(place).filter(flips).count() % 2 == 1
    }
}

/// An edge carries a segment in round `first`, and the next in every second round.
#[derive(Clone, Copy)]
struct TreeEdge {
    peer: Rank,
    first: usize,
}

struct TwoTrees {
    parents: [Option<TreeEdge>; 2],
    children: [[Option<TreeEdge>; 2]; 2],
    halves: [Span; 2],
    segment: usize,
}

impl TwoTrees {
    fn new(call: &Call, settings: ParamValues) -> Self {
        let group = Group::everyone(call);
        let (last, mirrored) = (group.size - 1, (group.size - 1) & !1);
        let shape = TreeShape { last, mirrored };
        let [first, second] = [false, true].map(|is_mirror| {
            let view = |place| {
                if is_mirror {
                    shape.mirror(place)
                } else {
                    place
                }
            };
            let edge = |peer, child, ready: usize| {
                let colour = usize::from(shape.colour(child) != is_mirror);
                let (peer, first) = (group.rank(view(peer)), ready + (ready + colour) % 2);
                TreeEdge { peer, first }
            };
            let ready = |above: Option<TreeEdge>| above.map_or(0, |edge| edge.first + 1);
            let parent = shape
                .path(view(group.me))
                .fold(None, |above, (from, to)| Some(edge(from, to, ready(above))));
            let down = |child| edge(child, child, ready(parent));
            let children = shape.children(view(group.me));
            (parent, children.map(|child| child.map(down)))
        });
        Self {
            parents: [first.0, second.0],
            children: [first.1, second.1],
            halves: call.output().halves(),
            segment: settings.segment_len(call),
        }
    }

    fn carried(&self, tree: usize, edge: TreeEdge, round: usize) -> Option<(Rank, Span)> {
        let since = round.checked_sub(edge.first).filter(|it| it % 2 == 0)?;
        let piece = self.halves[tree].segment(since / 2, self.segment)?;
        Some((edge.peer, piece))
    }
}

impl RoundSchedule for TwoTrees {
    fn rounds(&self) -> usize {
        let edges = self.parents.iter().chain(self.children.as_flattened());
        let latest = edges.flatten().map(|edge| edge.first).max();
        latest.unwrap_or(0) + 2 * self.halves[0].len.div_ceil(self.segment)
    }

    fn lifetime(&self) -> usize {
        2
    }

    fn outgoing(&self, round: usize) -> Option<(Rank, Span)> {
        (0..2).find_map(|tree| {
            let mut edges = self.children[tree].into_iter().flatten();
            edges.find_map(|edge| self.carried(tree, edge, round))
        })
    }

    fn incoming(&self, round: usize) -> Option<(Rank, Span)> {
        (0..2).find_map(|tree| self.carried(tree, self.parents[tree]?, round))
    }
}
