//! One rank's side of the cases.

use std::ffi::c_int;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use colltune_decision_tables::Collective;

use super::pattern::{Compose, Pattern};
use crate::protocol::safety::{Arguments, Case, Kind};
use colltune_mpi::{Comm, Datatype, Exchange, Mpi, Op, Operation, Reduction};

const POISON: u32 = 0xa5a5_a5a5;
/// Words after a buffer that no call may touch.
const GUARD: usize = 8;

/// How this rank describes a block of words to MPI.
struct Shape {
    datatype: Datatype,
    elements: usize,
    stride: usize,
}

impl Shape {
    /// The blocks as they lie in memory, with poison in the gaps and after the end.
    fn memory(&self, blocks: impl IntoIterator<Item = Vec<u32>>) -> Vec<u32> {
        let mut memory = Vec::new();
        for block in blocks {
            if self.stride == 1 {
                memory.extend_from_slice(&block);
                continue;
            }
            let start = memory.len();
            memory.resize(
                start + (block.len() * self.stride).saturating_sub(self.stride - 1),
                POISON,
            );
            let places = memory[start..].iter_mut().step_by(self.stride);
            places.zip(block).for_each(|(place, word)| *place = word);
        }
        guarded(memory)
    }
}

fn guarded(mut words: Vec<u32>) -> Vec<u32> {
    words.extend([POISON; GUARD]);
    words
}

/// What one rank keeps for all cases of a kind.
pub struct Checker {
    kind: Kind,
    op: Op,
    mine: Pattern,
    reduced: Pattern,
    /// Moves with each case, so that no earlier case's data can pass for this one's.
    shift: usize,
}

impl Checker {
    pub fn new(mpi: &Mpi, comm: &Comm, kind: Kind) -> Result<Self> {
        let (op, combine): (_, fn(u32, u32) -> u32) = match kind.commutative {
            true => (mpi.sum_of_words(), u32::wrapping_add),
            false => (mpi.user_op::<Compose>()?, Compose::apply),
        };
        let (mine, reduced) = (
            Pattern::of(comm.rank()),
            Pattern::reduced(comm.size(), combine),
        );
        Ok(Self {
            kind,
            op,
            mine,
            reduced,
            shift: 0,
        })
    }

    /// Whether the call succeeds, delivers the right words, and writes nowhere else.
    pub fn is_right(&mut self, mpi: &Mpi, comm: &Comm, case: Case) -> Result<bool> {
        self.shift += 1;
        let Case { count, root } = case;
        let share = count / comm.size();
        Ok(match self.kind.collective {
            Collective::Barrier => comm.barrier().is_ok(),
            Collective::Bcast => self.bcast(comm, &self.shape(mpi, comm, case)?, case),
            Collective::Reduce => self.reduce(comm, Reduction::Reduce { count, root }, 0),
            Collective::Allreduce => self.reduce(comm, Reduction::Allreduce { count }, 0),
            Collective::ReduceScatterBlock => self.reduce(
                comm,
                Reduction::ReduceScatterBlock { count: share },
                share * comm.rank(),
            ),
            Collective::ReduceScatter => {
                let counts = &self.shares(count, comm.size());
                let start: c_int = counts[..comm.rank()].iter().sum();
                self.reduce(comm, Reduction::ReduceScatter { counts }, start as usize)
            }
            _ => {
                let exchange = match self.kind.collective {
                    Collective::Allgather => Exchange::Allgather,
                    Collective::Alltoall => Exchange::Alltoall,
                    Collective::Gather => Exchange::Gather { root },
                    _ => Exchange::Scatter { root },
                };
                self.exchange(comm, exchange, &self.shape(mpi, comm, case)?, case)
            }
        })
    }

    fn shape(&self, mpi: &Mpi, comm: &Comm, Case { count, root }: Case) -> Result<Shape> {
        let stride = match (self.kind.arguments, comm.rank() == root) {
            (Arguments::BlockOnRoot, true) => 1,
            (Arguments::GapsOffRoot, false) => 2,
            _ => {
                return Ok(Shape {
                    datatype: mpi.word(),
                    elements: count,
                    stride: 1,
                });
            }
        };
        Ok(Shape {
            datatype: mpi.vector(count, stride)?,
            elements: count.min(1),
            stride,
        })
    }

    /// Uneven shares grow with the rank, from nothing.
    fn shares(&self, count: usize, procs: usize) -> Vec<c_int> {
        let start = |rank: usize| match self.kind.arguments {
            Arguments::Uneven => count * (rank * rank - rank) / (procs * procs - procs),
            _ => count / procs * rank,
        };
        (0..procs)
            .map(|rank| (start(rank + 1) - start(rank)) as c_int)
            .collect()
    }

    fn bcast(&self, comm: &Comm, shape: &Shape, Case { count, root }: Case) -> bool {
        let expected = shape.memory([Pattern::of(root).words(self.shift, count)]);
        let mut data = if comm.rank() == root {
            expected.clone()
        } else {
            vec![POISON; expected.len()]
        };
        let sink = shape
            .datatype
            .sink(cast_slice_mut(&mut data), shape.elements);
        comm.bcast(sink, root).is_ok() && data == expected
    }

    /// This rank's part of the result begins at word `start`.
    fn reduce(&self, comm: &Comm, reduction: Reduction, start: usize) -> bool {
        let (given, got) = reduction.elements(comm);
        let off_root = matches!(reduction, Reduction::Reduce { root, .. } if root != comm.rank());
        let in_place = self.kind.in_place && !off_root;
        let operand = || self.mine.words(self.shift, given);
        let input = operand();
        let mut output = guarded(if in_place {
            operand()
        } else {
            vec![POISON; got]
        });
        let send = (!in_place).then(|| cast_slice(&input));
        comm.reduce(reduction, &self.op, send, cast_slice_mut(&mut output))
            .is_ok()
            && output[..got] == self.reduced.words(self.shift + start, got)
            && output.ends_with(&[POISON; GUARD])
            && std::hint::black_box(input) == operand()
    }

    fn exchange(&self, comm: &Comm, exchange: Exchange, shape: &Shape, case: Case) -> bool {
        let (rank, Case { count, root }) = (comm.rank(), case);
        let (given, got) = exchange.blocks(comm);
        let scatters = matches!(exchange, Exchange::Scatter { .. });
        let gathers = matches!(exchange, Exchange::Allgather | Exchange::Gather { .. });
        let in_place = self.kind.in_place && given > 0 && got > 0;

        let block =
            |pattern: &Pattern, index: usize| pattern.words(self.shift + index * count, count);
        let operand = || shape.memory((0..given).map(|index| block(&self.mine, index)));
        let arriving = |index| {
            block(
                &Pattern::of(if scatters { root } else { index }),
                if gathers { 0 } else { rank },
            )
        };
        let input = operand();
        let mut expected = shape.memory((0..got).map(arriving));
        let mut output = vec![POISON; expected.len()];
        match exchange {
            _ if !in_place => {}
            Exchange::Scatter { .. } => expected.clone_from(&output),
            Exchange::Alltoall => output.clone_from(&input),
            _ => output[rank * count..][..count].copy_from_slice(&input[..count]),
        }

        let passed = |blocks: usize| blocks > 0 || self.kind.arguments != Arguments::Unused;
        let send = (passed(given) && (scatters || !in_place))
            .then(|| shape.datatype.source(cast_slice(&input), shape.elements));
        let receive = (passed(got) && !(scatters && in_place)).then(|| {
            shape
                .datatype
                .sink(cast_slice_mut(&mut output), shape.elements)
        });
        comm.exchange(exchange, send, receive).is_ok()
            && output == expected
            && std::hint::black_box(input) == operand()
    }
}
