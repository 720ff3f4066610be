//! The executor runs every algorithm over a point-to-point layer that is only queues in memory.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use colltune_algorithms::Custom;
use colltune_algorithms::executor::operation::{Elementwise, Kernel};
use colltune_algorithms::executor::{CallBuffers, Executor, PointToPoint};
use colltune_algorithms::steps::{PostedReceive, Span, StepError};

use super::*;

/// One rank's queues to and from every rank.
#[derive(Default)]
struct Queues {
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    /// `None` for a send.
    posted: Vec<Option<(Rank, PostedReceive)>>,
}

impl PointToPoint for Queues {
    fn send(&mut self, to: Rank, data: Span, buffers: &CallBuffers) -> Result<(), StepError> {
        let sent = self.to[to.0 as usize].send(buffers.read(data).to_vec());
        self.posted.push(None);
        sent.or(Err(StepError))
    }

    fn recv(
        &mut self,
        from: Rank,
        receive: PostedReceive,
        _: &mut CallBuffers,
    ) -> Result<(), StepError> {
        self.posted.push(Some((from, receive)));
        Ok(())
    }

    fn wait(&mut self, latest: usize, buffers: &mut CallBuffers) -> Result<(), StepError> {
        for (from, receive) in self.posted.drain(..self.posted.len() - latest).flatten() {
            let message = self.from[from.0 as usize].recv_timeout(Duration::from_secs(120));
            let message = message.or(Err(StepError))?;
            assert_eq!(message.len(), receive.into.len);
            buffers.destination(&receive).put(0, &message);
        }
        Ok(())
    }
}

type Apply = fn(u64, u64) -> u64;

/// Each rank's output.
fn execute(
    algorithm: Algorithm,
    call: Call,
    inputs: &[Vec<u64>],
    operation: Custom<Apply>,
) -> Vec<Vec<u64>> {
    let mut layers: Vec<_> = inputs.iter().map(|_| Queues::default()).collect();
    for from in 0..inputs.len() {
        for to in 0..inputs.len() {
            let (sender, receiver) = channel();
            layers[from].to.push(sender);
            layers[to].from.push(receiver);
        }
    }
    let run_rank = |layer: Queues, rank: Rank| {
        let (call, input) = (Call { rank, ..call }, &inputs[rank.0 as usize]);
        let (is_bcast, kernel) = (
            algorithm.entry().kind == Kind::Bcast,
            Elementwise::new(operation),
        );
        let mut output = if is_bcast {
            input.clone()
        } else {
            vec![0; call.count]
        };
        let element = kernel.element();
        let buffers = CallBuffers {
            input: if is_bcast { &[] } else { cast_slice(input) },
            output: cast_slice_mut(&mut output),
            scratch: &mut vec![0; algorithm.scratch(&call) * element],
            kernel: (!is_bcast).then_some(&kernel),
        };
        algorithm
            .run(
                &mut Executor {
                    layer,
                    buffers,
                    element,
                },
                &call,
            )
            .unwrap();
        output
    };
    thread::scope(|scope| {
        let start = |(layer, rank)| scope.spawn(move || run_rank(layer, Rank(rank)));
        let ranks: Vec<_> = layers.into_iter().zip(0..).map(start).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// Composes the maps x ↦ ax + b, with a in the high half of a word and b in the low.
fn compose(left: u64, right: u64) -> u64 {
    let [(a, b), (c, d)] = [left, right].map(|map| ((map >> 32) as u32 | 1, map as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

#[test]
fn every_algorithm_is_right_over_queues_in_memory() {
    let mut rng = fastrand::Rng::with_seed(7);
    for algorithm in candidates() {
        for procs in [1, 2, 5, 8] {
            let (placement, count) = (strewn(procs, &mut rng), rng.usize(..60));
            let root = rng.u32(..roots(algorithm, procs)) as usize;
            // The algorithm is told of long elements, so that it cuts the vector into segments.
            let mut call = Call::at_rank_zero(&placement, count, ELEMENT);
            call.root = Rank(root as u32);
            let vector = |_| (0..count).map(|_| rng.u64(..)).collect();
            let inputs: Vec<Vec<u64>> = (0..procs).map(vector).collect();
            let (apply, operation): (Apply, fn(_) -> _) = match algorithm.entry().keeps_order {
                true => (compose, Custom::ordered),
                false => (u64::wrapping_add, Custom::commutative),
            };

            let outputs = execute(algorithm, call, &inputs, operation(apply));
            let reduced = |index| inputs.iter().map(|it| it[index]).reduce(apply).unwrap();
            let (expected, results) = match algorithm.entry().kind {
                Kind::Bcast => (inputs[root].clone(), &outputs[..]),
                Kind::Reduce => ((0..count).map(reduced).collect(), &outputs[root..=root]),
                Kind::Allreduce => ((0..count).map(reduced).collect(), &outputs[..]),
            };
            for result in results {
                assert_eq!(*result, expected, "{algorithm:?}: root {root} of {procs}");
            }
        }
    }
}
