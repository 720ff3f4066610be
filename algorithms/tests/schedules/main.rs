//! Every built-in algorithm's schedule, proved and interpreted without any transport.
//!
//! Set `COLLTUNE_TEST_FULL` and pass `--include-ignored` for every root and the large rank counts.

mod executor;
mod faults;
mod proofs;
mod reference;
mod shapes;

use colltune_algorithms::algo::schedule::Schedule;
use colltune_algorithms::algo::{Algorithm, Kind};
use colltune_algorithms::steps::{Call, Placement, Rank};
use colltune_decision_tables::{Choice, Collective};

/// With elements this long, the swept segments hold from 2 to 16 of them.
const ELEMENT: usize = 8 << 10;

/// Everything that a sweep measures.
fn candidates() -> impl Iterator<Item = Algorithm> {
    Kind::ALL.into_iter().flat_map(|kind| {
        let choices = colltune_algorithms::algo::candidates(&kind.collective());
        let resolve = move |choice| Algorithm::resolve(&kind.collective(), &choice).unwrap();
        choices.into_iter().map(resolve)
    })
}

/// Reads `bcast chain fanout=2`.
fn algorithm(text: &str) -> Algorithm {
    let mut words = text.splitn(3, ' ');
    let mut word = || words.next().unwrap_or_default();
    let collective: Collective = word().parse().unwrap();
    Algorithm::resolve(&collective, &Choice::new(word(), word().parse().unwrap())).unwrap()
}

fn record(algorithm: Algorithm, placement: &Placement, root: u32, count: usize) -> Schedule {
    let call = Call {
        root: Rank(root),
        ..Call::at_rank_zero(placement, count, ELEMENT)
    };
    Schedule::record(algorithm, &call)
}

fn one_node(procs: u32) -> Placement {
    Placement::new((0..procs).map(|_| 0))
}

/// Ranks strewn over a random number of nodes.
fn strewn(procs: u32, rng: &mut fastrand::Rng) -> Placement {
    let nodes = rng.u32(1..=procs);
    Placement::new((0..procs).map(|_| rng.u32(..nodes)))
}

/// The number of ranks that can be the root.
fn roots(algorithm: Algorithm, procs: u32) -> u32 {
    match algorithm.entry().kind {
        Kind::Allreduce => 1,
        Kind::Bcast | Kind::Reduce => procs,
    }
}
