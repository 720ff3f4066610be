//! What Rust needs in a shared object without `std`.
#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_int;

unsafe extern "C" {
    fn posix_memalign(memory: *mut *mut u8, align: usize, size: usize) -> c_int;
    fn free(memory: *mut u8);
    fn memmove(into: *mut u8, from: *const u8, len: usize) -> *mut u8;
    safe fn abort() -> !;
}

struct Malloc;

// SAFETY: posix_memalign gives memory of the size and alignment asked for, or leaves the null.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut memory = core::ptr::null_mut();
        let align = layout.align().max(size_of::<usize>());
        // SAFETY: `align` is a power of two and a multiple of a pointer's size.
        unsafe { posix_memalign(&mut memory, align, layout.size()) };
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        // SAFETY: the caller got `memory` from `alloc`.
        unsafe { free(memory) }
    }
}

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

/// Nothing may unwind into the C program that called us.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

extern "C" fn never_unwinds() -> ! {
    abort()
}

/// Without a version, `memcpy` is glibc's oldest, which does not pick code for the processor.
unsafe extern "C" fn copy(into: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: it asks for less than `memcpy` does.
    unsafe { memmove(into, from, len) }
}

core::arch::global_asm!(".globl memcpy", ".hidden memcpy", ".set memcpy, {0}", sym copy);

// The precompiled `alloc` names two routines of the unwinder. Ours are hidden, so that the
// program keeps its own.
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    ".set rust_eh_personality, {0}",
    ".set _Unwind_Resume, {0}",
    sym never_unwinds,
);
