//! The bandwidth-optimal Swing allreduce of De Sensi, Bonato, Saam and Hoefler.
//!
//! It is a reduce-scatter and an allgather in which an even rank meets the ranks 1, −1, 3, −5,
//! 11, … places ahead, and an odd rank those as far behind. These distances are about a third
//! shorter than recursive doubling's, so on a torus fewer messages share a link. Blocks are
//! assigned so that every message is one contiguous piece.
//!
//! The latency-optimal variant is left out: ranks would add in different orders, and end with
//! different floating-point results.
//!
//! Cost: 2α log₂ p + (2β + γ)n(p − 1)/p, and 2α + 2nβ + nγ more unless p is a power of two.
//! Restrictions: a commutative operation. With fewer elements than ranks, some ranks have no
//! block.

use super::bine::{from_negabinary, to_negabinary};
use crate::algo::catalogue::{Entry, Kind, Need};
use crate::algo::parts::butterfly::{self, Pairing};
use crate::algo::parts::group::Group;

pub static ALLREDUCE: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Allreduce, "swing", |steps, call, _| {
        let group = Group::everyone(call);
        let last_seat = (1 << group.size.ilog2()) - 1;
        butterfly::allreduce(steps, group, Swing { last_seat }, call.input())
    })
};

#[derive(Clone, Copy)]
struct Swing {
    last_seat: usize,
}

/// Negates `number` for an odd virtual rank, which swings the other way.
fn facing(vrank: usize, number: usize) -> usize {
    match vrank % 2 {
        0 => number,
        _ => number.wrapping_neg(),
    }
}

impl Pairing for Swing {
    fn partner(self, vrank: usize, level: u32) -> usize {
        let distance = from_negabinary((2 << level) - 1);
        vrank.wrapping_add(facing(vrank, distance)) & self.last_seat
    }

    /// Between partners at level l, digits 0 to l differ and digit l + 1 agrees. So the Gray
    /// codes differ in bit l and in no lower one.
    fn halves(self, vrank: usize) -> usize {
        let digits = to_negabinary(facing(vrank, vrank).wrapping_neg()) & self.last_seat;
        digits ^ (digits >> 1)
    }
}
