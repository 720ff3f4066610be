//! PMIx, through the launcher's own client library, loaded at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{OnceLock, mpsc};
use std::time::Instant;
use std::{fs, iter, process, ptr, thread};

use libc::RTLD_NODELETE;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::runtime::error::{Cause, Error};

const KEY: &CStr = c"colltune";
const SCOPE_GLOBAL: u8 = 3;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;
const RANK_WILDCARD: u32 = u32::MAX - 1;

/// `pmix_proc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct PmixProc {
    namespace: [c_char; 256],
    rank: u32,
}

/// `pmix_value_t`. Its union starts with a string's address, or a number.
#[repr(C)]
struct PmixValue {
    kind: u16,
    data: [*const c_char; 4],
}

type Infos = *const c_void;
const NONE: Infos = ptr::null();
type Init = unsafe extern "C" fn(*mut PmixProc, Infos, usize) -> c_int;
type Put = unsafe extern "C" fn(u8, *const c_char, *mut PmixValue) -> c_int;
type Commit = unsafe extern "C" fn() -> c_int;
type Fence = unsafe extern "C" fn(*const PmixProc, usize, Infos, usize) -> c_int;
type Get =
    unsafe extern "C" fn(&PmixProc, *const c_char, Infos, usize, &mut *const PmixValue) -> c_int;
type Finalize = unsafe extern "C" fn(Infos, usize) -> c_int;

macro_rules! call {
    ($library:expr, $function:ident $(, $argument:expr)*) => {{
        let name = concat!("PMIx_", stringify!($function));
        // SAFETY: the signature is the PMIx standard's. Each pointer passed in this file is null
        // with a count of 0, or refers to a local of the right layout that outlives the call.
        let status = unsafe {
            $library.get::<$function>(name.as_bytes()).map(|call| call($($argument),*))
        };
        match status.map_err(|error| error.to_string())? {
            0 => {}
            status => return Err(format!("{name} failed with status {status}")),
        }
    }};
}

/// Makes calls on this process's client. They block, so the deadline is kept from outside.
pub fn with_client<T: Send + 'static>(
    until: Instant,
    calls: impl FnOnce(&PmixClient) -> Result<T, String> + Send + 'static,
) -> Result<T, Error> {
    let (sender, result) = mpsc::channel();
    let client = || CLIENT.get_or_init(PmixClient::init).as_ref();
    thread::spawn(move || sender.send(client().map_err(String::clone).and_then(calls)));
    let result = result.recv_timeout(until.saturating_duration_since(Instant::now()));
    let late = |_| Err("not all of them joined before the deadline".into());
    result.unwrap_or_else(late).map_err(|cause| {
        let remedy = "see that every rank joins, and that the launcher's libpmix.so.2 is on \
                      LD_LIBRARY_PATH; or use plain srun, or Hydra's mpiexec";
        Cause::Launcher { cause, remedy }.into()
    })
}

/// The library that the launcher's daemon uses, which need not be on any search path. A wrapper
/// script may stand between the daemon and this process.
fn library_path() -> String {
    let read = |pid: &String, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let parent = |pid: &String| {
        let status = read(pid, "status")?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"));
        Some(parent?.trim().into())
    };
    let mut ancestors = iter::successors(Some(process::id().to_string()), parent);
    let found = ancestors.find_map(|pid| {
        let maps = read(&pid, "maps")?;
        let line = maps.lines().find(|line| line.contains("/libpmix.so"))?;
        Some(line[line.find('/')?..].into())
    });
    found.unwrap_or("libpmix.so.2".into())
}

/// It lasts until the process ends: after `PMIx_Finalize`, some daemons let no MPI library start.
static CLIENT: OnceLock<Result<PmixClient, String>> = OnceLock::new();

/// A connection to the launcher's daemon.
pub struct PmixClient {
    library: Library,
    process: PmixProc,
    pid: u32,
}

/// A launcher fails the job if a client ends without this. A forked child must not do it.
extern "C" fn finalize() {
    let _ = CLIENT.get().into_iter().flatten().try_for_each(|client| {
        if client.pid == process::id() {
            call!(client.library, Finalize, NONE, 0);
        }
        Ok(())
    });
}

impl PmixClient {
    fn init() -> Result<Self, String> {
        // SAFETY: PMIx's initialisers ask nothing of the caller.
        let library =
            unsafe { Library::open(Some(library_path()), RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE) };
        let library = library.map_err(|error| error.to_string())?;
        let (namespace, rank, pid) = ([0; 256], 0, process::id());
        let mut process = PmixProc { namespace, rank };
        call!(library, Init, &mut process, NONE, 0);
        // SAFETY: the handler uses only a static, and cannot unwind.
        unsafe { libc::atexit(finalize) };
        Ok(Self {
            library,
            process,
            pid,
        })
    }

    fn value(&self, rank: u32, key: &CStr, kind: u16) -> Result<&PmixValue, String> {
        let (mut process, mut value) = (self.process, ptr::null());
        process.rank = rank;
        call!(
            self.library,
            Get,
            &process,
            key.as_ptr(),
            NONE,
            0,
            &mut value
        );
        // SAFETY: `PMIx_Get` succeeded, so `value` points to a copy that is ours, and never freed.
        let value = unsafe { value.as_ref() }.filter(|value| value.kind == kind);
        value.ok_or("PMIx_Get gave a value of another type".into())
    }

    /// A fact about the whole job.
    pub fn number(&self, key: &CStr) -> Result<u32, String> {
        let value = self.value(RANK_WILDCARD, key, TYPE_UINT32)?;
        // SAFETY: a value of this type starts its union, which is aligned for one, with a `u32`.
        Ok(unsafe { value.data.as_ptr().cast::<u32>().read() })
    }

    /// Returns the text that rank 0 gives. Every rank must call it.
    pub fn share(&self, text: Option<String>) -> Result<String, String> {
        if let Some(text) = text {
            let text = CString::new(text).map_err(|error| error.to_string())?;
            let (kind, data) = (TYPE_STRING, [text.as_ptr(); 4]);
            let value = &mut PmixValue { kind, data };
            call!(self.library, Put, SCOPE_GLOBAL, KEY.as_ptr(), value);
        }
        call!(self.library, Commit);
        call!(self.library, Fence, ptr::null(), 0, NONE, 0);
        // SAFETY: a value of this type holds the address of a terminated string.
        let text = unsafe { CStr::from_ptr(self.value(0, KEY, TYPE_STRING)?.data[0]) };
        Ok(text.to_string_lossy().into())
    }
}
