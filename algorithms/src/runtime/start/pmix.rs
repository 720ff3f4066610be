//! PMIx, through the launcher's own client library, loaded at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::process::parent_id;
use std::sync::mpsc;
use std::time::Instant;
use std::{fs, ptr, thread};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::runtime::error::{Cause, Error};

const KEY: &CStr = c"colltune";
const SCOPE_GLOBAL: u8 = 3;
const TYPE_STRING: u16 = 3;

/// `pmix_proc_t`.
#[repr(C)]
struct PmixProc {
    namespace: [c_char; 256],
    rank: u32,
}

/// `pmix_value_t`, with its union read as a string.
#[repr(C)]
struct PmixValue {
    kind: u16,
    string: *const c_char,
    rest: [usize; 3],
}

type Infos = *const c_void;
type Init = unsafe extern "C" fn(*mut PmixProc, Infos, usize) -> c_int;
type Put = unsafe extern "C" fn(u8, *const c_char, *mut PmixValue) -> c_int;
type Commit = unsafe extern "C" fn() -> c_int;
type Fence = unsafe extern "C" fn(*const PmixProc, usize, Infos, usize) -> c_int;
type Get =
    unsafe extern "C" fn(&PmixProc, *const c_char, Infos, usize, &mut *const PmixValue) -> c_int;
type Finalize = unsafe extern "C" fn(Infos, usize) -> c_int;

/// Returns the text that rank 0 gives. Every rank must call it.
pub fn share(text: Option<String>, until: Instant) -> Result<String, Error> {
    // PMIx's calls block, so the deadline is kept from outside.
    let (sender, result) = mpsc::channel();
    thread::spawn(move || sender.send(exchange(text)));
    let shared = result.recv_timeout(until.saturating_duration_since(Instant::now()));
    let late = |_| Err("not all of them joined before the deadline".into());
    shared.unwrap_or_else(late).map_err(|cause| {
        let remedy = "see that every rank joins, and that the launcher's libpmix.so.2 is on \
                      LD_LIBRARY_PATH; or use plain srun, or Hydra's mpiexec";
        Cause::Launcher { cause, remedy }.into()
    })
}

/// The library that the launcher's daemon uses, which need not be on any search path.
fn library_path() -> String {
    let maps = fs::read_to_string(format!("/proc/{}/maps", parent_id())).unwrap_or_default();
    let mut paths = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let found = paths.find(|path| path.contains("/libpmix.so"));
    found.unwrap_or("libpmix.so.2").into()
}

fn exchange(text: Option<String>) -> Result<String, String> {
    // SAFETY: PMIx's initialisers ask nothing of the caller.
    let library = unsafe { Library::open(Some(library_path()), RTLD_NOW | RTLD_GLOBAL) };
    // Its threads and exit handlers may outlive `PMIx_Finalize`, so it is never unloaded.
    let library = &*Box::leak(Box::new(library.map_err(|error| error.to_string())?));
    macro_rules! call {
        ($name:literal as $signature:ty, $($argument:expr),*) => {{
            // SAFETY: the signature is the PMIx standard's. Each pointer passed below is null
            // with a count of 0, or refers to a local of the right layout that outlives the call.
            let status = unsafe {
                library.get::<$signature>($name.as_bytes()).map(|function| function($($argument),*))
            };
            match status.map_err(|error| error.to_string())? {
                0 => {}
                status => return Err(format!("{} failed with status {status}", $name)),
            }
        }};
    }

    let mut process = PmixProc {
        namespace: [0; 256],
        rank: 0,
    };
    call!("PMIx_Init" as Init, &mut process, ptr::null(), 0);
    if let Some(text) = text {
        let text = CString::new(text).map_err(|error| error.to_string())?;
        let mut value = PmixValue {
            kind: TYPE_STRING,
            string: text.as_ptr(),
            rest: [0; 3],
        };
        call!("PMIx_Put" as Put, SCOPE_GLOBAL, KEY.as_ptr(), &mut value);
    }
    call!("PMIx_Commit" as Commit,);
    call!("PMIx_Fence" as Fence, ptr::null(), 0, ptr::null(), 0);
    process.rank = 0;
    let mut value = ptr::null();
    call!(
        "PMIx_Get" as Get,
        &process,
        KEY.as_ptr(),
        ptr::null(),
        0,
        &mut value
    );
    // SAFETY: `PMIx_Get` succeeded, so `value` points to a copy of what rank 0 put, which is a
    // terminated string. The copy is ours, and is never freed.
    let text = unsafe { CStr::from_ptr((*value).string) };
    // Rank 0 must stay until every node has fetched from it.
    call!("PMIx_Fence" as Fence, ptr::null(), 0, ptr::null(), 0);
    call!("PMIx_Finalize" as Finalize, ptr::null(), 0);
    Ok(text.to_string_lossy().into())
}
