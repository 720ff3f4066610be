//! The ten collectives. A buffer that is too short for its call is a bug, and panics.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::data::{Arguments, Span};
use super::load::call;
use super::{Comm, MpiError, Op, Sink, Source, to_int};
use crate::abi::Handle;

/// Who gets a reduction's result. Counts are in elements.
#[derive(Clone, Copy)]
pub enum Reduction<'a> {
    Reduce {
        count: usize,
        root: usize,
    },
    Allreduce {
        count: usize,
    },
    /// Rank `r` gets `counts[r]` elements.
    ReduceScatter {
        counts: &'a [c_int],
    },
    /// Each rank gets `count` elements.
    ReduceScatterBlock {
        count: usize,
    },
}

/// A collective that moves one block for each rank.
#[derive(Clone, Copy)]
pub enum Exchange {
    Allgather,
    Alltoall,
    Gather { root: usize },
    Scatter { root: usize },
}

/// What a count and datatype hold where MPI ignores them.
#[derive(Clone, Copy)]
pub enum Unread {
    /// 0 and `MPI_DATATYPE_NULL`.
    Null,
    /// A count of 1, and a handle whose bits are all zero.
    ZeroHandle,
    /// This many `MPI_UNSIGNED`.
    Words(c_int),
}

impl Reduction<'_> {
    /// The elements that a rank contributes, and those that it gets.
    pub fn elements(self, comm: &Comm) -> (usize, usize) {
        match self {
            Self::Reduce { count, root } => (count, if comm.rank() == root { count } else { 0 }),
            Self::Allreduce { count } => (count, count),
            Self::ReduceScatter { counts } => {
                assert!(counts.len() == comm.size() && counts.iter().all(|&count| count >= 0));
                let total = counts.iter().map(|&count| count as usize).sum();
                (total, counts[comm.rank()] as usize)
            }
            Self::ReduceScatterBlock { count } => (count.saturating_mul(comm.size()), count),
        }
    }
}

impl Exchange {
    /// The blocks that a rank sends, and those that it gets.
    pub fn blocks(self, comm: &Comm) -> (usize, usize) {
        let on = |root| if comm.rank() == root { comm.size() } else { 0 };
        match self {
            Self::Allgather => (1, comm.size()),
            Self::Alltoall => (comm.size(), comm.size()),
            Self::Gather { root } => (1, on(root)),
            Self::Scatter { root } => (on(root), 1),
        }
    }
}

impl Comm {
    pub fn barrier(&self) -> Result<(), MpiError> {
        // SAFETY: `self.handle` is live.
        unsafe { call!(self.abi, MPI_Barrier(self.handle)) }
    }

    pub fn bcast(&self, data: Sink, root: usize) -> Result<(), MpiError> {
        let ((start, count, datatype), root) = (data.0.holding(1)?, to_int(root)?);
        // SAFETY: `holding` checked the buffer's length, and the call blocks until it is done with it.
        unsafe {
            call!(
                self.abi,
                MPI_Bcast(start, count, datatype, root, self.handle)
            )
        }
    }

    /// Without `send`, the call is in place and `receive` holds this rank's contribution.
    pub fn reduce(
        &self,
        kind: Reduction,
        op: &Op,
        send: Option<&[u8]>,
        receive: &mut [u8],
    ) -> Result<(), MpiError> {
        let (abi, comm) = (self.abi, self.handle);
        let (given, got) = kind.elements(self);
        let room = if send.is_some() { got } else { given };
        let (into, _, datatype) = op.datatype.sink(receive, 1).0.holding(room)?;
        let from = match send {
            Some(data) => op.datatype.source(data, 1).0.holding(given)?.0,
            None => abi.in_place,
        };
        let op = op.begin();
        // SAFETY: both buffers were checked against what this rank gives and gets, `elements`
        // checked that `counts` has an entry for each rank, and the calls block until done.
        unsafe {
            match kind {
                Reduction::Reduce { count, root } => {
                    let into = if self.rank() == root {
                        into
                    } else {
                        null_mut()
                    };
                    let (count, root) = (to_int(count)?, to_int(root)?);
                    call!(abi, MPI_Reduce(from, into, count, datatype, op, root, comm))
                }
                Reduction::Allreduce { count } => {
                    call!(
                        abi,
                        MPI_Allreduce(from, into, to_int(count)?, datatype, op, comm)
                    )
                }
                Reduction::ReduceScatter { counts } => {
                    call!(
                        abi,
                        MPI_Reduce_scatter(from, into, counts.as_ptr(), datatype, op, comm)
                    )
                }
                Reduction::ReduceScatterBlock { count } => {
                    let count = to_int(count)?;
                    call!(
                        abi,
                        MPI_Reduce_scatter_block(from, into, count, datatype, op, comm)
                    )
                }
            }
        }
    }

    /// An absent buffer is `MPI_IN_PLACE`, or null on a rank where MPI ignores it. Either way its
    /// count is 0 and its type `MPI_DATATYPE_NULL`, as real programs pass them.
    pub fn exchange(
        &self,
        kind: Exchange,
        send: Option<Source>,
        receive: Option<Sink>,
    ) -> Result<(), MpiError> {
        self.exchange_with(kind, send, receive, Unread::Null)
    }

    /// [`Self::exchange`] with another count and type for an absent buffer.
    pub fn exchange_with(
        &self,
        kind: Exchange,
        send: Option<Source>,
        receive: Option<Sink>,
        unread: Unread,
    ) -> Result<(), MpiError> {
        let (abi, comm) = (self.abi, self.handle);
        let (given, got) = kind.blocks(self);
        let scatters = matches!(kind, Exchange::Scatter { .. });
        let (whole, part) = match scatters {
            true => (send.is_some(), receive.is_some()),
            false => (receive.is_some(), send.is_some()),
        };
        assert!(if given == 0 || got == 0 { part } else { whole });
        let (count, datatype) = match unread {
            Unread::Null => (0, abi.datatype_null),
            Unread::ZeroHandle => (1, Handle::default()),
            Unread::Words(count) => (count, abi.unsigned),
        };
        let arguments = |span: Option<Span>, blocks| -> Result<Arguments, MpiError> {
            match span {
                Some(span) => span.holding(blocks),
                None if blocks == 0 => Ok((null_mut(), count, datatype)),
                None => Ok((abi.in_place, count, datatype)),
            }
        };
        let (from, n, sent) = arguments(send.map(|source| source.0), given)?;
        let (into, m, wanted) = arguments(receive.map(|sink| sink.0), got)?;
        // SAFETY: each buffer was checked against this rank's blocks, the assertion allows only
        // those to be absent that MPI does, and the calls block until done.
        unsafe {
            match kind {
                Exchange::Allgather => {
                    call!(abi, MPI_Allgather(from, n, sent, into, m, wanted, comm))
                }
                Exchange::Alltoall => {
                    call!(abi, MPI_Alltoall(from, n, sent, into, m, wanted, comm))
                }
                Exchange::Gather { root } => {
                    call!(
                        abi,
                        MPI_Gather(from, n, sent, into, m, wanted, to_int(root)?, comm)
                    )
                }
                Exchange::Scatter { root } => {
                    call!(
                        abi,
                        MPI_Scatter(from, n, sent, into, m, wanted, to_int(root)?, comm)
                    )
                }
            }
        }
    }
}
