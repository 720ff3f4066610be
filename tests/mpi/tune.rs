//! `tune` from start to finish.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use colltune_decision_tables::{Bytes, Collective, Table};
use colltune_libraries::intel::INTEL;
use colltune_models::run::Layout;

use crate::common;
use crate::common::gain::{make_default_lose, slow_untuned};
use crate::rig::{Rig, expect, succeed};
use crate::safety::assert_safe;

/// Sweeps, and tunes so that `collective` alone must get rules. Gives the summary and the shipped table.
fn tune_with_a_gain(rig: &Rig, sweep: &mut Command, collective: Collective) -> (String, Table) {
    succeed(sweep);
    make_default_lose(&rig.path("run"), &collective);
    let mut tune = rig.plain("tune --resume --out run --allow-oversubscribed");
    let summary = expect(
        slow_untuned(&mut tune, &rig.path("")),
        0,
        "release 1, verified",
    );
    let table = Table::load(rig.path("run/ship/table.yaml")).unwrap();
    let ruled = BTreeSet::from_iter(table.rules().map(|(ruled, _)| ruled));
    assert_eq!(ruled, [&collective].into(), "{summary}");
    (summary, table)
}

on_each!(all_ten_collectives_are_tuned: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn all_ten_collectives_are_tuned(rig: Rig) {
    let names = Collective::SWEPT.map(String::from).join(",");
    let mut sweep = rig.colltune(&format!(
        "sweep --out run --procs 2 --sizes 64,16K --collectives {names}"
    ));
    if rig.target == INTEL && !common::full() {
        sweep.args(["--algorithms", "default,preset1"]);
    }
    let (summary, table) = tune_with_a_gain(&rig, &mut sweep, Collective::Allreduce);
    assert!(summary.contains("cases gave the right result"), "{summary}");
    assert_eq!(table.trees().len(), 10);
    assert!(
        table
            .source()
            .library
            .as_ref()
            .unwrap()
            .starts_with(rig.release)
    );

    let timings = fs::read_to_string(rig.path("run/timings.csv")).unwrap();
    let forced = timings
        .lines()
        .filter(|row| row.ends_with(",ok") && !row.contains(",default,"));
    assert_eq!(
        forced
            .map(|row| row.split(',').next())
            .collect::<BTreeSet<_>>()
            .len(),
        10
    );
}

on_each!(a_table_tuned_at_two_to_five_ranks_is_safe: openmpi4);
fn a_table_tuned_at_two_to_five_ranks_is_safe(rig: Rig) {
    let mut sweep = rig.colltune("sweep --out run --procs 2,3,4,5 --sizes 16,4K,64K");
    let (_, table) = tune_with_a_gain(&rig, &mut sweep, Collective::Allreduce);
    let checked = table.lookup(&Collective::Allreduce, Layout::new(5, 1).cell(Bytes(4096)));
    assert!(!checked.choice.is_default());
    assert_safe(&rig, "run/ship", "bcast reduce allreduce");
}
