//! Control variables, through the MPI_T interface.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::ptr::null_mut;

use serde::{Deserialize, Serialize};

use super::MpiError;
use super::load::{call, text_in};
use crate::abi::{Abi, Handle, Opaque};

/// Room for a name, a description or a value.
const TEXT: usize = 8 << 10;

/// A control variable as the library describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The text of a string, else the number.
    pub value: String,
    pub description: String,
    /// The values that have names.
    pub names: BTreeMap<i32, String>,
}

pub struct Tools(&'static Abi);

struct Info {
    name: String,
    description: String,
    datatype: Handle,
    names: Opaque,
}

impl Tools {
    pub(super) fn open(abi: &'static Abi) -> Result<Self, MpiError> {
        let mut provided = 0;
        // SAFETY: 0 is MPI_THREAD_SINGLE, and `provided` is a live `int`.
        unsafe { call!(abi, MPI_T_init_thread(0, &mut provided)) }?;
        Ok(Self(abi))
    }

    /// The readable variables whose names are `wanted`.
    pub fn variables(&self, wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Variable> {
        let mut count = 0;
        // SAFETY: `count` is a live `int`.
        unsafe { (self.0.functions.MPI_T_cvar_get_num)(&mut count) };
        let describe = |index| {
            let info = self.info(index).filter(|info| wanted(&info.name))?;
            let bytes = self.read(index).ok()?;
            let value = match info.datatype == self.0.char {
                true => text_in(&bytes),
                false => number_in(&bytes).to_string(),
            };
            let variable = Variable {
                value,
                description: info.description,
                names: self.names(info.names),
            };
            Some((info.name, variable))
        };
        (0..count).filter_map(describe).collect()
    }

    /// Sets a variable of type `int` in this process, and returns its old value.
    pub fn set(&self, name: &str, value: i32) -> Result<i32, MpiError> {
        self.swap(name, value).map_err(|code| MpiError::Control {
            name: name.into(),
            code,
        })
    }

    fn swap(&self, name: &str, value: i32) -> Result<i32, c_int> {
        const INVALID_NAME: c_int = 73;
        let (name, mut index) = (CString::new(name).map_err(|_| INVALID_NAME)?, 0);
        let functions = &self.0.functions;
        // SAFETY: `name` is a C string, and `index` is a live `int`.
        status(unsafe { (functions.MPI_T_cvar_get_index)(name.as_ptr(), &mut index) })?;
        let is_int = |info: &Info| info.datatype == self.0.int;
        self.info(index).filter(is_int).ok_or(INVALID_NAME)?;
        let old = number_in(&self.read(index)?);
        self.with_handle(index, |handle, count| {
            let values = vec![value; count.max(1)];
            // SAFETY: the handle is live, and stands for `count` values of type `int`.
            status(unsafe { (functions.MPI_T_cvar_write)(handle, values.as_ptr().cast()) })
        })?;
        Ok(old)
    }

    /// The value's bytes, followed by zeros.
    fn read(&self, index: c_int) -> Result<Vec<u8>, c_int> {
        self.with_handle(index, |handle, count| {
            // Open MPI copies a whole string, whatever length it announced.
            let mut value = vec![0u64; count + TEXT];
            let start = value.as_mut_ptr().cast();
            // SAFETY: the handle is live, and no MPI_T element is wider than the 8 bytes given.
            status(unsafe { (self.0.functions.MPI_T_cvar_read)(handle, start) })?;
            Ok(bytemuck::cast_slice(&value).to_vec())
        })
    }

    fn with_handle<T>(
        &self,
        index: c_int,
        action: impl FnOnce(Opaque, usize) -> Result<T, c_int>,
    ) -> Result<T, c_int> {
        let (functions, mut handle, mut count) = (&self.0.functions, null_mut(), 0);
        // SAFETY: the outputs are live, and the library checks the index.
        status(unsafe {
            (functions.MPI_T_cvar_handle_alloc)(index, null_mut(), &mut handle, &mut count)
        })?;
        let result = action(handle, count as usize);
        // SAFETY: the handle is live and ends here.
        unsafe { (functions.MPI_T_cvar_handle_free)(&mut handle) };
        result
    }

    fn info(&self, index: c_int) -> Option<Info> {
        let (mut name, mut description) = ([0u8; TEXT], [0u8; TEXT]);
        let (mut name_length, mut description_length) = (TEXT as c_int, TEXT as c_int);
        let (mut datatype, mut names) = (Handle::default(), null_mut());
        let (mut verbosity, mut binding, mut scope) = (0, 0, 0);
        // SAFETY: each text comes with its length, and the other outputs are live.
        let code = unsafe {
            (self.0.functions.MPI_T_cvar_get_info)(
                index,
                name.as_mut_ptr().cast(),
                &mut name_length,
                &mut verbosity,
                &mut datatype,
                &mut names,
                description.as_mut_ptr().cast(),
                &mut description_length,
                &mut binding,
                &mut scope,
            )
        };
        (code == 0).then(|| Info {
            name: text_in(&name),
            description: text_in(&description),
            datatype: self.0.returned(datatype),
            names,
        })
    }

    fn names(&self, names: Opaque) -> BTreeMap<i32, String> {
        let (functions, mut count, mut length) = (&self.0.functions, 0, 0);
        if !names.is_null() {
            // SAFETY: the library gave out `names`, and a length of 0 asks for no text.
            unsafe { (functions.MPI_T_enum_get_info)(names, &mut count, null_mut(), &mut length) };
        }
        let item = |position| {
            let (mut value, mut text, mut length) = (0, [0u8; TEXT], TEXT as c_int);
            let start = text.as_mut_ptr().cast();
            // SAFETY: the library gave out `names`, and the text comes with its length.
            let code = unsafe {
                (functions.MPI_T_enum_get_item)(names, position, &mut value, start, &mut length)
            };
            (code == 0).then(|| (value, text_in(&text)))
        };
        (0..count).filter_map(item).collect()
    }
}

impl Drop for Tools {
    fn drop(&mut self) {
        // SAFETY: this pairs with the MPI_T_init_thread of `open`, and no handle is left.
        unsafe { (self.0.functions.MPI_T_finalize)() };
    }
}

fn status(code: c_int) -> Result<(), c_int> {
    if code == 0 { Ok(()) } else { Err(code) }
}

fn number_in(bytes: &[u8]) -> i32 {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<i32>()])
}
