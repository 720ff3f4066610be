//! The handshake on real sockets, as someone who sees or imitates a connection would meet it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use super::auth::{NONCE, PROOF};
use super::*;

const SECRET: Secret = *b"the job's secret";

fn rank(number: u32, secret: Secret) -> Mesh {
    let listeners = Listeners::open(0, ListenScope::Loopback).unwrap();
    Mesh::new(number, secret, listeners, None).unwrap()
}

fn open(to: &Mesh) -> TcpStream {
    TcpStream::connect((Ipv4Addr::LOCALHOST, to.address.port)).unwrap()
}

fn read(mut stream: &TcpStream, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.read(&mut [0]).unwrap_or(0) == 0
}

fn ask_status(from: &Mesh, to: &Address) -> io::Result<ControlReply> {
    let until = Instant::now() + Duration::from_secs(120);
    wire::read(&from.call(to, true, &ControlRequest::Status, until)?, until)
}

/// Has `from` call `to`, while `answer` gets the connection in place of `to`.
fn divert<T: Send>(
    from: &Mesh,
    to: &Mesh,
    answer: impl FnOnce(TcpStream) -> T + Send,
) -> (io::Result<ControlReply>, T) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut address = to.address.clone();
    address.port = listener.local_addr().unwrap().port();
    thread::scope(|scope| {
        let answered = scope.spawn(|| answer(listener.accept().unwrap().0));
        (ask_status(from, &address), answered.join().unwrap())
    })
}

/// The four messages of a call that succeeds.
fn record(from: &Mesh, to: &Mesh) -> [Vec<u8>; 4] {
    let listener = open(to);
    let request = wire::frame(&ControlRequest::Status).len();
    let reply = wire::frame(&ControlReply::WaitingFor(None)).len();
    let (reply, messages) = divert(from, to, |caller| {
        let pass = |from: &TcpStream, mut to: &TcpStream, len| {
            let message = read(from, len);
            to.write_all(&message).unwrap();
            message
        };
        [
            pass(&caller, &listener, NONCE),
            pass(&listener, &caller, NONCE + PROOF),
            pass(&caller, &listener, PROOF + request),
            pass(&listener, &caller, reply),
        ]
    });
    assert!(matches!(reply, Ok(ControlReply::WaitingFor(None))));
    messages
}

fn is_refused(reply: io::Result<ControlReply>) -> bool {
    reply.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

#[test]
fn the_secret_is_not_sent_and_no_two_handshakes_are_alike() {
    let (a, b) = (rank(0, SECRET), rank(1, SECRET));
    let (first, second) = (record(&a, &b), record(&a, &b));
    assert!(!first.concat().windows(SECRET.len()).any(|it| it == SECRET));
    for step in 0..3 {
        assert_ne!(first[step][..NONCE], second[step][..NONCE]);
    }
}

#[test]
fn a_listener_refuses_a_replayed_call_and_its_own_proof() {
    let (a, b) = (rank(0, SECRET), rank(1, SECRET));
    let [nonce, _, proof_and_request, _] = record(&a, &b);
    for reflect in [false, true] {
        let mut stream = open(&b);
        stream.write_all(&nonce).unwrap();
        let (response, mut message) = (read(&stream, NONCE + PROOF), proof_and_request.clone());
        if reflect {
            message[..PROOF].copy_from_slice(&response[NONCE..]);
        }
        stream.write_all(&message).unwrap();
        assert!(is_closed(&stream));
    }
}

#[test]
fn a_caller_tells_a_replayed_listener_nothing() {
    let (a, b) = (rank(0, SECRET), rank(1, SECRET));
    let [_, response, ..] = record(&a, &b);
    let (reply, heard_nothing) = divert(&a, &b, |mut caller| {
        read(&caller, NONCE);
        caller.write_all(&response).unwrap();
        is_closed(&caller)
    });
    assert!(is_refused(reply) && heard_nothing);
}

#[test]
fn neither_another_job_nor_another_rank_can_answer_for_a_rank() {
    let (a, b, c) = (rank(0, SECRET), rank(1, SECRET), rank(2, SECRET));
    assert!(is_refused(ask_status(&rank(0, [7; 16]), &b.address)));
    let mut misrouted = b.address.clone();
    misrouted.port = c.address.port;
    assert!(is_refused(ask_status(&a, &misrouted)));
}
