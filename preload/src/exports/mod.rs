//! The functions that the shared object defines. They have C names there alone.
//!
//! Each comes under its `PMPI_` name too, which Fortran bindings and other tools call. Arguments
//! are passed on as words, so that a call is unchanged under any ABI.
#![allow(unsafe_code, non_snake_case)]

mod collectives;

use core::ffi::{CStr, c_char, c_int, c_void};

use crate::calls::NO_SUCH_FUNCTION;
use crate::calls::process::Process;
use crate::{guard, loader, run};

/// The profiler has no table to guard.
fn start_world(call: impl Fn() -> c_int) -> c_int {
    if !cfg!(profiler) {
        return guard::start_world(call);
    }
    let code = call();
    Process::start();
    code
}

/// Defines functions that run `$body`, in which `$next` calls the next definition.
macro_rules! intercept {
    ($names:tt, $($rest:tt)*) => { intercept!(@each $names, ($($rest)*)); };
    (@each [$($name:ident),+], $rest:tt) => { $(intercept!(@one $name, $rest);)+ };
    (@one $name:ident, (($($argument:ident),+), |$next:ident| $body:expr)) => {
        /// # Safety
        /// The arguments must be those of the MPI function of this name.
        #[cfg_attr(shared_object, unsafe(no_mangle))]
        pub unsafe extern "C" fn $name($($argument: usize),+) -> c_int {
            type Function = unsafe extern "C" fn($($argument: usize),+) -> c_int;
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
            let Some(address) = name.ok().and_then(loader::next) else {
                return NO_SUCH_FUNCTION;
            };
            // SAFETY: that function has the same name, and gets the caller's own arguments.
            let $next = || unsafe {
                core::mem::transmute::<*mut c_void, Function>(address.as_ptr())($($argument),+)
            };
            $body
        }
    };
}

intercept!([MPI_Init, PMPI_Init], (argc, argv), |next| {
    start_world(next)
});
intercept!(
    [MPI_Init_thread, PMPI_Init_thread],
    (argc, argv, required, provided),
    |next| start_world(next)
);
intercept!(
    [MPI_Session_init, PMPI_Session_init],
    (info, errhandler, session),
    |next| guard::start_locally(next)
);
intercept!(
    [MPI_T_init_thread, PMPI_T_init_thread],
    (required, provided),
    |next| guard::start_locally(next)
);
intercept!(
    [MPI_Comm_create_from_group, PMPI_Comm_create_from_group],
    (group, tag, info, errhandler, comm),
    |next| {
        let code = next();
        if code == 0 {
            // SAFETY: the call succeeded, so it has stored a communicator there.
            guard::check_session(|library| unsafe { library.comm_at(comm as *const c_void) });
        }
        code
    }
);

#[cfg(any(profiler, not(shared_object)))]
intercept!([MPI_Abort, PMPI_Abort], (comm, code), |next| {
    crate::profile::report_now();
    next()
});

/// Has communicators that are yet to be used follow these [`crate::rules`], and says whether they
/// will. All ranks must make the first call together, after `MPI_Init`.
///
/// # Safety
/// `text` must be a C string.
#[cfg_attr(shared_object, unsafe(no_mangle))]
pub unsafe extern "C" fn colltune_set_rules(text: *const c_char) -> c_int {
    // SAFETY: by the caller's terms.
    let text = unsafe { CStr::from_ptr(text) }.to_str();
    text.is_ok_and(|text| run::set_rules(text).is_ok()).into()
}

/// The algorithm that this thread's latest collective ran, or null if it was passed on.
#[cfg_attr(shared_object, unsafe(no_mangle))]
pub extern "C" fn colltune_last_choice() -> *const c_char {
    let rule = Process::get().and_then(|process| process.enter(|thread| thread.last_rule));
    rule.flatten()
        .map_or(core::ptr::null(), |it| it.rule.label.as_ptr())
}

/// What the guard decided, one sentence a line, or null before MPI has started. The first line is
/// [`crate::TUNED`] if the table is in force. The text lives as long as the process.
#[cfg_attr(shared_object, unsafe(no_mangle))]
pub extern "C" fn colltune_decision() -> *const c_char {
    guard::decision().map_or(core::ptr::null(), |text| text.into_raw())
}

/// AddressSanitizer would end every program in which a preload comes before it. That check is
/// there for preloads that replace `malloc` and the like, which this one does not.
#[cfg_attr(shared_object, unsafe(no_mangle))]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
