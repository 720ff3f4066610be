//! Reduction operations, each tied to the datatype that it works on.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use super::load::call;
use super::{Datatype, Mpi, MpiError, TypeMap};
use crate::abi::{Abi, Handle};

const WORD: usize = size_of::<u32>();

/// The type of the reduction under way. MPI tells a user's operation only the type's handle.
static OPERANDS: Mutex<TypeMap> = Mutex::new(TypeMap::of_item(WORD));

pub struct Op<'a> {
    handle: Handle,
    pub(super) datatype: Datatype,
    /// Set if the operation is a user's, and so must be freed.
    owner: Option<&'static Abi>,
    borrowed: PhantomData<&'a Datatype>,
}

impl Op<'_> {
    fn new(handle: Handle, datatype: &Datatype, owner: Option<&'static Abi>) -> Self {
        Self {
            handle,
            datatype: datatype.lent(),
            owner,
            borrowed: PhantomData,
        }
    }

    /// The handle to pass to the reduction that comes next.
    pub(super) fn begin(&self) -> Handle {
        if self.owner.is_some() {
            *OPERANDS.lock().unwrap_or_else(PoisonError::into_inner) = self.datatype.map;
        }
        self.handle
    }
}

impl Drop for Op<'_> {
    fn drop(&mut self) {
        if let Some(abi) = self.owner {
            // SAFETY: the handle is a live user's operation, and ends here.
            unsafe { (abi.functions.MPI_Op_free)(&mut self.handle) };
        }
    }
}

/// A user's operation on 32-bit words.
pub trait Operation {
    const COMMUTATIVE: bool;

    fn apply(left: u32, right: u32) -> u32;

    /// Told the number of elements in each pair of operands.
    fn observe(_elements: usize) {}
}

/// # Safety
/// `left` and `right` must each hold `*count` elements of the type in [`OPERANDS`].
unsafe extern "C" fn apply<O: Operation>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    _datatype: *mut c_void,
) {
    let map = *OPERANDS.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: MPI passes a live `int`.
    let count = unsafe { *count } as usize;
    O::observe(count);
    let combine = |place: isize| {
        let [left, right] =
            [left, right].map(|base| base.wrapping_byte_offset(place).cast::<u32>());
        // SAFETY: `Op::begin` stored the reduction's type, whose items are whole words, so MPI
        // meets the contract above. A library's scratch memory need not be aligned.
        unsafe { right.write_unaligned(O::apply(left.read_unaligned(), right.read_unaligned())) }
    };
    if map == TypeMap::of_item(WORD) {
        return (0..count).for_each(|word| combine((word * WORD) as isize));
    }
    for place in map.places(count) {
        (0..map.item as isize)
            .step_by(WORD)
            .for_each(|word| combine(place + word));
    }
}

impl Mpi {
    pub fn sum_of_words(&self) -> Op<'static> {
        Op::new(self.abi.sum, &self.word(), None)
    }

    pub fn sum_of_bytes(&self) -> Op<'static> {
        Op::new(self.abi.sum, &self.unsigned_char(), None)
    }

    pub fn sum_of_floats(&self) -> Op<'static> {
        Op::new(self.abi.sum, &self.float(), None)
    }

    pub fn xor_of_bytes(&self) -> Op<'static> {
        Op::new(self.abi.xor, &self.unsigned_char(), None)
    }

    /// `MPI_MAXLOC` on one of the predefined pairs.
    pub fn max_location<'a>(&self, pair: &'a Datatype) -> Op<'a> {
        Op::new(self.abi.max_location, pair, None)
    }

    /// `O` on `MPI_UNSIGNED`.
    pub fn user_op<O: Operation>(&self) -> Result<Op<'static>, MpiError> {
        Ok(Op::new(self.register::<O>()?, &self.word(), Some(self.abi)))
    }

    /// `O` on each word of a type's items. Panics unless they are whole words.
    pub fn user_op_on<'a, O: Operation>(&self, datatype: &'a Datatype) -> Result<Op<'a>, MpiError> {
        assert!(datatype.map.item.is_multiple_of(WORD));
        Ok(Op::new(self.register::<O>()?, datatype, Some(self.abi)))
    }

    fn register<O: Operation>(&self) -> Result<Handle, MpiError> {
        let (abi, mut new) = (self.abi, Handle::default());
        // SAFETY: `apply` has the signature of MPI_User_function, and `new` has room for a handle.
        unsafe {
            call!(
                abi,
                MPI_Op_create(apply::<O>, O::COMMUTATIVE.into(), &mut new)
            )
        }?;
        Ok(abi.returned(new))
    }
}
