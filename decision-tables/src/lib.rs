//! Decision tables for collective algorithms.
//!
//! A [`Table`] maps a [`Collective`] and a [`Cell`] (processes, nodes, bytes) to the
//! [`Choice`] of algorithm to run. Items hidden from these docs serve the other colltune
//! crates and may change in any release.

mod assumption;
mod choice;
mod collective;
#[doc(hidden)]
pub mod files;
mod spelling;
#[doc(hidden)]
pub mod table;

#[doc(hidden)]
pub mod tree;
mod units;
#[doc(hidden)]
pub mod yaml;

#[doc(hidden)]
pub use assumption::Assumption;
pub use choice::{Choice, Parameters};
pub use collective::Collective;
pub use files::ReadError;
pub use table::{Decision, Table};
pub use units::{Bytes, Cell, Nodes, ParseError, Procs};

#[cfg(doctest)]
#[doc = include_str!("../../docs/formats.md")]
struct FormatsPage;
