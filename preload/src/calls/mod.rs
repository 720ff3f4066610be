//! A collective call's way through the shared object: to another tool, to one of our algorithms,
//! or to the library untouched.
#![allow(unsafe_code)]

mod narrow;
pub mod process;

use alloc::ffi::CString;
use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicBool, AtomicPtr,
    Ordering::{Acquire, Relaxed, Release},
};

use colltune_algorithms::algo::Kind;
use colltune_mpi::abi::Handle;

use self::process::Process;
use crate::loader::{self, Address};
use crate::run::Request;

/// What a call returns if no library defines it: an error class in every ABI.
pub const NO_SUCH_FUNCTION: c_int = 16;

/// Where a function's arguments say how large its message is.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// It is one of those that have algorithms here.
    Own(Kind),
    Barrier,
    Scan,
    /// Each rank gets one block from each.
    Blocks,
    Gather,
    Scatter,
    ReduceScatter,
    ReduceScatterBlock,
    /// Its blocks differ in size.
    Vector,
    Nonblocking,
}

/// One exported function.
pub struct Function {
    /// As it is exported, such as `PMPI_Bcast_c`.
    pub symbol: &'static str,
    /// Without any prefix or suffix, such as `Bcast`. All forms of a function share this one.
    pub name: &'static &'static str,
    pub shape: Shape,
    /// Whether its counts have 64 bits.
    pub is_wide: bool,
    pub arguments: &'static [&'static str],
    pub next: &'static Next,
}

/// The definition that the program would have called, once it has been looked up.
pub struct Next {
    address: AtomicPtr<core::ffi::c_void>,
    is_tool: AtomicBool,
}

impl Next {
    pub const fn unknown() -> Self {
        Self {
            address: AtomicPtr::new(null_mut()),
            is_tool: AtomicBool::new(false),
        }
    }
}

impl Function {
    #[cold]
    fn look_up(&self) -> Option<Address> {
        let symbol = CString::new(self.symbol).ok()?;
        let address = loader::next(&symbol)?;
        let is_tool = self.symbol.starts_with("MPI_") && loader::has_later_tool(&symbol);
        self.next.is_tool.store(is_tool, Relaxed);
        self.next.address.store(address.as_ptr(), Release);
        Some(address)
    }

    #[inline(always)]
    pub fn comm(&self, arguments: &[usize]) -> Handle {
        Handle(
            arguments[arguments.len() - 1 - usize::from(self.shape == Shape::Nonblocking)] as isize,
        )
    }

    #[inline(always)]
    pub fn count(&self, word: usize) -> i64 {
        if self.is_wide {
            word as i64
        } else {
            (word as c_int).into()
        }
    }
}

/// Runs one call. `invoke` calls a function of the same signature.
///
/// # Safety
/// The arguments must be as legal or illegal as the library would take them.
#[inline(always)]
pub unsafe fn intercept<const N: usize>(
    function: &'static Function,
    arguments: [usize; N],
    invoke: impl Fn(Address, [usize; N]) -> c_int,
) -> c_int {
    let next = Address::new(function.next.address.load(Acquire));
    let Some(next) = next.or_else(|| function.look_up()) else {
        // SAFETY: by the caller's terms.
        return unsafe { narrow::call(function, arguments, &invoke) };
    };
    let pass_on = || invoke(next, arguments);
    let Some(process) = Process::get() else {
        return pass_on();
    };
    // Another tool sees the call first, and hands it back under its `PMPI_` name.
    if function.next.is_tool.load(Relaxed) && process.runner().is_none_or(|it| it.lets_tools_see) {
        return pass_on();
    }
    let comm = process.library.abi.returned(function.comm(&arguments));
    let serve = |thread: &mut process::Thread| {
        let began = process.recorder().map(|_| crate::system::monotonic());
        let ran = match (function.shape, process.runner()) {
            (Shape::Own(kind), Some(runner)) => {
                let request = Request::of(&process.library.abi, function, kind, &arguments);
                // SAFETY: by the caller's terms.
                unsafe { runner.run(process, thread, comm, &request) }
            }
            _ => None,
        };
        thread.last_rule = ran.map(|(rule, _)| rule);
        let code = ran.map_or_else(pass_on, |(_, code)| code);
        if let Some((recorder, began)) = process.recorder().zip(began).filter(|_| code == 0) {
            // SAFETY: the call has succeeded with these arguments.
            unsafe { recorder.record(process, thread, function, &arguments, began) };
        }
        code
    };
    // A library builds one collective from others, and calls those by their names too.
    process.enter(serve).unwrap_or_else(pass_on)
}
