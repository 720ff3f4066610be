//! Finds the function that the program would have called without the preload.
#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{NonNull, null, null_mut};

pub type Address = NonNull<c_void>;

const RTLD_DEFAULT: *mut c_void = null_mut();
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;

/// A function that every MPI library defines, and no tool.
pub const IN_LIBRARY: &CStr = c"PMPI_Get_library_version";

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Loaded {
    base: usize,
    path: *const c_char,
    headers: [usize; 2],
    /// The number of objects that the process has ever loaded.
    loads: u64,
}

type Visit = unsafe extern "C" fn(*const Loaded, usize, *mut c_void) -> c_int;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    fn dl_iterate_phdr(visit: Visit, data: *mut c_void) -> c_int;
    fn backtrace(frames: *mut *mut c_void, count: c_int) -> c_int;
    safe fn dlerror() -> *const c_char;
}

/// A shared object in this process, by its path.
#[derive(Clone, PartialEq)]
pub struct Object(pub CString);

impl Object {
    pub fn this() -> Option<Self> {
        Self::holding(NonNull::new(next as *mut c_void)?)
    }

    pub fn holding(address: Address) -> Option<Self> {
        let mut info = [null(); 4];
        // SAFETY: `Dl_info` is four pointers, of which the first is the path.
        unsafe {
            let found = dladdr(address.as_ptr(), &mut info) != 0 && !info[0].is_null();
            found.then(|| Self(CStr::from_ptr(info[0]).into()))
        }
    }

    /// With its last slash.
    pub fn folder(&self) -> &[u8] {
        let path = self.0.as_bytes();
        &path[..path.iter().rposition(|&c| c == b'/').map_or(0, |at| at + 1)]
    }

    pub fn file_name(&self) -> &[u8] {
        &self.0.as_bytes()[self.folder().len()..]
    }

    fn defines(&self, name: &CStr) -> bool {
        self.symbol(name).and_then(Self::holding).as_ref() == Some(self)
    }

    /// Those that were loaded after this shared object, other than colltune's own.
    fn later() -> impl Iterator<Item = Self> {
        let this = Self::this();
        let later = Self::all()
            .into_iter()
            .skip_while(move |object| Some(object) != this.as_ref());
        later.filter(|object| object.symbol(crate::DECISION).is_none())
    }

    /// In the order of loading.
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn visit(loaded: *const Loaded, _: usize, all: *mut c_void) -> c_int {
            // SAFETY: the loader gives an entry with a path, and hands back our vector.
            unsafe {
                (*all.cast::<Vec<Object>>()).push(Object(CStr::from_ptr((*loaded).path).into()))
            };
            0
        }
        let mut objects = Vec::<Self>::new();
        // SAFETY: `objects` outlives the call.
        unsafe { dl_iterate_phdr(visit, (&raw mut objects).cast()) };
        objects
    }

    /// Looks in this object and in those that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<Address> {
        // SAFETY: with RTLD_NOLOAD nothing is loaded, and so no code runs.
        let handle = NonNull::new(unsafe { dlopen(self.0.as_ptr(), RTLD_LAZY_NOLOAD) });
        let address = handle.and_then(|handle| {
            let address = look_up(handle.as_ptr(), name);
            // SAFETY: the handle is open. The object stays loaded, as it was before.
            unsafe { dlclose(handle.as_ptr()) };
            address
        });
        dlerror();
        address
    }
}

fn look_up(handle: *mut c_void, name: &CStr) -> Option<Address> {
    // SAFETY: the handle is open or one of the two constants, and `name` is a C string.
    let address = unsafe { dlsym(handle, name.as_ptr()) };
    // The program must not find an error of ours.
    dlerror();
    NonNull::new(address)
}

/// The definition that the whole process uses.
pub fn global(name: &CStr) -> Option<Address> {
    look_up(RTLD_DEFAULT, name)
}

/// The definition after ours: another tool's, or the library's.
pub fn next(name: &CStr) -> Option<Address> {
    // A sweep loads this object after the library.
    let earlier =
        || global(name).filter(|&it| Object::holding(it).is_some_and(|it| it.defines(IN_LIBRARY)));
    look_up(RTLD_NEXT, name)
        .or_else(|| local(name))
        .or_else(earlier)
}

/// Whether the definition after ours is another tool's.
pub fn has_later_tool(name: &CStr) -> bool {
    Object::later()
        .find(|object| object.defines(name))
        .is_some_and(|it| !it.defines(IN_LIBRARY))
}

/// A number that changes whenever the process loads an object.
#[inline]
pub fn loads() -> u64 {
    unsafe extern "C" fn first(loaded: *const Loaded, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader gives an entry, and hands back our word.
        unsafe { loads.cast::<u64>().write((*loaded).loads) };
        1
    }
    let mut loads = 0u64;
    // SAFETY: `loads` outlives the call.
    unsafe { dl_iterate_phdr(first, (&raw mut loads).cast()) };
    loads
}

/// A definition that was loaded with `RTLD_LOCAL`, as Python does. Of several, the caller's own.
fn local(name: &CStr) -> Option<Address> {
    let mut found: Vec<_> = Object::later()
        .filter_map(|object| object.symbol(name))
        .collect();
    found.dedup();
    let callers_own = || {
        let mut frames = [null_mut(); 32];
        // SAFETY: `frames` has room for the count.
        unsafe { backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        (frames.into_iter())
            .filter_map(|frame| Object::holding(NonNull::new(frame)?)?.symbol(name))
            .find(|address| found.contains(address))
    };
    match found[..] {
        [] => None,
        [only] => Some(only),
        [.., last] => callers_own().or(Some(last)),
    }
}
