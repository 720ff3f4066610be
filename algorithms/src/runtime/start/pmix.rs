//! PMIx, through the launcher's own client library, loaded at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{OnceLock, mpsc};
use std::time::Instant;
use std::{fs, io, iter, process, ptr, thread};

use libc::RTLD_NODELETE;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::JoinInfo;
use super::key_exchange::{self, KeyValueStore};
use crate::runtime::error::{Cause, Error};

const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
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

/// `pmix_info_t`.
#[repr(C)]
struct PmixInfo {
    key: [u8; 512],
    flags: u32,
    value: PmixValue,
}

type Infos = *const PmixInfo;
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
        match status.map_err(io::Error::other)? {
            0 => {}
            status => return Err(io::Error::other(format!("{name} failed with status {status}"))),
        }
    }};
}

/// Makes calls on this process's client. They block, so the deadline is kept from outside.
pub fn with_client<T: Send + 'static>(
    until: Instant,
    calls: impl FnOnce(&PmixClient) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let (sender, result) = mpsc::channel();
    thread::spawn(move || {
        let client = CLIENT.get_or_init(PmixClient::init).as_ref();
        let client = client.map_err(|error| error.to_string());
        sender.send(client.and_then(|client| calls(client).map_err(|error| error.to_string())))
    });
    let result = result.recv_timeout(until.saturating_duration_since(Instant::now()));
    let late = |_| Err("not all of them joined before the deadline".into());
    result.unwrap_or_else(late).map_err(|cause| {
        let remedy = "see that every rank joins, and that the launcher's libpmix.so.2 is on \
                      LD_LIBRARY_PATH; or use plain srun, or Hydra's mpiexec";
        Cause::Launcher { cause, remedy }.into()
    })
}

/// Returns the `info` that rank 0 gives. Every rank must call it.
pub fn share(place: (u32, u32), info: Option<JoinInfo>, until: Instant) -> Result<JoinInfo, Error> {
    with_client(until, move |mut client| {
        key_exchange::share(&mut client, place, info)
    })
}

/// Where PMIx may be, best first. The copy that the launcher's daemon has loaded need not be on any
/// search path, and may be part of a plugin. A wrapper may stand between the daemon and the rank.
fn library_paths() -> Vec<String> {
    let read = |pid: &String, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let parent = |pid: &String| {
        let status = read(pid, "status")?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"));
        Some(parent?.trim().into())
    };
    let ancestors = iter::successors(Some(process::id().to_string()), parent);
    let maps: String = ancestors.filter_map(|pid| read(&pid, "maps")).collect();
    let files = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let named = |part: &'static str| {
        let matches =
            move |path: &&str| path.rsplit('/').next().is_some_and(|it| it.contains(part));
        files.clone().filter(matches)
    };
    let paths = named("libpmix.so")
        .chain(named("_pmix"))
        .chain(["libpmix.so.2"]);
    paths.map(String::from).collect()
}

fn open_library() -> io::Result<Library> {
    let open = |path| {
        // SAFETY: PMIx's initialisers ask nothing of the caller, and the symbol is not used.
        unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE).ok()?;
            library.get::<Init>(b"PMIx_Init").is_ok().then_some(library)
        }
    };
    let found = library_paths().into_iter().find_map(open);
    found.ok_or(io::Error::other("no PMIx library can be loaded"))
}

/// It lasts until the process ends: after `PMIx_Finalize`, some daemons let no MPI library start.
static CLIENT: OnceLock<io::Result<PmixClient>> = OnceLock::new();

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
    fn init() -> io::Result<Self> {
        let library = open_library()?;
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

    fn value(&self, rank: u32, key: &CStr, kind: u16) -> io::Result<&PmixValue> {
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
        value.ok_or(io::Error::other("PMIx_Get gave a value of another type"))
    }

    /// A fact about the whole job.
    pub fn number(&self, key: &CStr) -> io::Result<u32> {
        let value = self.value(RANK_WILDCARD, key, TYPE_UINT32)?;
        // SAFETY: a value of this type starts its union, which is aligned for one, with a `u32`.
        Ok(unsafe { value.data.as_ptr().cast::<u32>().read() })
    }
}

impl KeyValueStore for &PmixClient {
    fn put(&mut self, key: &str, value: &str) -> io::Result<()> {
        let (key, text) = (CString::new(key)?, CString::new(value)?);
        let (kind, data) = (TYPE_STRING, [text.as_ptr(); 4]);
        let value = &mut PmixValue { kind, data };
        call!(self.library, Put, SCOPE_GLOBAL, key.as_ptr(), value);
        Ok(())
    }

    fn fence(&mut self) -> io::Result<()> {
        // Collecting every rank's values here saves rank 0 a round trip for each.
        const COLLECT: &[u8] = b"pmix.collect";
        let mut key = [0; 512];
        key[..COLLECT.len()].copy_from_slice(COLLECT);
        // Every byte is 1, so the union's `bool` is true in either byte order.
        let (kind, data) = (TYPE_BOOL, [ptr::without_provenance(usize::MAX / 255); 4]);
        let (flags, value) = (0, PmixValue { kind, data });
        let collect = PmixInfo { key, flags, value };
        call!(self.library, Commit);
        call!(self.library, Fence, ptr::null(), 0, &collect, 1);
        Ok(())
    }

    fn get(&mut self, rank: u32, key: &str) -> io::Result<String> {
        let value = self.value(rank, &CString::new(key)?, TYPE_STRING)?;
        // SAFETY: a value of this type holds the address of a terminated string.
        let text = unsafe { CStr::from_ptr(value.data[0]) };
        Ok(text.to_string_lossy().into())
    }
}
