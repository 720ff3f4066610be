//! What a rank needs from the runtime under test.

use anyhow::Result;
use colltune_decision_tables::{Bytes, Collective};

use super::clock::{self, Nanos};
use crate::protocol::{Element, Switch};

/// The arguments of one collective call, apart from its buffers.
#[derive(Clone, Debug)]
pub struct CollectiveCall {
    pub collective: Collective,
    pub element: Element,
    /// The cell's bytes over the element's size: the whole vector for bcast and the reductions,
    /// one rank's block otherwise. With P members, reduce_scatter_block gives each `count / P`
    /// elements, and reduce_scatter one more to the first `count % P`.
    pub count: usize,
    /// Counted among the members.
    pub root: u32,
}

impl CollectiveCall {
    /// The call of a cell, with rank 0 as its root.
    pub fn new(collective: &Collective, bytes: Bytes) -> Self {
        let element = Element::of(collective, bytes);
        Self {
            collective: collective.clone(),
            element,
            count: bytes.0 as usize / element.size(),
            root: 0,
        }
    }
}

/// Names a candidate that [`Backend::prepare`] has set up.
#[derive(Clone, Copy, Debug)]
pub struct Prepared(pub usize);

/// One rank of a runtime. Point-to-point calls number ranks as the launch does.
pub trait Backend {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;

    fn now(&self) -> Nanos {
        clock::monotonic()
    }

    /// Equal, and not 0, on ranks whose [`Self::now`] reads the same clock.
    fn clock_id(&self) -> i64 {
        clock::monotonic_id()
    }

    fn yield_core(&self) {
        std::thread::yield_now();
    }

    /// Called once on every rank if ranks outnumber cores: waiting must then yield.
    fn share_cores(&mut self);

    fn send(&mut self, to: u32, data: &[u8]) -> Result<()>;
    fn recv(&mut self, from: u32, data: &mut [u8]) -> Result<()>;
    /// Like `recv`, but asleep, and for as long as the sender lives.
    fn recv_idle(&mut self, from: u32, data: &mut [u8]) -> Result<()>;
    /// Sends and receives at once.
    fn exchange(&mut self, to: u32, out: &[u8], from: u32, into: &mut [u8]) -> Result<()>;

    /// Sets up what a candidate needs of the whole launch. Every rank calls it.
    fn provide_for(&mut self, _switch: &Switch) -> Result<()> {
        Ok(())
    }

    /// Makes collectives run on `members`, in their order, of which rank 0 is first, and forgets what was
    /// prepared. Every rank of the launch calls it. Only members call the methods below.
    fn select(&mut self, members: &[u32]) -> Result<()>;
    fn prepare(&mut self, switch: &Switch, collective: &Collective) -> Result<Prepared>;
    /// Makes the following calls use `candidate`. It is not timed.
    fn activate(&mut self, candidate: Prepared) -> Result<()>;
    /// Runs the active candidate, and is timed. A broadcast uses `output` alone. The buffers
    /// are aligned for any element, and empty where the call does not use them on this rank.
    /// An error is the library's refusal; the launch may go on.
    fn call(&mut self, call: &CollectiveCall, input: &[u8], output: &mut [u8]) -> Result<()>;
}
