use colltune_decision_tables::table::{Source, Tree};
use colltune_models::timings::Micros;

use super::super::paired::PairTimes;
use super::super::probes::Probe;
use super::*;
use crate::protocol::Layout;

/// Prunes a rule for 2 ranks whose speed-up at each size is given, with 1% of noise.
fn pruned(speed_ups: &[(u64, f64)]) -> Option<Table> {
    pruned_with([0.99, 1.0, 1.01, 1.0], speed_ups)
}

fn pruned_with(noise: [f64; 4], speed_ups: &[(u64, f64)]) -> Option<Table> {
    let cells = Vec::from_iter(speed_ups.iter().map(|&(bytes, ratio)| (2, bytes, ratio)));
    pruned_over("2", noise, &cells)
}

fn pruned_over(procs: &str, noise: [f64; 4], speed_ups: &[(u32, u64, f64)]) -> Option<Table> {
    let text = format!(
        "version: 1\ncollectives: {{allreduce: {{swept: {{procs: {procs}, bytes: 0 to 1M}}, rules: [use: ring]}}}}"
    );
    let table = Table::from_yaml(&text, "t".as_ref()).unwrap();
    let timed = |&(procs, bytes, ratio): &(u32, u64, f64)| {
        let probe = Probe {
            collective: Collective::Allreduce,
            cell: Layout::new(procs, 1).cell(Bytes(bytes)),
            root: 0,
            round_robin: false,
            rule: "allreduce.1".into(),
            choice: Choice::named("ring"),
            swept: true,
        };
        let pair = |(noise, pair)| PairTimes {
            pair,
            default: Micros(ratio * noise),
            table: Micros(1.0),
            drift: 1.0,
        };
        let times = noise.into_iter().zip(4 * procs..).map(pair).collect();
        CellTimes {
            times,
            ..CellTimes::new(probe, Vec::new())
        }
    };
    let results = PairedResults {
        cells: speed_ups.iter().map(timed).collect(),
        ..PairedResults::default()
    };
    prune(&table, &results).map(|it| it.table)
}

fn picks(table: &Table, bytes: u64) -> &str {
    &table
        .lookup(&Collective::Allreduce, Layout::new(2, 1).cell(Bytes(bytes)))
        .choice
        .algorithm
}

const NOTCHED: [(u64, f64); 4] = [(16, 1.5), (32, 1.5), (64, 0.65), (128, 1.5)];

#[test]
fn a_notch_is_cut_out_up_to_the_sizes_that_held() {
    let table = pruned(&NOTCHED).unwrap();
    assert_eq!(
        [8, 32, 33, 64, 127, 128].map(|bytes| picks(&table, bytes)),
        ["ring", "ring", "default", "default", "default", "ring"]
    );
}

#[test]
fn a_rule_keeps_only_the_counts_between_checked_ones_that_held() {
    let slow = |procs, bytes| if (procs, bytes) == (16, 64) { 0.5 } else { 1.5 };
    let cells = itertools::iproduct!([4, 8, 16, 32], [32, 64])
        .map(|(procs, bytes)| (procs, bytes, slow(procs, bytes)));
    let table = pruned_over("2 to 64", [0.99, 1.0, 1.01, 1.0], &Vec::from_iter(cells)).unwrap();
    let ruled = |bytes| {
        let picks = |procs: &u32| {
            table
                .lookup(
                    &Collective::Allreduce,
                    Layout::new(*procs, 1).cell(Bytes(bytes)),
                )
                .choice
                .is_default()
        };
        Vec::from_iter((2..=64).filter(|procs| !picks(procs)))
    };
    assert_eq!(ruled(32), Vec::from_iter(4..=32));
    assert_eq!(ruled(64), [4, 5, 6, 7, 8, 32]);
}

#[test]
fn a_wrong_result_costs_the_rules_that_reach_the_call() {
    use Collective::{Allreduce, Barrier, Bcast, Reduce, ReduceScatter};
    let ruled = |collective| {
        let root = Node::Leaf(Choice::named("linear"));
        (
            collective,
            Tree {
                root,
                swept: None,
                score: None,
            },
        )
    };
    let table = Table::new(
        Source::default(),
        [Bcast, Reduce, Allreduce].map(ruled).into(),
    );
    let left = |called| {
        let (table, _) = prune_unsafe(&table, &[(called, "wrong".into())])?;
        Some(Vec::from_iter(table.rules().map(|(it, _)| it.clone())))
    };
    assert_eq!(left(Allreduce), Some(vec![Bcast, Reduce]));
    assert_eq!(left(ReduceScatter), Some(vec![Bcast, Allreduce]));
    assert_eq!(left(Barrier), None);
}

#[test]
fn a_rule_must_show_a_gain() {
    assert_eq!(pruned(&[(16, 1.01), (32, 1.0)]).unwrap().rules().count(), 0);
    let faded = pruned(&[(16, 1.004), (32, 1.0)]);
    assert_eq!(faded.unwrap().rules().count(), 0);
}

#[test]
fn a_rule_whose_interval_holds_one_is_dropped() {
    let gains = [(16, 1.3), (32, 1.3)];
    assert_eq!(
        pruned_with([0.6, 1.0, 1.6, 1.0], &gains)
            .unwrap()
            .rules()
            .count(),
        0
    );
    assert_eq!(pruned(&gains), None);
}

#[test]
fn the_default_stays_at_the_ends_that_gain_nothing() {
    let gains = [(8, 1.0), (16, 1.2), (32, 1.0), (64, 1.2), (128, 1.01)];
    let table = pruned(&gains).unwrap();
    assert_eq!(
        gains.map(|(bytes, _)| picks(&table, bytes)),
        ["default", "ring", "ring", "ring", "default"]
    );
    assert_eq!(pruned(&gains[1..4]), None);
}
