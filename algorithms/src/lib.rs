//! Collective algorithms over shared memory, TCP and RDMA verbs, chosen by a decision table.

#[doc(hidden)]
pub mod algo;
#[doc(hidden)]
pub mod runtime;
#[doc(hidden)]
pub mod steps;
