//! Decision tables for collective algorithms.
//!
//! A [`Table`] maps a [`Collective`] and a [`Cell`] (processes, nodes, bytes) to the
//! [`Choice`] of algorithm to run. Items hidden from these docs serve the other colltune
//! crates and may change in any release.

#[cfg(feature = "mpi-formats")]
#[doc(hidden)]
pub mod catalogue;
mod choice;
mod collective;
#[doc(hidden)]
pub mod files;
#[cfg(feature = "mpi-formats")]
#[doc(hidden)]
pub mod formats;
#[cfg(feature = "mpi-formats")]
#[doc(hidden)]
pub mod ship;
mod spelling;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod target;
#[doc(hidden)]
pub mod tree;
mod units;
#[doc(hidden)]
pub mod yaml;

pub use choice::{Choice, Parameters};
pub use collective::Collective;
pub use files::ReadError;
pub use table::{Decision, Table};
pub use units::{Bytes, Cell, Nodes, ParseError, Procs};
