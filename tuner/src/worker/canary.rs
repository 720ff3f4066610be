//! Makes a rank load a marked copy of its own tuning file.
//!
//! The copy lives in the rank's memory, so no shared or writable folder is needed, and a rank
//! that cannot read the real file gets no copy either.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_decision_tables::formats::{mpich, openmpi};
use colltune_decision_tables::target::Target;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::protocol::{CANARY_VARIABLE, Canary};

impl Canary {
    fn mark(&self, text: String) -> Option<String> {
        if self.target != Target::Mpich {
            return openmpi::with_canaries(&text, self.target);
        }
        let key = |collective: &Collective, algorithm: &str| {
            format!("\"{}\"", mpich::leaf_name(collective, algorithm))
        };
        Some(
            self.algorithms
                .iter()
                .fold(text, |text, (collective, algorithm)| {
                    text.replace(&key(collective, algorithm), &key(collective, "nb"))
                }),
        )
    }
}

/// Points the library to the copy, if the launch asks for one. Call it before any thread starts.
pub(super) fn install() -> Result<()> {
    let Ok(json) = std::env::var(CANARY_VARIABLE) else {
        return Ok(());
    };
    let canary: Canary = serde_json::from_str(&json)?;
    let text = std::env::var_os(&canary.file_variable).and_then(|path| std::fs::read(path).ok());
    let marked = text.and_then(|text| canary.mark(String::from_utf8_lossy(&text).into_owned()));
    let Some(marked) = marked else { return Ok(()) };
    let mut copy = File::from(memfd_create(c"colltune-canary", MemfdFlags::empty())?);
    copy.write_all(marked.as_bytes())?;
    let path = format!("/proc/self/fd/{}", copy.into_raw_fd());
    // SAFETY: a rank loads its library first of all, so no other thread can read the environment.
    unsafe { std::env::set_var(&canary.file_variable, path) };
    Ok(())
}
