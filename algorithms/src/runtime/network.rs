//! One rank's messages in flight, and the loop that completes them.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::error::{Cause, Error, Fate, Loss};
use super::link::{Fault, Link, Progress};
use super::mesh::{GRACE, Mesh};
use super::message::{Envelope, Incoming, Lending, Outgoing};
use super::options::LONGEST_DEADLINE;
use super::patience::Patience;
use crate::executor::{CallBuffers, PointToPoint};
use crate::steps::{PostedReceive, Rank, Span, StepError};

/// Short, because a link may miss a rank that is just falling asleep.
const FIRST_NAP: Duration = Duration::from_millis(1);

/// From this many peers at once, a sender's copies take longer than the receivers' own would.
const WIDE: usize = 3;

/// A link with its queues. Only the first message each way moves.
struct Channel {
    peer: u32,
    link: Box<dyn Link>,
    sends: VecDeque<(Envelope, Span)>,
    /// The wait that the latest send followed, and the number of sends since.
    burst: (u64, usize),
    receives: VecDeque<(Envelope, PostedReceive)>,
    partial: Vec<u8>,
}

impl Channel {
    fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
    }

    #[inline]
    fn push(&mut self, buffers: &CallBuffers, lending: Lending) -> Result<Progress, Fault> {
        let Some(&(envelope, span)) = self.sends.front() else {
            return Ok(Progress::Blocked);
        };
        let data = buffers.read(span);
        let progress = self.link.send(&Outgoing {
            envelope,
            data,
            lending,
        })?;
        if progress == Progress::Done {
            self.sends.pop_front();
        }
        Ok(progress)
    }

    #[inline]
    fn pull(&mut self, buffers: &mut CallBuffers) -> Result<Progress, Fault> {
        let Some((envelope, receive)) = self.receives.front() else {
            return Ok(Progress::Blocked);
        };
        let progress = self.link.recv(&mut Incoming {
            envelope: *envelope,
            lendable: buffers.kernel.is_none(),
            buffer: buffers.destination(receive),
            partial: &mut self.partial,
        })?;
        if progress == Progress::Done {
            self.receives.pop_front();
        }
        Ok(progress)
    }
}

pub(super) struct Network {
    /// Comes before the mesh, so that links close first.
    channels: Vec<Channel>,
    /// For each rank, its place among the channels.
    channel_of: Vec<Option<u32>>,
    /// The channels that have messages in flight.
    busy: Vec<usize>,
    /// The number of waits so far.
    waits: u64,
    pub mesh: Mesh,
    pub deadline: Duration,
    /// Whether the ranks at work on this node have a core each.
    pub may_spin: bool,
    /// Once set, the rank has left the job.
    failure: Option<Error>,
}

impl Network {
    pub fn new(mesh: Mesh, deadline: Duration) -> Self {
        Self {
            channels: Vec::new(),
            channel_of: vec![None; mesh.cards.len()],
            busy: Vec::new(),
            waits: 0,
            mesh,
            deadline,
            may_spin: false,
            failure: None,
        }
    }

    /// Makes one call's moves, which must end with a wait.
    #[inline]
    pub fn run(
        &mut self,
        moves: impl FnOnce(&mut Self) -> Result<(), StepError>,
    ) -> Result<(), Error> {
        if !self.busy.is_empty() {
            self.fail(Cause::Poisoned.into());
        }
        if self.failure.is_none() && moves(self).is_ok() {
            return Ok(());
        }
        Err(self.failure.clone().expect("only `fail` makes a StepError"))
    }

    /// The channel to `peer`, listed as busy.
    #[inline]
    fn engage(&mut self, peer: u32) -> Result<usize, StepError> {
        let index = match self.channel_of[peer as usize] {
            Some(index) => index as usize,
            None => self.open(peer)?,
        };
        if self.channels[index].is_idle() {
            self.busy.push(index);
        }
        Ok(index)
    }

    #[cold]
    fn open(&mut self, peer: u32) -> Result<usize, StepError> {
        let link = self.mesh.link(peer, Instant::now() + self.deadline);
        let link = link.map_err(|error| self.fail(error))?;
        let index = self.channels.len();
        self.channel_of[peer as usize] = Some(index as u32);
        self.busy.reserve(index + 1 - self.busy.len());
        self.channels.push(Channel {
            peer,
            link,
            sends: VecDeque::new(),
            burst: (0, 0),
            receives: VecDeque::new(),
            partial: Vec::new(),
        });
        Ok(index)
    }

    #[inline]
    fn lending(&self, buffers: &CallBuffers) -> Lending {
        // An operand is better reduced straight from the ring, and a panic in the operation
        // could free a buffer that a peer is still reading.
        if buffers.kernel.is_some() {
            Lending::Never
        } else if self.busy.len() >= WIDE || !self.may_spin {
            Lending::Always
        } else {
            Lending::IfFaster
        }
    }

    /// Starts a send. A short one leaves at once.
    #[inline]
    pub fn send(
        &mut self,
        to: u32,
        mut envelope: Envelope,
        data: Span,
        buffers: &CallBuffers,
    ) -> Result<(), StepError> {
        let index = self.engage(to)?;
        let lending = self.lending(buffers);
        let channel = &mut self.channels[index];
        let was_idle = channel.is_idle();
        envelope.len = data.len as u64;
        // How many sends leave at once is chance, so a warm call finds room for them all.
        if channel.burst.0 != self.waits {
            channel.burst = (self.waits, 0);
        }
        channel.burst.1 += 1;
        channel.sends.reserve(channel.burst.1 - channel.sends.len());
        channel.sends.push_back((envelope, data));
        if channel.sends.len() == 1
            && let Err(fault) = channel.push(buffers, lending)
        {
            return Err(self.fail_on(index, fault));
        }
        if was_idle && channel.is_idle() {
            self.busy.pop();
        }
        Ok(())
    }

    #[inline]
    pub fn recv(
        &mut self,
        from: u32,
        mut envelope: Envelope,
        receive: PostedReceive,
    ) -> Result<(), StepError> {
        let index = self.engage(from)?;
        envelope.len = receive.into.len as u64;
        self.channels[index].receives.push_back((envelope, receive));
        Ok(())
    }

    /// Completes all that was started, or fails when nothing has moved for the deadline.
    #[inline]
    pub fn wait(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        self.complete(buffers, self.may_spin, self.deadline)
    }

    /// The same, but asleep, and for as long as the peers live.
    pub fn wait_idle(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        self.complete(buffers, false, LONGEST_DEADLINE)
    }

    fn complete(
        &mut self,
        buffers: &mut CallBuffers,
        may_spin: bool,
        deadline: Duration,
    ) -> Result<(), StepError> {
        self.waits += 1;
        let mut patience = Patience::new(may_spin);
        while !self.busy.is_empty() {
            if self.advance(buffers)? {
                patience = Patience::new(may_spin);
            } else if !patience.linger() {
                self.sleep_until_progress(buffers, patience.since(), deadline)?;
                patience = Patience::new(may_spin);
            }
        }
        Ok(())
    }

    /// Gives each busy link one turn each way, and says whether anything moved.
    #[inline]
    fn advance(&mut self, buffers: &mut CallBuffers) -> Result<bool, StepError> {
        let (mut moved, mut place) = (false, 0);
        let lending = self.lending(buffers);
        while let Some(&index) = self.busy.get(place) {
            let channel = &mut self.channels[index];
            match channel
                .push(buffers, lending)
                .and_then(|out| Ok([out, channel.pull(buffers)?]))
            {
                Ok(progress) => moved |= progress != [Progress::Blocked; 2],
                Err(fault) => return Err(self.fail_on(index, fault)),
            }
            if channel.is_idle() {
                channel.link.rest();
                self.busy.remove(place);
            } else {
                place += 1;
            }
        }
        Ok(moved)
    }

    #[cold]
    fn sleep_until_progress(
        &mut self,
        buffers: &mut CallBuffers,
        since: Instant,
        deadline: Duration,
    ) -> Result<(), StepError> {
        let awaited = self.channels[self.busy[0]].peer;
        self.mesh.set_waiting_for(Some(awaited));
        // The search for the culprit starts early, so as to end by the deadline.
        let until = since + deadline;
        let mut alarm = until - GRACE.min(deadline / 4);
        let mut culprit: Option<Loss> = None;
        let mut nap = FIRST_NAP;
        self.doze();
        while !self.advance(buffers)? {
            match (alarm.checked_duration_since(Instant::now()), culprit) {
                (Some(left), _) if self.nap(nap.min(left)) => {
                    self.doze();
                    nap = FIRST_NAP;
                }
                (Some(_), _) => nap = LONGEST_DEADLINE,
                (None, None) => {
                    culprit = Some(self.mesh.blame_for_delay(awaited, until));
                    alarm = until;
                }
                (None, Some(loss)) => return Err(self.fail(loss.into())),
            }
        }
        for &index in &self.busy {
            self.channels[index].link.rest();
        }
        self.mesh.set_waiting_for(None);
        Ok(())
    }

    fn doze(&mut self) {
        for &index in &self.busy {
            self.channels[index].link.doze();
        }
    }

    /// Sleeps until a busy link stirs, and says whether one did.
    fn nap(&mut self, longest: Duration) -> bool {
        /// Bounds an array on the stack. Any further links are polled.
        const MOST: usize = 64;
        let busy = || self.busy.iter().map(|&index| &self.channels[index]);
        let limits = busy().map(|channel| channel.link.longest_nap());
        let mut longest = limits.fold(longest, Duration::min);
        let watched = self.busy.len().min(MOST);
        if watched < self.busy.len() {
            longest = longest.min(FIRST_NAP);
        }
        let mut sockets: [PollFd; MOST] = std::array::from_fn(|place| {
            let channel = &self.channels[self.busy[place.min(watched - 1)]];
            let (sending, receiving) = (!channel.sends.is_empty(), !channel.receives.is_empty());
            let events: PollFlags = channel.link.events(sending, receiving);
            PollFd::new(channel.link.socket().as_fd(), events)
        });
        // An interrupted sleep is just a short one.
        let stirred = ppoll(&mut sockets[..watched], Some(longest.into()), None) != Ok(0);
        let ready = sockets.map(|socket| socket.any() != Some(false));
        for (&index, _) in self.busy.iter().zip(ready).filter(|(_, ready)| *ready) {
            self.channels[index].link.stirred();
        }
        stirred
    }

    #[cold]
    fn fail_on(&mut self, index: usize, fault: Fault) -> StepError {
        let channel = &self.channels[index];
        let error = match fault {
            Fault::Closed => self.mesh.blame_for_closing(channel.peer).into(),
            #[cfg(feature = "verbs")]
            Fault::Local(error) => error,
            Fault::Mismatch(sent) => Error::from(Cause::Mismatch {
                from: channel.peer,
                sent,
                expected: channel.receives[0].0,
            }),
        };
        self.fail(error)
    }

    /// Leaves the job. Closing the links fails, in turn, every rank that waits on this one.
    #[cold]
    fn fail(&mut self, error: Error) -> StepError {
        let loss = error.loss().unwrap_or(Fate::Failed.of(self.mesh.rank));
        self.mesh.leave(loss);
        for channel in self.channels.drain(..) {
            // Closing is not enough if the program has forked.
            let _ = channel.link.socket().shutdown(Shutdown::Both);
        }
        self.busy.clear();
        self.failure = Some(error);
        StepError
    }
}

/// The runtime's links, as one collective call sees them.
pub(super) struct CallLinks<'a> {
    pub network: &'a mut Network,
    /// The job's rank for each of the algorithm's.
    pub members: &'a [u32],
    pub envelope: Envelope,
}

impl PointToPoint for CallLinks<'_> {
    #[inline]
    fn send(&mut self, to: Rank, data: Span, buffers: &CallBuffers) -> Result<(), StepError> {
        let to = self.members[to.0 as usize];
        self.network.send(to, self.envelope, data, buffers)
    }

    #[inline]
    fn recv(
        &mut self,
        from: Rank,
        receive: PostedReceive,
        _: &mut CallBuffers,
    ) -> Result<(), StepError> {
        let from = self.members[from.0 as usize];
        self.network.recv(from, self.envelope, receive)
    }

    #[inline]
    fn wait(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        self.network.wait(buffers)
    }
}
