//! The functions and constants of the two binary interfaces that MPI libraries have.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::MpiError;

/// A communicator, datatype, operation or request: an address in Open MPI, a C `int` in MPICH.
///
/// The 64-bit little-endian C conventions pass an `int` in the low half of a whole register or
/// stack slot, so one signature serves both families if the value is sign-extended.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(isize);

const _: () = assert!(size_of::<Handle>() == 8 && cfg!(target_endian = "little"));

/// A user's reduction: `(in, inout, count, datatype)`.
pub type UserFunction = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut c_void);

/// MPI_T's `MPI_T_enum` and `MPI_T_cvar_handle`, which are addresses in both families.
pub type Opaque = *mut c_void;

type Buffer = *mut c_void;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn of(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: each signature is the MPI standard's for that name; see `Handle`.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    MPI_Init(*mut c_int, *mut c_void);
    MPI_Finalize();
    MPI_Get_library_version(*mut c_char, *mut c_int);
    MPI_Error_class(c_int, *mut c_int);
    MPI_Error_string(c_int, *mut c_char, *mut c_int);
    MPI_Comm_rank(Handle, *mut c_int);
    MPI_Comm_size(Handle, *mut c_int);
    MPI_Comm_group(Handle, *mut Handle);
    MPI_Group_incl(Handle, c_int, *const c_int, *mut Handle);
    MPI_Group_free(*mut Handle);
    MPI_Comm_create(Handle, Handle, *mut Handle);
    MPI_Comm_free(*mut Handle);
    MPI_Comm_set_errhandler(Handle, Handle);
    MPI_Type_vector(c_int, c_int, c_int, Handle, *mut Handle);
    MPI_Type_contiguous(c_int, Handle, *mut Handle);
    MPI_Type_create_struct(c_int, *const c_int, *const isize, *const Handle, *mut Handle);
    MPI_Type_create_resized(Handle, isize, isize, *mut Handle);
    MPI_Type_commit(*mut Handle);
    MPI_Type_free(*mut Handle);
    MPI_Op_create(UserFunction, c_int, *mut Handle);
    MPI_Op_free(*mut Handle);
    MPI_Send(*const c_void, c_int, Handle, c_int, c_int, Handle);
    MPI_Recv(Buffer, c_int, Handle, c_int, c_int, Handle, *mut c_void);
    MPI_Sendrecv(
        *const c_void, c_int, Handle, c_int, c_int,
        Buffer, c_int, Handle, c_int, c_int, Handle, *mut c_void
    );
    MPI_Iprobe(c_int, c_int, Handle, *mut c_int, *mut c_void);
    MPI_Barrier(Handle);
    MPI_Bcast(Buffer, c_int, Handle, c_int, Handle);
    MPI_Reduce(Buffer, Buffer, c_int, Handle, Handle, c_int, Handle);
    MPI_Allreduce(Buffer, Buffer, c_int, Handle, Handle, Handle);
    MPI_Reduce_scatter(Buffer, Buffer, *const c_int, Handle, Handle, Handle);
    MPI_Reduce_scatter_block(Buffer, Buffer, c_int, Handle, Handle, Handle);
    MPI_Allgather(Buffer, c_int, Handle, Buffer, c_int, Handle, Handle);
    MPI_Alltoall(Buffer, c_int, Handle, Buffer, c_int, Handle, Handle);
    MPI_Gather(Buffer, c_int, Handle, Buffer, c_int, Handle, c_int, Handle);
    MPI_Scatter(Buffer, c_int, Handle, Buffer, c_int, Handle, c_int, Handle);
    MPI_T_init_thread(c_int, *mut c_int);
    MPI_T_finalize();
    MPI_T_cvar_get_num(*mut c_int);
    MPI_T_cvar_get_index(*const c_char, *mut c_int);
    MPI_T_cvar_get_info(
        c_int, *mut c_char, *mut c_int, *mut c_int, *mut Handle, *mut Opaque,
        *mut c_char, *mut c_int, *mut c_int, *mut c_int
    );
    MPI_T_cvar_handle_alloc(c_int, *mut c_void, *mut Opaque, *mut c_int);
    MPI_T_cvar_handle_free(*mut Opaque);
    MPI_T_cvar_read(Opaque, Buffer);
    MPI_T_cvar_write(Opaque, *const c_void);
    MPI_T_enum_get_info(Opaque, *mut c_int, *mut c_char, *mut c_int);
    MPI_T_enum_get_item(Opaque, c_int, *mut c_int, *mut c_char, *mut c_int);
}

/// A loaded library. It is never unloaded, since MPI leaves threads and exit handlers behind.
pub struct Abi {
    pub functions: Functions,
    pub is_open_mpi: bool,
    pub comm_world: Handle,
    pub byte: Handle,
    pub char: Handle,
    pub unsigned_char: Handle,
    pub int: Handle,
    pub unsigned: Handle,
    pub float: Handle,
    pub double: Handle,
    pub double_int: Handle,
    pub short_int: Handle,
    pub datatype_null: Handle,
    pub sum: Handle,
    pub xor: Handle,
    pub max_location: Handle,
    pub errors_return: Handle,
    pub in_place: Buffer,
    pub status_ignore: Buffer,
}

impl Abi {
    pub fn load(path: &Path) -> Result<&'static Self, MpiError> {
        let failed = |cause| MpiError::Load {
            path: path.into(),
            cause,
        };
        // SAFETY: loading runs the initialisers of the library that the user chose to tune.
        let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
        let library = Box::leak(Box::new(library.map_err(failed)?));
        let address = |name: &str| {
            // SAFETY: only the symbol's address is taken.
            let symbol = unsafe { library.get::<*mut c_void>(name.as_bytes()) };
            symbol.map(|symbol| Handle(symbol.into_raw() as isize))
        };
        let is_open_mpi = address("ompi_mpi_comm_world").is_ok();
        let handle = |open_mpi: &str, mpich: isize| match is_open_mpi {
            true => address(open_mpi).map_err(failed),
            false => Ok(Handle(mpich)),
        };
        let pointer =
            |open_mpi: isize, mpich: isize| (if is_open_mpi { open_mpi } else { mpich }) as Buffer;
        let mut functions = Functions::of(library).map_err(failed)?;
        crate::preload::start_through_it(&mut functions).map_err(failed)?;
        Ok(Box::leak(Box::new(Self {
            functions,
            is_open_mpi,
            comm_world: handle("ompi_mpi_comm_world", 0x4400_0000)?,
            byte: handle("ompi_mpi_byte", 0x4c00_010d)?,
            char: handle("ompi_mpi_char", 0x4c00_0101)?,
            unsigned_char: handle("ompi_mpi_unsigned_char", 0x4c00_0102)?,
            int: handle("ompi_mpi_int", 0x4c00_0405)?,
            unsigned: handle("ompi_mpi_unsigned", 0x4c00_0406)?,
            float: handle("ompi_mpi_float", 0x4c00_040a)?,
            double: handle("ompi_mpi_double", 0x4c00_080b)?,
            double_int: handle("ompi_mpi_double_int", 0x8c00_0001_u32 as c_int as isize)?,
            short_int: handle("ompi_mpi_short_int", 0x8c00_0003_u32 as c_int as isize)?,
            datatype_null: handle("ompi_mpi_datatype_null", 0x0c00_0000)?,
            sum: handle("ompi_mpi_op_sum", 0x5800_0003)?,
            xor: handle("ompi_mpi_op_bxor", 0x5800_000a)?,
            max_location: handle("ompi_mpi_op_maxloc", 0x5800_000c)?,
            errors_return: handle("ompi_mpi_errors_return", 0x5400_0001)?,
            in_place: pointer(1, -1),
            status_ignore: pointer(0, 1),
        })))
    }

    /// A handle that the library stored through a pointer, made fit to be passed back.
    pub fn returned(&self, handle: Handle) -> Handle {
        match self.is_open_mpi {
            true => handle,
            false => Handle(handle.0 as c_int as isize),
        }
    }

    pub fn check(&self, function: &'static str, code: c_int) -> Result<(), MpiError> {
        if code == 0 {
            return Ok(());
        }
        let (mut class, mut text, mut length) = (code, [0u8; 1024], 0);
        // SAFETY: `class` is a live `int`.
        unsafe { (self.functions.MPI_Error_class)(code, &mut class) };
        // SAFETY: `text` is longer than either family's MPI_MAX_ERROR_STRING.
        unsafe { (self.functions.MPI_Error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        Err(MpiError::Call {
            function,
            class,
            message: text_in(&text),
        })
    }
}

/// The C string at the start of `buffer`.
pub fn text_in(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(text).into_owned()
}

/// Calls an MPI function and turns its return code into a `Result`. Use it inside `unsafe`.
macro_rules! call {
    ($abi:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $abi.check(stringify!($name), ($abi.functions.$name)($($argument),*))
    };
}
pub(super) use call;
