//! The collective algorithms, their catalogue and their checker.

mod algorithm;
pub mod catalogue;
pub mod check;
mod defaults;
mod family;
mod parts;
pub mod schedule;
pub mod trace;

pub use algorithm::{Algorithm, ChoiceError};
pub use catalogue::{Kind, candidates};
