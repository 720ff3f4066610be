//! Each algorithm is the one that its name promises, and the catalogue says when it is not.

use std::collections::BTreeSet;

use colltune_algorithms::steps::Step;
use colltune_decision_tables::{Bytes, Cell, Nodes, Procs};

use super::*;

/// Whom `rank` sends to, in order.
fn receivers(schedule: &Schedule, rank: u32) -> Vec<u32> {
    let receiver = |step: &Step| match step {
        Step::Send { to, .. } => Some(to.0),
        _ => None,
    };
    let steps = &schedule.programs[rank as usize].steps;
    steps.iter().filter_map(receiver).collect()
}

/// Writes a tree as `0>2,1 2>3`.
fn tree(name: &str, procs: u32) -> String {
    let schedule = record(algorithm(name), &one_node(procs), 0, 1);
    let branch = |rank| {
        let children = Vec::from_iter(receivers(&schedule, rank).iter().map(u32::to_string));
        (!children.is_empty()).then(|| format!("{rank}>{}", children.join(",")))
    };
    Vec::from_iter((0..procs).filter_map(branch)).join(" ")
}

/// The most waits that any rank makes.
fn rounds(schedule: &Schedule) -> usize {
    let batches = |steps: &[Step]| steps.iter().filter(|&&it| it == Step::Wait).count();
    schedule
        .programs
        .iter()
        .map(|it| batches(&it.steps))
        .max()
        .unwrap()
}

#[test]
fn trees_have_their_textbook_shapes() {
    assert_eq!(tree("bcast linear", 4), "0>1,2,3");
    assert_eq!(tree("bcast pipeline", 4), "0>1 1>2 2>3");
    assert_eq!(tree("bcast chain fanout=2", 8), "0>1,5 1>2 2>3 3>4 5>6 6>7");
    assert_eq!(tree("bcast binary", 6), "0>1,2 1>3,4 2>5");
    assert_eq!(tree("bcast binomial", 6), "0>4,2,1 2>3 4>5");
    assert_eq!(tree("bcast knomial radix=3", 9), "0>3,6,1,2 3>4,5 6>7,8");
    assert_eq!(tree("bcast bine", 8), "0>3,7,1 3>4,2 4>5 7>6");
    assert_eq!(tree("reduce in_order_binary", 6), "1>2 2>3 3>0 4>5 5>3");
}

#[test]
fn swing_alternates_its_direction() {
    let schedule = record(algorithm("allreduce swing"), &one_node(32), 0, 32);
    assert_eq!(receivers(&schedule, 0)[..5], [1, 31, 3, 27, 11]);
    assert_eq!(receivers(&schedule, 1)[..5], [0, 2, 30, 6, 22]);
}

#[test]
fn the_circulant_schedule_takes_the_fewest_rounds() {
    let circulant = algorithm("bcast circulant segment=1");
    let schedule = record(circulant, &one_node(17), 0, 11);
    assert_eq!(receivers(&schedule, 0)[..6], [1, 2, 3, 5, 9, 1]);
    assert_eq!(rounds(&schedule), 11 - 1 + 5);
}

#[test]
fn in_two_trees_no_rank_sends_more_than_the_vector() {
    for procs in 2..=40 {
        let two_trees = algorithm("bcast double_binary segment=1");
        let schedule = record(two_trees, &one_node(procs), 0, 100);
        assert!((0..procs).all(|rank| receivers(&schedule, rank).len() <= 100));
        assert!(rounds(&schedule) <= 100 + 2 * 6, "{procs} ranks");
    }
}

#[test]
fn the_direct_family_sends_no_more_than_the_wire_needs() {
    for (name, most) in [("bcast", 84), ("reduce", 84), ("allreduce", 2 * 72)] {
        let schedule = record(
            algorithm(&format!("{name} direct_scatter segment=1")),
            &one_node(7),
            0,
            84,
        );
        assert_eq!(
            (0..7).map(|rank| receivers(&schedule, rank).len()).max(),
            Some(most),
            "{name}"
        );
        assert_eq!(
            rounds(&schedule),
            1,
            "only the last wait lets the links run empty"
        );
    }
    for (radix, exchanges) in [(27, 1), (6, 2), (3, 3)] {
        let schedule = record(
            algorithm(&format!("allreduce direct radix={radix}")),
            &one_node(27),
            0,
            1,
        );
        assert_eq!(rounds(&schedule), exchanges);
    }
}

#[test]
fn only_leaders_use_the_network() {
    let placement = Placement::new((0..12).map(|rank| rank % 3));
    for (name, root, expected) in [
        ("bcast node_leader", 7, vec![7]),
        ("reduce node_leader", 7, vec![0, 2]),
        ("bcast hierarchical_direct_scatter", 7, vec![0, 2, 7]),
        ("allreduce hierarchical_direct", 0, vec![0, 1, 2]),
        ("allreduce hierarchical", 0, vec![0, 1, 2]),
        ("allreduce hierarchical_rabenseifner", 0, vec![0, 1, 2]),
    ] {
        let schedule = record(algorithm(name), &placement, root, 12);
        let crosses = |&rank: &u32| {
            receivers(&schedule, rank)
                .iter()
                .any(|to| to % 3 != rank % 3)
        };
        assert_eq!(Vec::from_iter((0..12).filter(crosses)), expected, "{name}");
    }
}

#[test]
fn no_timing_is_credited_to_an_algorithm_that_degenerates() {
    let runs = |name, procs, nodes, bytes| {
        let (procs, nodes, bytes) = (Procs(procs), Some(Nodes(nodes)), Bytes(bytes));
        algorithm(name).runs_as_named(
            Cell {
                procs,
                nodes,
                bytes,
            },
            4,
        )
    };
    assert!(runs("allreduce ring", 8, 1, 32) && !runs("allreduce ring", 8, 1, 31));
    assert!(runs("bcast split_binary", 3, 1, 8) && !runs("bcast split_binary", 2, 1, 8));
    assert!(runs("bcast node_leader", 4, 2, 8));
    assert!(!runs("bcast node_leader", 4, 1, 8) && !runs("bcast node_leader", 4, 4, 8));
}

#[test]
fn every_candidate_is_distinct_and_reads_back() {
    let mut seen = BTreeSet::new();
    for algorithm in candidates() {
        let (collective, choice) = (algorithm.entry().kind.collective(), algorithm.choice());
        assert_eq!(Algorithm::resolve(&collective, &choice), Ok(algorithm));
        assert!(colltune_algorithms::algo::candidates(&collective).contains(&choice));
        assert!(seen.insert((collective, choice)));
    }
}

#[test]
fn a_bad_choice_is_explained() {
    let error = |collective: Collective, name: &str, parameters: &str| {
        let choice = Choice::new(name, parameters.parse().unwrap());
        Algorithm::resolve(&collective, &choice)
            .unwrap_err()
            .to_string()
    };
    let unknown = error(Collective::Bcast, "ring", "");
    assert!(unknown.contains("no bcast algorithm `ring`; it has linear, chain,"));
    assert!(error(Collective::Gather, "linear", "").contains("has no gather"));
    assert_eq!(
        error(Collective::Bcast, "chain", "radix=2"),
        "`chain` has no parameter `radix`; it takes fanout and segment"
    );
    assert_eq!(
        error(Collective::Reduce, "knomial", "radix=1"),
        "`knomial` cannot run with radix=1; give a number from 2 to 1024"
    );
}
