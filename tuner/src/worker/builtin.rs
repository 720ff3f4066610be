//! The built-in runtime as a [`Backend`].

use std::time::Duration;

use anyhow::{Result, bail};
use bytemuck::{cast_slice, cast_slice_mut};
use colltune_algorithms::{Communicator, Forced, Options, Sum, Transport};
use colltune_decision_tables::Collective;

use super::{Backend, CollectiveCall, Prepared};
use crate::protocol::{Element, Switch};

/// The command watches for silence itself, with an allowance for large messages.
const DEADLINE: Duration = Duration::from_secs(3600);

pub struct BuiltinBackend {
    pub communicator: Communicator,
    /// `None` stands for the table that the launch loaded.
    prepared: Vec<Option<Forced>>,
}

impl BuiltinBackend {
    pub fn start(transport: Option<Transport>) -> Result<Self> {
        let mut communicator = transport
            .into_iter()
            .fold(Options::new(), Options::transport)
            .join()?;
        communicator.set_deadline(DEADLINE);
        Ok(Self {
            communicator,
            prepared: Vec::new(),
        })
    }
}

impl Backend for BuiltinBackend {
    fn rank(&self) -> u32 {
        self.communicator.rank()
    }

    fn size(&self) -> u32 {
        self.communicator.size()
    }

    /// The runtime counts cores itself.
    fn share_cores(&mut self) {}

    fn send(&mut self, to: u32, data: &[u8]) -> Result<()> {
        Ok(self.communicator.send(to, data)?)
    }

    fn recv(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        Ok(self.communicator.recv(from, data)?)
    }

    fn recv_idle(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        Ok(self.communicator.recv_idle(from, data)?)
    }

    fn exchange(&mut self, to: u32, out: &[u8], from: u32, into: &mut [u8]) -> Result<()> {
        Ok(self.communicator.send_recv(to, out, from, into)?)
    }

    fn select(&mut self, members: &[u32]) -> Result<()> {
        self.prepared.clear();
        self.communicator.force(None);
        if members.contains(&self.rank()) {
            self.communicator.set_group(members)?;
        }
        Ok(())
    }

    fn prepare(&mut self, switch: &Switch, collective: &Collective) -> Result<Prepared> {
        self.prepared.push(match switch {
            Switch::Builtin(choice) => Some(self.communicator.resolve(collective, choice)?),
            Switch::Untouched => None,
            Switch::Variables(_) => bail!("the built-in runtime has no control variables"),
        });
        Ok(Prepared(self.prepared.len() - 1))
    }

    fn activate(&mut self, candidate: Prepared) -> Result<()> {
        self.communicator.force(self.prepared[candidate.0]);
        Ok(())
    }

    fn call(&mut self, call: &CollectiveCall, input: &[u8], output: &mut [u8]) -> Result<()> {
        let ranks = &mut self.communicator;
        match (&call.collective, call.element) {
            (Collective::Bcast, _) => ranks.broadcast(output, call.root)?,
            (Collective::Reduce, Element::Byte) => ranks.reduce(input, output, Sum, call.root)?,
            (Collective::Reduce, Element::Float) => {
                ranks.reduce::<f32, _>(cast_slice(input), cast_slice_mut(output), Sum, call.root)?
            }
            (Collective::Allreduce, Element::Byte) => ranks.allreduce(input, output, Sum)?,
            (Collective::Allreduce, Element::Float) => {
                ranks.allreduce::<f32, _>(cast_slice(input), cast_slice_mut(output), Sum)?
            }
            (other, _) => bail!("the built-in runtime has no {other}"),
        }
        Ok(())
    }
}
