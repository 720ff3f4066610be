//! The `colltune` command as a library. The command line is its only stable interface.
//!
//! Imports run one way: `cli` → `workflow` → `cluster` → `protocol` ← `worker`.

mod cli;
mod cluster;
mod protocol;
mod worker;
mod workflow;

#[doc(hidden)]
pub use cli::main;
