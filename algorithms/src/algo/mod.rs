//! The collective algorithms, their catalogue and their checker.

mod algorithm;
pub mod catalogue;
mod defaults;
mod family;
mod parts;

pub use algorithm::{Algorithm, ChoiceError};
pub use catalogue::{Kind, candidates};
