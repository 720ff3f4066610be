//! The part of SimGrid's C interface that a simulation needs, loaded at run time.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null, null_mut};

use anyhow::{Context, Result};
use libloading::Library;

/// The variable that names the library, where the system's path does not have it.
const VARIABLE: &str = "COLLTUNE_SIMGRID";
const NAMES: [&str; 2] = ["libsimgrid.so", "libsimgrid.so.3.32"];

/// SMPI's network model. Actors run in turn on this thread, on small stacks.
const ARGUMENTS: [&CStr; 6] = [
    c"colltune",
    c"--log=root.thres:error",
    c"--cfg=network/model:SMPI",
    c"--cfg=contexts/factory:raw",
    c"--cfg=contexts/nthreads:1",
    c"--cfg=contexts/stack-size:256",
];

type SimHandle = *mut c_void;
type Main = extern "C-unwind" fn(c_int, *mut *mut c_char);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// SimGrid ends a stuck actor with a C++ exception, so every call may unwind.
        struct SimGridFunctions {
            $($name: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        impl SimGridFunctions {
            fn find(library: &'static Library) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: the type is that of the function of this name in SimGrid's
                    // headers, and the library is never unloaded.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)*
                })
            }
        }
    };
}

functions! {
    smpi_init_options();
    simgrid_init(*mut c_int, *mut *const c_char);
    simgrid_load_platform(*const c_char);
    simgrid_run();
    simgrid_get_clock() -> f64;
    sg_host_count() -> usize;
    sg_host_list() -> *const SimHandle;
    sg_host_get_name(SimHandle) -> *const c_char;
    sg_host_get_speed(SimHandle) -> f64;
    sg_host_get_route_bandwidth(SimHandle, SimHandle) -> f64;
    sg_host_get_route_latency(SimHandle, SimHandle) -> f64;
    sg_cfg_set_double(*const c_char, f64);
    sg_actor_create_(*const c_char, SimHandle, Main, c_int, *const *const c_char) -> SimHandle;
    sg_actor_sleep_until(f64);
    sg_mailbox_by_name(*const c_char) -> SimHandle;
    sg_mailbox_put_async(SimHandle, *mut c_void, c_long) -> SimHandle;
    sg_mailbox_get_async(SimHandle, *mut *mut c_void) -> SimHandle;
    sg_comm_wait(SimHandle) -> c_int;
}

/// One of the platform's hosts, which last as long as the process.
#[derive(Clone, Copy)]
pub struct SimHost(SimHandle);

/// A message under way. Waiting for it frees it.
pub struct Transfer(SimHandle);

/// SimGrid with a platform. It aborts the process on a bad platform, or on a second load.
pub struct SimGrid {
    actor: Actor,
}

/// What only an actor may do. Only an actor's body is lent one.
pub struct Actor {
    functions: SimGridFunctions,
    /// Where SimGrid delivers the payloads, which nothing reads.
    payload: &'static Cell<*mut c_void>,
}

type Body<'a> = &'a dyn Fn(u32);

thread_local! {
    /// The actors' body during [`SimGrid::run`], and null otherwise.
    static BODY: Cell<*const c_void> = const { Cell::new(null()) };
}

extern "C-unwind" fn actor_main(_: c_int, arguments: *mut *mut c_char) {
    // SAFETY: `run` gave this actor one argument, which SimGrid keeps as a C string.
    let number = unsafe { CStr::from_ptr(*arguments) };
    // SAFETY: the pointer is null, or `run` is on this thread's stack and holds the body.
    let body = unsafe { BODY.get().cast::<Body>().as_ref() };
    if let (Some(body), Ok(number)) = (body, number.to_string_lossy().parse()) {
        body(number);
    }
}

fn open() -> Result<SimGridFunctions> {
    // SAFETY: SimGrid's initialisers only set up its own state.
    let open = |name: &std::ffi::OsStr| unsafe { Library::new(name) };
    let library = match std::env::var_os(VARIABLE) {
        Some(path) => open(&path),
        None => open(NAMES[0].as_ref()).or_else(|error| open(NAMES[1].as_ref()).or(Err(error))),
    };
    let functions =
        library.and_then(|library| SimGridFunctions::find(Box::leak(Box::new(library))));
    functions.map_err(|error| {
        anyhow::anyhow!(
            "cannot load SimGrid\n  cause: {error}\n  remedy: install SimGrid 3.32 (Debian: \
             libsimgrid-dev), or set {VARIABLE} to the path of libsimgrid.so"
        )
    })
}

/// Runs `body` on a thread whose stack catches nothing. SimGrid gives the reason for a C++
/// exception only if none is caught, and Rust's own threads catch them all.
pub fn uncaught<T: Send>(body: impl FnOnce() -> T + Send) -> Result<T> {
    type ThreadBody<'a> = &'a mut (dyn FnMut() + Send);
    extern "C-unwind" fn start(job: *mut c_void) -> *mut c_void {
        // SAFETY: `uncaught` lends its job to this thread alone, and waits for its end.
        unsafe { (*job.cast::<ThreadBody>())() };
        null_mut()
    }
    let (mut body, mut result) = (Some(body), None);
    let mut job: ThreadBody = &mut || result = body.take().map(|body| body());
    let mut thread = MaybeUninit::uninit();
    // SAFETY: the two function types differ only in what Rust's side may assume of unwinding.
    // The thread is joined before `job` goes out of scope, and only if it was created.
    unsafe {
        let start = transmute::<
            extern "C-unwind" fn(SimHandle) -> SimHandle,
            extern "C" fn(SimHandle) -> SimHandle,
        >(start);
        if libc::pthread_create(thread.as_mut_ptr(), null(), start, (&raw mut job).cast()) == 0 {
            libc::pthread_join(thread.assume_init(), null_mut());
        }
    }
    result.context("cannot start a thread for SimGrid")
}

impl SimGrid {
    pub fn load(platform: &Path) -> Result<Self> {
        let functions = open()?;
        let path = CString::new(platform.as_os_str().as_bytes()).context("bad platform path")?;
        let arguments = Vec::from_iter(ARGUMENTS.map(CStr::as_ptr).into_iter().chain([null()]));
        let mut count = ARGUMENTS.len() as c_int;
        // SAFETY: it takes nothing. It declares the `smpi/` settings that platforms use.
        unsafe { (functions.smpi_init_options)() };
        // SAFETY: the array holds `count` C strings and a null, and is never freed. SimGrid
        // rearranges the array and leaves the strings alone.
        unsafe { (functions.simgrid_init)(&mut count, arguments.leak().as_mut_ptr()) };
        // SAFETY: the engine exists, and `path` is a C string.
        unsafe { (functions.simgrid_load_platform)(path.as_ptr()) };
        let payload = Box::leak(Box::new(Cell::new(null_mut())));
        let actor = Actor { functions, payload };
        Ok(Self { actor })
    }

    pub fn hosts(&self) -> Vec<(String, SimHost)> {
        let functions = &self.actor.functions;
        // SAFETY: the platform is loaded.
        let count = unsafe { (functions.sg_host_count)() };
        if count == 0 {
            return Vec::new();
        }
        // SAFETY: SimGrid returns a new array of `count` hosts, which is never freed.
        let hosts = unsafe { std::slice::from_raw_parts((functions.sg_host_list)(), count) };
        let named = |&host: &SimHandle| {
            // SAFETY: the host is live, and owns its name, which is a C string.
            let name = unsafe { CStr::from_ptr((functions.sg_host_get_name)(host)) };
            (name.to_string_lossy().into_owned(), SimHost(host))
        };
        hosts.iter().map(named).collect()
    }

    /// Events closer than this many seconds count as simultaneous.
    pub fn set_precision(&mut self, seconds: f64) {
        // SAFETY: the name is a C string, and that of a setting of this type.
        unsafe { (self.actor.functions.sg_cfg_set_double)(c"surf/precision".as_ptr(), seconds) }
    }

    /// The seconds that a message takes on idle links.
    pub fn transit(&self, from: SimHost, to: SimHost, bytes: u64) -> f64 {
        // SAFETY: the hosts are live.
        let latency = unsafe { (self.actor.functions.sg_host_get_route_latency)(from.0, to.0) };
        latency + bytes as f64 / self.actor.bandwidth(from, to)
    }

    /// Runs `body` once for each of `active`, with its number and on its host, until all have
    /// ended or none can go on.
    pub fn run(&mut self, active: &[(u32, SimHost)], body: &dyn Fn(&Actor, u32)) {
        let functions = &self.actor.functions;
        for &(number, SimHost(host)) in active {
            let name = c_string(format_args!("{number}"));
            // SAFETY: the host is live, and SimGrid copies the name and the one argument.
            unsafe {
                (functions.sg_actor_create_)(name.as_ptr(), host, actor_main, 1, &name.as_ptr())
            };
        }
        let body: Body = &|number| body(&self.actor, number);
        BODY.set((&raw const body).cast());
        // SAFETY: no actor calls this, as `self` is borrowed whole. All end before it returns.
        unsafe { (functions.simgrid_run)() };
        BODY.set(null());
    }
}

impl Actor {
    /// In simulated seconds.
    pub fn now(&self) -> f64 {
        // SAFETY: the engine exists.
        unsafe { (self.functions.simgrid_get_clock)() }
    }

    pub fn sleep_until(&self, time: f64) {
        // SAFETY: the caller is an actor.
        unsafe { (self.functions.sg_actor_sleep_until)(time) }
    }

    pub fn flops(&self, host: SimHost) -> f64 {
        // SAFETY: the host is live.
        unsafe { (self.functions.sg_host_get_speed)(host.0) }
    }

    /// The bytes a second of the slowest link on the way.
    pub fn bandwidth(&self, from: SimHost, to: SimHost) -> f64 {
        // SAFETY: the hosts are live.
        unsafe { (self.functions.sg_host_get_route_bandwidth)(from.0, to.0) }
    }

    pub fn send(&self, from: u32, to: u32, bytes: u64) -> Transfer {
        let (mailbox, payload) = (self.mailbox(from, to), NonNull::dangling().as_ptr());
        let bytes = c_long::try_from(bytes).unwrap_or(c_long::MAX);
        // SAFETY: the caller is an actor. SimGrid passes the payload on without reading it.
        Transfer(unsafe { (self.functions.sg_mailbox_put_async)(mailbox, payload, bytes) })
    }

    pub fn receive(&self, from: u32, to: u32) -> Transfer {
        let mailbox = self.mailbox(from, to);
        // SAFETY: the caller is an actor, and the payload's cell is writable for ever.
        Transfer(unsafe { (self.functions.sg_mailbox_get_async)(mailbox, self.payload.as_ptr()) })
    }

    /// `None` if the transfer failed.
    pub fn wait(&self, transfer: Transfer) -> Option<()> {
        // SAFETY: the caller is an actor, and gives up its only reference to the transfer.
        (unsafe { (self.functions.sg_comm_wait)(transfer.0) } == 0).then_some(())
    }

    fn mailbox(&self, from: u32, to: u32) -> SimHandle {
        let name = c_string(format_args!("{from}>{to}"));
        // SAFETY: SimGrid copies the name. Mailboxes last as long as the process.
        unsafe { (self.functions.sg_mailbox_by_name)(name.as_ptr()) }
    }
}

fn c_string(numbers: std::fmt::Arguments) -> CString {
    CString::new(numbers.to_string()).expect("numbers hold no NUL")
}
