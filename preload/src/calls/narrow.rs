//! The large-count functions, such as `MPI_Bcast_c`, on a library that lacks them. A program that
//! finds our symbol takes it for the library's.

use alloc::collections::BTreeMap;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::c_int;

use super::{Function, NO_SUCH_FUNCTION, Shape};
use crate::library::Library;
use crate::loader::{self, Address};
use crate::system::Lock;

/// `MPI_ERR_COUNT` in every ABI.
const TOO_LARGE: c_int = 2;

/// The lists of nonblocking calls, by their requests. A request's handle comes back only when it is done.
static IN_USE: Lock<BTreeMap<usize, Vec<Vec<c_int>>>> = Lock::new(BTreeMap::new());

/// Calls the function's plain form with counts of 32 bits.
///
/// # Safety
/// The arguments must be those of `function`.
#[cold]
pub unsafe fn call<const N: usize>(
    function: &Function,
    mut arguments: [usize; N],
    invoke: &dyn Fn(Address, [usize; N]) -> c_int,
) -> c_int {
    let plain = function
        .symbol
        .strip_suffix("_c")
        .and_then(|name| CString::new(name).ok());
    let Some(plain) = plain.and_then(|name| loader::global(&name)) else {
        return NO_SUCH_FUNCTION;
    };
    // SAFETY: by the caller's terms.
    let Some(lists) = (unsafe { narrow(function, &mut arguments) }) else {
        return TOO_LARGE;
    };
    let code = invoke(plain, arguments);
    if function.shape == Shape::Nonblocking && code == 0 && !lists.is_empty() {
        // SAFETY: the call has stored a request there. Its low half is as good a key under any ABI.
        let request = unsafe { (arguments[N - 1] as *const u32).read() };
        IN_USE.with(|in_use| in_use.insert(request as usize, lists));
    }
    code
}

/// Gives the new lists that the arguments point to, or `None` if a count does not fit.
unsafe fn narrow(function: &Function, arguments: &mut [usize]) -> Option<Vec<Vec<c_int>>> {
    let mut lists = Vec::new();
    for (index, name) in function.arguments.iter().enumerate() {
        if name.ends_with("count") {
            c_int::try_from(arguments[index] as i64).ok()?;
        } else if (name.ends_with("counts") || name.ends_with("offsets")) && arguments[index] != 0 {
            let len = list_len(function, arguments, name)?;
            // SAFETY: where MPI reads the list, it has an `MPI_Count` or `MPI_Aint` for each peer.
            let wide = unsafe { core::slice::from_raw_parts(arguments[index] as *const i64, len) };
            let list: Vec<_> = wide
                .iter()
                .map(|&it| c_int::try_from(it).ok())
                .collect::<Option<_>>()?;
            arguments[index] = list.as_ptr() as usize;
            lists.push(list);
        }
    }
    Some(lists)
}

/// The entries that MPI reads of the list `name` on this rank.
fn list_len(function: &Function, arguments: &[usize], name: &str) -> Option<usize> {
    let found;
    let library = match super::Process::get() {
        Some(process) => &process.library,
        None => {
            found = Library::find().ok()?;
            &found
        }
    };
    let comm = function.comm(arguments);
    let ((rank, size), remote) = (library.rank_and_size(comm)?, library.remote_size(comm));
    let root = function
        .arguments
        .iter()
        .position(|&it| it == "root")
        .map(|it| arguments[it] as c_int);
    let is_read = match root {
        Some(root) => root == remote.map_or(rank, |_| library.abi.root),
        None => !name.starts_with("send") || arguments[0] != library.abi.in_place as usize,
    };
    let peers = remote
        .filter(|_| !function.arguments.contains(&"op"))
        .unwrap_or(size);
    Some(if is_read { peers as usize } else { 0 })
}
