//! What ranks do on every transport. The tests in the Soft-RoCE guest use these too.

use std::cell::Cell;
use std::time::Duration;

use colltune_algorithms::algo::{Kind, candidates};
use colltune_algorithms::{Communicator, Custom, Sum};
use colltune_decision_tables::Choice;
use nix::sys::signal::{Signal, raise};

use super::job::Job;

/// The map x ↦ ax + b, and a tally. Its size divides no buffer of any transport.
type Affine = [u32; 3];

fn compose([a, b, m]: Affine, [c, d, n]: Affine) -> Affine {
    [
        a.wrapping_mul(c),
        b.wrapping_mul(c).wrapping_add(d),
        m.wrapping_add(n),
    ]
}

fn add(left: Affine, right: Affine) -> Affine {
    [0, 1, 2].map(|i| left[i].wrapping_add(right[i]))
}

fn operand(seed: u64, rank: u32, len: usize) -> Vec<Affine> {
    let mut random = fastrand::Rng::with_seed(seed ^ u64::from(rank) << 32);
    (0..len)
        .map(|_| [random.u32(..) | 1, random.u32(..), random.u32(..)])
        .collect()
}

/// Runs every algorithm, on seeded roots and lengths up to `longest` elements, against a
/// sequential reference. Returns the least number of bytes that must have crossed between ranks.
pub fn check_every_algorithm(world: &mut Communicator, longest: usize) -> usize {
    let (size, mut crossed) = (world.size(), 0);
    let mut random = fastrand::Rng::with_seed(size.into());
    for kind in Kind::ALL {
        let collective = kind.collective();
        for choice in candidates(&collective)
            .into_iter()
            .chain([Choice::default()])
        {
            world.force(Some(world.resolve(&collective, &choice).unwrap()));
            for len in [
                0,
                random.usize(1..=size as usize),
                random.usize(9..300),
                random.usize(longest / 2..longest),
            ] {
                let (root, seed) = (random.u32(..size), random.u64(..));
                for ordered in [false, true] {
                    let (got, expected) =
                        call(world, kind, root, ordered, |rank| operand(seed, rank, len));
                    assert!(
                        got == expected,
                        "{collective} by {choice}: root {root} of {size}, {len} elements, ordered {ordered}"
                    );
                    crossed += len * size_of::<Affine>() * (size as usize - 1);
                }
            }
        }
    }
    world.force(None);
    crossed
}

/// What this rank holds after a call, and what it should.
fn call(
    world: &mut Communicator,
    kind: Kind,
    root: u32,
    ordered: bool,
    operand_of: impl Fn(u32) -> Vec<Affine>,
) -> (Vec<Affine>, Vec<Affine>) {
    let mut own = operand_of(world.rank());
    let apply = if ordered { compose } else { add };
    let operation = if ordered {
        Custom::ordered(apply)
    } else {
        Custom::commutative(apply)
    };
    let untouched = vec![[7; 3]; own.len()];
    let mut result = untouched.clone();
    match kind {
        Kind::Bcast => {
            world.broadcast(&mut own, root).unwrap();
            return (own, operand_of(root));
        }
        Kind::Reduce => world.reduce(&own, &mut result, operation, root).unwrap(),
        Kind::Allreduce => world.allreduce(&own, &mut result, operation).unwrap(),
    }
    if kind == Kind::Reduce && world.rank() != root {
        return (result, untouched);
    }
    let pairwise = |a: Vec<_>, b: Vec<_>| a.into_iter().zip(b).map(|(a, b)| apply(a, b)).collect();
    (
        result,
        (0..world.size()).map(operand_of).reduce(pairwise).unwrap(),
    )
}

const LOST_RANK: u32 = 2;

/// Rank 2 gets the signal named by `case` in the middle of a call. The rest must all name it.
pub fn lose_a_rank(case: &str) {
    let signal: Signal = case.parse().unwrap();
    let mut world = Communicator::join().unwrap();
    let (own, mut sums) = (vec![1u64; 200_000], vec![0; 200_000]);
    world.allreduce(&own, &mut sums, Sum).unwrap();
    // A death must be noticed without the deadline's help.
    let seconds = if signal == Signal::SIGKILL { 3600 } else { 4 };
    world.set_deadline(Duration::from_secs(seconds));
    let (is_lost, additions) = (world.rank() == LOST_RANK, Cell::new(0));
    let fatal = Custom::commutative(|a: u64, b: u64| {
        if is_lost && additions.replace(additions.get() + 1) == 1000 {
            raise(signal).unwrap();
        }
        a + b
    });
    let error = world.allreduce(&own, &mut sums, fatal).unwrap_err();
    assert_eq!(error.lost_rank(), Some(LOST_RANK), "{error}");
    assert_eq!(world.barrier().unwrap_err().to_string(), error.to_string());
    println!("{error}");
}

/// Runs a job whose ranks [`lose_a_rank`].
pub fn expect_the_lost_rank_named(job: &Job) {
    for (signal, words) in [
        ("SIGKILL", "lost rank 2: its process ended"),
        ("SIGSTOP", "lost rank 2: it does not answer"),
    ] {
        let mut ranks = job.case(signal).start(5, &[]);
        let _lost = ranks.remove(LOST_RANK as usize);
        for rank in ranks {
            let log = rank.succeed();
            assert!(log.contains(words), "{log}");
        }
    }
}

pub const DISAGREEMENTS: [&str; 5] = ["shorter", "longer", "root", "call", "kind"];

/// Rank 1 of 3 departs from the others' broadcast in the way that `case` names.
pub fn disagree(case: &str) {
    let mut world = Communicator::join().unwrap();
    // From root 0 or root 2, rank 1 hears from rank 0.
    let pipeline = world.resolve(&Kind::Bcast.collective(), &Choice::named("pipeline"));
    world.force(Some(pipeline.unwrap()));
    let mut data = [world.rank(); 100];
    if world.rank() != 1 {
        // Whether this fails depends on how soon rank 1 leaves.
        let _ = world.broadcast(&mut data, 2);
        return;
    }
    let error = match case {
        "shorter" => world.broadcast(&mut data[..99], 2),
        "longer" => world.broadcast(&mut [0u32; 101], 2),
        "root" => world.broadcast(&mut data, 0),
        "call" => world
            .broadcast(&mut data[..0], 2)
            .and_then(|()| world.broadcast(&mut data, 2)),
        _ => world.recv(0, bytemuck::cast_slice_mut(&mut data)),
    };
    let error = error.unwrap_err().to_string();
    assert!(
        error.starts_with("rank 0 is in a different call"),
        "{error}"
    );
}
