//! The process's own MPI library.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::{CStr, c_int, c_void};
use core::ptr::{null, null_mut};

use colltune_mpi::abi::{Abi, Handle};

use crate::loader::{self, Object};

/// Calls a function of the library, and gives its code if it fails. Use it inside `unsafe`.
macro_rules! call {
    ($abi:expr, $name:ident($($argument:expr),* $(,)?)) => {
        match ($abi.functions.$name)($($argument),*) {
            0 => Ok(()),
            code => Err(code),
        }
    };
}
pub(crate) use call;

/// A library whose ABI has been recognised.
#[derive(Clone)]
pub struct Library {
    pub object: Object,
    pub abi: Abi,
}

// SAFETY: the pointers in an `Abi` are constants, and MPI's own rules for threads bind the program.
unsafe impl Send for Library {}

/// A control variable's value in force.
pub struct Control {
    pub value: Vec<u8>,
    index: c_int,
}

impl Library {
    /// The error says why there is none to use.
    pub fn find() -> Result<Self, &'static str> {
        let object = loader::next(loader::IN_LIBRARY).and_then(Object::holding);
        let object = object.ok_or("the process has no MPI library")?;
        let function = |name: &str| object.symbol(&CString::new(format!("P{name}")).ok()?);
        let handle = |name: &str| {
            let name = CString::new(name).ok()?;
            // A program may hold its own copy of the object, which the library then uses too.
            object
                .symbol(&name)
                .map(|own| loader::global(&name).unwrap_or(own))
        };
        // SAFETY: all are this library's, which the program keeps loaded.
        let abi = unsafe { Abi::recognise(&function, &handle) }
            .or(Err("the library has an unknown ABI"))?;
        Ok(Self { object, abi })
    }

    pub fn banner(&self) -> Option<String> {
        // The largest MPI_MAX_LIBRARY_VERSION_STRING of any ABI is 8192.
        let (mut text, mut length) = (vec![0u8; 1 << 15], 0);
        // SAFETY: the text has room.
        unsafe {
            call!(
                self.abi,
                MPI_Get_library_version(text.as_mut_ptr().cast(), &mut length)
            )
        }
        .ok()?;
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
        // SAFETY: the output is a live `int`.
        unsafe { call!(self.abi, MPI_Initialized(&mut flag)) }.is_ok() && flag != 0
    }

    /// The communicator that a call has stored at `place`, unless it is `MPI_COMM_NULL`.
    ///
    /// # Safety
    /// `place` must point to an `MPI_Comm`.
    pub unsafe fn comm_at(&self, place: *const c_void) -> Option<Handle> {
        // SAFETY: the ABI says how wide the handle is.
        let comm = Handle(unsafe {
            match self.abi.has_addresses {
                true => place.cast::<isize>().read(),
                false => place.cast::<c_int>().read() as isize,
            }
        });
        (comm != self.abi.comm_null).then_some(comm)
    }

    /// Starts MPI_T. The library then reads its settings for good, so do this in a child process.
    pub fn start_tools(&self) -> Option<()> {
        // SAFETY: 0 is MPI_THREAD_SINGLE, and the output is a live `int`.
        unsafe { call!(self.abi, MPI_T_init_thread(0, &mut 0)) }.ok()
    }

    /// Reads a string, or a number in decimal. `None` if the library has no such variable.
    pub fn control(&self, name: &str) -> Option<Control> {
        let name = CString::new(name).ok()?;
        let (mut index, mut handle, mut count) = (0, null_mut(), 0);
        // SAFETY: the outputs are live, and the buffer has room for `count` of the widest elements.
        let buffer = unsafe {
            call!(self.abi, MPI_T_cvar_get_index(name.as_ptr(), &mut index)).ok()?;
            call!(
                self.abi,
                MPI_T_cvar_handle_alloc(index, null_mut(), &mut handle, &mut count)
            )
            .ok()?;
            let mut buffer = vec![0u8; 8 * usize::try_from(count).ok()? + 8];
            call!(
                self.abi,
                MPI_T_cvar_read(handle, buffer.as_mut_ptr().cast())
            )
            .ok()?;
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
        type Origin =
            unsafe extern "C" fn(c_int, *const c_void, *mut c_int, *const c_void) -> c_int;
        let (origin, mut source) = (self.object.symbol(&CString::new(origin).ok()?)?, 0);
        // SAFETY: a plan names a function of this signature, for this very library.
        let code = unsafe {
            core::mem::transmute::<loader::Address, Origin>(origin)(
                control.index,
                null(),
                &mut source,
                null(),
            )
        };
        (code == 0).then_some(source != 0)
    }

    pub fn rank_and_size(&self, comm: Handle) -> Option<(c_int, c_int)> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the library checks the handle, and the outputs are live.
        unsafe {
            call!(self.abi, MPI_Comm_rank(comm, &mut rank)).ok()?;
            call!(self.abi, MPI_Comm_size(comm, &mut size)).ok()?;
        }
        Some((rank, size))
    }

    /// The size of the other group, if this is an inter-communicator.
    pub fn remote_size(&self, comm: Handle) -> Option<c_int> {
        let (mut is_inter, mut size) = (0, 0);
        // SAFETY: the library checks the handle, and the outputs are live.
        unsafe {
            call!(self.abi, MPI_Comm_test_inter(comm, &mut is_inter))
                .ok()
                .filter(|()| is_inter != 0)?;
            call!(self.abi, MPI_Comm_remote_size(comm, &mut size)).ok()?;
        }
        Some(size)
    }

    /// The rank in the world of each member of a communicator's own or remote group. That of
    /// another job's process is negative.
    pub fn world_ranks(&self, comm: Handle, remote: bool) -> Option<Vec<c_int>> {
        const CONGRUENT: c_int = 1;
        let (abi, [mut group, mut world]) = (&self.abi, [Handle::default(); 2]);
        let (mut size, mut likeness) = (0, 0);
        // SAFETY: the outputs are live, the groups are used only until they are freed, and both
        // lists hold `size` ranks.
        unsafe {
            match remote {
                true => call!(abi, MPI_Comm_remote_group(comm, &mut group)).ok()?,
                false => call!(abi, MPI_Comm_group(comm, &mut group)).ok()?,
            }
            call!(abi, MPI_Comm_group(abi.comm_world, &mut world)).ok()?;
            call!(abi, MPI_Group_size(abi.returned(group), &mut size)).ok()?;
            call!(abi, MPI_Comm_compare(comm, abi.comm_world, &mut likeness)).ok()?;
            let own = Vec::from_iter(0..size);
            let mut ranks = own.clone();
            // Translating can take time quadratic in the ranks.
            if likeness > CONGRUENT {
                let (from, to) = (abi.returned(group), abi.returned(world));
                call!(
                    abi,
                    MPI_Group_translate_ranks(from, size, own.as_ptr(), to, ranks.as_mut_ptr())
                )
                .ok()?;
            }
            call!(abi, MPI_Group_free(&mut group)).ok()?;
            call!(abi, MPI_Group_free(&mut world)).ok()?;
            Some(ranks)
        }
    }

    /// Every rank's words, by the library's own collective.
    pub fn allgather<const N: usize>(
        &self,
        comm: Handle,
        mut mine: [u64; N],
    ) -> Option<Vec<[u64; N]>> {
        let mut all = vec![mine; self.rank_and_size(comm)?.1 as usize];
        let (bytes, byte) = (size_of_val(&mine) as c_int, self.abi.byte);
        let (from, into) = (mine.as_mut_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: `all` has room for each rank's words.
        unsafe {
            call!(
                self.abi,
                MPI_Allgather(from, bytes, byte, into, bytes, byte, comm)
            )
        }
        .ok()?;
        Some(all)
    }

    /// The bitwise or of all ranks' words. Calls `wait` between polls, and gives up when that
    /// returns false.
    pub fn or_of_all(
        &self,
        comm: Handle,
        mine: [u64; 2],
        mut wait: impl FnMut() -> bool,
    ) -> Option<[u64; 2]> {
        // The library may still use the buffers after we have given up.
        let [mine, all] = Box::leak([mine, [0; 2]].into());
        let (mine, all): (*mut [u64; 2], *mut [u64; 2]) = (mine, all);
        let (abi, mut request, mut done) = (&self.abi, Handle::default(), 0);
        // SAFETY: the outputs are live, and the buffers are never freed.
        unsafe {
            call!(
                abi,
                MPI_Iallreduce(
                    mine.cast(),
                    all.cast(),
                    16,
                    abi.byte,
                    abi.or,
                    comm,
                    &mut request
                )
            )
            .ok()?;
            loop {
                call!(abi, MPI_Test(&mut request, &mut done, abi.status_ignore)).ok()?;
                if done != 0 {
                    return Some(all.read());
                }
                wait().then_some(())?;
            }
        }
    }

    pub fn abort(&self, comm: Handle) {
        // SAFETY: the library checks the handle.
        unsafe { (self.abi.functions.MPI_Abort)(comm, 1) };
    }
}
