//! Has the library copy within one rank, as it can for any datatype and any memory that it supports.

use core::ffi::{c_int, c_void};

use colltune_mpi::abi::{Abi, Handle};

use crate::library::call;

/// A buffer as MPI describes one. Each function here needs it to be live, and as long as its other side.
type Typed = (*mut c_void, usize, Handle);

/// Where a rank can send to itself.
pub struct Copier<'a> {
    pub abi: &'a Abi,
    pub world: Handle,
    pub me: c_int,
    pub tag: c_int,
}

impl Copier<'_> {
    pub unsafe fn copy(&self, from: Typed, into: Typed) -> Result<(), c_int> {
        let Self {
            abi,
            world,
            me,
            tag,
        } = *self;
        // SAFETY: the caller describes two live buffers.
        unsafe {
            call!(
                abi,
                MPI_Sendrecv(
                    from.0,
                    from.1 as c_int,
                    from.2,
                    me,
                    tag,
                    into.0,
                    into.1 as c_int,
                    into.2,
                    me,
                    tag,
                    world,
                    abi.status_ignore
                )
            )
        }
    }

    /// A library that sends from GPU memory need not pack from it, so there the data is sent.
    pub unsafe fn pack(
        &self,
        from: Typed,
        packed: &mut [u8],
        may_be_on_gpu: bool,
    ) -> Result<(), c_int> {
        let (abi, into, len) = (self.abi, packed.as_mut_ptr().cast(), packed.len());
        // SAFETY: both buffers are live.
        unsafe {
            if may_be_on_gpu {
                return self.copy(from, (into, len, abi.packed));
            }
            self.with_address(from, |(from, count, datatype)| {
                call!(
                    abi,
                    MPI_Pack(
                        from,
                        count as c_int,
                        datatype,
                        into,
                        len as c_int,
                        &mut 0,
                        self.world
                    )
                )
            })
        }
    }

    /// Over UCX, MPICH refuses a packed message as truncated where a fragment ends within an element.
    pub unsafe fn unpack(
        &self,
        packed: &mut [u8],
        into: Typed,
        may_be_on_gpu: bool,
    ) -> Result<(), c_int> {
        let (abi, from, len) = (self.abi, packed.as_mut_ptr().cast(), packed.len());
        // SAFETY: both buffers are live.
        unsafe {
            if may_be_on_gpu && self.copy((from, len, abi.packed), into).is_ok() {
                return Ok(());
            }
            self.with_address(into, |(into, count, datatype)| {
                call!(
                    abi,
                    MPI_Unpack(
                        from,
                        len as c_int,
                        &mut 0,
                        into,
                        count as c_int,
                        datatype,
                        self.world
                    )
                )
            })
        }
    }

    /// The MPICH family does not pack at `MPI_BOTTOM`, so `action` gets the same data from another address.
    unsafe fn with_address(
        &self,
        buffer: Typed,
        action: impl FnOnce(Typed) -> Result<(), c_int>,
    ) -> Result<(), c_int> {
        const ADDRESS: isize = 64;
        let (abi, (start, count, datatype)) = (self.abi, buffer);
        if !start.is_null() {
            return action(buffer);
        }
        let mut shifted = Handle::default();
        // SAFETY: the datatype is the caller's, and each array has one entry.
        unsafe {
            call!(
                abi,
                MPI_Type_create_struct(1, &(count as c_int), &-ADDRESS, &datatype, &mut shifted)
            )?;
            let result = call!(abi, MPI_Type_commit(&mut shifted))
                .and_then(|()| action((ADDRESS as *mut c_void, 1, abi.returned(shifted))));
            call!(abi, MPI_Type_free(&mut shifted)).and(result)
        }
    }
}
