//! Runs the runtime on real processes.

mod failures;
mod job;
mod launchers;
mod resources;
mod results;
mod scenes;
mod tables;
