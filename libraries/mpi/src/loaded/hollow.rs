//! Buffers of gigabytes that take a few megabytes of memory.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_POPULATE, MAP_PRIVATE, MAP_SHARED};

/// Blocks in a row, of which only the ends are memory of their own. Between the ends, one piece
/// of memory is mapped over and over, so what is read there means nothing.
pub struct HollowBlocks {
    start: *mut u8,
    blocks: usize,
    block: usize,
}

impl HollowBlocks {
    /// The length of each end.
    pub const END: usize = 2 << 20;

    /// One block of `block` bytes for each of `marks`, which fills its ends.
    pub fn new(block: usize, marks: impl IntoIterator<Item = u8>) -> io::Result<Self> {
        assert!(block > 0 && block.is_multiple_of(Self::END));
        let marks = Vec::from_iter(marks);
        let map = |at: *mut u8, length, flags, file| {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: a fixed address lies within the mapping that `new` has just made.
            match unsafe { libc::mmap(at.cast(), length, access, flags, file, 0) } {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                start => Ok(start.cast::<u8>()),
            }
        };
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        let mut new = Self {
            start: map(std::ptr::null_mut(), marks.len() * block + 1, flags, -1)?,
            blocks: marks.len(),
            block,
        };
        let piece = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile())?;
        io::Write::write_all(&mut &piece, &vec![0; Self::END])?;
        for (index, mark) in marks.into_iter().enumerate() {
            for offset in (Self::END..block - Self::END).step_by(Self::END) {
                let at = new.start.wrapping_add(index * block + offset);
                let flags = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
                map(at, Self::END, flags, piece.as_raw_fd())?;
            }
            for end in new.ends(index) {
                new[end..][..Self::END].fill(mark);
            }
        }
        Ok(new)
    }

    /// Whether both ends of each block hold its mark.
    pub fn ends_are(&self, marks: impl IntoIterator<Item = u8>) -> bool {
        marks.into_iter().enumerate().all(|(index, mark)| {
            let wanted = vec![mark; Self::END];
            (self.ends(index).iter()).all(|&end| self[end..][..Self::END] == wanted)
        })
    }

    fn ends(&self, index: usize) -> [usize; 2] {
        [index * self.block, (index + 1) * self.block - Self::END]
    }
}

impl Deref for HollowBlocks {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is this long, readable, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start, self.blocks * self.block) }
    }
}

impl DerefMut for HollowBlocks {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and it is writable. A write between the ends shows at other places
        // there, but any value is a valid byte.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.blocks * self.block) }
    }
}

impl Drop for HollowBlocks {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.start.cast(), self.blocks * self.block + 1) };
    }
}
