//! Each rank owns a block of every round, and deals with all other ranks at once. In a broadcast
//! the root deals blocks out, and each owner forwards its own to the rest. In a reduction each
//! owner collects its block's operands, and sends the result to the root or to all. Several rounds
//! are in flight, so the latencies of all but one are hidden.
//!
//! Cost: 2α + nβ, or 2α + 2nβ(p − 1)/p for an allreduce, and one round's bytes more.
//! Restrictions: a rank talks to all others, so no sweep tries it on many. The allreduce keeps
//! rank order; the reduce needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::algo::parts::window::Rounds;
use crate::steps::{Buffer, Call, Order, Span, StepError, Steps};

/// Beyond this many peers, a connection to each costs more than the rounds that it saves.
pub const MOST_PEERS: u32 = 64;

const fn entry(plain: Entry) -> Entry {
    Entry {
        params: &[Param::EAGER_SEGMENTS],
        needs: &[
            Need::ElementPerRank,
            Need::Procs(3),
            Need::AtMostProcs(MOST_PEERS),
        ],
        ..plain
    }
}

pub static BCAST: Entry = entry(Entry::new(
    Kind::Bcast,
    "direct_scatter",
    |steps, call, settings| {
        bcast(
            steps,
            Group::everyone(call),
            call.output(),
            settings.segment_len(call),
        )
    },
));

pub static REDUCE: Entry = Entry {
    scratch: |call, settings| scratch(call, settings, call.placement.procs() as usize - 1),
    ..entry(Entry::new(
        Kind::Reduce,
        "direct_scatter",
        |steps, call, settings| {
            reduce(
                steps,
                Group::everyone(call),
                call.input(),
                settings.segment_len(call),
            )
        },
    ))
};

pub static ALLREDUCE: Entry = Entry {
    keeps_order: true,
    scratch: |call, settings| scratch(call, settings, call.placement.procs() as usize),
    ..entry(Entry::new(
        Kind::Allreduce,
        "direct_scatter",
        |steps, call, settings| {
            allreduce(
                steps,
                Group::everyone(call),
                call.input(),
                settings.segment_len(call),
            )
        },
    ))
};

pub(super) fn scratch(call: &Call, settings: ParamValues, owners: usize) -> usize {
    Rounds::new(call.count, owners.max(1), settings.segment_len(call)).scratch()
}

/// The owners other than `me`, from its neighbour on, so that no rank gets all first messages.
fn others(me: usize, owners: usize) -> impl Iterator<Item = usize> {
    (me + 1..owners).chain(0..me)
}

/// The root owns nothing: owner 0 is the group's place 1.
pub fn bcast(
    steps: &mut dyn Steps,
    group: Group,
    data: Span,
    segment: usize,
) -> Result<(), StepError> {
    let owners = group.size - 1;
    if owners == 0 {
        return Ok(());
    }
    let rounds = Rounds::new(data.len, owners, segment);
    let (block, owner) = (
        |round, of| rounds.block(data, round, of),
        |of| group.rank(of + 1),
    );
    let Some(me) = group.me.checked_sub(1) else {
        let deal = |steps: &mut dyn Steps, round| {
            (0..owners).try_for_each(|to| steps.send(owner(to), block(round, to)))
        };
        return rounds.run(steps, deal, |_, _| Ok(()));
    };
    rounds.run(
        steps,
        |steps, round| steps.recv(group.rank(0), block(round, me)),
        |steps, round| {
            others(me, owners).try_for_each(|other| {
                steps.recv(owner(other), block(round, other))?;
                steps.send(owner(other), block(round, me))
            })
        },
    )
}

/// Reduces each member's `own` into the root's output.
pub fn reduce(
    steps: &mut dyn Steps,
    group: Group,
    own: Span,
    segment: usize,
) -> Result<(), StepError> {
    let (owners, output) = (group.size - 1, own.at(Buffer::Output));
    if owners == 0 {
        return steps.copy(own, output);
    }
    let rounds = Rounds::new(own.len, owners, segment);
    if group.me == 0 {
        let collect = |steps: &mut dyn Steps, round| {
            (0..owners).try_for_each(|from| {
                let block = rounds.block(own, round, from);
                steps.recv_reduce(
                    group.rank(from + 1),
                    block,
                    block.at(Buffer::Output),
                    Order::OwnFirst,
                )
            })
        };
        return rounds.run(steps, |_, _| Ok(()), collect);
    }
    let owner = Owner {
        group,
        first: 1,
        rounds,
        own,
    };
    rounds.run(
        steps,
        |steps, round| owner.exchange_operands(steps, round),
        |steps, round| {
            let result = owner.combine(steps, round)?;
            steps.send(group.rank(0), result)
        },
    )
}

/// Reduces each member's `own` into its output.
pub fn allreduce(
    steps: &mut dyn Steps,
    group: Group,
    own: Span,
    segment: usize,
) -> Result<(), StepError> {
    let rounds = Rounds::new(own.len, group.size, segment);
    let owner = Owner {
        group,
        first: 0,
        rounds,
        own,
    };
    rounds.run(
        steps,
        |steps, round| owner.exchange_operands(steps, round),
        |steps, round| {
            let result = owner.combine(steps, round)?;
            others(group.me, group.size).try_for_each(|other| {
                steps.recv(
                    group.rank(other),
                    rounds.block(own, round, other).at(Buffer::Output),
                )?;
                steps.send(group.rank(other), result)
            })
        },
    )
}

/// A rank that reduces one block of each round.
struct Owner<'a> {
    group: Group<'a>,
    /// The place of owner 0.
    first: usize,
    rounds: Rounds,
    own: Span,
}

impl Owner<'_> {
    fn exchange_operands(&self, steps: &mut dyn Steps, round: usize) -> Result<(), StepError> {
        let (me, owners) = (self.group.me - self.first, self.group.size - self.first);
        let len = self.rounds.block(self.own, round, me).len;
        others(me, owners).try_for_each(|other| {
            let rank = self.group.rank(other + self.first);
            steps.recv(rank, self.rounds.slot(round, other, len))?;
            steps.send(rank, self.rounds.block(self.own, round, other))
        })
    }

    /// The result grows outwards from this rank's operand, which keeps the order.
    fn combine(&self, steps: &mut dyn Steps, round: usize) -> Result<Span, StepError> {
        let (me, owners) = (self.group.me - self.first, self.group.size - self.first);
        let own = self.rounds.block(self.own, round, me);
        let result = own.at(Buffer::Output);
        steps.copy(own, result)?;
        let below = (0..me).rev().map(|other| (other, Order::MessageFirst));
        for (other, order) in below.chain((me + 1..owners).map(|other| (other, Order::OwnFirst))) {
            steps.reduce(self.rounds.slot(round, other, own.len), result, order)?;
        }
        Ok(result)
    }
}
