//! The checker passes every algorithm.

use colltune_algorithms::algo::catalogue::ENTRIES;
use colltune_algorithms::algo::check::check;

use super::*;

fn prove(algorithm: Algorithm, placement: &Placement, root: u32, count: usize) {
    let (entry, procs) = (algorithm.entry(), placement.procs());
    if let Err(fault) = check(
        &record(algorithm, placement, root, count),
        entry.keeps_order,
    ) {
        let (kind, choice) = (entry.kind, algorithm.choice());
        panic!("{kind:?} by {choice}, {procs} ranks, root {root}, {count} elements: {fault}");
    }
}

/// A seeded quarter of `counts`, or all of them under `.ci/full`.
fn sampled(counts: impl IntoIterator<Item = u32>) -> impl Iterator<Item = u32> {
    let mut counts = Vec::from_iter(counts);
    if std::env::var_os("COLLTUNE_TEST_FULL").is_none() {
        fastrand::Rng::with_seed(1).shuffle(&mut counts);
        counts.truncate(counts.len() / 4);
    }
    counts.into_iter()
}

/// Each root gets another placement and another length, from none to two elements a rank.
fn prove_every_root(counts: impl Iterator<Item = u32>) {
    let mut rng = fastrand::Rng::with_seed(1);
    for procs in counts {
        let ranks = procs as usize;
        for algorithm in candidates() {
            for count in [0, 1, 2, ranks - 1, ranks, 40 * ranks.min(3) + 1] {
                prove(algorithm, &strewn(procs, &mut rng), 0, count);
            }
            for root in 0..roots(algorithm, procs) {
                let count = ranks + rng.usize(..=ranks);
                prove(algorithm, &strewn(procs, &mut rng), root, count);
            }
        }
    }
}

#[test]
fn every_algorithm_is_right_at_every_root_up_to_20_ranks() {
    prove_every_root(1..=20);
}

#[test]
#[ignore = "needs half a minute"]
fn every_algorithm_is_right_at_every_root_up_to_64_ranks() {
    prove_every_root(sampled(21..=64));
}

#[test]
#[ignore = "needs half a minute"]
fn every_algorithm_is_right_at_some_counts_up_to_4096_ranks() {
    let mut rng = fastrand::Rng::with_seed(2);
    for procs in sampled([100, 127, 129, 256, 1000, 2049, 4095, 4096]) {
        for algorithm in candidates() {
            // An element for each of thousands of ranks would take gigabytes of steps.
            let entry = algorithm.entry();
            let is_long = entry.name.ends_with("ring") || !entry.params.is_empty();
            let most = if is_long { 256 } else { 1000 };
            let count = if procs <= most { procs + 3 } else { 19 };
            let root = rng.u32(..roots(algorithm, procs));
            prove(algorithm, &strewn(procs, &mut rng), root, count as usize);
        }
    }
}

#[test]
fn any_parameters_are_right() {
    let mut rng = fastrand::Rng::with_seed(3);
    for entry in ENTRIES.iter().filter(|entry| !entry.params.is_empty()) {
        for _ in 0..60 {
            let mut choice = Choice::named(entry.name);
            for param in entry.params {
                let (least, most) = param.allowed().into_inner();
                let reach = (most - least) >> rng.u32(..=most.ilog2());
                choice = choice.with(param.name(), least + rng.u32(..=reach));
            }
            let algorithm = Algorithm::resolve(&entry.kind.collective(), &choice).unwrap();
            let procs = rng.u32(1..40);
            let root = rng.u32(..roots(algorithm, procs));
            prove(algorithm, &strewn(procs, &mut rng), root, rng.usize(..50));
        }
    }
}

/// Unlike a tree's, these schedules change their whole pattern with each rank count.
#[test]
fn the_computed_timetables_are_right_up_to_300_ranks() {
    for procs in 1..=300 {
        prove(
            algorithm("reduce circulant segment=1"),
            &one_node(procs),
            0,
            12,
        );
        prove(algorithm("reduce double_binary"), &one_node(procs), 0, 2);
    }
}

#[test]
fn every_algorithm_that_keeps_order_says_so() {
    let placement = Placement::new((0..11).map(|rank| rank % 3));
    for algorithm in candidates() {
        let in_order = |root| check(&record(algorithm, &placement, root, 22), true).is_ok();
        let keeps_order = (0..roots(algorithm, 11)).all(in_order);
        assert_eq!(keeps_order, algorithm.entry().keeps_order, "{algorithm:?}");
        assert!(algorithm.keeping_order().entry().keeps_order);
        assert_eq!(
            algorithm.keeping_order().entry().kind,
            algorithm.entry().kind
        );
    }
}
