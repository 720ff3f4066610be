//! A thread that serves sockets for as long as its owner lives.

use std::io;
use std::net::Shutdown;
use std::thread::{Builder, JoinHandle};

use socket2::Socket;

/// When dropped, shuts down the socket that the thread watches, and waits for the thread to end.
pub struct ServerThread(Socket, Option<JoinHandle<()>>);

impl ServerThread {
    pub fn spawn(watched: Socket, serve: impl FnOnce(Socket) + Send + 'static) -> io::Result<Self> {
        let (copy, builder) = (watched.try_clone()?, Builder::new().name("colltune".into()));
        Ok(Self(watched, Some(builder.spawn(|| serve(copy))?)))
    }
}

impl Drop for ServerThread {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.0.shutdown(Shutdown::Both), self.1.take()) {
            let _ = thread.join();
        }
    }
}
