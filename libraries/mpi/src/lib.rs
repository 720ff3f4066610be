//! Bindings to an MPI library that is found at run time.
//!
//! [`abi`] needs neither `std` nor any other crate, so that the shared object can use it too.
//! This crate serves the other colltune crates, and may change in any release.
#![doc(hidden)]
#![allow(unsafe_code)]
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

pub mod abi;
#[cfg(feature = "std")]
mod loaded;

#[cfg(feature = "std")]
pub use loaded::*;

/// Where this crate lies, for the build of the shared object.
#[cfg(not(shared_object))]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
