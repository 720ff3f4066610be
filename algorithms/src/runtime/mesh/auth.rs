//! How the two ends of a connection prove that they know the job's secret, without sending it.
//!
//! 1. The caller sends a fresh nonce.
//! 2. The listener sends a fresh nonce of its own, and its proof.
//! 3. If that is right, the caller sends its proof, and only then its request.
//!
//! A proof is an HMAC-SHA-256, under the secret, of the prover's role, the listener's name and both
//! nonces. So it is of no use on another connection, in the other role, or at another rank.

use std::io::{self, ErrorKind, Read};
use std::time::Instant;

use hmac::{Hmac, Mac};
use sha2::Sha256;
use socket2::Socket;

use super::wire;

/// Known to the ranks of one job, and to no one else.
pub type Secret = [u8; 16];

pub const NONCE: usize = 16;
pub const PROOF: usize = 32;

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// The HMAC of `parts`, whose lengths must be fixed by the first.
pub fn hmac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, Mac::chain_update)
}

const BY_CALLER: &[u8] = b"colltune caller";
const BY_LISTENER: &[u8] = b"colltune listener";

/// What the proofs on one connection are bound to.
pub struct Handshake {
    secret: Secret,
    /// [`Address::local`](wire::Address::local) of the rank that is called.
    listener: u64,
    caller_nonce: [u8; NONCE],
    listener_nonce: [u8; NONCE],
}

impl Handshake {
    fn mac(&self, role: &[u8]) -> Hmac<Sha256> {
        let listener = self.listener.to_le_bytes();
        let parts = [role, &listener, &self.caller_nonce, &self.listener_nonce];
        hmac(&self.secret, &parts)
    }

    /// The comparison takes the same time wherever the proof is wrong.
    fn check(&self, role: &[u8], proof: &[u8]) -> io::Result<()> {
        let cause = "the other end did not prove that it is that rank of this job";
        let checked = self.mac(role).verify_slice(proof);
        checked.map_err(|_| io::Error::new(ErrorKind::PermissionDenied, cause))
    }

    /// The caller's first step.
    pub fn begin(
        socket: &Socket,
        secret: Secret,
        listener: u64,
        until: Instant,
    ) -> io::Result<Self> {
        let caller_nonce = random()?;
        wire::write(socket, &caller_nonce, until)?;
        Ok(Self {
            secret,
            listener,
            caller_nonce,
            listener_nonce: [0; NONCE],
        })
    }

    /// The listener's step. Returns also what to send.
    pub fn respond(
        secret: Secret,
        listener: u64,
        caller_nonce: [u8; NONCE],
    ) -> io::Result<(Self, Vec<u8>)> {
        let listener_nonce = random()?;
        let handshake = Self {
            secret,
            listener,
            caller_nonce,
            listener_nonce,
        };
        let proof = handshake.mac(BY_LISTENER).finalize().into_bytes();
        Ok((handshake, [&listener_nonce[..], &proof].concat()))
    }

    /// The caller's second step, which sends `request` only to a listener that has proved itself.
    pub fn finish(mut self, mut socket: &Socket, request: &[u8], until: Instant) -> io::Result<()> {
        let mut response = [0; NONCE + PROOF];
        socket.set_read_timeout(Some(wire::time_left(until)?))?;
        socket.read_exact(&mut response)?;
        let (nonce, proof) = response.split_at(NONCE);
        self.listener_nonce.copy_from_slice(nonce);
        self.check(BY_LISTENER, proof)?;
        let proof = self.mac(BY_CALLER).finalize().into_bytes();
        wire::write(socket, &[&proof[..], request].concat(), until)
    }

    pub fn check_caller(&self, proof: &[u8]) -> io::Result<()> {
        self.check(BY_CALLER, proof)
    }
}
