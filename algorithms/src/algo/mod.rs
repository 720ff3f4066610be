//! The collective algorithms, their catalogue and their checker.
//!
//! To add an algorithm, write a file in `family/` with its cost, its restrictions and a `static`
//! entry, declare it in that folder's `mod.rs`, and list the entry in `catalogue.rs`. Sweeps,
//! tables, the checker's tests, the cost models and the simulator then include it. A tree needs
//! only a function that gives each rank its parent and children; `binary.rs` is the shortest.

mod algorithm;
pub mod catalogue;
#[cfg(feature = "std")]
pub mod check;
#[cfg(feature = "std")]
mod choices;
mod defaults;
mod family;
mod parts;
#[cfg(feature = "std")]
pub mod schedule;
#[cfg(feature = "std")]
pub mod trace;

pub use algorithm::Algorithm;
pub use catalogue::Kind;
#[cfg(feature = "std")]
pub use choices::{ChoiceError, candidates};
