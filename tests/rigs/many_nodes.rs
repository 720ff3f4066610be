//! Hosts, placements and clocks on the slow fabric, whose nodes each have a clock of their own.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::{assert_holds, run};

const FEW: &str = "--runtime openmpi --collectives bcast --algorithms default --sizes 8";

#[test]
#[ignore = "needs root, iproute2 and Debian's Open MPI"]
fn hosts_come_from_pbs_or_the_launcher_and_are_asked_for_their_cores() {
    let outcome = run(
        "slow-fabric --nodes 3",
        &format!(
            r#"printf 'node%s\n' 1 1 2 2 3 3 >slots; printf 'node%s\n' 1 2 3 >names
            mpirun="mpirun.openmpi $RIG_OMPI_FLAGS"
            PBS_NODEFILE=slots colltune sweep {FEW} --launcher "$mpirun" --nodes 3 --out pbs
            # The command has one core, and the other nodes have more.
            taskset -c 0 colltune sweep {FEW} --launcher "$mpirun --hostfile names" --nodes 3 --out named
            nproc >cores"#
        ),
    );
    let pbs = outcome.text("pbs/timings.csv");
    assert_holds(
        &pbs,
        &["node1:1 node2:1 node3:1", "node1:2 node2:2 node3:2"],
    );
    // A broadcast cannot beat the fabric's latency, whatever the nodes' clocks say.
    for row in pbs.lines().skip(1) {
        assert!(
            row.split(',').nth(5).unwrap().parse::<f64>().unwrap() > 450.0,
            "{row}"
        );
    }
    let cores = outcome.text("cores");
    let placement = [1, 2, 3].map(|node| format!("node{node}:{}", cores.trim()));
    assert_holds(&outcome.text("named/timings.csv"), &[&placement.join(" ")]);
}

#[test]
#[ignore = "needs root, iproute2 and Debian's Open MPI"]
fn a_rule_is_verified_packed_spread_and_round_robin_and_under_any_launcher() {
    let outcome = run(
        "slow-fabric --nodes 4 --slots 2",
        r#"echo 'version: 1
collectives: {bcast: {swept: {procs: 4, bytes: 8 to 64, layouts: 4 on 2}, rules: [use: basic_linear]}}' >table.yaml
        colltune ship table.yaml --to openmpi4 --launcher mpirun.openmpi --out ship
        colltune verify ship --json --budget 1s --launcher "$RIG_MPIRUN" >known || true
        printf '#!/bin/sh\n[ "$1" = --version ] || exec $RIG_MPIRUN "$@"\n' >site-run; chmod +x site-run
        colltune verify ship --json --budget 1s --runtime openmpi --launcher ./site-run >unknown || true"#,
    );
    let tried = |name| {
        let verification: Value = serde_json::from_str(&outcome.text(name)).unwrap();
        let cells = verification["cells"].as_array().unwrap().iter();
        BTreeSet::from_iter(cells.map(|it| {
            format!(
                "{} on {}, root {}, {}",
                it["procs"], it["nodes"], it["root"], it["round_robin"]
            )
        }))
    };
    let packed = [
        "4 on 2, root 0, false",
        "4 on 2, root 3, false",
        "4 on 2, root 3, true",
    ];
    let spread = ["4 on 4, root 0, false", "4 on 4, root 3, false"];
    assert_eq!(
        Vec::from_iter(tried("known")),
        [&packed[..], &spread].concat()
    );
    assert_eq!(Vec::from_iter(tried("unknown")), packed);
}
