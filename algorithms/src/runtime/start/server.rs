//! Rank 0 serves the join info itself, where the launcher cannot carry it.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::runtime::error::{Error, IoContext, LossReason};
use crate::runtime::mesh::{GRACE, wire};

/// Serves callers until it is dropped.
pub struct JoinServer {
    listener: Arc<Socket>,
    thread: Option<JoinHandle<()>>,
}

impl JoinServer {
    /// Gives each caller what `text_for` makes for it, if anything.
    pub fn serve(
        listener: Socket,
        text_for: impl Fn(&Socket) -> Option<String> + Send + 'static,
    ) -> Result<Self, Error> {
        let listener = Arc::new(listener);
        let shared = listener.clone();
        let thread = thread::Builder::new().spawn(move || {
            loop {
                match shared.accept() {
                    Ok((caller, _)) => {
                        if let Some(text) = text_for(&caller) {
                            // A rank that misses it calls again.
                            let _ =
                                wire::write(&caller, &wire::frame(&text), Instant::now() + GRACE);
                        }
                    }
                    // The listener has been shut down.
                    Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                    Err(_) => thread::sleep(Duration::from_millis(10)),
                }
            }
        });
        let thread = Some(thread.doing("start a thread")?);
        Ok(Self { listener, thread })
    }
}

impl Drop for JoinServer {
    fn drop(&mut self) {
        let stopped = self.listener.shutdown(Shutdown::Both);
        if let (Ok(()), Some(thread)) = (stopped, self.thread.take()) {
            let _ = thread.join();
        }
    }
}

/// Repeats `attempt` until rank 0 is there to answer it.
pub fn fetch(until: Instant, attempt: impl Fn() -> io::Result<String>) -> Result<String, Error> {
    let mut pause = Duration::from_millis(1);
    while Instant::now() < until {
        match attempt() {
            Ok(text) => return Ok(text),
            Err(_) => thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(100));
    }
    Err(LossReason::Absent.of(0).into())
}
