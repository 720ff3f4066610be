//! Keeps a job moving when its ranks outnumber the cores.
//!
//! MPI libraries spin while they wait, so each message would cost a whole time slice.
#![allow(unsafe_code)]

use std::ffi::c_int;

use nix::sys::prctl::set_timerslack;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const PERIOD_MICROS: libc::suseconds_t = 60;

/// A timer that makes this process give its core away.
pub struct YieldTimer(());

extern "C" fn yield_core(_signal: c_int) {
    std::thread::yield_now();
}

impl YieldTimer {
    pub fn start() -> nix::Result<Self> {
        // The rest of an interrupted sleep includes the slack, by default 50 µs. Interrupted this
        // often, a sleep would grow faster than it passes.
        set_timerslack(1)?;
        let handler = SigHandler::Handler(yield_core);
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler makes one system call, which is safe at any point.
        unsafe { sigaction(Signal::SIGALRM, &action) }?;
        set_period(PERIOD_MICROS);
        Ok(Self(()))
    }

    /// Runs `action` without the timer, which would only wake a sleeper.
    pub fn paused<T>(&self, action: impl FnOnce() -> T) -> T {
        set_period(0);
        let result = action();
        set_period(PERIOD_MICROS);
        result
    }
}

impl Drop for YieldTimer {
    fn drop(&mut self) {
        set_period(0);
    }
}

fn set_period(tv_usec: libc::suseconds_t) {
    let period = libc::timeval { tv_sec: 0, tv_usec };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` is a valid value, and null asks for no old one.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}
