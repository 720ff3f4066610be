//! Datatypes and typed buffers.

use std::ffi::{c_int, c_void};

use super::load::call;
use super::{Mpi, MpiError, to_int};
use crate::abi::{Abi, Handle};

/// Where a datatype's items lie, in bytes from the address that a call is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeMap {
    /// The length of an item, with its padding.
    pub item: usize,
    /// The items in one element; at least one.
    pub items: usize,
    pub first: isize,
    /// From one item of an element to the next. It is a multiple of `item`.
    pub step: isize,
    pub lower_bound: isize,
    /// From one element to the next.
    pub extent: usize,
}

impl TypeMap {
    pub(super) const fn of_item(item: usize) -> Self {
        Self {
            item,
            items: 1,
            first: 0,
            step: item as isize,
            lower_bound: 0,
            extent: item,
        }
    }

    /// The place of each item of so many elements, in the order in which they travel.
    pub fn places(self, elements: usize) -> impl Iterator<Item = isize> {
        (0..elements).flat_map(move |element| {
            let first = self.first + (element * self.extent) as isize;
            (0..self.items as isize).map(move |item| first + item * self.step)
        })
    }

    /// The lowest place of an item.
    pub fn lowest(self) -> isize {
        self.first + (self.items as isize - 1) * self.step.min(0)
    }

    /// The bytes from the lowest place to the end of the highest item of so many elements.
    pub fn bytes(self, elements: usize) -> usize {
        let one = (self.items - 1) * self.step.unsigned_abs() + self.item;
        let all = |others: usize| others.saturating_mul(self.extent).saturating_add(one);
        elements.checked_sub(1).map_or(0, all)
    }
}

/// The memory that goes with a datatype starts at the lowest place of an item.
pub struct Datatype {
    handle: Handle,
    pub(super) map: TypeMap,
    /// Set if the type is derived, and so must be freed.
    owner: Option<&'static Abi>,
}

impl Datatype {
    fn predefined(handle: Handle, extent: usize) -> Self {
        Self {
            handle,
            map: TypeMap::of_item(extent),
            owner: None,
        }
    }

    /// A copy that does not free the type, and so must not outlive a derived one.
    pub(super) fn lent(&self) -> Self {
        Self {
            owner: None,
            ..*self
        }
    }

    /// `data` as blocks of `count` elements of this type.
    pub fn source<'a>(&'a self, data: &'a [u8], count: usize) -> Source<'a> {
        Source(self.span(data.as_ptr().cast_mut(), data.len(), count))
    }

    /// `data` as room for blocks of `count` elements of this type.
    pub fn sink<'a>(&'a self, data: &'a mut [u8], count: usize) -> Sink<'a> {
        Sink(self.span(data.as_mut_ptr(), data.len(), count))
    }

    fn span(&self, start: *mut u8, bytes: usize, count: usize) -> Span<'_> {
        Span {
            start,
            bytes,
            datatype: self,
            count,
        }
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if let Some(abi) = self.owner {
            // SAFETY: the handle is a live derived type, and ends here.
            unsafe { (abi.functions.MPI_Type_free)(&mut self.handle) };
        }
    }
}

/// Borrowed memory that a call may read.
pub struct Source<'a>(pub(super) Span<'a>);

/// Borrowed memory that a call may read and write.
pub struct Sink<'a>(pub(super) Span<'a>);

pub(super) struct Span<'a> {
    start: *mut u8,
    bytes: usize,
    datatype: &'a Datatype,
    count: usize,
}

/// A buffer's address, count and datatype, as MPI takes them.
pub(super) type Arguments = (*mut c_void, c_int, Handle);

impl Span<'_> {
    /// Panics unless the memory holds this many blocks.
    pub(super) fn holding(self, blocks: usize) -> Result<Arguments, MpiError> {
        let elements = self.count.saturating_mul(blocks);
        assert!(self.datatype.map.bytes(elements) <= self.bytes);
        let address = self.start.wrapping_offset(-self.datatype.map.lowest());
        Ok((address.cast(), to_int(self.count)?, self.datatype.handle))
    }
}

impl Mpi {
    pub fn byte(&self) -> Datatype {
        Datatype::predefined(self.abi.byte, 1)
    }

    pub fn unsigned_char(&self) -> Datatype {
        Datatype::predefined(self.abi.unsigned_char, 1)
    }

    /// `MPI_UNSIGNED`.
    pub fn word(&self) -> Datatype {
        Datatype::predefined(self.abi.unsigned, size_of::<u32>())
    }

    pub fn float(&self) -> Datatype {
        Datatype::predefined(self.abi.float, size_of::<f32>())
    }

    pub fn double(&self) -> Datatype {
        Datatype::predefined(self.abi.double, size_of::<f64>())
    }

    pub fn double_int(&self) -> Datatype {
        Datatype::predefined(self.abi.double_int, 16)
    }

    pub fn short_int(&self) -> Datatype {
        Datatype::predefined(self.abi.short_int, 8)
    }

    /// A type that places items of a predefined type as `map` says. It is built with the fewest
    /// constructors, as a program would build it.
    pub fn derived(&self, item: &Datatype, map: TypeMap) -> Result<Datatype, MpiError> {
        assert!(item.map == TypeMap::of_item(map.item) && map.items > 0);
        assert!(map.step.unsigned_abs().is_multiple_of(map.item));
        let (abi, mut new) = (self.abi, Handle::default());
        let own = |handle| Datatype {
            handle: abi.returned(handle),
            map,
            owner: Some(abi),
        };
        let items = to_int(map.items)?;
        let stride = to_int(map.step.unsigned_abs() / map.item)? * map.step.signum() as c_int;
        // SAFETY: each constructor gets a live type, and arrays of the one entry that it is told
        // of. `new` has room for either family's handle, and is then a live type.
        unsafe {
            match stride {
                1 => call!(abi, MPI_Type_contiguous(items, item.handle, &mut new)),
                _ => call!(
                    abi,
                    MPI_Type_vector(items, 1, stride, item.handle, &mut new)
                ),
            }?;
            let mut made = own(new);
            if map.first != 0 {
                call!(
                    abi,
                    MPI_Type_create_struct(1, &1, &map.first, &made.handle, &mut new)
                )?;
                made = own(new);
            }
            if (map.lower_bound, map.extent) != (map.lowest(), map.bytes(1)) {
                let (bound, extent) = (map.lower_bound, map.extent as isize);
                call!(
                    abi,
                    MPI_Type_create_resized(made.handle, bound, extent, &mut new)
                )?;
                made = own(new);
            }
            call!(abi, MPI_Type_commit(&mut made.handle))?;
            Ok(made)
        }
    }
}
