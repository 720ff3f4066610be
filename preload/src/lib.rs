//! The shared object that colltune preloads into MPI programs, and the plan that it follows.
//!
//! Every shell and launcher inherits `LD_PRELOAD`, so the object does nothing at load and brings
//! in no library: no MPI, and without `std` no `libgcc_s` either. It knows no vendor. What it does
//! for a library is in the [`plan::Plan`] that lies beside it in the release.
//!
//! The profiler is a second build of the same code, which defines every other collective too.

#![no_std]

extern crate alloc;

mod calls;
#[doc(hidden)]
pub mod exports;
mod guard;
mod library;
mod loader;
pub mod plan;
mod profile;
pub mod rules;
mod run;
#[cfg(shared_object)]
mod runtime;
mod system;

pub use profile::report;

/// The shared object's content.
#[cfg(not(shared_object))]
pub static SHARED_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The profiler's content.
#[cfg(not(shared_object))]
pub static PROFILER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/profiler.so"));

/// The profiler's name in its folder.
pub const PROFILER_FILE: &str = "libcolltune-profile.so";

/// With 1, every rank prints what its guard decided, and at its end the algorithms that it ran.
const VERBOSE: &str = "COLLTUNE_VERBOSE";

/// See [`exports::colltune_set_rules`].
pub const SET_RULES: &core::ffi::CStr = c"colltune_set_rules";

/// See [`exports::colltune_last_choice`].
pub const LAST_CHOICE: &core::ffi::CStr = c"colltune_last_choice";

/// The shared object's name in a release.
pub const FILE: &str = "libcolltune.so";

/// The function by which a process asks its guard what it decided: see [`exports::colltune_decision`].
pub const DECISION: &core::ffi::CStr = c"colltune_decision";

/// The first line of the decision of a guard that has put its table in force.
pub const TUNED: &str = "the table is in force";

/// The advice in the decision of a guard that a pin has stopped.
pub const UNPIN_REMEDY: &str = "unset that, or put the table in force with COLLTUNE_UNPIN=1";

/// With `NAME=PATH` in this variable, the library gets `PATH` in place of the release's file `NAME`.
/// The proof that a table is obeyed loads a marked copy in this way.
pub const SUBSTITUTE: &str = "COLLTUNE_SUBSTITUTE";
