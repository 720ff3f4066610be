//! Reduction operations, and the loops that apply them.

use core::marker::PhantomData;

use super::simd::{self, Pod, Unaligned};
use crate::steps::Order;

/// How a reduction combines two elements. It must be associative.
pub trait Operation<T> {
    /// `left` comes from the lower ranks, unless the operation is commutative.
    fn apply(&self, left: T, right: T) -> T;

    /// Whether the operands may be swapped. If not, only algorithms that keep rank order run.
    fn is_commutative(&self) -> bool;
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident { $([$($number:ty),*] => $apply:expr),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        $($(impl Operation<$number> for $name {
            #[inline(always)]
            fn apply(&self, left: $number, right: $number) -> $number {
                let apply: fn($number, $number) -> $number = $apply;
                apply(left, right)
            }

            fn is_commutative(&self) -> bool {
                true
            }
        })*)*
    )*};
}

macro_rules! for_integers {
    ($($int:ty),*) => { operations! {
        /// Adds. Integers wrap around.
        Sum { [$($int),*] => |a, b| a.wrapping_add(b), [f32, f64] => |a, b| a + b }
        /// Multiplies. Integers wrap around.
        Product { [$($int),*] => |a, b| a.wrapping_mul(b), [f32, f64] => |a, b| a * b }
        /// Keeps the least. A NaN loses to any number.
        Min { [$($int),*, f32, f64] => |a, b| a.min(b) }
        /// Keeps the greatest. A NaN loses to any number.
        Max { [$($int),*, f32, f64] => |a, b| a.max(b) }
        /// Bitwise and.
        BitAnd { [$($int),*] => |a, b| a & b }
        /// Bitwise or.
        BitOr { [$($int),*] => |a, b| a | b }
        /// Bitwise exclusive or.
        BitXor { [$($int),*] => |a, b| a ^ b }
    }};
}

for_integers!(
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize
);

/// An operation made from a closure.
///
/// ```
/// use colltune_algorithms::{Communicator, Custom};
///
/// // `[a, b]` stands for x ↦ ax + b. Composing such maps does not commute.
/// let compose = Custom::ordered(|[a, b]: [i64; 2], [c, d]: [i64; 2]| [a * c, b * c + d]);
/// let mut world = Communicator::join()?;
/// let mut composed = [[0; 2]];
/// world.allreduce(&[[2, 1]], &mut composed, compose)?;
/// assert_eq!(composed[0][0], 1 << world.size());
/// # Ok::<(), colltune_algorithms::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Custom<F> {
    apply: F,
    commutative: bool,
}

impl<F> Custom<F> {
    /// An operation whose operands may be combined in any order.
    pub fn commutative(apply: F) -> Self {
        let commutative = true;
        Self { apply, commutative }
    }

    /// An operation whose operands must be combined in rank order.
    pub fn ordered(apply: F) -> Self {
        let commutative = false;
        Self { apply, commutative }
    }
}

impl<T, F: Fn(T, T) -> T> Operation<T> for Custom<F> {
    #[inline(always)]
    fn apply(&self, left: T, right: T) -> T {
        (self.apply)(left, right)
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }
}

/// An operation on vectors of bytes, which need not be aligned.
pub trait Kernel {
    /// The size of one element.
    fn element(&self) -> usize;

    fn is_commutative(&self) -> bool;

    /// Sets `into` to `own ∘ other` or `other ∘ own`. With no `own`, `into` is that operand.
    fn combine(&self, own: Option<&[u8]>, other: &[u8], into: &mut [u8], order: Order);
}

pub struct Elementwise<T, O>(O, PhantomData<T>);

impl<T: Pod, O: Operation<T>> Elementwise<T, O> {
    pub const fn new(operation: O) -> Self {
        const { assert!(size_of::<T>() > 0, "elements must not be empty") };
        Self(operation, PhantomData)
    }
}

impl<T: Pod, O: Operation<T>> Kernel for Elementwise<T, O> {
    fn element(&self) -> usize {
        size_of::<T>()
    }

    fn is_commutative(&self) -> bool {
        self.0.is_commutative()
    }

    fn combine(&self, own: Option<&[u8]>, other: &[u8], into: &mut [u8], order: Order) {
        let operation = &self.0;
        simd::with_widest_vectors(
            #[inline(always)]
            || match order {
                Order::OwnFirst => each(own, other, into, |a, b| operation.apply(a, b)),
                Order::MessageFirst => each(own, other, into, |a, b| operation.apply(b, a)),
            },
        );
    }
}

/// Plain indexing keeps this loop quick in a program built with little optimisation.
#[inline(always)]
fn each<T: Pod>(own: Option<&[u8]>, other: &[u8], into: &mut [u8], apply: impl Fn(T, T) -> T) {
    let into: &mut [Unaligned<T>] = simd::elements_mut(into);
    let len = into.len();
    let other: &[Unaligned<T>] = &simd::elements(other)[..len];
    match own {
        Some(own) => {
            let own: &[Unaligned<T>] = &simd::elements(own)[..len];
            for i in 0..len {
                into[i].0 = apply(own[i].0, other[i].0);
            }
        }
        None => {
            for i in 0..len {
                into[i].0 = apply(into[i].0, other[i].0);
            }
        }
    }
}
