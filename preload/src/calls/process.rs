//! What the shared object keeps for the process, for each thread and for each communicator, from
//! the end of `MPI_Init` to the start of `MPI_Finalize`.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_uint, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use colltune_mpi::abi::{Handle, OpGroup, TypeGroup};

use crate::library::{Library, call};
use crate::loader::Address;
use crate::profile::{GroupId, Recorder};
use crate::run::{CommRules, CountedRule, Runner, Workspace};

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
/// The number of communicators that have been freed. Their handles come back for new ones.
static FREED: AtomicU64 = AtomicU64::new(0);

/// The communicators that a thread finds without asking the library.
const CACHED: usize = 8;

type CreateKey = unsafe extern "C" fn(*mut c_uint, unsafe extern "C" fn(*mut ThreadSlot)) -> c_int;
type GetSpecific = unsafe extern "C" fn(c_uint) -> *mut ThreadSlot;
type SetSpecific = unsafe extern "C" fn(c_uint, *mut ThreadSlot) -> c_int;

pub struct Process {
    pub library: Library,
    /// The key of the attribute that holds a [`Communicator`].
    attribute: c_int,
    /// Before glibc 2.34 these are in libpthread, which a shell that loads this object lacks.
    threads: (c_uint, GetSpecific, SetSpecific),
    /// The sizes of the library's `datatypes`. One is asked for only once the program has used it.
    sizes: Vec<AtomicU32>,
    runner: AtomicPtr<Runner>,
    recorder: Option<Recorder>,
}

#[derive(Default)]
struct ThreadSlot {
    is_inside: Cell<bool>,
    thread: UnsafeCell<Thread>,
}

#[derive(Default)]
pub struct Thread {
    pub communicators: CommCache,
    pub workspace: Workspace,
    /// The rule that its latest collective followed.
    pub last_rule: Option<&'static CountedRule>,
}

#[derive(Default)]
pub struct CommCache {
    entries: [Option<(Handle, *mut Communicator)>; CACHED],
    /// [`FREED`] when the entries were last known to be good.
    freed: u64,
}

/// Each part is made when it is first needed.
#[derive(Default)]
pub struct Communicator {
    pub rules: Option<CommRules>,
    pub group: Option<GroupId>,
}

impl Process {
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or a process that is never freed.
        unsafe { PROCESS.load(Acquire).as_ref() }
    }

    /// Call it once the library has started. It sends no message.
    pub fn start() -> Option<&'static Self> {
        if let Some(process) = Self::get() {
            return Some(process);
        }
        let library = Library::find().ok().filter(Library::is_initialized)?;
        let (abi, symbol) = (&library.abi, |name| library.object.symbol(name));
        let (mut attribute, mut last_attribute, mut key) = (0, 0, 0);
        // SAFETY: the functions have these signatures, the outputs are live, and the callbacks
        // are of the types that MPI asks for.
        let threads = unsafe {
            let create = transmute::<Address, CreateKey>(symbol(c"pthread_key_create")?);
            (create(&mut key, free_thread) == 0).then_some(())?;
            call!(
                abi,
                MPI_Comm_create_keyval(copy_nothing, free_communicator, &mut attribute, null_mut())
            )
            .ok()?;
            // `MPI_Finalize` deletes these attributes first of all, and the oldest last. The
            // program's own callbacks may still call collectives.
            call!(
                abi,
                MPI_Comm_create_keyval(copy_nothing, finish, &mut last_attribute, null_mut())
            )
            .ok()?;
            call!(
                abi,
                MPI_Comm_set_attr(abi.comm_self, last_attribute, null_mut())
            )
            .ok()?;
            call!(abi, MPI_Comm_free_keyval(&mut last_attribute)).ok()?;
            (
                key,
                transmute::<Address, GetSpecific>(symbol(c"pthread_getspecific")?),
                transmute::<Address, SetSpecific>(symbol(c"pthread_setspecific")?),
            )
        };
        let process = Box::new(Self {
            attribute,
            threads,
            sizes: abi.datatypes.iter().map(|_| AtomicU32::new(0)).collect(),
            runner: AtomicPtr::default(),
            recorder: cfg!(profiler).then(|| Recorder::start(&library)).flatten(),
            library,
        });
        PROCESS.store(Box::into_raw(process), Release);
        Self::get()
    }

    #[inline(always)]
    pub fn runner(&self) -> Option<&'static Runner> {
        // SAFETY: it is null, or a runner that is never freed.
        unsafe { self.runner.load(Acquire).as_ref() }
    }

    pub fn set_runner(&self, runner: Runner) {
        self.runner.store(Box::into_raw(Box::new(runner)), Release);
    }

    #[inline(always)]
    pub fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_ref().filter(|_| cfg!(profiler))
    }

    /// Runs `work` with this thread's state, unless the thread is within such a call already.
    #[inline(always)]
    pub fn enter<R>(&self, work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
        let (key, get, set) = self.threads;
        // SAFETY: the key holds null or this thread's slot, which lives until the thread ends.
        let slot = unsafe {
            let mut slot = get(key);
            if slot.is_null() {
                slot = Box::into_raw(Box::default());
                set(key, slot);
            }
            &*slot
        };
        if slot.is_inside.replace(true) {
            return None;
        }
        // SAFETY: the flag keeps a nested call from the state.
        let result = work(unsafe { &mut *slot.thread.get() });
        slot.is_inside.set(false);
        Some(result)
    }

    /// The size and the group of a predefined datatype without gaps.
    #[inline(always)]
    pub fn predefined(&self, datatype: Handle) -> Option<(usize, TypeGroup)> {
        let datatypes = &self.library.abi.datatypes;
        let index = datatypes.iter().position(|it| it.0 == datatype)?;
        let mut size = self.sizes[index].load(Relaxed);
        if size == 0 {
            size = self.size_of(datatype)? as u32;
            self.sizes[index].store(size, Relaxed);
        }
        size.is_power_of_two()
            .then_some((size as usize, datatypes[index].1))
    }

    pub fn size_of(&self, datatype: Handle) -> Option<u64> {
        let (abi, mut size) = (&self.library.abi, 0);
        (datatype != abi.datatype_null && datatype != Handle::default()).then_some(())?;
        // SAFETY: the library checks the handle, and the output is live.
        unsafe { call!(abi, MPI_Type_size_x(datatype, &mut size)) }.ok()?;
        size.try_into().ok()
    }

    /// `None` for an operation of the program's own.
    #[inline(always)]
    pub fn op_group(&self, op: Handle) -> Option<OpGroup> {
        let group = self
            .library
            .abi
            .ops
            .iter()
            .find(|it| it.0 == op)
            .map(|it| it.1);
        group.or((op == Handle::default()).then_some(OpGroup::Invalid))
    }

    /// Whether the program's own operation commutes.
    pub fn commutes(&self, op: Handle) -> Option<bool> {
        let mut flag = 0;
        // SAFETY: the library checks the handle, and the output is live.
        unsafe { call!(self.library.abi, MPI_Op_commutative(op, &mut flag)) }.ok()?;
        Some(flag != 0)
    }
}

impl CommCache {
    /// `None` for a handle that is no communicator.
    ///
    /// # Safety
    /// The thread must be in a collective call on `comm`, as no other thread then is.
    #[inline(always)]
    pub unsafe fn find(&mut self, process: &Process, comm: Handle) -> Option<&mut Communicator> {
        let freed = FREED.load(Acquire);
        if self.freed != freed {
            *self = Self {
                freed,
                ..Self::default()
            };
        }
        let cached = self.entries.iter().flatten().find(|entry| entry.0 == comm);
        let state = match cached {
            Some(&(_, state)) => state,
            None => self.add(process, comm)?,
        };
        // SAFETY: the state lives as long as the communicator, which is not freed during a call on it.
        Some(unsafe { &mut *state })
    }

    #[cold]
    fn add(&mut self, process: &Process, comm: Handle) -> Option<*mut Communicator> {
        let (abi, mut state, mut found) = (&process.library.abi, null_mut(), 0);
        (comm != abi.comm_null && comm != Handle::default()).then_some(())?;
        // SAFETY: the library checks the handle, and the outputs are live.
        unsafe {
            call!(
                abi,
                MPI_Comm_get_attr(comm, process.attribute, &mut state, &mut found)
            )
            .ok()?;
            if found == 0 {
                state = Box::into_raw(Box::<Communicator>::default()).cast();
                call!(abi, MPI_Comm_set_attr(comm, process.attribute, state)).ok()?;
            }
        }
        self.entries.rotate_right(1);
        self.entries[0] = Some((comm, state.cast()));
        Some(state.cast())
    }
}

unsafe extern "C" fn copy_nothing(
    _: Handle,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI gives a live flag.
    unsafe { copied.write(0) };
    0
}

unsafe extern "C" fn free_communicator(
    _: Handle,
    _: c_int,
    state: *mut c_void,
    _: *mut c_void,
) -> c_int {
    FREED.fetch_add(1, Release);
    // SAFETY: the attribute holds a box, which MPI hands back once.
    drop(unsafe { Box::from_raw(state.cast::<Communicator>()) });
    0
}

unsafe extern "C" fn free_thread(slot: *mut ThreadSlot) {
    // SAFETY: the key held a box, and its thread has ended.
    drop(unsafe { Box::from_raw(slot) });
}

extern "C" fn finish(_: Handle, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    if let Some(process) = Process::get() {
        PROCESS.store(null_mut(), Release);
        process.recorder().inspect(|it| it.finish(true));
        process.runner().inspect(|it| it.finish(&process.library));
    }
    0
}
