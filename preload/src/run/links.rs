//! One call's messages: through rings within a node, and through the library between nodes.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ffi::c_int;

use colltune_algorithms::executor::{CallBuffers, PointToPoint};
use colltune_algorithms::ring::Content;
use colltune_algorithms::steps::{Buffer, Order, PostedReceive, Rank, Span, StepError};
use colltune_mpi::abi::{Abi, Handle};

use super::channel::{Channel, RingLink};
use super::request::at_least;
use crate::library::call;
use crate::system;

/// While it waits on rings, a rank lets the library progress once in so many polls. A peer may be
/// in a send of the program's own, which needs this rank to go on.
const POLLS_A_PROBE: u32 = 256;
/// After this many polls in vain, a rank offers its core to others.
const SPINS: u32 = 1024;

#[derive(Clone, Copy)]
enum Direction {
    Send(Span),
    Receive(PostedReceive),
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Request(Handle),
    /// With its number among the ring's messages, and the bytes that have moved.
    Ring(u32, usize),
    Done,
}

pub struct Message {
    peer: Rank,
    direction: Direction,
    progress: Progress,
}

pub struct Links<'a> {
    pub abi: &'a Abi,
    pub world: Handle,
    pub channel: &'a mut Channel,
    /// In the order started.
    pub flight: &'a mut VecDeque<Message>,
    /// Operands that the library has received, and that are yet to be reduced. Each lies where it
    /// would if the scratch followed the output.
    pub operands: &'a mut Vec<u8>,
    /// The messages in flight that have yet to pass their rings.
    pub in_rings: usize,
    /// Why a step failed.
    pub code: c_int,
}

impl RingLink {
    /// Moves one fragment, if the message is the ring's next, and says whether it did.
    #[inline(always)]
    fn advance(&mut self, message: &mut Message, buffers: &mut CallBuffers) -> Result<bool, ()> {
        let (way, len) = match message.direction {
            Direction::Send(data) => (0, data.len),
            Direction::Receive(receive) => (1, receive.into.len),
        };
        let Progress::Ring(number, offset) = message.progress else {
            return Ok(false);
        };
        if number != self.done[way] {
            return Ok(false);
        }
        let fragment = self.rings.fragment(len, offset);
        match &message.direction {
            Direction::Send(data) => {
                if !self.rings.push(
                    len as u32,
                    Content::Data,
                    &buffers.read(*data)[offset..][..fragment],
                ) {
                    return Ok(false);
                }
            }
            Direction::Receive(receive) => match self.rings.peek() {
                None => return Ok(false),
                Some((sent, _)) if sent as usize != len => return Err(()),
                Some(_) => self.rings.pop(fragment, |_, data| {
                    buffers.destination(receive).put(offset, data)
                }),
            },
        }
        message.progress = Progress::Ring(number, offset + fragment);
        if offset + fragment == len {
            (self.done[way], message.progress) = (number.wrapping_add(1), Progress::Done);
        }
        Ok(true)
    }

    #[inline(always)]
    fn number(&mut self, way: usize, len: usize) -> u32 {
        if len > 64 && !core::mem::replace(&mut self.is_touched, true) {
            self.rings.touch();
        }
        let number = self.started[way];
        self.started[way] = number.wrapping_add(1);
        number
    }
}

impl Links<'_> {
    fn check(&mut self, result: Result<(), c_int>) -> Result<(), StepError> {
        result.map_err(|code| self.code = code).or(Err(StepError))
    }

    /// Where the library puts an operand that is to be reduced into `into`, unless that is `into` itself.
    fn operand(&mut self, receive: &PostedReceive, buffers: &CallBuffers) -> Option<&mut [u8]> {
        let into = receive.into;
        receive.operand.filter(|&(own, _)| own == into)?;
        let start = into.start + usize::from(into.buffer == Buffer::Scratch) * buffers.output.len();
        Some(
            &mut at_least(self.operands, buffers.output.len() + buffers.scratch.len())[start..]
                [..into.len],
        )
    }

    /// Gives each ring's next messages one turn, and says whether anything moved.
    #[inline(always)]
    fn advance_rings(&mut self, buffers: &mut CallBuffers) -> Result<bool, StepError> {
        let mut moved = false;
        for message in self.flight.iter_mut() {
            let Some(link) = &mut self.channel.peers[message.peer.0 as usize].link else {
                continue;
            };
            match link.advance(message, buffers) {
                Ok(false) => continue,
                Ok(true) => moved = true,
                Err(()) => {
                    self.code = self.abi.truncated;
                    return Err(StepError);
                }
            }
            self.in_rings -= usize::from(message.progress == Progress::Done);
        }
        Ok(moved)
    }

    /// Waits for the oldest message. It has no deadline, since a peer may compute for hours.
    #[inline(always)]
    fn complete_oldest(&mut self, buffers: &mut CallBuffers) -> Result<(), StepError> {
        let (abi, mut idle) = (self.abi, 0u32);
        loop {
            let (progress, mut done) = (&mut self.flight[0].progress, 0);
            // SAFETY: the request is live, and so are the outputs. Nothing is sent under tag 0.
            let result = unsafe {
                match progress {
                    Progress::Done => return Ok(()),
                    Progress::Request(request) if self.in_rings == 0 => {
                        done = 1;
                        call!(abi, MPI_Wait(request, abi.status_ignore))
                    }
                    Progress::Request(request) => {
                        call!(abi, MPI_Test(request, &mut done, abi.status_ignore))
                    }
                    Progress::Ring(..)
                        if idle % POLLS_A_PROBE == POLLS_A_PROBE - 1 || idle > SPINS =>
                    {
                        call!(abi, MPI_Iprobe(0, 0, self.world, &mut 0, abi.status_ignore))
                    }
                    Progress::Ring(..) => Ok(()),
                }
            };
            self.check(result)?;
            if done != 0 {
                return Ok(());
            }
            idle = if self.advance_rings(buffers)? {
                0
            } else {
                idle.saturating_add(1)
            };
            match idle {
                0 => {}
                1..=SPINS => core::hint::spin_loop(),
                _ => system::yield_core(),
            }
        }
    }

    /// Reduces an operand that has come through the library.
    fn reduce(&mut self, receive: &PostedReceive, buffers: &mut CallBuffers) {
        if let Some(operand) = self.operand(receive, buffers) {
            return buffers.destination(receive).put(0, operand);
        }
        let destination = buffers.destination(receive);
        if let Some(((kernel, order), own)) = destination.reduction.zip(destination.own) {
            // The message lies where the result goes, so the operands have changed roles.
            let order = if order == Order::OwnFirst {
                Order::MessageFirst
            } else {
                Order::OwnFirst
            };
            kernel.combine(None, own, destination.into, order);
        }
    }
}

impl PointToPoint for Links<'_> {
    #[inline(always)]
    fn send(&mut self, to: Rank, data: Span, buffers: &CallBuffers) -> Result<(), StepError> {
        let (peer, bytes) = (&mut self.channel.peers[to.0 as usize], buffers.read(data));
        let progress = match &mut peer.link {
            Some(link) => {
                let (number, fragment) =
                    (link.number(0, data.len), link.rings.fragment(data.len, 0));
                let is_sent = number == link.done[0]
                    && link
                        .rings
                        .push(data.len as u32, Content::Data, &bytes[..fragment]);
                if is_sent && fragment == data.len {
                    link.done[0] = number.wrapping_add(1);
                    Progress::Done
                } else {
                    self.in_rings += 1;
                    Progress::Ring(number, if is_sent { fragment } else { 0 })
                }
            }
            None => {
                let (abi, count, mut request) = (self.abi, data.len as c_int, Handle::default());
                // SAFETY: the checker proves that the bytes stay unchanged until a wait completes
                // the request, and that the call ends with one. No call is longer than an `int`.
                let result = unsafe {
                    call!(
                        abi,
                        MPI_Isend(
                            bytes.as_ptr().cast(),
                            count,
                            abi.byte,
                            peer.world_rank,
                            peer.tag,
                            self.world,
                            &mut request
                        )
                    )
                };
                self.check(result)?;
                Progress::Request(request)
            }
        };
        self.flight.push_back(Message {
            peer: to,
            direction: Direction::Send(data),
            progress,
        });
        Ok(())
    }

    #[inline(always)]
    fn recv(
        &mut self,
        from: Rank,
        receive: PostedReceive,
        buffers: &mut CallBuffers,
    ) -> Result<(), StepError> {
        let (peer, len) = (&mut self.channel.peers[from.0 as usize], receive.into.len);
        let progress = if let Some(link) = &mut peer.link {
            self.in_rings += 1;
            Progress::Ring(link.number(1, len), 0)
        } else {
            let (abi, source, mut request) = (self.abi, peer.world_rank, Handle::default());
            let into = match self.operand(&receive, buffers) {
                Some(operand) => operand.as_mut_ptr(),
                None => buffers.destination(&receive).into.as_mut_ptr(),
            };
            // SAFETY: the checker proves that nothing touches the bytes until a wait completes the
            // request. The operands' buffer gets its full length at its first use in a call.
            let result = unsafe {
                call!(
                    abi,
                    MPI_Irecv(
                        into.cast(),
                        len as c_int,
                        abi.byte,
                        source,
                        self.channel.tag.0,
                        self.world,
                        &mut request
                    )
                )
            };
            self.check(result)?;
            Progress::Request(request)
        };
        self.flight.push_back(Message {
            peer: from,
            direction: Direction::Receive(receive),
            progress,
        });
        Ok(())
    }

    #[inline(always)]
    fn wait(&mut self, latest: usize, buffers: &mut CallBuffers) -> Result<(), StepError> {
        while self.flight.len() > latest {
            self.complete_oldest(buffers)?;
            if let Some(Message {
                direction: Direction::Receive(receive),
                progress: Progress::Request(_),
                ..
            }) = self.flight.pop_front()
            {
                self.reduce(&receive, buffers);
            }
        }
        Ok(())
    }
}
