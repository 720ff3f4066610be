//! Tests on a Soft-RoCE device, in an emulated guest. Its timings mean nothing.
#![cfg(feature = "verbs")]

mod doctor;
#[path = "../../algorithms/tests/runtime/job.rs"]
mod job;
mod runtime;
#[path = "../../algorithms/tests/runtime/scenes.rs"]
mod scenes;
