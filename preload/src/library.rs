//! The calls into the process's own MPI library.
//!
//! A handle is a pointer in one ABI and an `int` in the other. Both travel in one register, so
//! each is passed as a word.
#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{null, null_mut};

use crate::loader::{self, Object};
use crate::plan::{Abi, Handle};

/// Calls a function of the library, and gives `None` if it is missing or fails.
macro_rules! call {
    ($library:expr, $name:expr $(, $argument:expr => $kind:ty)* $(,)?) => {
        $library.0.symbol($name).and_then(|address| {
            type Function = unsafe extern "C" fn($($kind),*) -> c_int;
            let function = core::mem::transmute::<*mut c_void, Function>(address.as_ptr());
            (function($($argument),*) == 0).then_some(())
        })
    };
}

#[derive(Clone)]
pub struct Library(Object);

/// The handles of a library whose ABI has been recognised.
#[derive(Clone, Copy)]
pub struct Handles {
    pub world: Comm,
    null: Comm,
    byte: usize,
    bit_or: usize,
    are_ints: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Comm(usize);

impl Handles {
    /// The communicator that a call has stored at `place`, unless it is `MPI_COMM_NULL`.
    ///
    /// # Safety
    /// `place` must point to an `MPI_Comm`.
    pub unsafe fn comm_at(&self, place: *const c_void) -> Option<Comm> {
        // SAFETY: the ABI says how wide the handle is.
        let comm = Comm(unsafe {
            match self.are_ints {
                true => place.cast::<u32>().read() as usize,
                false => place.cast::<usize>().read(),
            }
        });
        (comm != self.null).then_some(comm)
    }
}

/// A control variable's value in force.
pub struct Control {
    pub value: Vec<u8>,
    index: c_int,
}

impl Library {
    pub fn find() -> Option<Self> {
        Object::holding(loader::next(c"PMPI_Get_library_version")?).map(Self)
    }

    pub fn banner(&self) -> Option<String> {
        // The largest MPI_MAX_LIBRARY_VERSION_STRING of any ABI is 8192.
        let (mut text, mut length) = (vec![0u8; 1 << 15], 0);
        // SAFETY: the signature is the standard's, and holds no handle.
        unsafe {
            call!(self, c"PMPI_Get_library_version", text.as_mut_ptr() => *mut u8, &mut length => *mut c_int)
        }?;
        Some(
            CStr::from_bytes_until_nul(&text)
                .ok()?
                .to_string_lossy()
                .into(),
        )
    }

    /// Whether `MPI_Init` has been called.
    pub fn is_initialized(&self) -> bool {
        let mut flag = 0;
        // SAFETY: the signature is the standard's, and holds no handle.
        unsafe { call!(self, c"PMPI_Initialized", &mut flag => *mut c_int) };
        flag != 0
    }

    /// `None` unless the library has this ABI.
    pub fn handles(&self, abi: &Abi) -> Option<Handles> {
        self.0.symbol(&CString::new(&*abi.symbol).ok()?)?;
        let word = |handle: &Handle| match handle {
            Handle::Int(value) => Some(*value as usize),
            Handle::AddressOf(symbol) => {
                let symbol = CString::new(&**symbol).ok()?;
                // A program may hold its own copy of the object, which the library then uses too.
                let address = loader::global(&symbol).or_else(|| self.0.symbol(&symbol))?;
                Some(address.as_ptr() as usize)
            }
        };
        Some(Handles {
            world: Comm(word(&abi.world)?),
            null: Comm(word(&abi.null)?),
            byte: word(&abi.byte)?,
            bit_or: word(&abi.bit_or)?,
            are_ints: matches!(abi.world, Handle::Int(_)),
        })
    }

    /// Starts MPI_T. The library then reads its settings for good, so do this in a child process.
    pub fn start_tools(&self) -> Option<()> {
        let mut provided = 0;
        // SAFETY: the signature is the standard's, and 0 is MPI_THREAD_SINGLE.
        unsafe { call!(self, c"PMPI_T_init_thread", 0 => c_int, &mut provided => *mut c_int) }
    }

    /// Reads a string, or a number in decimal. `None` if the library has no such variable.
    pub fn control(&self, name: &str) -> Option<Control> {
        let name = CString::new(name).ok()?;
        let (mut index, mut handle, mut count) = (0, 0, 0);
        // SAFETY: the signatures are the standard's, and a variable's handle is a pointer in every
        // ABI. The buffer has room for `count` of the widest elements.
        let buffer = unsafe {
            call!(self, c"PMPI_T_cvar_get_index", name.as_ptr() => *const c_char, &mut index => *mut c_int)?;
            call!(self, c"PMPI_T_cvar_handle_alloc", index => c_int, null_mut() => *mut c_void, &mut handle => *mut usize, &mut count => *mut c_int)?;
            let mut buffer = vec![0u8; 8 * usize::try_from(count).ok()? + 8];
            call!(self, c"PMPI_T_cvar_read", handle => usize, buffer.as_mut_ptr() => *mut u8)?;
            buffer
        };
        let value = match count {
            1 => i32::from_ne_bytes(*buffer.first_chunk()?)
                .to_string()
                .into(),
            _ => CStr::from_bytes_until_nul(&buffer).ok()?.to_bytes().into(),
        };
        Some(Control { value, index })
    }

    /// Whether anybody gave the variable its value, as the plan's `origin` function tells.
    pub fn was_given(&self, origin: &str, control: &Control) -> Option<bool> {
        let (origin, mut source) = (CString::new(origin).ok()?, 0);
        // SAFETY: a plan names a function of this signature, for this very library.
        unsafe {
            call!(self, &origin, control.index => c_int, null() => *const c_void, &mut source => *mut c_int, null() => *const c_void)
        }?;
        Some(source != 0)
    }

    pub fn rank_and_size(&self, comm: Comm) -> Option<(c_int, c_int)> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the signatures are the standard's, and a `Comm` comes from `Handles`.
        unsafe {
            call!(self, c"PMPI_Comm_rank", comm.0 => usize, &mut rank => *mut c_int)?;
            call!(self, c"PMPI_Comm_size", comm.0 => usize, &mut size => *mut c_int)?;
        }
        Some((rank, size))
    }

    /// The bitwise or of all ranks' words. Calls `wait` between polls, and gives up when that
    /// returns false.
    pub fn or_of_all(
        &self,
        handles: &Handles,
        comm: Comm,
        mine: [u64; 2],
        mut wait: impl FnMut() -> bool,
    ) -> Option<[u64; 2]> {
        // The library may still use the buffers after we have given up.
        let [mine, all] = alloc::boxed::Box::leak([mine, [0; 2]].into());
        let (mine, all): (*const [u64; 2], *mut [u64; 2]) = (mine, all);
        let (mut request, mut done, mut status) = (0, 0, [0u64; 8]);
        // SAFETY: the signatures are the standard's, with this library's handles. A word holds any
        // request, and 64 bytes any status. The buffers are never freed.
        unsafe {
            call!(self, c"PMPI_Iallreduce", mine => *const [u64; 2], all => *mut [u64; 2], 16 => c_int, handles.byte => usize, handles.bit_or => usize, comm.0 => usize, &mut request => *mut usize)?;
            loop {
                call!(self, c"PMPI_Test", &mut request => *mut usize, &mut done => *mut c_int, &mut status => *mut [u64; 8])?;
                if done != 0 {
                    return Some(all.read());
                }
                wait().then_some(())?;
            }
        }
    }

    pub fn abort(&self, comm: Comm) {
        // SAFETY: the signature is the standard's, and a `Comm` comes from `Handles`.
        unsafe { call!(self, c"PMPI_Abort", comm.0 => usize, 1 => c_int) };
    }
}
