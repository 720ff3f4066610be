//! Rank 0 serves the join info itself, where the launcher cannot carry it.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::runtime::error::{Error, IoContext, LossReason};
use crate::runtime::mesh::{GRACE, thread::ServerThread, wire};

/// Gives each caller what `text_for` makes for it, if anything, until the result is dropped.
pub fn serve(
    listener: Socket,
    text_for: impl Fn(&Socket) -> Option<String> + Send + 'static,
) -> Result<ServerThread, Error> {
    let serve = move |listener: Socket| loop {
        match listener.accept() {
            Ok((caller, _)) => {
                if let Some(text) = text_for(&caller) {
                    // A rank that misses it calls again.
                    let _ = wire::write(&caller, &wire::frame(&text), Instant::now() + GRACE);
                }
            }
            // The listener has been shut down.
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    };
    ServerThread::spawn(listener, serve).doing("start a thread")
}

/// Repeats `attempt` until rank 0 is there to answer it.
pub fn fetch<T>(until: Instant, attempt: impl Fn() -> io::Result<T>) -> Result<T, Error> {
    let mut pause = Duration::from_millis(1);
    while Instant::now() < until {
        match attempt() {
            Ok(answer) => return Ok(answer),
            Err(_) => thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(100));
    }
    Err(LossReason::Absent.of(0).into())
}
