//! Applies a program's operation: sums by our own vector loops, and all else by the library.

use core::cell::Cell;
use core::ffi::c_int;

use colltune_algorithms::Sum;
use colltune_algorithms::executor::operation::{Elementwise, Kernel};
use colltune_algorithms::steps::Order;
use colltune_mpi::abi::{Abi, Handle, TypeGroup};

/// The sum of elements of this size and group, if it is a common one. Complex numbers add by parts.
pub fn sum(size: usize, group: TypeGroup) -> Option<&'static dyn Kernel> {
    use TypeGroup::{CInteger, Complex, Float, FortranInteger};
    Some(match (group, size) {
        (Float, 4) | (Complex, 8) => const { &Elementwise::<f32, _>::new(Sum) },
        (Float, 8) | (Complex, 16) => const { &Elementwise::<f64, _>::new(Sum) },
        (CInteger | FortranInteger, 4) => const { &Elementwise::<i32, _>::new(Sum) },
        (CInteger | FortranInteger, 8) => const { &Elementwise::<i64, _>::new(Sum) },
        _ => return None,
    })
}

pub struct LibraryKernel<'a> {
    pub abi: &'a Abi,
    pub datatype: Handle,
    pub op: Handle,
    pub size: usize,
    pub commutes: bool,
    /// The code of a call that failed.
    pub code: Cell<c_int>,
}

#[repr(align(64))]
struct Piece([u8; 4096]);

impl LibraryKernel<'_> {
    /// Sets `right` to `left ∘ right`.
    fn apply(&self, left: &[u8], right: &mut [u8]) {
        let count = (right.len().min(left.len()) / self.size) as c_int;
        // SAFETY: both hold `count` elements of the datatype, which has no gaps.
        let code = unsafe {
            (self.abi.functions.MPI_Reduce_local)(
                left.as_ptr().cast(),
                right.as_mut_ptr().cast(),
                count,
                self.datatype,
                self.op,
            )
        };
        self.code.set(self.code.get().max(code));
    }
}

impl Kernel for LibraryKernel<'_> {
    fn element(&self) -> usize {
        self.size
    }

    fn is_commutative(&self) -> bool {
        self.commutes
    }

    /// Operands are never swapped: with a NaN or a signed zero, even a maximum would give ranks different bits.
    fn combine(&self, own: Option<&[u8]>, other: &[u8], into: &mut [u8], order: Order) {
        match (own, order) {
            (None, Order::MessageFirst) => self.apply(other, into),
            (None, Order::OwnFirst) => {
                let Piece(result) = &mut Piece([0; _]);
                for (left, right) in into
                    .chunks_mut(result.len())
                    .zip(other.chunks(result.len()))
                {
                    let result = &mut result[..right.len()];
                    result.copy_from_slice(right);
                    self.apply(left, result);
                    left.copy_from_slice(result);
                }
            }
            (Some(own), order) => {
                let [left, right] = if order == Order::OwnFirst {
                    [own, other]
                } else {
                    [other, own]
                };
                into.copy_from_slice(right);
                self.apply(left, into);
            }
        }
    }
}
