//! Two one-way queues in memory that two processes share.
//!
//! A fragment takes one cell, which holds its envelope and, if it is short, its bytes, so that a
//! small message costs one cache miss. Longer fragments lie in a ring of bytes beside the cells.
//! The writer publishes a cell by stamping it, and the reader frees it by counting it.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::cell::UnsafeCell;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const CELLS: u64 = 64;
const INLINE: usize = 96;
const LINE: usize = 64;
const PAGE: usize = 4096;
/// A longer ring of bytes would no longer stay in a core's cache.
pub const LARGEST_BULK: usize = 256 << 10;
pub const SMALLEST_BULK: usize = 16 << 10;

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
struct RingCell<E> {
    /// Twice this fragment's number, counted from 1, plus 1 for a [`Content::Address`].
    stamp: AtomicU32,
    envelope: UnsafeCell<E>,
    inline: Inline,
}

/// Aligned for any element.
#[repr(C, align(16))]
struct Inline(UnsafeCell<[u8; INLINE]>);

/// The ring of bytes follows it.
#[repr(C)]
struct Ring<E> {
    /// The cells and the bulk bytes that the reader has finished with.
    freed: CachePadded<(AtomicU64, AtomicU64)>,
    reader_asleep: CachePadded<AtomicBool>,
    single_copy_refused: CachePadded<AtomicBool>,
    preference: CachePadded<AtomicU64>,
    cells: [RingCell<E>; CELLS as usize],
}

/// Cells and bulk bytes used since the start.
#[derive(Clone, Copy, Default)]
struct Position {
    cells: u64,
    bytes: u64,
}

impl Position {
    /// Where a fragment goes in the bulk ring, and the position after it. No fragment wraps.
    fn place(self, len: usize, bulk: usize) -> (usize, Self) {
        let room = match len {
            0..=INLINE => 0,
            _ => len.next_multiple_of(LINE),
        };
        let mut start = self.bytes;
        if (start as usize & (bulk - 1)) + room > bulk {
            start = start.next_multiple_of(bulk as u64);
        }
        let next = Self {
            cells: self.cells + 1,
            bytes: start + room as u64,
        };
        (start as usize & (bulk - 1), next)
    }
}

impl<E> Ring<E> {
    fn cell(&self, position: Position) -> &RingCell<E> {
        &self.cells[(position.cells % CELLS) as usize]
    }
}

/// One process's end. Each fragment travels with an envelope `E`.
pub struct Rings<E> {
    /// The ring that this end writes, and the one that it reads.
    ends: [*mut Ring<E>; 2],
    /// The length of each ring of bytes: a power of two.
    bulk: usize,
    written: Position,
    /// What the peer had freed when this end last looked.
    freed: Position,
    read: Position,
    _memory: Box<dyn Send>,
}

// SAFETY: the memory belongs to no thread, and only `&mut self` moves the positions.
unsafe impl<E: Send> Send for Rings<E> {}

impl<E: Copy> Rings<E> {
    /// The bytes that one ring takes.
    pub const fn size(bulk: usize) -> usize {
        (size_of::<Ring<E>>() + bulk).next_multiple_of(PAGE)
    }

    /// # Safety
    /// Each of `ends` is aligned to a page, and starts as [`Self::size`] bytes of zeros, which stay
    /// mapped while `memory` lives. Only the peer uses them too, with the ends swapped. Any bytes
    /// are a valid `E`.
    pub unsafe fn new(ends: [*mut u8; 2], bulk: usize, memory: impl Send + 'static) -> Self {
        assert!(bulk.is_power_of_two() && bulk >= SMALLEST_BULK);
        Self {
            ends: ends.map(<*mut u8>::cast),
            bulk,
            written: Position::default(),
            freed: Position::default(),
            read: Position::default(),
            _memory: Box::new(memory),
        }
    }

    fn outward(&self) -> &Ring<E> {
        // SAFETY: by the terms of `new`. Zeros are a valid ring, and all that either process
        // changes is atomic or in an `UnsafeCell`.
        unsafe { &*self.ends[0] }
    }

    fn inward(&self) -> &Ring<E> {
        // SAFETY: as above.
        unsafe { &*self.ends[1] }
    }

    /// The first of the `len` bytes that belong to `cell`, which is in the ring `end`.
    fn payload(&self, end: usize, cell: &RingCell<E>, start: usize, len: usize) -> *mut u8 {
        assert!(len <= self.bulk / 8);
        match len {
            0..=INLINE => cell.inline.0.get().cast(),
            _ => self.ends[end]
                .wrapping_add(1)
                .cast::<u8>()
                .wrapping_add(start),
        }
    }

    /// The length of a message's fragment at `offset`. With several, the two copies overlap. All
    /// but the last are a power of two long.
    pub fn fragment(&self, len: usize, offset: usize) -> usize {
        let full = (len / 4).next_power_of_two().clamp(2 << 10, self.bulk / 8);
        full.min(len - offset)
    }

    /// Takes the page faults of both rings now, and not during later messages.
    pub fn touch(&self) {
        for offset in (0..Self::size(self.bulk)).step_by(PAGE) {
            for end in self.ends {
                // SAFETY: the byte is within the ring, and its value is not used.
                unsafe { end.cast::<u8>().add(offset).read_volatile() };
            }
        }
    }

    /// Queues a fragment, unless there is no room.
    pub fn push(&mut self, envelope: E, content: Content, fragment: &[u8]) -> bool {
        let (start, next) = self.written.place(fragment.len(), self.bulk);
        let bulk = self.bulk;
        let fits = |freed: Position| {
            next.cells - freed.cells <= CELLS && next.bytes - freed.bytes <= bulk as u64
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
        let payload = self.payload(0, cell, start, fragment.len());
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
    pub fn peek(&self) -> Option<(E, Content)> {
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
        let (start, next) = self.read.place(len, self.bulk);
        let ring = self.inward();
        let payload = self.payload(1, ring.cell(self.read), start, len);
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

    /// Tells the peer which sizes, a bit each, to send by single copy.
    pub fn set_preference(&self, preference: u64) {
        self.inward().preference.0.store(preference, Relaxed);
    }

    pub fn peer_preference(&self) -> u64 {
        self.outward().preference.0.load(Relaxed)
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
