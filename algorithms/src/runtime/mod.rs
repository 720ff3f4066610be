//! Runs algorithms on real processes.
//!
//! A `Communicator` picks an algorithm (`selection`) and runs it on the executor. The `progress`
//! engine queues its messages on a `link` for each peer, and waits. The `mesh` makes links on
//! first use and finds which rank caused a failure, and `start` forms it under each launcher.

mod backoff;
mod communicator;
mod error;
mod link;
mod measuring;
mod mesh;
mod message;
mod options;
mod progress;
mod selection;
mod start;
mod sys;

pub use communicator::Communicator;
pub use error::Error;
pub use link::Transport;
pub use options::Options;
pub use selection::Forced;
pub use start::local::{LocalJob, relaunch};
