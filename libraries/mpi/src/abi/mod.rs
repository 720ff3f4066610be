//! The functions and constants of the two binary interfaces that MPI libraries have.

mod predefined;

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::NonNull;

pub use self::predefined::{OpGroup, TypeGroup};

/// A communicator, datatype, operation or request: an address in Open MPI, a C `int` in MPICH.
///
/// The 64-bit little-endian C conventions pass an `int` in the low half of a whole register or
/// stack slot, so one signature serves both families if the value is sign-extended.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(pub isize);

const _: () = assert!(size_of::<Handle>() == 8 && cfg!(target_endian = "little"));

/// A user's reduction: `(in, inout, count, datatype)`.
pub type UserFunction = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut c_void);

/// MPI_T's `MPI_T_enum` and `MPI_T_cvar_handle`, which are addresses in both families.
pub type Opaque = *mut c_void;

/// An attribute's copy callback, and its delete callback.
pub type CopyFunction =
    unsafe extern "C" fn(Handle, c_int, Buffer, Buffer, Buffer, *mut c_int) -> c_int;
pub type DeleteFunction = unsafe extern "C" fn(Handle, c_int, Buffer, Buffer) -> c_int;

/// Gives the address of a symbol.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<NonNull<c_void>>;

type Buffer = *mut c_void;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        #[derive(Clone)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn of(function: Lookup) -> Result<Self, &'static str> {
                Ok(Self { $($name: {
                    let address = function(stringify!($name)).ok_or(stringify!($name))?;
                    // SAFETY: each signature is the MPI standard's for that name; see `Handle`.
                    unsafe { core::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($($argument),*) -> c_int>(address) }
                },)* })
            }
}
    };
}

functions! {
    MPI_Init(*mut c_int, *mut c_void);
    MPI_Initialized(*mut c_int);
    MPI_Finalize();
    MPI_Abort(Handle, c_int);
    MPI_Get_library_version(*mut c_char, *mut c_int);
    MPI_Error_class(c_int, *mut c_int);
    MPI_Error_string(c_int, *mut c_char, *mut c_int);
    MPI_Comm_rank(Handle, *mut c_int);
    MPI_Comm_size(Handle, *mut c_int);
    MPI_Comm_group(Handle, *mut Handle);
    MPI_Comm_test_inter(Handle, *mut c_int);
    MPI_Comm_remote_size(Handle, *mut c_int);
    MPI_Comm_remote_group(Handle, *mut Handle);
    MPI_Comm_compare(Handle, Handle, *mut c_int);
    MPI_Comm_dup(Handle, *mut Handle);
    MPI_Comm_create_keyval(CopyFunction, DeleteFunction, *mut c_int, Buffer);
    MPI_Comm_free_keyval(*mut c_int);
    MPI_Comm_set_attr(Handle, c_int, Buffer);
    MPI_Comm_get_attr(Handle, c_int, *mut Buffer, *mut c_int);
    MPI_Comm_call_errhandler(Handle, c_int);
    MPI_Group_size(Handle, *mut c_int);
    MPI_Group_translate_ranks(Handle, c_int, *const c_int, Handle, *mut c_int);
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
    MPI_Type_size_x(Handle, *mut i64);
    MPI_Pack(*const c_void, c_int, Handle, Buffer, c_int, *mut c_int, Handle);
    MPI_Unpack(*const c_void, c_int, *mut c_int, Buffer, c_int, Handle, Handle);
    MPI_Op_commutative(Handle, *mut c_int);
    MPI_Reduce_local(*const c_void, Buffer, c_int, Handle, Handle);
    MPI_Op_free(*mut Handle);
    MPI_Send(*const c_void, c_int, Handle, c_int, c_int, Handle);
    MPI_Recv(Buffer, c_int, Handle, c_int, c_int, Handle, *mut c_void);
    MPI_Sendrecv(
        *const c_void, c_int, Handle, c_int, c_int,
        Buffer, c_int, Handle, c_int, c_int, Handle, *mut c_void
    );
    MPI_Isend(*const c_void, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Irecv(Buffer, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Test(*mut Handle, *mut c_int, Buffer);
    MPI_Wait(*mut Handle, Buffer);
    MPI_Iallreduce(Buffer, Buffer, c_int, Handle, Handle, Handle, *mut Handle);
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

/// One library's functions and constants.
#[derive(Clone)]
pub struct Abi {
    pub functions: Functions,
    /// Whether handles are addresses, as in Open MPI, and not numbers, as in the MPICH family.
    pub has_addresses: bool,
    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub byte: Handle,
    pub packed: Handle,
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
    pub or: Handle,
    pub xor: Handle,
    pub max_location: Handle,
    pub errors_return: Handle,
    pub in_place: Buffer,
    pub status_ignore: Buffer,
    pub proc_null: c_int,
    /// `MPI_ROOT`.
    pub root: c_int,
    /// `MPI_ERR_TRUNCATE`.
    pub truncated: c_int,
    /// Those that have no gaps.
    pub datatypes: Vec<(Handle, TypeGroup)>,
    pub ops: Vec<(Handle, OpGroup)>,
}

impl Abi {
    /// The error names a symbol that the library lacks. It lacks one under any other ABI, such as the standard's.
    ///
    /// # Safety
    /// The addresses must be those of one MPI library, which stays loaded.
    pub unsafe fn recognise(function: Lookup, object: Lookup) -> Result<Self, &'static str> {
        let has_addresses = function("MPI_Init")
            .and(object("ompi_mpi_comm_world"))
            .is_some();
        let functions = Functions::of(function)?;
        if !has_addresses {
            object("MPIR_Dup_fn").ok_or("the symbols of a known ABI")?;
        }
        let handle = |symbol: &'static str, number: u32| match has_addresses {
            true => object(symbol)
                .map(|it| Handle(it.as_ptr() as isize))
                .ok_or(symbol),
            false => Ok(Handle(number as c_int as isize)),
        };
        let either = |first: c_int, second: c_int| if has_addresses { first } else { second };
        let datatypes = predefined::TYPES.iter().chain(&predefined::PAIRS);
        Ok(Self {
            functions,
            has_addresses,
            comm_world: handle("ompi_mpi_comm_world", 0x4400_0000)?,
            comm_self: handle("ompi_mpi_comm_self", 0x4400_0001)?,
            comm_null: handle("ompi_mpi_comm_null", 0x0400_0000)?,
            byte: handle("ompi_mpi_byte", 0x4c00_010d)?,
            packed: handle("ompi_mpi_packed", 0x4c00_010f)?,
            char: handle("ompi_mpi_char", 0x4c00_0101)?,
            unsigned_char: handle("ompi_mpi_unsigned_char", 0x4c00_0102)?,
            int: handle("ompi_mpi_int", 0x4c00_0405)?,
            unsigned: handle("ompi_mpi_unsigned", 0x4c00_0406)?,
            float: handle("ompi_mpi_float", 0x4c00_040a)?,
            double: handle("ompi_mpi_double", 0x4c00_080b)?,
            double_int: handle("ompi_mpi_double_int", 0x8c00_0001)?,
            short_int: handle("ompi_mpi_short_int", 0x8c00_0003)?,
            datatype_null: handle("ompi_mpi_datatype_null", 0x0c00_0000)?,
            sum: handle("ompi_mpi_op_sum", 0x5800_0003)?,
            or: handle("ompi_mpi_op_bor", 0x5800_0008)?,
            xor: handle("ompi_mpi_op_bxor", 0x5800_000a)?,
            max_location: handle("ompi_mpi_op_maxloc", 0x5800_000c)?,
            errors_return: handle("ompi_mpi_errors_return", 0x5400_0001)?,
            in_place: either(1, -1) as isize as Buffer,
            status_ignore: either(0, 1) as isize as Buffer,
            proc_null: either(-2, -1),
            root: either(-4, -3),
            truncated: either(15, 14),
            datatypes: datatypes
                .filter_map(|&(group, symbol, number)| Some((handle(symbol, number).ok()?, group)))
                .collect(),
            ops: (predefined::OPS.iter())
                .map(|&(group, symbol, number)| Ok((handle(symbol, number)?, group)))
                .collect::<Result<_, &str>>()?,
        })
    }

    /// A handle that the library stored through a pointer, or that a caller passed, made fit to be compared.
    #[inline]
    pub fn returned(&self, handle: Handle) -> Handle {
        match self.has_addresses {
            true => handle,
            false => Handle(handle.0 as c_int as isize),
        }
    }
}
