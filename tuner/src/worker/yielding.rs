//! Keeps a job moving when its ranks outnumber the cores.
//!
//! MPI libraries spin while they wait, so each message would cost a whole time slice.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::prctl::set_timerslack;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// How long a rank runs before it gives its core away again.
const TURN_MICROS: libc::suseconds_t = 60;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// A timer that makes this process give its core away.
pub struct YieldTimer(());

/// The next turn is timed from the end of the yield. A periodic timer would have expired by then,
/// and ranks could pass a core around for ever without leaving this handler.
extern "C" fn yield_core(_signal: c_int) {
    std::thread::yield_now();
    set_timer(IS_ON.load(Relaxed));
}

impl YieldTimer {
    pub fn start() -> nix::Result<Self> {
        // The rest of an interrupted sleep includes the slack, by default 50 µs. Interrupted this
        // often, a sleep would grow faster than it passes.
        set_timerslack(1)?;
        let handler = SigHandler::Handler(yield_core);
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler makes two system calls, which are safe at any point.
        unsafe { sigaction(Signal::SIGALRM, &action) }?;
        switch(true);
        Ok(Self(()))
    }

    /// Runs `action` without the timer, which would only wake a sleeper.
    pub fn paused<T>(&self, action: impl FnOnce() -> T) -> T {
        switch(false);
        let result = action();
        switch(true);
        result
    }
}

impl Drop for YieldTimer {
    fn drop(&mut self) {
        switch(false);
    }
}

fn switch(is_on: bool) {
    IS_ON.store(is_on, Relaxed);
    set_timer(is_on);
}

fn set_timer(is_on: bool) {
    let micros = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    let timer = libc::itimerval {
        it_interval: micros(0),
        it_value: micros(if is_on { TURN_MICROS } else { 0 }),
    };
    // SAFETY: `timer` is a valid value, and null asks for no old one.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}
