//! Calls of more than 2 GiB in all. A count or offset that overflows a C `int` shows as an error,
//! a crash, or wrong data at a block's ends.

use anyhow::Result;
use colltune_decision_tables::Collective;

use crate::protocol::safety::Case;
use crate::worker::mpi::{exchange_of, reduction_of, shares};
use colltune_mpi::{Comm, Exchange, HollowBlocks, Mpi};

/// A table counts the case in bytes, which must be a multiple of [`HollowBlocks::END`] for each rank.
pub fn is_right(mpi: &Mpi, comm: &Comm, collective: &Collective, case: Case) -> Result<bool> {
    let (rank, procs, root) = (comm.rank(), comm.size(), case.root);
    let bytes = case.count * case.kind.item.size() as usize;
    let byte = mpi.byte();
    if let Some(exchange) = exchange_of(collective, root) {
        let (given, got) = exchange.blocks(comm);
        let mark = |from: usize, index: usize| (1 + from + 16 * index) as u8;
        let input = HollowBlocks::new(bytes, (0..given).map(|index| mark(rank, index)))?;
        let mut output = HollowBlocks::new(bytes, (0..got).map(|_| 0))?;
        let send = (given > 0).then(|| byte.source(&input, bytes));
        let receive = (got > 0).then(|| byte.sink(&mut output, bytes));
        let wanted = |index| match exchange {
            Exchange::Allgather | Exchange::Gather { .. } => mark(index, 0),
            Exchange::Alltoall => mark(index, rank),
            Exchange::Scatter { .. } => mark(root, rank),
        };
        return Ok(
            comm.exchange(exchange, send, receive).is_ok() && output.ends_are((0..got).map(wanted))
        );
    }
    if *collective == Collective::Bcast {
        let mut data = HollowBlocks::new(bytes, [u8::from(rank == root)])?;
        let called = comm.bcast(mpi.word().sink(&mut data, case.count), root);
        return Ok(called.is_ok() && data.ends_are([1]));
    }
    // Shares are counted in bytes, so that their total passes 2³¹ too.
    let (op, count, each) = match collective {
        Collective::Reduce | Collective::Allreduce => (mpi.sum_of_words(), case.count, 4),
        _ => (mpi.xor_of_bytes(), bytes, 1),
    };
    let shares = if each == 1 {
        shares(count, procs, false)
    } else {
        Vec::new()
    };
    let reduction = reduction_of(collective, count, root, &shares);
    let got = reduction.elements(comm).1 * each;
    let blocks = shares.len().max(1);
    let input = HollowBlocks::new(bytes / blocks, (0..blocks).map(|_| 1 << rank))?;
    let results = || (got > 0).then_some((1 << procs) - 1);
    let mut output = HollowBlocks::new(bytes / blocks, results().map(|_: u8| 0))?;
    let called = comm.reduce(reduction, &op, Some(&input), &mut output);
    Ok(called.is_ok() && output.ends_are(results()))
}
