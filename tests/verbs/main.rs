//! Tests on a Soft-RoCE device, in an emulated guest. Its timings mean nothing.
#![cfg(feature = "verbs")]

#[path = "../../algorithms/tests/runtime/cases.rs"]
mod cases;
#[path = "../common/mod.rs"]
mod common;
mod doctor;
#[path = "../../algorithms/tests/runtime/job.rs"]
mod job;
mod report;
mod runtime;
