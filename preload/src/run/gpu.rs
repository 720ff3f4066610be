//! Whether this process may hold buffers in GPU memory, which the host must never touch.

use core::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use crate::loader::{self, Object};

/// How the file names of CUDA's, ROCm's and Level Zero's libraries begin.
const RUNTIMES: [&str; 5] = [
    "libcuda.so",
    "libcudart",
    "libamdhip64",
    "libhsa-runtime64",
    "libze_loader",
];

#[derive(Default)]
pub struct GpuWatch {
    /// The loader's count of loads when its objects were last searched.
    loads: AtomicU64,
    found: AtomicBool,
}

impl GpuWatch {
    /// A program may load a runtime at any time, as Python programs do.
    #[inline]
    pub fn has_runtime(&self) -> bool {
        let loads = loader::loads();
        if loads != self.loads.load(Acquire) {
            let is_runtime = |object: &Object| {
                RUNTIMES
                    .iter()
                    .any(|it| object.file_name().starts_with(it.as_bytes()))
            };
            self.found
                .fetch_or(Object::all().iter().any(is_runtime), Relaxed);
            self.loads.store(loads, Release);
        }
        self.found.load(Relaxed)
    }
}
