//! Two one-way queues in memory that two processes share.
//!
//! A fragment takes one cell, which holds its envelope and, if it is short, its bytes, so that a
//! small message costs one cache miss. Longer fragments lie in a ring of bytes beside the cells.
//! The writer publishes a cell by stamping it, and the reader frees it by counting it.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use memmap2::MmapRaw;

use super::copy_mode::SingleCopySizes;
use crate::runtime::message::Envelope;

const CELLS: u64 = 64;
const INLINE: usize = 96;
const BULK: usize = 256 << 10;
const LINE: usize = 64;
/// The longest fragment.
pub const FRAGMENT: usize = BULK / 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Data,
    /// Where the data lies in the writer's own memory.
    Address,
}

/// Keeps its content apart from its neighbours, also under a prefetcher that pairs lines.
#[repr(C, align(128))]
struct CachePadded<T>(T);

#[repr(C, align(128))]
struct RingCell {
    /// Twice this fragment's number, counted from 1, plus 1 for a [`Content::Address`].
    stamp: AtomicU32,
    envelope: UnsafeCell<Envelope>,
    inline: UnsafeCell<[u8; INLINE]>,
}

#[repr(C)]
struct Ring {
    /// The cells and the bulk bytes that the reader has finished with.
    freed: CachePadded<(AtomicU64, AtomicU64)>,
    reader_asleep: CachePadded<AtomicBool>,
    single_copy_refused: CachePadded<AtomicBool>,
    preference: CachePadded<AtomicU64>,
    cells: [RingCell; CELLS as usize],
    bulk: UnsafeCell<[u8; BULK]>,
}

/// Cells and bulk bytes used since the start.
#[derive(Clone, Copy, Default)]
struct Position {
    cells: u64,
    bytes: u64,
}

impl Position {
    /// Where a fragment goes in the bulk ring, and the position after it. No fragment wraps.
    fn place(self, len: usize) -> (usize, Self) {
        let room = match len {
            0..=INLINE => 0,
            _ => len.next_multiple_of(LINE),
        };
        let mut start = self.bytes;
        if start as usize % BULK + room > BULK {
            start = start.next_multiple_of(BULK as u64);
        }
        let next = Self {
            cells: self.cells + 1,
            bytes: start + room as u64,
        };
        (start as usize % BULK, next)
    }
}

impl Ring {
    fn cell(&self, position: Position) -> &RingCell {
        &self.cells[(position.cells % CELLS) as usize]
    }

    /// The first of the `len` bytes that belong to `cell`.
    fn payload(&self, cell: &RingCell, start: usize, len: usize) -> *mut u8 {
        assert!(len <= FRAGMENT);
        match len {
            0..=INLINE => cell.inline.get().cast(),
            _ => self.bulk.get().cast::<u8>().wrapping_add(start),
        }
    }
}

/// One process's end.
pub struct Rings {
    memory: MmapRaw,
    /// The ring that this end writes. It reads the other.
    side: usize,
    written: Position,
    /// What the peer had freed when this end last looked.
    freed: Position,
    read: Position,
}

impl Rings {
    /// Maps a file that starts empty. Its two users must differ in `first`.
    pub fn map(file: &File, first: bool) -> io::Result<Self> {
        file.set_len(size_of::<[Ring; 2]>() as u64)?;
        Ok(Self {
            memory: MmapRaw::map_raw(file)?,
            side: usize::from(first),
            written: Position::default(),
            freed: Position::default(),
            read: Position::default(),
        })
    }

    fn rings(&self) -> &[Ring; 2] {
        // SAFETY: the mapping is page-aligned, as long as two rings, and lives as long as `self`.
        // Zeros are a valid ring, and all that either process changes is atomic or in an
        // `UnsafeCell`.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    fn outward(&self) -> &Ring {
        &self.rings()[self.side]
    }

    fn inward(&self) -> &Ring {
        &self.rings()[1 - self.side]
    }

    /// Queues a fragment, unless there is no room.
    pub fn push(&mut self, envelope: Envelope, content: Content, fragment: &[u8]) -> bool {
        let (start, next) = self.written.place(fragment.len());
        let fits = |freed: Position| {
            next.cells - freed.cells <= CELLS && next.bytes - freed.bytes <= BULK as u64
        };
        if !fits(self.freed) {
            let (cells, bytes) = &self.outward().freed.0;
            self.freed = Position {
                cells: cells.load(Acquire),
                bytes: bytes.load(Acquire),
            };
            if !fits(self.freed) {
                return false;
            }
        }
        let ring = self.outward();
        let cell = ring.cell(self.written);
        let payload = ring.payload(cell, start, fragment.len());
        // SAFETY: `place` keeps the payload within its array. `fits` shows that the reader has
        // freed both it and the cell, and it looks at neither before the stamp below.
        unsafe {
            payload.copy_from_nonoverlapping(fragment.as_ptr(), fragment.len());
            cell.envelope.get().write(envelope);
        }
        let stamp = (next.cells as u32) << 1 | u32::from(content == Content::Address);
        cell.stamp.store(stamp, Release);
        self.written = next;
        true
    }

    /// The next fragment's envelope, if it has come.
    pub fn peek(&self) -> Option<(Envelope, Content)> {
        let cell = self.inward().cell(self.read);
        let stamp = cell.stamp.load(Acquire);
        if stamp & !1 != ((self.read.cells + 1) as u32) << 1 {
            return None;
        }
        // SAFETY: the writer leaves a stamped cell alone until `pop` frees it.
        let envelope = unsafe { cell.envelope.get().read() };
        Some((
            envelope,
            [Content::Data, Content::Address][stamp as usize & 1],
        ))
    }

    /// Hands over the next fragment and frees it. `len` must be the length that was pushed.
    pub fn pop(&mut self, len: usize, take: impl FnOnce(&Self, &[u8])) {
        assert!(self.peek().is_some());
        let (start, next) = self.read.place(len);
        let ring = self.inward();
        let payload = ring.payload(ring.cell(self.read), start, len);
        // SAFETY: `place` keeps the payload within its array. The cell is stamped, so the writer
        // has finished, and it leaves the bytes alone until they are freed below.
        take(self, unsafe { slice::from_raw_parts(payload, len) });
        let (cells, bytes) = &ring.freed.0;
        cells.store(next.cells, Release);
        bytes.store(next.bytes, Release);
        self.read = next;
    }

    /// Whether the peer has freed every fragment.
    pub fn is_drained(&self) -> bool {
        self.outward().freed.0.0.load(Acquire) == self.written.cells
    }

    /// Tells the peer that the address about to be freed, and any later one, is of no use.
    pub fn refuse_single_copy(&self) {
        self.inward().single_copy_refused.0.store(true, Relaxed);
    }

    pub fn peer_refuses_single_copy(&self) -> bool {
        self.outward().single_copy_refused.0.load(Relaxed)
    }

    pub fn set_preference(&self, preference: SingleCopySizes) {
        self.inward().preference.0.store(preference.0, Relaxed);
    }

    pub fn peer_preference(&self) -> SingleCopySizes {
        SingleCopySizes(self.outward().preference.0.load(Relaxed))
    }

    pub fn set_asleep(&self, asleep: bool) {
        self.inward().reader_asleep.0.store(asleep, Relaxed);
    }

    /// Whether the peer needs waking. It says so once for each sleep.
    ///
    /// No fence orders this after a push, since that would slow every message. A peer that is
    /// just falling asleep can be missed, so its first sleep must be short.
    pub fn peer_needs_waking(&self) -> bool {
        let asleep = &self.outward().reader_asleep.0;
        asleep.load(Relaxed) && asleep.swap(false, Relaxed)
    }
}
