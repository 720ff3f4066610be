//! Views bytes as elements, and picks vector instructions for the processor at run time.
#![allow(unsafe_code)]

#[cfg(feature = "std")]
pub use bytemuck::Pod;

/// Stands in for bytemuck's trait in the shared object, which has no dependencies.
///
/// # Safety
/// The type has no padding, and any bytes are a valid value.
#[cfg(not(feature = "std"))]
pub unsafe trait Pod: Copy + 'static {}

#[cfg(not(feature = "std"))]
const _: () = {
    macro_rules! numbers {
        // SAFETY: these are plain numbers.
        ($($number:ty),*) => { $(unsafe impl Pod for $number {})* };
    }
    numbers!(i32, i64, f32, f64);
};

/// An element at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Unaligned<T>(pub T);

#[inline(always)]
pub(super) fn elements<T: Pod>(bytes: &[u8]) -> &[Unaligned<T>] {
    // SAFETY: any bytes are a `T`, the elements need no alignment, and they lie within `bytes`.
    unsafe { core::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) }
}

#[inline(always)]
pub(super) fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [Unaligned<T>] {
    // SAFETY: as above, and a `T` has no padding.
    unsafe {
        core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<T>())
    }
}

/// Runs `work`, compiled for AVX2 if the processor has it. `work` must be inlined to gain.
#[inline(always)]
pub(super) fn with_widest_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2, which is all that the function asks for.
        return unsafe { with_avx2(work) };
    }
    work();
}

/// `is_x86_feature_detected` needs `std`.
#[cfg(target_arch = "x86_64")]
#[inline]
fn has_avx2() -> bool {
    use core::arch::x86_64::{__cpuid_count, _xgetbv};
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    static KNOWN: AtomicU8 = AtomicU8::new(0);
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: every x86-64 has CPUID, whose bit 27 says that XGETBV may be used. That in turn
        // says whether the system saves the wide registers.
        let has = unsafe {
            __cpuid_count(0, 0).eax >= 7
                && __cpuid_count(1, 0).ecx >> 27 & 1 == 1
                && _xgetbv(0) & 6 == 6
                && __cpuid_count(7, 0).ebx >> 5 & 1 == 1
        };
        KNOWN.store(1 + u8::from(has), Relaxed);
    }
    KNOWN.load(Relaxed) == 2
}
