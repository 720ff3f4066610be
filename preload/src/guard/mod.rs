//! The guard: gives a release's variables to its own library alone, and only while that starts.
//!
//! A rank that sets nothing makes no call of its own that another rank could notice, so it is
//! just like a rank without the guard.

mod agreement;
mod decision;
mod pins;

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::c_int;

use colltune_mpi::abi::Handle;

use self::decision::Decision;
use crate::VERBOSE;
use crate::library::Library;
use crate::system::{self, Lock};

/// Set while the library starts under a guard that serves it. Of several releases for one library,
/// the first in `LD_PRELOAD` thus decides alone.
const SERVED: &str = "COLLTUNE_SERVED";

struct State {
    /// Made at the first call that starts MPI, and kept for the later ones.
    decision: Option<Decision>,
    /// Whether `MPI_Init` has shown that all ranks decided alike.
    world_agrees: bool,
}

static STATE: Lock<State> = Lock::new(State {
    decision: None,
    world_agrees: false,
});

/// Runs a call that starts MPI on all ranks together.
pub fn start_world(call: impl Fn() -> c_int) -> c_int {
    let start = |state: &mut State| {
        let code = under_decision(state, &call);
        if let Some(Decision::Served(served)) = &mut state.decision
            && code == 0
            && served.library.is_initialized()
        {
            let world = served.library.abi.comm_world;
            if let Some(check) = served.check() {
                check.run(world);
            }
            served.start_rules();
            served.report(world);
            state.world_agrees = true;
        }
        code
    };
    // Another tool's wrapper, or the library, calls the `PMPI_` name from within our call.
    STATE.with(start).unwrap_or_else(&call)
}

/// Runs a call that starts MPI, or its tools interface, on this rank alone.
pub fn start_locally(call: impl Fn() -> c_int) -> c_int {
    let guarded = || STATE.with(|state| under_decision(state, &call));
    (!cfg!(profiler))
        .then(guarded)
        .flatten()
        .unwrap_or_else(&call)
}

/// A program that uses sessions may have no world, so its ranks compare their decisions on each
/// communicator that they make from a group. Our own algorithms run only where there is a world.
pub fn check_session(made: impl FnOnce(&Library) -> Option<Handle>) {
    let prepare = |state: &mut State| match &mut state.decision {
        Some(Decision::Served(served)) if !state.world_agrees && served.rules.is_none() => {
            let comm = made(&served.library)?;
            served.report(comm);
            Some((served.check()?, comm))
        }
        _ => None,
    };
    // Threads may make communicators in any order, so none waits for other ranks under the lock.
    if let Some((check, comm)) = STATE.with(prepare).flatten() {
        check.run(comm);
    }
}

pub fn decision() -> Option<CString> {
    let text = STATE.with(|state| state.decision.as_ref().map(Decision::describe));
    CString::new(text??).ok()
}

fn under_decision(state: &mut State, call: impl Fn() -> c_int) -> c_int {
    let decision = state.decision.get_or_insert_with(|| {
        let decision = Decision::make();
        if system::number(VERBOSE) == Some(1) {
            decision.describe().lines().for_each(system::say);
        }
        decision
    });
    let Decision::Served(served) = decision else {
        return call();
    };
    let variables = (served.variables.iter()).map(|(name, value)| (&name[..], &value[..]));
    let mut before = Vec::new();
    for (name, value) in variables.chain([(SERVED, &b"1"[..])]) {
        before.push((name, system::variable(name)));
        system::set_variable(name, Some(value));
    }
    let code = call();
    // The library has read them. A child process, which may run another MPI, must not.
    for (name, value) in before.into_iter().rev() {
        system::set_variable(name, value.as_deref());
    }
    code
}
