//! A Slurm node dies in each stage of `tune`, which still ends in a verified table.

use crate::rig::{assert_holds, run};

/// Kills node2 as its launch gets the request that `$STAGE` names, after skipping `$SKIP` of them.
const LAUNCHER: &str = r#"#!/bin/bash
[[ $* = *worker* && $* = *node2* ]] || exec mpirun.openmpi "$@"
exec mpirun.openmpi "$@" < <(while read -r line; do
    [[ $line != *Trial* ]] || touch checked
    case $line in
        *SurveyNodes*) stage=survey ;;
        *Trial*) stage=safety ;;
        *MeasureCell*) stage=sweep; [[ ! -e checked ]] || stage=verification ;;
        *) stage=other ;;
    esac
    if [[ $stage = "$STAGE" ]] && echo >>seen && (($(wc -l <seen) == SKIP + 1)); then
        slurm-cluster --kill node2 >/dev/null 2>&1
    fi
    echo "$line"
done)"#;

/// The first sweep's times are rewritten, so that `binomial` gains. The second adds a size.
fn lose_a_node_in(stage: &str, skip: usize) {
    let slow = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/slow_untuned.c");
    let outcome = run(
        "slurm-cluster",
        &format!(
            r#"cat >launcher <<'END'
{LAUNCHER}
END
            chmod +x launcher; cc -shared -fPIC {slow} -o slow.so
            # Open MPI names its files by host and process id, which these clusters have in common.
            mkdir tmp; export TMPDIR=$PWD/tmp
            cat >job <<'END'
            colltune sweep --runtime openmpi --launcher ./launcher --collectives bcast --algorithms default,binomial \
                --procs 2,3 --ranks-per-node 1 --sizes 8,64 --allow-oversubscribed --out run
            awk -F, -v OFS=, 'NR > 1 {{ $6 = $2 == "default" ? 1e7 : 10; print }} 1' run/timings.csv >edited
            mv edited run/timings.csv
            STAGE={stage} SKIP={skip} LD_PRELOAD=$PWD/slow.so colltune tune --resume --out run --sizes 8,16,64
END
            record tune salloc --no-kill -N4 --ntasks-per-node=1 bash -e job"#
        ),
    );
    assert_holds(
        &outcome.printed("tune", 0),
        &["node node2 is dead", "release 1, verified"],
    );
    assert_holds(&outcome.text("run/ship/table.yaml"), &["binomial"]);
    assert!(
        !outcome.text("run/verify.json").contains("all of bcast"),
        "the table took the blame"
    );
}

/// Once for each stage, or ten times with `COLLTUNE_TEST_FULL`. The runs mostly wait, so several go at once.
#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn a_node_that_dies_in_any_stage_costs_no_table() {
    let times = std::env::var_os("COLLTUNE_TEST_FULL").map_or(1, |_| 10);
    std::thread::scope(|scope| {
        // A run has only one survey.
        scope.spawn(|| lose_a_node_in("survey", 0));
        for stage in ["sweep", "safety", "verification"] {
            scope.spawn(move || {
                (0..times).for_each(|time| {
                    lose_a_node_in(stage, time % 2 + usize::from(stage != "sweep") * (time / 2))
                })
            });
        }
    });
}
