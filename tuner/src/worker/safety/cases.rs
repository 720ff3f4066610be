//! One rank's side of the cases.

use std::ffi::c_int;

use anyhow::Result;
use colltune_decision_tables::Collective;

use super::buffer::BufferType;
use super::huge;
use super::pattern::{Compose, POISON, Sequences, UserSum, footprint};
use crate::protocol::safety::{Case, IgnoredArguments, ReduceOp, ShapeUsers, TypeShape};
use crate::worker::mpi::{exchange_of, reduction_of, shares};
use colltune_mpi::{Comm, Exchange, Mpi, Unread};

/// What one rank keeps from case to case.
#[derive(Default)]
pub struct Checker {
    sequences: Sequences,
    /// Moves with each case, so that no earlier case's data can pass for this one's.
    shift: usize,
}

/// How this rank describes `blocks` blocks of a collective that only moves data.
fn moved_type(
    mpi: &Mpi,
    comm: &Comm,
    case: Case,
    sending: bool,
    blocks: usize,
) -> Result<BufferType> {
    let uses_shape = match case.kind.users {
        ShapeUsers::All => true,
        ShapeUsers::Senders => sending,
        ShapeUsers::Receivers => !sending,
        ShapeUsers::Root => comm.rank() == case.root,
        ShapeUsers::OffRoot => comm.rank() != case.root,
    };
    let shape = uses_shape.then_some(case.kind.shape);
    let item = (case.kind.item, shape.unwrap_or(TypeShape::Plain));
    BufferType::new(mpi, item, (blocks, case.count), case.count)
}

impl Checker {
    /// Whether the call succeeds, delivers the right items, and writes nowhere else.
    pub fn is_right(
        &mut self,
        mpi: &Mpi,
        comm: &Comm,
        collective: &Collective,
        mut case: Case,
    ) -> Result<bool> {
        self.shift += 1;
        if case.is_huge() {
            return huge::is_right(mpi, comm, collective, case);
        }
        if case.kind.shape == TypeShape::Triples {
            case.count = case.count.next_multiple_of(3);
        }
        match (collective, exchange_of(collective, case.root)) {
            (Collective::Barrier, _) => Ok(comm.barrier().is_ok()),
            (Collective::Bcast, _) => self.bcast(mpi, comm, case),
            (_, Some(exchange)) => self.exchange(mpi, comm, exchange, case),
            (_, None) => self.reduce(mpi, comm, collective, case),
        }
    }

    fn bcast(&mut self, mpi: &Mpi, comm: &Comm, case: Case) -> Result<bool> {
        let typed = moved_type(mpi, comm, case, false, 1)?;
        let items = self.sequences.of(case.kind.item, case.root);
        let expected = typed.holding([items.items(self.shift, case.count)]);
        let mut data = match comm.rank() == case.root {
            true => expected.clone(),
            false => typed.poisoned(),
        };
        Ok(comm.bcast(typed.sink(&mut data), case.root).is_ok() && typed.same(data, &expected))
    }

    fn reduce(
        &mut self,
        mpi: &Mpi,
        comm: &Comm,
        collective: &Collective,
        case: Case,
    ) -> Result<bool> {
        let (Case { kind, root, .. }, rank, procs) = (case, comm.rank(), comm.size());
        let scatters = matches!(
            collective,
            Collective::ReduceScatter | Collective::ReduceScatterBlock
        );
        // A block cannot be divided, so each rank's share is one.
        let blocks = if scatters && kind.shape == TypeShape::Block {
            procs
        } else {
            1
        };
        let count = match kind.shape {
            TypeShape::Vector | TypeShape::Column => case.count.next_multiple_of(3),
            _ => case.count / blocks,
        };
        let typed = BufferType::new(mpi, (kind.item, kind.shape), (blocks, count), 3)?;
        let op = match kind.op {
            ReduceOp::None | ReduceOp::Sum => mpi.sum_of_words(),
            ReduceOp::Xor => mpi.xor_of_bytes(),
            ReduceOp::MaxLoc => mpi.max_location(&typed.datatype),
            ReduceOp::UserSum => mpi.user_op_on::<UserSum>(&typed.datatype)?,
            ReduceOp::NonCommutative => mpi.user_op_on::<Compose>(&typed.datatype)?,
        };
        let shares = shares(typed.elements * blocks, procs, kind.uneven);
        let reduction = reduction_of(collective, typed.elements * blocks, root, &shares);
        let start = if scatters {
            shares[..rank].iter().sum::<c_int>() as usize
        } else {
            0
        };
        let ((given, got), per_element) = (reduction.elements(comm), typed.map.items);
        let in_place = kind.in_place && (*collective != Collective::Reduce || rank == root);

        let mine = self.sequences.of(kind.item, rank);
        let operand = typed.holding([mine.items(self.shift, given * per_element)]);
        let result = self.sequences.combined(kind.item, kind.op, 0, procs - 1);
        let expected =
            typed.holding([result.items(self.shift + start * per_element, got * per_element)]);
        let mut input = operand.clone();
        let mut output = if in_place {
            operand.clone()
        } else {
            typed.poisoned()
        };
        let send = (!in_place).then_some(&*BufferType::inside(&mut input));
        let called = comm.reduce(reduction, &op, send, BufferType::inside(&mut output));
        if in_place {
            // What follows a rank's part is scratch space.
            let rest = (given - got) * per_element * footprint(kind.item).0;
            typed.write(&mut output, got, &vec![POISON; rest]);
        }
        Ok(called.is_ok()
            && typed.same(output, &expected)
            && std::hint::black_box(input) == operand)
    }

    fn exchange(&mut self, mpi: &Mpi, comm: &Comm, exchange: Exchange, case: Case) -> Result<bool> {
        let (rank, Case { kind, count, root }) = (comm.rank(), case);
        let (given, got) = exchange.blocks(comm);
        let scatters = matches!(exchange, Exchange::Scatter { .. });
        let gathers = matches!(exchange, Exchange::Allgather | Exchange::Gather { .. });
        let in_place = kind.in_place && given > 0 && got > 0;
        let sent = moved_type(mpi, comm, case, true, given)?;
        let received = moved_type(mpi, comm, case, false, got)?;

        let mut block = |owner, index: usize| {
            let items = self.sequences.of(kind.item, owner);
            items.items(self.shift + index * count, count)
        };
        let operand = sent.holding((0..given).map(|index| block(rank, index)));
        let arriving = |index| {
            block(
                if scatters { root } else { index },
                if gathers { 0 } else { rank },
            )
        };
        let mut expected = received.holding((0..got).map(arriving));
        let (input, mut output) = (operand.clone(), received.poisoned());
        match exchange {
            _ if !in_place => {}
            Exchange::Scatter { .. } => expected.clone_from(&output),
            Exchange::Alltoall => output.clone_from(&input),
            _ => received.write(&mut output, rank * received.elements, &block(rank, 0)),
        }

        let send = (given > 0 && (scatters || !in_place)).then(|| sent.source(&input));
        let receive = (got > 0 && !(scatters && in_place)).then(|| received.sink(&mut output));
        let unread = match kind.ignored {
            IgnoredArguments::Null => Unread::Null,
            IgnoredArguments::ZeroHandle => Unread::ZeroHandle,
            IgnoredArguments::CountByRank => {
                Unread::Words(if rank % 2 == 1 { 50_000_000 } else { 1 })
            }
        };
        Ok(comm.exchange_with(exchange, send, receive, unread).is_ok()
            && received.same(output, &expected)
            && std::hint::black_box(input) == operand)
    }
}
