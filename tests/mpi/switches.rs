//! A component that can only be switched off for every call of every job.

use std::collections::BTreeSet;
use std::fs;

use crate::rig::{Rig, expect, succeed};

const TABLE: &str = "version: 1
source: {switch_off: {reduce: [basic]}}
collectives:
  reduce:
    swept: {procs: 2, bytes: 64 to 64, layouts: 2 on 1}
    rules: [use: linear]
";

on_each!(a_switch_for_all_calls_is_asked_for_and_timed_on_all_of_them: openmpi4);
fn a_switch_for_all_calls_is_asked_for_and_timed_on_all_of_them(rig: Rig) {
    fs::write(rig.path("table.yaml"), TABLE).unwrap();
    let ship = "ship table.yaml --to openmpi --out ship";
    expect(&mut rig.colltune(ship), 2, "`--switch-off basic`");
    assert!(!rig.path("ship").exists());

    succeed(&mut rig.colltune(&format!("{ship} --switch-off basic")));
    let mut verify = rig.colltune("verify ship --json --budget 1s");
    // That puts `basic` above `tuned`, as hcoll is where it is built.
    let output = verify
        .env("OMPI_MCA_coll_tuned_priority", "5")
        .output()
        .unwrap();
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let cells = result["cells"].as_array().unwrap();
    let timed = BTreeSet::from_iter(cells.iter().map(|cell| cell["collective"].as_str()));
    assert_eq!(timed.len(), 10, "{result}");
}
