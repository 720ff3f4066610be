//! `tune` from start to finish.

use std::collections::BTreeSet;
use std::fs;

use colltune_decision_tables::{Collective, Table};
use colltune_libraries::intel::INTEL;

use crate::common;
use crate::rig::{Rig, expect, succeed};
use crate::safety::assert_safe;

on_each!(all_ten_collectives_are_tuned: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn all_ten_collectives_are_tuned(rig: Rig) {
    let names = Collective::SWEPT.map(String::from).join(",");
    let mut tune = rig.colltune(&format!(
        "tune --out run --procs 2 --sizes 64,16K --collectives {names}"
    ));
    if rig.target == INTEL && !common::full() {
        tune.args(["--algorithms", "default,preset2"]);
    }
    let summary = succeed(&mut tune);
    let table = Table::load(rig.path("run/table.yaml")).unwrap();
    let verdict = match table.rules().count() {
        0 => "The defaults are already right here",
        _ => "cases gave the right result",
    };
    assert!(summary.contains(verdict), "{summary}");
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
    expect(
        &mut rig.colltune("tune --out run --procs 2,3,4,5 --sizes 16,4K,64K"),
        0,
        "oversubscribed",
    );
    assert_safe(&rig, "run/ship", "bcast reduce allreduce");
}
