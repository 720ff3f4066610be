//! Timings, tree fitters and cost models of the colltune autotuner.
//!
//! This crate serves the `colltune` command. Nothing in it is a stable interface.
#![doc(hidden)]

pub mod cost;
mod drift;
pub mod effect;
pub mod fit;
pub mod grid;
pub mod import;
pub mod noise;
pub mod output;
pub mod profile;
pub mod run;
pub mod sampling;
pub mod score;
pub mod stats;
pub mod timings;
