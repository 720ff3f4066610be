//! What colltune knows about each MPI library. It starts no process and reads no timings.
//!
//! Each library has one folder, which implements [`Library`] and a [`Delivery`] for each way in
//! which a table reaches it. The other modules are common to all, and name none of them.
//! This crate serves the other colltune crates, and may change in any release.
#![doc(hidden)]

pub mod catalogue;
mod forcing;
pub mod formats;
mod identity;
mod installation;
pub mod launcher;
mod library;
pub mod preload;
pub mod proof;
mod registry;
pub mod ship;
pub mod site;
mod target;

mod builtin;
pub mod intel;
#[cfg(test)]
mod made_up;
pub mod mpich;
pub mod openmpi;

pub use forcing::Controls;
pub use identity::{Identity, LibraryVersion, Product, TargetName};
pub use installation::{Environment, Inspection, Installation, Values};
pub use library::{Description, Library, TransportSettings};
pub use registry::LIBRARIES;
pub use target::{ComponentFile, Delivery, SwitchReach, Target};
