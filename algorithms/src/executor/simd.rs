//! Picks vector instructions for the processor at run time.
#![allow(unsafe_code)]

/// Runs `work`, compiled for AVX2 if the processor has it. `work` must be inlined to gain.
#[inline(always)]
pub(super) fn with_widest_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2, which is all that the function asks for.
        return unsafe { with_avx2(work) };
    }
    work();
}
