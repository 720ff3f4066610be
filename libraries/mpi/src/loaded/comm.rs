//! Communicators, and messages that do not depend on any collective algorithm.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::load::call;
use super::{MpiError, to_int};
use crate::abi::{Abi, Handle};

const TAG: c_int = 0;
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub struct Comm {
    pub(super) abi: &'static Abi,
    pub(super) handle: Handle,
    rank: usize,
    size: usize,
}

impl Comm {
    pub(super) fn adopt(abi: &'static Abi, handle: Handle) -> Result<Self, MpiError> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: callers pass a live communicator, and the outputs are live `int`s.
        unsafe {
            call!(abi, MPI_Comm_set_errhandler(handle, abi.errors_return))?;
            call!(abi, MPI_Comm_rank(handle, &mut rank))?;
            call!(abi, MPI_Comm_size(handle, &mut size))?;
        }
        Ok(Self {
            abi,
            handle,
            rank: rank as usize,
            size: size as usize,
        })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// A new communicator of `members`, or `None` on the other ranks. All ranks must call it.
    ///
    /// `MPI_Comm_split` would run an allgather, which may be the very thing that is broken.
    pub fn subset(&self, members: &[u32]) -> Result<Option<Self>, MpiError> {
        assert!(members.iter().all(|&rank| (rank as usize) < self.size));
        let (abi, count, ranks) = (self.abi, to_int(members.len())?, members.as_ptr().cast());
        let [mut all, mut some, mut new] = [Handle::default(); 3];
        // SAFETY: `ranks` points to `count` ranks of this communicator, which fit an `int`. Each
        // output has room for either family's handle, and is live when it is used.
        unsafe {
            call!(abi, MPI_Comm_group(self.handle, &mut all))?;
            call!(
                abi,
                MPI_Group_incl(abi.returned(all), count, ranks, &mut some)
            )?;
            call!(
                abi,
                MPI_Comm_create(self.handle, abi.returned(some), &mut new)
            )?;
            call!(abi, MPI_Group_free(&mut some))?;
            call!(abi, MPI_Group_free(&mut all))?;
        }
        let is_member = members.contains(&(self.rank as u32));
        is_member
            .then(|| Self::adopt(abi, abi.returned(new)))
            .transpose()
    }

    /// All its ranks must call this, which is why dropping does not.
    pub fn free(mut self) -> Result<(), MpiError> {
        // SAFETY: the handle is live and ends here. The world is only ever lent.
        unsafe { call!(self.abi, MPI_Comm_free(&mut self.handle)) }
    }

    pub fn send(&self, to: usize, data: &[u8]) -> Result<(), MpiError> {
        let (abi, count, to) = (self.abi, to_int(data.len())?, to_int(to)?);
        let start = data.as_ptr().cast();
        // SAFETY: `data` is readable for `count` bytes, and the call blocks until it is read.
        unsafe { call!(abi, MPI_Send(start, count, abi.byte, to, TAG, self.handle)) }
    }

    /// Spins until the message arrives.
    pub fn receive(&self, from: usize, data: &mut [u8]) -> Result<(), MpiError> {
        let (abi, count, from) = (self.abi, to_int(data.len())?, to_int(from)?);
        let (start, status) = (data.as_mut_ptr().cast(), abi.status_ignore);
        // SAFETY: `data` is writable for `count` bytes, and the call blocks until it is written.
        unsafe {
            call!(
                abi,
                MPI_Recv(start, count, abi.byte, from, TAG, self.handle, status)
            )
        }
    }

    /// Sends and receives at once.
    pub fn swap(
        &self,
        to: usize,
        out: &[u8],
        from: usize,
        into: &mut [u8],
    ) -> Result<(), MpiError> {
        let (abi, comm, byte) = (self.abi, self.handle, self.abi.byte);
        let (to, n, out) = (to_int(to)?, to_int(out.len())?, out.as_ptr().cast());
        let (from, m, into) = (to_int(from)?, to_int(into.len())?, into.as_mut_ptr().cast());
        let status = abi.status_ignore;
        // SAFETY: each buffer comes with its length, and the call blocks until it is done with both.
        unsafe {
            call!(
                abi,
                MPI_Sendrecv(
                    out, n, byte, to, TAG, into, m, byte, from, TAG, comm, status
                )
            )
        }
    }

    /// Whether any rank passes `true`.
    pub fn any(&self, mine: bool) -> Result<bool, MpiError> {
        let (rank, size, mut seen) = (self.rank, self.size, u8::from(mine));
        for level in 0..size.next_power_of_two().ilog2() {
            let (distance, mut theirs) = (1 << level, [0]);
            self.swap(
                (rank + distance) % size,
                &[seen],
                (rank + size - distance) % size,
                &mut theirs,
            )?;
            seen |= theirs[0];
        }
        Ok(seen != 0)
    }

    /// Sleeps until a message from `from` can be received, which leaves the core to others.
    pub fn await_idly(&self, from: usize) -> Result<(), MpiError> {
        let (abi, from, mut found) = (self.abi, to_int(from)?, 0);
        let started = Instant::now();
        loop {
            // A probe may only start the progress that a later one sees the result of.
            for _ in 0..4 {
                let status = abi.status_ignore;
                // SAFETY: `self.handle` is live, and `found` is a live `int`.
                unsafe { call!(abi, MPI_Iprobe(from, TAG, self.handle, &mut found, status)) }?;
                if found != 0 {
                    return Ok(());
                }
            }
            std::thread::sleep(LONGEST_NAP.min(started.elapsed() / 8));
        }
    }
}
