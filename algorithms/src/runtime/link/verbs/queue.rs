//! A reliable connection with its registered buffers and its flow control.
//!
//! Each end has a receive posted for every packet that its peer may send. A packet costs the
//! sender a credit, and the receiver returns credits in batches, each a packet of one byte.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::{io, ptr};

use ibverbs::{
    CompletionQueue, MemoryRegion, PreparedQueuePair, QueuePair, QueuePairEndpoint, ibv_qp_type,
    ibv_wc,
};

use super::VerbsDevice;

/// The longest packet.
pub const SLOT: usize = 32 << 10;
/// The packets that may be on their way to a peer, or waiting there.
const WINDOW: usize = 8;
const BATCH: usize = WINDOW / 2;
/// The region holds the receive slots, then the send slots, then the byte of a credit packet.
const RECEIVE_SLOTS: usize = WINDOW + WINDOW / BATCH;
const CREDIT: usize = (RECEIVE_SLOTS + WINDOW) * SLOT;
pub const REGION: usize = CREDIT + 1;
/// Room for the window, and for credit packets whose acknowledgements are late.
const SEND_QUEUE: usize = 64;
/// Work requests are named after their receive slot, or else as these.
const DATA_SENT: u64 = u64::MAX;
const CREDIT_SENT: u64 = u64::MAX - 1;

fn slot(index: usize, len: usize) -> Range<usize> {
    assert!(len <= SLOT);
    index * SLOT..index * SLOT + len
}

/// What a queue pair uses, and so must outlive it.
struct Resources {
    completions: Box<CompletionQueue<'static>>,
    region: MemoryRegion<u8>,
}

/// A queue pair that does not yet know its peer.
pub struct NewQueue {
    pair: PreparedQueuePair<'static>,
    resources: Resources,
}

impl NewQueue {
    pub fn new(device: &VerbsDevice) -> io::Result<Self> {
        let entries = (SEND_QUEUE + RECEIVE_SLOTS) as i32;
        let resources = Resources {
            completions: Box::new(device.context.create_cq(entries, 0)?),
            region: device.domain.allocate(REGION)?,
        };
        // SAFETY: the reference is used only in this function. The pair keeps just its lifetime,
        // and is always declared, and so dropped, before the resources.
        let completions = unsafe { &*ptr::from_ref(&*resources.completions) };
        let mut builder =
            (device.domain).create_qp(completions, completions, ibv_qp_type::IBV_QPT_RC);
        builder
            .set_max_send_wr(SEND_QUEUE as u32)
            .set_max_recv_wr(RECEIVE_SLOTS as u32)
            // About a second for each try. A count of 7 can mean for ever.
            .set_timeout(18)
            .set_retry_count(6);
        if let Some(gid) = device.gid {
            builder.set_gid_index(gid);
        }
        let pair = builder.build()?;
        Ok(Self { pair, resources })
    }

    pub fn endpoint(&self) -> QueuePairEndpoint {
        self.pair.endpoint()
    }

    /// The peer must not send before this has returned.
    pub fn connect(self, peer: QueuePairEndpoint) -> io::Result<Queue> {
        let mut queue = Queue {
            pair: self.pair.handshake(peer)?,
            resources: self.resources,
            arrived: VecDeque::with_capacity(WINDOW),
            credits: WINDOW,
            owed: 0,
            posted: 0,
            unacknowledged: 0,
            broken: false,
        };
        (0..RECEIVE_SLOTS).try_for_each(|index| queue.post_receive(index))?;
        Ok(queue)
    }
}

pub struct Queue {
    pair: QueuePair<'static>,
    resources: Resources,
    /// The slot and length of each packet that is waiting to be read.
    arrived: VecDeque<(usize, usize)>,
    credits: usize,
    owed: usize,
    posted: usize,
    unacknowledged: usize,
    /// Nothing more will go or come. What has arrived can still be read.
    pub broken: bool,
}

impl Queue {
    fn post_receive(&mut self, index: usize) -> io::Result<()> {
        let region = &mut self.resources.region;
        // SAFETY: the slot is next touched once its completion has put it in `arrived`, and the
        // region outlives the pair.
        unsafe { (self.pair).post_receive(region, slot(index, SLOT), index as u64) }
    }

    fn post_send(&mut self, bytes: Range<usize>, name: u64) {
        // SAFETY: sends complete in order, and `push` reuses a slot only once its send has. The
        // credit byte never changes, and the region outlives the pair.
        let posted = unsafe { self.pair.post_send(&mut self.resources.region, bytes, name) };
        self.broken |= posted.is_err();
    }

    /// Takes note of what the adapter has finished.
    pub fn reap(&mut self) {
        let mut finished = [ibv_wc::default(); 2 * WINDOW];
        loop {
            let Ok(finished) = self.resources.completions.poll(&mut finished) else {
                self.broken = true;
                return;
            };
            for work in &*finished {
                match work.wr_id() {
                    _ if !work.is_valid() => self.broken = true,
                    DATA_SENT => self.unacknowledged -= 1,
                    CREDIT_SENT => {}
                    index if work.len() == 1 => {
                        self.credits += BATCH;
                        self.broken |= self.post_receive(index as usize).is_err();
                    }
                    index => self.arrived.push_back((index as usize, work.len())),
                }
            }
            if finished.len() < 2 * WINDOW {
                return;
            }
        }
    }

    /// Sends a header of more than one byte and a body as one packet, unless there is no room.
    pub fn push(&mut self, header: &[u8], body: &[u8]) -> bool {
        if self.broken || self.credits == 0 || self.unacknowledged == WINDOW {
            return false;
        }
        let bytes = slot(
            RECEIVE_SLOTS + self.posted % WINDOW,
            header.len() + body.len(),
        );
        let (front, back) = self.resources.region[bytes.clone()].split_at_mut(header.len());
        front.copy_from_slice(header);
        back.copy_from_slice(body);
        self.credits -= 1;
        self.posted += 1;
        self.unacknowledged += 1;
        self.post_send(bytes, DATA_SENT);
        true
    }

    /// Whether the peer's adapter has every packet.
    pub fn is_delivered(&self) -> bool {
        self.unacknowledged == 0
    }

    /// Hands over the next packet, if it has come, and frees its slot.
    pub fn pop<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (index, len) = self.arrived.pop_front()?;
        let taken = take(&self.resources.region[slot(index, len)]);
        self.broken |= self.post_receive(index).is_err();
        self.owed = (self.owed + 1) % BATCH;
        if self.owed == 0 {
            self.post_send(CREDIT..REGION, CREDIT_SENT);
        }
        Some(taken)
    }
}
