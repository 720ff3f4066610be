//! How the ranks of one communicator reach each other: a tag for each, and rings within a node.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use colltune_algorithms::ring::{LARGEST_BULK, Rings, SMALLEST_BULK};
use colltune_algorithms::steps::Rank;
use colltune_mpi::abi::Handle;

use super::Members;
use crate::library::Library;
use crate::system::Lock;
use crate::system::memory::{self, Mapping};

/// The least `MPI_TAG_UB` that the standard allows.
const MOST_TAGS: c_int = 32767;
/// The communicators of a process that have rings. Later ones use the library within a node too.
const MOST_WITH_RINGS: usize = 16;
/// The rings to one rank share about this many bytes.
const INBOX: usize = 4 << 20;

/// The tags that have been used, and those of them that are free again.
static TAGS: Lock<(c_int, Vec<c_int>)> = Lock::new((0, Vec::new()));
static WITH_RINGS: AtomicUsize = AtomicUsize::new(0);

/// A fragment's envelope is its message's length.
pub struct RingLink {
    pub rings: Rings<u32>,
    pub is_touched: bool,
    /// The messages that have been started, and those that are done: sends, then receives.
    pub started: [u32; 2],
    pub done: [u32; 2],
}

pub struct Peer {
    pub world_rank: c_int,
    /// The tag that this peer receives the communicator's messages under. It picks it alone.
    pub tag: c_int,
    pub link: Option<Box<RingLink>>,
}

pub struct Channel {
    /// Comes before the memory, so that the rings go first.
    pub peers: Vec<Peer>,
    pub tag: Tag,
    memory: Option<Mapping>,
}

/// It is 0 if none was left.
pub struct Tag(pub c_int);

impl Tag {
    fn take() -> Self {
        let take = |(used, free): &mut (c_int, Vec<c_int>)| {
            free.pop()
                .or_else(|| (*used < MOST_TAGS).then(|| core::mem::replace(used, *used + 1) + 1))
        };
        Self(TAGS.with(take).flatten().unwrap_or(0))
    }
}

/// Every message under the tag has been received, since each call waits for its own.
impl Drop for Tag {
    fn drop(&mut self) {
        TAGS.with(|(_, free)| free.extend((self.0 > 0).then_some(self.0)));
    }
}

impl Channel {
    /// All ranks of `comm` call it together, and all or none get a channel.
    #[cold]
    pub(super) fn open(library: &Library, comm: Handle, members: &Members) -> Option<Self> {
        let (placement, tag) = (&members.placement, Tag::take());
        let node = &placement.nodes()[placement.node_of(members.rank) as usize];
        let bulk = (1 << (INBOX / node.len()).max(1).ilog2()).clamp(SMALLEST_BULK, LARGEST_BULK);
        let len = node.len() * node.len() * Rings::<u32>::size(bulk);
        let wants_rings = node.len() > 1 && WITH_RINGS.load(Relaxed) < MOST_WITH_RINGS;
        let file = (wants_rings && node[0] == members.rank)
            .then(|| memory::create(len))
            .flatten();
        let [process, fd, number] = file.as_ref().map_or([0; 3], |(_, address)| *address);
        let all = library.allgather(comm, [tag.0 as u64, process, fd, number])?;

        let [_, address @ ..] = all[node[0].0 as usize];
        let mut memory = (wants_rings && address != [0; 3])
            .then(|| Mapping::open(address, len))
            .flatten();
        if all.iter().any(|[_, address @ ..]| *address != [0; 3]) {
            let mapped = library.allgather(comm, [memory.is_some().into()])?;
            memory.take_if(|_| node.iter().any(|rank| mapped[rank.0 as usize] == [0]));
        }
        all.iter().all(|&[tag, ..]| tag > 0).then_some(())?;
        WITH_RINGS.fetch_add(memory.is_some().into(), Relaxed);

        let link = |peer: Rank| {
            let (start, me, other) = (
                memory.as_ref()?.start,
                node.binary_search(&members.rank).ok()?,
                node.binary_search(&peer).ok()?,
            );
            let ring =
                |from, to| start.wrapping_add((to * node.len() + from) * Rings::<u32>::size(bulk));
            (me != other).then(|| {
                // SAFETY: the memory is new, and each ordered pair of the node's ranks has one ring
                // of it, at a page's start. The channel keeps it mapped for longer than the rings.
                let rings = unsafe { Rings::new([ring(me, other), ring(other, me)], bulk, ()) };
                Box::new(RingLink {
                    rings,
                    is_touched: false,
                    started: [0; 2],
                    done: [0; 2],
                })
            })
        };
        let peer = |((rank, &world_rank), [tag, ..]): ((u32, &c_int), [u64; 4])| Peer {
            world_rank,
            tag: tag as c_int,
            link: link(Rank(rank)),
        };
        let peers = (0..).zip(&members.world_ranks).zip(all).map(peer).collect();
        Some(Self { peers, tag, memory })
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        WITH_RINGS.fetch_sub(self.memory.is_some().into(), Relaxed);
    }
}
