//! Runs algorithms on real processes.
//!
//! A `Communicator` picks an algorithm (`selection`) and has the `executor` make its moves. The
//! `network` queues those on a `link` for each peer, and waits. The `mesh` makes links on first
//! use and finds who is to blame for a failure, and `start` forms it under each launcher.

mod communicator;
mod error;
mod link;
mod measuring;
mod mesh;
mod message;
mod network;
mod options;
mod patience;
mod selection;
mod start;
mod sys;

pub use communicator::Communicator;
pub use error::Error;
pub use link::Transport;
pub use options::Options;
pub use selection::Forced;
pub use start::local::{LocalJob, relaunch};
