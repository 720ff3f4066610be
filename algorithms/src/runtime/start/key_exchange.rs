//! How rank 0 gets the job's secret to another rank over a channel that others may read.
//!
//! The rank sends a fresh X25519 public key. Rank 0 answers with one of its own, and with the
//! secret under a one-time pad that only those two can work out. The channel must vouch for who
//! has written to it, as a launcher's store and a local socket's credentials do.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use hmac::Mac;
use serde::{Deserialize, Serialize};
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

use super::JoinInfo;
use crate::runtime::mesh::auth::{hmac, random};

type KeyBytes = [u8; 32];

/// Rank 0's answer to one rank.
#[derive(Serialize, Deserialize)]
struct SealedJoinInfo {
    sender: KeyBytes,
    padded: JoinInfo,
}

/// A private key, for one exchange.
pub struct EphemeralKey(KeyBytes);

impl EphemeralKey {
    pub fn new() -> io::Result<Self> {
        random().map(Self)
    }

    fn public(&self) -> KeyBytes {
        x25519(self.0, X25519_BASEPOINT_BYTES)
    }

    /// Adds the pad to the secret, or takes it off.
    fn pad(&self, other: KeyBytes, mut info: JoinInfo) -> JoinInfo {
        let pad = hmac(&x25519(self.0, other), &[b"colltune secret"]).finalize();
        for (byte, pad) in info.secret.iter_mut().zip(pad.into_bytes()) {
            *byte ^= pad;
        }
        info
    }

    /// What to send to rank 0. Like the answer, it is text without spaces.
    pub fn request(&self) -> io::Result<String> {
        Ok(serde_json::to_string(&self.public())?)
    }

    pub fn open(self, answer: &str) -> io::Result<JoinInfo> {
        let SealedJoinInfo { sender, padded } = serde_json::from_str(answer)?;
        Ok(self.pad(sender, padded))
    }
}

/// On rank 0: the answer to a rank's request.
pub fn seal(info: &JoinInfo, request: &str) -> io::Result<String> {
    let key = EphemeralKey::new()?;
    let padded = key.pad(serde_json::from_str(request)?, info.clone());
    let sender = key.public();
    Ok(serde_json::to_string(&SealedJoinInfo { sender, padded })?)
}

/// A launcher's store, which only the job's ranks can write to.
pub trait KeyValueStore {
    fn put(&mut self, key: &str, value: &str) -> io::Result<()>;
    /// Waits for every rank. Afterwards, all that they have put can be read.
    fn fence(&mut self) -> io::Result<()>;
    /// What `rank` has put.
    fn get(&mut self, rank: u32, key: &str) -> io::Result<String>;
}

/// Returns the `info` that rank 0 alone gives. Every rank must call it.
pub fn share(
    store: &mut dyn KeyValueStore,
    (rank, size): (u32, u32),
    info: Option<JoinInfo>,
) -> io::Result<JoinInfo> {
    // A process may join again, and a store keeps a key's first value.
    static JOINS: AtomicU32 = AtomicU32::new(0);
    let join = JOINS.fetch_add(1, Ordering::Relaxed);
    let name = |what: &str, rank: u32| format!("colltune-{join}-{what}-{rank}");
    let Some(info) = info else {
        let key = EphemeralKey::new()?;
        store.put(&name("request", rank), &key.request()?)?;
        store.fence()?;
        // Rank 0 answers between the two fences.
        store.fence()?;
        return key.open(&store.get(0, &name("answer", rank))?);
    };
    store.fence()?;
    for rank in 1..size {
        let request = store.get(rank, &name("request", rank))?;
        store.put(&name("answer", rank), &seal(&info, &request)?)?;
    }
    store.fence().map(|()| info)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::mesh::{ListenScope, Listeners};

    #[test]
    fn only_the_rank_that_asked_can_read_the_secret() {
        let first = Listeners::open(0, ListenScope::Local).unwrap().address;
        let secret = *b"the job's secret";
        let (info, key) = (JoinInfo { secret, first }, EphemeralKey::new().unwrap());
        let [answer, again] = [(); 2].map(|()| seal(&info, &key.request().unwrap()).unwrap());
        let sent = |answer| {
            serde_json::from_str::<SealedJoinInfo>(answer)
                .unwrap()
                .padded
                .secret
        };
        assert_ne!(sent(&answer), secret);
        assert_ne!(sent(&answer), sent(&again));
        let stranger = EphemeralKey::new().unwrap();
        assert_ne!(stranger.open(&answer).unwrap().secret, secret);
        assert_eq!(key.open(&answer).unwrap().secret, secret);
    }
}
