//! Makes a rank load a marked copy of its own tuning file.
//!
//! The copy lives in the rank's memory, so no shared or writable folder is needed, and a rank
//! that cannot read the real file gets no copy either.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;

use anyhow::Result;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::protocol::{CANARY_VARIABLE, Canary};

/// Has the guard give the library the copy, if the launch asks for one. Call it before any thread starts.
pub(super) fn install() -> Result<()> {
    let Ok(json) = std::env::var(CANARY_VARIABLE) else {
        return Ok(());
    };
    let canary: Canary = serde_json::from_str(&json)?;
    let text = std::fs::read(&canary.file).ok();
    let marked = text
        .zip(canary.target.format(None)?)
        .and_then(|(text, format)| {
            format.with_canaries(&String::from_utf8_lossy(&text), &canary.algorithms)
        });
    let Some(marked) = marked else { return Ok(()) };
    let mut copy = File::from(memfd_create(c"colltune-canary", MemfdFlags::empty())?);
    copy.write_all(marked.as_bytes())?;
    let name = canary.target.file_name();
    let substitute = format!("{name}=/proc/self/fd/{}", copy.into_raw_fd());
    // SAFETY: a rank loads its library first of all, so no other thread can read the environment.
    unsafe { std::env::set_var(colltune_preload::SUBSTITUTE, substitute) };
    Ok(())
}
