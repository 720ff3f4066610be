//! Collective algorithms over shared memory, TCP and RDMA verbs, chosen by a decision table.
//!
//! Every process of a job makes a [`Communicator`], and then the same calls in the same order:
//!
//! ```
//! use colltune_algorithms::{Communicator, Max, Sum};
//!
//! let mut world = Communicator::join()?;
//!
//! let mut settings = if world.rank() == 0 { [64u32, 3] } else { [0; 2] };
//! world.broadcast(&mut settings, 0)?;
//!
//! let mut total = [0.0];
//! world.allreduce(&[0.5], &mut total, Sum)?;
//! assert_eq!(total[0], 0.5 * f64::from(world.size()));
//!
//! let mut last = [0];
//! world.reduce(&[world.rank()], &mut last, Max, 0)?;
//! # Ok::<(), colltune_algorithms::Error>(())
//! ```
//!
//! Start the program with `mpirun`, `mpiexec` or `srun`, or let it start its own ranks with
//! [`relaunch`]. `colltune tune --runtime builtin` writes a table for it: see [`Options`].
//!
//! It runs on Linux. Items hidden from these docs serve the other colltune crates and may change
//! in any release. Without its default features, the crate holds only the algorithms, their
//! executor and the rings, and needs neither `std` nor any other crate.
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

#[doc(hidden)]
pub mod algo;
#[doc(hidden)]
pub mod executor;
#[doc(hidden)]
pub mod ring;
#[cfg(feature = "runtime")]
mod runtime;
#[doc(hidden)]
pub mod steps;

/// What an element must be: plain data, such as a number, an array of numbers, or a struct that
/// derives this trait.
pub use executor::Pod;
pub use executor::operation::{BitAnd, BitOr, BitXor, Custom, Max, Min, Operation, Product, Sum};
#[cfg(feature = "runtime")]
pub use runtime::{Communicator, Error, Options, Transport, relaunch};
#[cfg(feature = "runtime")]
#[doc(hidden)]
pub use runtime::{Forced, LocalJob};

/// Where this crate lies, for the build of the shared object.
#[cfg(not(shared_object))]
#[doc(hidden)]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
