//! Sets of ranks, numbered so that an algorithm need not care who its root is.

use crate::steps::{Call, Placement, Rank};

/// Some ranks, each at a *place*. Places count from the group's root and wrap around.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    members: Members<'a>,
    /// The root's index among the members.
    first: usize,
    pub size: usize,
    /// The calling rank's place.
    pub me: usize,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    Everyone,
    Listed(&'a [Rank]),
    /// The call's root stands for its node, and the lowest rank for each other node.
    Leaders(&'a Placement, Rank),
}

impl<'a> Group<'a> {
    fn new(members: Members<'a>, size: usize, first: usize, mine: usize) -> Self {
        Self {
            members,
            first,
            size,
            me: wrap(mine + size - first, size),
        }
    }

    pub fn everyone(call: &Call<'a>) -> Self {
        let [size, first, mine] = [call.placement.procs(), call.root.0, call.rank.0];
        Self::new(Members::Everyone, size as _, first as _, mine as _)
    }

    /// The ranks on the caller's node. Their root is the node's leader.
    pub fn node(call: &Call<'a>) -> Self {
        let ranks = &call.placement.nodes()[call.placement.node_of(call.rank) as usize];
        let index = |rank| ranks.binary_search(&rank).unwrap_or(0);
        let members = Members::Listed(ranks);
        Self::new(members, ranks.len(), index(call.root), index(call.rank))
    }

    /// One leader for each node. A rank that is no leader gets its leader's view.
    pub fn leaders(call: &Call<'a>) -> Self {
        let node = |rank| call.placement.node_of(rank) as usize;
        let members = Members::Leaders(call.placement, call.root);
        let size = call.placement.nodes().len();
        Self::new(members, size, node(call.root), node(call.rank))
    }

    pub fn rank(&self, place: usize) -> Rank {
        let index = wrap(self.first + place, self.size);
        match self.members {
            Members::Everyone => Rank(index as u32),
            Members::Listed(ranks) => ranks[index],
            Members::Leaders(_, root) if place == 0 => root,
            Members::Leaders(placement, _) => placement.nodes()[index][0],
        }
    }

    /// The place `distance` after the caller's, for a distance up to the group's size.
    pub fn ahead(&self, distance: usize) -> usize {
        wrap(self.me + distance, self.size)
    }

    /// The place `distance` before the caller's, for a distance up to the group's size.
    pub fn behind(&self, distance: usize) -> usize {
        self.ahead(self.size - distance)
    }
}

/// `index % size` for an index below twice the size, without a division.
fn wrap(index: usize, size: usize) -> usize {
    index.checked_sub(size).unwrap_or(index)
}

/// Maps a group onto virtual ranks, as many as the largest power of two that it fills.
///
/// The first places pair up, as many as there are ranks too many. In each pair the even place
/// is the *proxy* of the odd, *extra* one. Six places get the virtual ranks 0 0 1 1 2 3.
/// Pairs are neighbours, so virtual ranks keep both rank order and locality.
#[derive(Clone, Copy)]
pub struct VirtualRanks<'a> {
    group: Group<'a>,
    pairs: usize,
    /// There are 2^levels virtual ranks.
    pub levels: u32,
    /// The caller's virtual rank, which a pair shares.
    pub vrank: usize,
}

impl<'a> VirtualRanks<'a> {
    pub fn new(group: Group<'a>) -> Self {
        let levels = group.size.ilog2();
        let pairs = group.size - (1 << levels);
        Self {
            group,
            pairs,
            levels,
            vrank: group.me - (group.me.div_ceil(2)).min(pairs),
        }
    }

    pub fn rank(&self, vrank: usize) -> Rank {
        self.group.rank(vrank + vrank.min(self.pairs))
    }

    /// The rank that acts for the caller, if the caller is an extra rank.
    pub fn proxy(&self) -> Option<Rank> {
        self.neighbour().filter(|_| self.group.me % 2 == 1)
    }

    /// The rank that the caller acts for.
    pub fn extra(&self) -> Option<Rank> {
        self.neighbour().filter(|_| self.group.me.is_multiple_of(2))
    }

    fn neighbour(&self) -> Option<Rank> {
        (self.vrank < self.pairs).then(|| self.group.rank(self.group.me ^ 1))
    }
}
