//! Runs the runtime on real processes.

mod cases;
mod failures;
mod job;
mod launchers;
mod resources;
mod results;
mod tables;
