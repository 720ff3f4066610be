//! Schedules, interpreted on real numbers, agree with a sequential loop. This shares no code
//! with the checker, and it buffers sends where the checker does not.

use std::collections::{HashMap, VecDeque};
use std::fmt::Debug;

use colltune_algorithms::steps::{Buffer, Order, Span, Step};

use super::*;

struct RankMemory<T>([Vec<T>; 3]);

impl<T: Copy> RankMemory<T> {
    fn get(&mut self, span: Span) -> &mut [T] {
        &mut self.0[span.buffer as usize][span.start..][..span.len]
    }
}

/// Each rank's output. Ranks take turns at random.
fn interpret<T: Copy + Default>(
    schedule: &Schedule,
    inputs: &[Vec<T>],
    op: fn(T, T) -> T,
    rng: &mut fastrand::Rng,
) -> Vec<Vec<T>> {
    let start = |(rank, input): (usize, &Vec<T>)| {
        let blank = |len| vec![T::default(); len];
        let scratch = blank(schedule.programs[rank].scratch);
        match schedule.kind {
            Kind::Bcast => RankMemory([Vec::new(), input.clone(), scratch]),
            _ => RankMemory([input.clone(), blank(input.len()), scratch]),
        }
    };
    let mut memories: Vec<_> = inputs.iter().enumerate().map(start).collect();
    let mut left: Vec<_> = schedule.programs.iter().map(|it| &it.steps[..]).collect();
    let mut mail: HashMap<(Rank, Rank), VecDeque<Vec<T>>> = HashMap::new();
    let zip = |a: &[T], b: &[T]| Vec::from_iter(a.iter().zip(b).map(|(&a, &b)| op(a, b)));

    let mut flights = vec![VecDeque::new(); inputs.len()];
    let mut turns: Vec<_> = (0..inputs.len()).collect();
    while left.iter().any(|steps| !steps.is_empty()) {
        rng.shuffle(&mut turns);
        let mut take_turn = |index: usize| {
            let (me, memory) = (Rank(index as u32), &mut memories[index]);
            let mut take = |from| mail.get_mut(&(from, me))?.pop_front();
            let (step, flight) = (*left[index].first()?, &mut flights[index]);
            let latest = match step {
                Step::Wait => 0,
                Step::WaitAllBut(latest) => latest,
                _ => usize::MAX,
            };
            let combine = |own: Vec<T>, other: Vec<T>, order| match order {
                Order::OwnFirst => zip(&own, &other),
                Order::MessageFirst => zip(&other, &own),
            };
            // A receive takes effect as late as it may.
            if flight.len() > latest {
                match flight[0] {
                    Step::Recv { from, data } => memory.get(data).copy_from_slice(&take(from)?),
                    Step::RecvReduce {
                        from,
                        own,
                        into,
                        order,
                    } => {
                        let values = combine(memory.get(own).to_vec(), take(from)?, order);
                        memory.get(into).copy_from_slice(&values);
                    }
                    _ => {}
                }
                return flight.pop_front();
            }
            flight.extend(step.message().map(|_| step));
            match step {
                Step::Send { to, data } => mail
                    .entry((me, to))
                    .or_default()
                    .push_back(memory.get(data).to_vec()),
                Step::Copy { from, into } => {
                    let values = memory.get(from).to_vec();
                    memory.get(into).copy_from_slice(&values);
                }
                Step::Reduce { from, into, order } => {
                    let values =
                        combine(memory.get(into).to_vec(), memory.get(from).to_vec(), order);
                    memory.get(into).copy_from_slice(&values);
                }
                _ => {}
            }
            left[index].split_off_first().copied()
        };
        let moved = turns.iter().filter_map(|&index| take_turn(index)).count();
        assert!(moved > 0, "deadlock");
    }
    let output = |memory: RankMemory<T>| memory.0[Buffer::Output as usize].clone();
    memories.into_iter().map(output).collect()
}

/// Runs each algorithm on random calls, and hands `judge` the expected and the real outputs.
fn try_all<T: Copy + Default>(
    algorithms: impl Iterator<Item = Algorithm>,
    element: fn(&mut fastrand::Rng) -> T,
    op: fn(T, T) -> T,
    judge: impl Fn(&[T], &[Vec<T>]) -> bool,
) {
    let mut rng = fastrand::Rng::with_seed(4);
    for algorithm in algorithms {
        for _ in 0..40 {
            let (procs, count) = (rng.u32(1..=18), rng.usize(..60));
            let root = rng.u32(..roots(algorithm, procs));
            let schedule = record(algorithm, &strewn(procs, &mut rng), root, count);
            let vector = |_| (0..count).map(|_| element(&mut rng)).collect();
            let inputs: Vec<Vec<T>> = (0..procs).map(vector).collect();

            let reduced = |index| inputs.iter().map(|it| it[index]).reduce(op).unwrap();
            let expected = match schedule.kind {
                Kind::Bcast => inputs[root as usize].clone(),
                _ => (0..count).map(reduced).collect(),
            };
            let outputs = interpret(&schedule, &inputs, op, &mut rng);
            let results = match schedule.kind {
                Kind::Reduce => &outputs[root as usize..][..1],
                _ => &outputs,
            };
            let case = format!("{procs} ranks, root {root}, {count} elements");
            assert!(judge(&expected, results), "{algorithm:?}: {case}");
        }
    }
}

fn all_equal<T: PartialEq + Debug>(expected: &[T], results: &[Vec<T>]) -> bool {
    results.iter().all(|result| result == expected)
}

#[test]
fn sums_equal_the_sequential_sum() {
    try_all(
        candidates(),
        |rng| rng.u64(..),
        u64::wrapping_add,
        all_equal,
    );
}

#[test]
fn an_operation_that_does_not_commute_equals_the_sequential_result() {
    // Composes the maps x → ax + b.
    let compose = |(a, b): (u32, u32), (c, d): (u32, u32)| {
        (a.wrapping_mul(c), a.wrapping_mul(d).wrapping_add(b))
    };
    let map = |rng: &mut fastrand::Rng| (rng.u32(..) | 1, rng.u32(..));
    let ordered = candidates().map(Algorithm::keeping_order);
    try_all(ordered, map, compose, all_equal);
}

#[test]
fn float_sums_are_close_and_have_the_same_bits_on_every_rank() {
    let judge = |expected: &[f32], results: &[Vec<f32>]| {
        let close = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-5 * a;
        all_equal(&results[0], results) && expected.iter().zip(&results[0]).all(close)
    };
    try_all(
        candidates(),
        |rng| (9.0 * rng.f32()).exp(),
        |a, b| a + b,
        judge,
    );
}
