//! One rank's messages in flight, and the loop that completes them.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::backoff::Backoff;
use super::error::{Cause, Error, LossReason, RankLoss};
use super::link::{LinkError, LinkProgress, PeerLink};
use super::mesh::{GRACE, Mesh};
use super::message::{Envelope, InMessage, OutMessage, SingleCopy};
use super::options::LONGEST_DEADLINE;
use crate::executor::{CallBuffers, PointToPoint};
use crate::steps::{PostedReceive, Rank, Span, StepError};

/// Short, because a link may miss a rank that is just falling asleep.
const FIRST_SLEEP: Duration = Duration::from_millis(1);

/// From this many peers at once, a sender's copies take longer than the receivers' own would.
const WIDE: usize = 3;

/// No algorithm has more messages in flight to or from one peer, so a warm call finds room for all.
const QUEUED: usize = 32;

/// A link with its queues. Only the first message each way moves.
struct PeerQueues {
    peer: u32,
    link: Box<dyn PeerLink>,
    /// Each with its number among all messages that the rank has started.
    sends: VecDeque<(Envelope, Span, u64)>,
    receives: VecDeque<(Envelope, PostedReceive, u64)>,
    partial: Vec<u8>,
}

impl PeerQueues {
    fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
    }

    /// Whether a message up to this number is in flight.
    fn holds(&self, last: u64) -> bool {
        self.sends.front().is_some_and(|it| it.2 <= last)
            || self.receives.front().is_some_and(|it| it.2 <= last)
    }

    #[inline]
    fn push(
        &mut self,
        buffers: &CallBuffers,
        single_copy: SingleCopy,
    ) -> Result<LinkProgress, LinkError> {
        let Some(&(envelope, span, _)) = self.sends.front() else {
            return Ok(LinkProgress::Blocked);
        };
        let data = buffers.read(span);
        let progress = self.link.send(&OutMessage {
            envelope,
            data,
            single_copy,
        })?;
        if progress == LinkProgress::Done {
            self.sends.pop_front();
        }
        Ok(progress)
    }

    #[inline]
    fn pull(&mut self, buffers: &mut CallBuffers) -> Result<LinkProgress, LinkError> {
        let Some((envelope, receive, _)) = self.receives.front() else {
            return Ok(LinkProgress::Blocked);
        };
        let progress = self.link.recv(&mut InMessage {
            envelope: *envelope,
            allows_single_copy: buffers.kernel.is_none(),
            buffer: buffers.destination(receive),
            partial: &mut self.partial,
        })?;
        if progress == LinkProgress::Done {
            self.receives.pop_front();
        }
        Ok(progress)
    }
}

pub(super) struct ProgressEngine {
    /// Comes before the mesh, so that links close first.
    channels: Vec<PeerQueues>,
    /// For each rank, its place among the channels.
    channel_of: Vec<Option<u32>>,
    /// The channels that have messages in flight.
    busy: Vec<usize>,
    /// The number of messages so far.
    started: u64,
    pub mesh: Mesh,
    pub deadline: Duration,
    /// Whether the ranks at work on this node have a core each.
    pub may_spin: bool,
    /// Once set, the rank has left the job.
    failure: Option<Error>,
}

impl ProgressEngine {
    pub fn new(mesh: Mesh, deadline: Duration) -> Self {
        Self {
            channels: Vec::new(),
            channel_of: vec![None; mesh.peers.len()],
            busy: Vec::new(),
            started: 0,
            mesh,
            deadline,
            may_spin: false,
            failure: None,
        }
    }

    /// Makes one call's steps, which must end with a wait.
    #[inline]
    pub fn run(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<(), StepError>,
    ) -> Result<(), Error> {
        if !self.busy.is_empty() {
            self.fail(Cause::Poisoned.into());
        }
        if self.failure.is_none() && steps(self).is_ok() {
            return Ok(());
        }
        Err(self.failure.clone().expect("only `fail` makes a StepError"))
    }

    /// The channel to `peer`, listed as busy with a new message.
    #[inline]
    fn activate(&mut self, peer: u32) -> Result<usize, StepError> {
        let index = match self.channel_of[peer as usize] {
            Some(index) => index as usize,
            None => self.open(peer)?,
        };
        self.started += 1;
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
        self.channels.push(PeerQueues {
            peer,
            link,
            sends: VecDeque::with_capacity(QUEUED),
            receives: VecDeque::with_capacity(QUEUED),
            partial: Vec::new(),
        });
        Ok(index)
    }

    #[inline]
    fn single_copy(&self, buffers: &CallBuffers) -> SingleCopy {
        // An operand is better reduced straight from the ring, and a panic in the operation
        // could free a buffer that a peer is still reading.
        if buffers.kernel.is_some() {
            SingleCopy::Never
        } else if self.busy.len() >= WIDE || !self.may_spin {
            SingleCopy::Always
        } else {
            SingleCopy::IfFaster
        }
    }

    /// Starts a send. A short one leaves at once.
    #[inline]
    fn send(
        &mut self,
        to: u32,
        mut envelope: Envelope,
        data: Span,
        buffers: &CallBuffers,
    ) -> Result<(), StepError> {
        let index = self.activate(to)?;
        let single_copy = self.single_copy(buffers);
        let channel = &mut self.channels[index];
        let was_idle = channel.is_idle();
        envelope.len = data.len as u64;
        channel.sends.push_back((envelope, data, self.started));
        if channel.sends.len() == 1
            && let Err(fault) = channel.push(buffers, single_copy)
        {
            return Err(self.fail_on(index, fault));
        }
        if was_idle && channel.is_idle() {
            self.busy.pop();
        }
        Ok(())
    }

    /// Completes all that was started, or fails when nothing has moved for the deadline.
    #[inline]
    pub fn wait(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        self.complete(0, buffers, self.may_spin, self.deadline)
    }

    /// The same, but asleep, and for as long as the peers live.
    pub fn wait_idle(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        self.complete(0, buffers, false, LONGEST_DEADLINE)
    }

    fn complete(
        &mut self,
        latest: usize,
        buffers: &mut CallBuffers,
        may_spin: bool,
        deadline: Duration,
    ) -> Result<(), StepError> {
        let last = self.started.saturating_sub(latest as u64);
        let mut backoff = Backoff::new(may_spin);
        while let Some(&index) = self
            .busy
            .iter()
            .find(|&&index| self.channels[index].holds(last))
        {
            let awaited = self.channels[index].peer;
            if self.advance(buffers)? {
                backoff = Backoff::new(may_spin);
            } else if !backoff.spin() {
                self.sleep_until_progress(buffers, awaited, backoff.since(), deadline)?;
                backoff = Backoff::new(may_spin);
            }
        }
        Ok(())
    }

    /// Gives each busy link one turn each way, and says whether anything moved.
    #[inline]
    fn advance(&mut self, buffers: &mut CallBuffers) -> Result<bool, StepError> {
        let (mut moved, mut place) = (false, 0);
        let single_copy = self.single_copy(buffers);
        while let Some(&index) = self.busy.get(place) {
            let channel = &mut self.channels[index];
            match channel
                .push(buffers, single_copy)
                .and_then(|out| Ok([out, channel.pull(buffers)?]))
            {
                Ok(progress) => moved |= progress != [LinkProgress::Blocked; 2],
                Err(fault) => return Err(self.fail_on(index, fault)),
            }
            if channel.is_idle() {
                channel.link.cancel_wakeup();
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
        awaited: u32,
        since: Instant,
        deadline: Duration,
    ) -> Result<(), StepError> {
        self.mesh.set_waiting_for(Some(awaited));
        // The search for the lost rank starts early, so as to end by the deadline.
        let until = since + deadline;
        let mut alarm = until - GRACE.min(deadline / 4);
        let mut lost: Option<RankLoss> = None;
        let mut sleep = FIRST_SLEEP;
        self.request_wakeup();
        while !self.advance(buffers)? {
            match (alarm.checked_duration_since(Instant::now()), lost) {
                (Some(left), _) if self.sleep(sleep.min(left)) => {
                    self.request_wakeup();
                    sleep = FIRST_SLEEP;
                }
                (Some(_), _) => sleep = LONGEST_DEADLINE,
                (None, None) => {
                    lost = Some(self.mesh.diagnose_delay(awaited, until));
                    alarm = until;
                }
                (None, Some(loss)) => return Err(self.fail(loss.into())),
            }
        }
        for &index in &self.busy {
            self.channels[index].link.cancel_wakeup();
        }
        self.mesh.set_waiting_for(None);
        Ok(())
    }

    fn request_wakeup(&mut self) {
        for &index in &self.busy {
            self.channels[index].link.request_wakeup();
        }
    }

    /// Sleeps until a busy link's socket is ready, and says whether one was.
    fn sleep(&mut self, longest: Duration) -> bool {
        /// Bounds an array on the stack. Any further links are polled.
        const MOST: usize = 64;
        let busy = || self.busy.iter().map(|&index| &self.channels[index]);
        let limits = busy().map(|channel| channel.link.longest_sleep());
        let mut longest = limits.fold(longest, Duration::min);
        let watched = self.busy.len().min(MOST);
        if watched < self.busy.len() {
            longest = longest.min(FIRST_SLEEP);
        }
        let mut sockets: [PollFd; MOST] = std::array::from_fn(|place| {
            let channel = &self.channels[self.busy[place.min(watched - 1)]];
            let (sending, receiving) = (!channel.sends.is_empty(), !channel.receives.is_empty());
            let events: PollFlags = channel.link.events(sending, receiving);
            PollFd::new(channel.link.socket().as_fd(), events)
        });
        // An interrupted sleep is just a short one.
        let woken = ppoll(&mut sockets[..watched], Some(longest.into()), None) != Ok(0);
        let ready = sockets.map(|socket| socket.any() != Some(false));
        for (&index, _) in self.busy.iter().zip(ready).filter(|(_, ready)| *ready) {
            self.channels[index].link.socket_ready();
        }
        woken
    }

    #[cold]
    fn fail_on(&mut self, index: usize, fault: LinkError) -> StepError {
        let channel = &self.channels[index];
        let error = match fault {
            LinkError::Closed => self.mesh.diagnose_close(channel.peer).into(),
            #[cfg(feature = "verbs")]
            LinkError::Local(error) => error,
            LinkError::Mismatch(sent) => Error::from(Cause::Mismatch {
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
        let loss = error
            .loss()
            .unwrap_or(LossReason::Failed.of(self.mesh.rank));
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

/// The runtime's links, as one call sees them.
pub(super) struct CallLinks<'a> {
    engine: &'a mut ProgressEngine,
    /// The job's rank for each of the call's.
    members: &'a [u32],
    envelope: Envelope,
}

impl<'a> CallLinks<'a> {
    pub fn new(engine: &'a mut ProgressEngine, members: &'a [u32], envelope: Envelope) -> Self {
        Self {
            engine,
            members,
            envelope,
        }
    }
}

impl PointToPoint for CallLinks<'_> {
    #[inline]
    fn send(&mut self, to: Rank, data: Span, buffers: &CallBuffers) -> Result<(), StepError> {
        let to = self.members[to.0 as usize];
        self.engine.send(to, self.envelope, data, buffers)
    }

    #[inline]
    fn recv(
        &mut self,
        from: Rank,
        receive: PostedReceive,
        _: &mut CallBuffers,
    ) -> Result<(), StepError> {
        let index = self.engine.activate(self.members[from.0 as usize])?;
        let (mut envelope, channel) = (self.envelope, &mut self.engine.channels[index]);
        envelope.len = receive.into.len as u64;
        channel
            .receives
            .push_back((envelope, receive, self.engine.started));
        Ok(())
    }

    #[inline]
    fn wait(&mut self, latest: usize, buffers: &mut CallBuffers) -> Result<(), StepError> {
        let engine = &mut *self.engine;
        engine.complete(latest, buffers, engine.may_spin, engine.deadline)
    }
}
