//! Datatypes, typed buffers and reduction operations.

use std::ffi::{c_int, c_void};

use super::abi::{Abi, Handle, call};
use super::{Mpi, MpiError, to_int};

const WORD: usize = size_of::<u32>();

pub struct Datatype {
    handle: Handle,
    /// Bytes from one element's start to the next one's.
    extent: usize,
    /// Set if the type is derived, and so must be freed.
    owner: Option<&'static Abi>,
}

impl Datatype {
    fn predefined(handle: Handle, extent: usize) -> Self {
        Self {
            handle,
            extent,
            owner: None,
        }
    }

    /// `data` as blocks of `count` elements of this type.
    pub fn source<'a>(&'a self, data: &'a [u8], count: usize) -> Source<'a> {
        Source(self.span(data.as_ptr().cast_mut(), data.len(), count))
    }

    /// `data` as room for blocks of `count` elements of this type.
    pub fn sink<'a>(&'a self, data: &'a mut [u8], count: usize) -> Sink<'a> {
        Sink(self.span(data.as_mut_ptr(), data.len(), count))
    }

    fn span(&self, start: *mut u8, bytes: usize, count: usize) -> Span<'_> {
        Span {
            start,
            bytes,
            datatype: self,
            count,
        }
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if let Some(abi) = self.owner {
            // SAFETY: the handle is a live derived type, and ends here.
            unsafe { (abi.functions.MPI_Type_free)(&mut self.handle) };
        }
    }
}

/// Borrowed memory that a call may read.
pub struct Source<'a>(pub(super) Span<'a>);

/// Borrowed memory that a call may read and write.
pub struct Sink<'a>(pub(super) Span<'a>);

pub(super) struct Span<'a> {
    start: *mut u8,
    bytes: usize,
    datatype: &'a Datatype,
    count: usize,
}

/// A buffer's address, count and datatype, as MPI takes them.
pub(super) type Arguments = (*mut c_void, c_int, Handle);

impl Span<'_> {
    /// Panics unless the memory holds this many blocks.
    pub(super) fn holding(self, blocks: usize) -> Result<Arguments, MpiError> {
        let elements = self.count.saturating_mul(blocks);
        assert!(elements.saturating_mul(self.datatype.extent) <= self.bytes);
        Ok((self.start.cast(), to_int(self.count)?, self.datatype.handle))
    }
}

/// A reduction operation together with the datatype that it works on.
pub struct Op {
    pub(super) handle: Handle,
    pub(super) datatype: Datatype,
}

/// A user's operation on 32-bit words.
pub trait Operation {
    const COMMUTATIVE: bool;

    fn apply(left: u32, right: u32) -> u32;

    /// Told the length of each pair of operands.
    fn observe(_words: usize) {}
}

/// # Safety
/// `left` and `right` must each hold `*count` words.
unsafe extern "C" fn apply<O: Operation>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    _datatype: *mut c_void,
) {
    let (left, right) = (left.cast::<u32>(), right.cast::<u32>());
    // SAFETY: `Op` ties this function to a type of one word, so MPI meets the contract above.
    // A library's scratch memory need not be aligned.
    unsafe {
        O::observe(*count as usize);
        for i in 0..*count as usize {
            let word = O::apply(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            right.add(i).write_unaligned(word);
        }
    }
}

impl Mpi {
    pub fn byte(&self) -> Datatype {
        Datatype::predefined(self.abi.byte, 1)
    }

    /// `MPI_UNSIGNED`.
    pub fn word(&self) -> Datatype {
        Datatype::predefined(self.abi.unsigned, WORD)
    }

    /// One element of `count` words that lie `stride` words apart.
    pub fn vector(&self, count: usize, stride: usize) -> Result<Datatype, MpiError> {
        let (abi, mut new) = (self.abi, Handle::default());
        let (words, step) = (to_int(count)?, to_int(stride)?);
        // SAFETY: `new` has room for either family's handle, and is then a live type.
        unsafe {
            call!(abi, MPI_Type_vector(words, 1, step, abi.unsigned, &mut new))?;
            call!(abi, MPI_Type_commit(&mut new))?;
        }
        Ok(Datatype {
            handle: abi.returned(new),
            extent: count.checked_sub(1).map_or(0, |gaps| gaps * stride + 1) * WORD,
            owner: Some(abi),
        })
    }

    pub fn sum_of_words(&self) -> Op {
        Op {
            handle: self.abi.sum,
            datatype: self.word(),
        }
    }

    pub fn sum_of_bytes(&self) -> Op {
        Op {
            handle: self.abi.sum,
            datatype: Datatype::predefined(self.abi.unsigned_char, 1),
        }
    }

    pub fn sum_of_floats(&self) -> Op {
        Op {
            handle: self.abi.sum,
            datatype: Datatype::predefined(self.abi.float, size_of::<f32>()),
        }
    }

    /// Registers `O` until the job ends.
    pub fn user_op<O: Operation>(&self) -> Result<Op, MpiError> {
        let (abi, mut new) = (self.abi, Handle::default());
        // SAFETY: `apply` has the signature of MPI_User_function, and `new` has room for a handle.
        unsafe {
            call!(
                abi,
                MPI_Op_create(apply::<O>, O::COMMUTATIVE.into(), &mut new)
            )
        }?;
        Ok(Op {
            handle: abi.returned(new),
            datatype: self.word(),
        })
    }
}
