//! What the tuner needs of a communicator, beyond what an application does.
//!
//! Ranks here are the job's. Only collectives, their roots and `placement` count within a group.

use std::collections::BTreeSet;

use colltune_decision_tables::{Choice, Collective};

use super::communicator::{CommGroup, Communicator};
use super::error::{Cause, Error};
use super::link::Transport;
use super::message::Envelope;
use super::progress::{CallLinks, ProgressEngine};
use super::selection::Forced;
use crate::algo::Algorithm;
use crate::executor::{CallBuffers, PointToPoint};
use crate::steps::{Buffer, Placement, PostedReceive, Rank, Span, StepError};

#[doc(hidden)]
impl Communicator {
    pub fn placement(&self) -> &Placement {
        &self.group.placement
    }

    pub fn transport_to(&self, rank: u32) -> Transport {
        self.engine.mesh.transport_to(rank)
    }

    /// Has later collectives run among `members`, in that order. Each of them must call it.
    pub fn set_group(&mut self, members: &[u32]) -> Result<(), Error> {
        members.iter().try_for_each(|&rank| self.check(rank))?;
        let distinct = BTreeSet::from_iter(members).len() == members.len();
        let own = members.iter().position(|&rank| rank == self.rank());
        let own = Rank(own.filter(|_| distinct).ok_or(Cause::BadGroup)? as u32);
        self.group = CommGroup::new(members.to_vec(), own, &self.engine.mesh, &self.rules);
        self.engine.may_spin = self.group.has_cores;
        Ok(())
    }

    /// Prepares a choice for [`Self::force`]. `default` means the built-in rules.
    pub fn resolve(&self, collective: &Collective, choice: &Choice) -> Result<Forced, Error> {
        Ok(Forced::resolve(collective, choice).map_err(Cause::Choice)?)
    }

    /// Overrides the table for one collective, or stops doing so.
    pub fn force(&mut self, choice: Option<Forced>) {
        self.forced = choice;
    }

    /// The algorithm of the latest collective.
    pub fn last_ran(&self) -> Option<Choice> {
        self.last_ran.map(Algorithm::choice)
    }

    pub fn send(&mut self, to: u32, data: &[u8]) -> Result<(), Error> {
        self.transfer(Some((to, data)), None, ProgressEngine::wait)
    }

    /// Receives a message of exactly `data`'s length.
    pub fn recv(&mut self, from: u32, data: &mut [u8]) -> Result<(), Error> {
        self.transfer(None, Some((from, data)), ProgressEngine::wait)
    }

    /// Receives asleep, and with no deadline. It still fails if the sender dies.
    pub fn recv_idle(&mut self, from: u32, data: &mut [u8]) -> Result<(), Error> {
        self.transfer(None, Some((from, data)), ProgressEngine::wait_idle)
    }

    pub fn send_recv(
        &mut self,
        to: u32,
        out: &[u8],
        from: u32,
        into: &mut [u8],
    ) -> Result<(), Error> {
        self.transfer(Some((to, out)), Some((from, into)), ProgressEngine::wait)
    }

    fn check(&self, rank: u32) -> Result<(), Error> {
        match self.size() {
            size if rank >= size => Err(Cause::NoSuchRank { rank, size }.into()),
            _ => Ok(()),
        }
    }

    fn transfer(
        &mut self,
        send: Option<(u32, &[u8])>,
        receive: Option<(u32, &mut [u8])>,
        wait: impl FnOnce(&mut ProgressEngine, &mut CallBuffers) -> Result<(), StepError>,
    ) -> Result<(), Error> {
        let ((to, input), (from, output)) = (send.unzip(), receive.unzip());
        for peer in to.into_iter().chain(from) {
            self.check(peer)?;
            if peer == self.rank() {
                return Err(Cause::OwnRank(peer).into());
            }
        }
        let mut buffers = CallBuffers {
            input: input.unwrap_or_default(),
            output: output.unwrap_or_default(),
            ..CallBuffers::default()
        };
        let members = &[to, from].map(Option::unwrap_or_default);
        let (envelope, operand) = (Envelope::default(), None);
        self.engine.run(|engine| {
            let mut links = CallLinks::new(engine, members, envelope);
            if to.is_some() {
                let data = Span::whole(Buffer::Input, buffers.input.len());
                links.send(Rank(0), data, &buffers)?;
            }
            if from.is_some() {
                let into = Span::whole(Buffer::Output, buffers.output.len());
                links.recv(Rank(1), PostedReceive { into, operand }, &mut buffers)?;
            }
            wait(engine, &mut buffers)
        })
    }
}
