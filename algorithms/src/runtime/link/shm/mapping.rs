//! The memory of one link's two rings.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::MmapRaw;

use crate::ring::{LARGEST_BULK, Rings};
use crate::runtime::message::Envelope;

/// Maps a file that starts empty. Its two users must differ in `first`.
pub fn map(file: &File, first: bool) -> io::Result<Rings<Envelope>> {
    let size = Rings::<Envelope>::size(LARGEST_BULK);
    file.set_len(2 * size as u64)?;
    let memory = MmapRaw::map_raw(file)?;
    let ring = |second| memory.as_mut_ptr().wrapping_add(size * usize::from(second));
    let ends = [ring(first), ring(!first)];
    // SAFETY: the mapping is page-aligned, zeroed and as long as two rings, and only the peer
    // shares it, with the ends swapped. The rings own it.
    Ok(unsafe { Rings::new(ends, LARGEST_BULK, memory) })
}
