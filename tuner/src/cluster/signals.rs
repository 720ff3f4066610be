//! Ctrl-C and a scheduler's signals, as a flag that every wait looks at.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};

static CAUGHT: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// From now on a signal no longer ends the process, which gives it time to end its ranks.
pub fn catch() -> std::io::Result<()> {
    let caught = Arc::<AtomicUsize>::default();
    if CAUGHT.set(Arc::clone(&caught)).is_ok() {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(signal, Arc::clone(&caught), signal as usize)?;
        }
    }
    Ok(())
}

/// Fails once a signal has come.
pub fn check() -> Result<(), Stop> {
    match CAUGHT.get().map_or(0, |it| it.load(Ordering::Relaxed)) as i32 {
        0 => Ok(()),
        SIGINT => Err(Stop::Interrupted),
        _ => Err(Stop::Failed(
            "stopped by SIGTERM, as a scheduler sends when a job is cancelled or out of time"
                .into(),
        )),
    }
}

/// An end that is no fault of the input.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Failed(String),
    #[error("interrupted")]
    Interrupted,
}
