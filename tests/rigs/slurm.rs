//! `tune` and `doctor` on four Slurm nodes, also when a node, the time or the disk runs out.
//!
//! A scenario stops colltune with SIGSTOP while it arranges a fault, so that the sweep is sure to
//! be under way. `before.csv` holds the measurements that were finished by then.

use std::collections::BTreeSet;

use crate::rig::{Outcome, assert_holds, run};

/// Four ranks on two nodes and on four. The nodes share their cores, so ranks get a long timeout.
const SMALL: &str = "--collectives bcast --algorithms default,binomial --procs 4 --nodes 2,4 \
                     --sizes 8,4K --timeout 2m --out run";
/// Enough cells that a scenario can step in.
const LONG: &str = "--collectives bcast --algorithms default,binomial --procs 3 --nodes 2,3 \
                    --sizes 4:2K --out run";

fn on_cluster(scenario: &str) -> Outcome {
    run("slurm-cluster", scenario)
}

/// The placements in the timings, such as `node1:2 node2:2`.
fn placements(outcome: &Outcome) -> BTreeSet<String> {
    let timings = outcome.text("run/timings.csv");
    let fields = timings.split([',', '\n']);
    fields
        .filter(|field| field.starts_with("node") && field.contains(':'))
        .map(String::from)
        .collect()
}

#[track_caller]
fn assert_nothing_lost_and_a_table(outcome: &Outcome) {
    let (before, after) = (outcome.text("before.csv"), outcome.text("run/timings.csv"));
    assert!(before.lines().count() > 1 && after.len() > before.len());
    assert!(after.starts_with(&before), "finished measurements changed");
    assert!(
        !after.contains("crashed") && !after.contains("hung"),
        "{after}"
    );
    assert_holds(&outcome.text("run/table.yaml"), &["bcast"]);
}

/// `salloc` takes the runtime's usual launcher, and the batch job takes `srun`.
fn tunes_both_ways(runtime: &str) {
    let tune = format!("colltune tune --runtime {runtime} {SMALL}");
    for command in [
        format!("salloc -N4 --ntasks-per-node=2 {tune}"),
        format!("{tune} --launcher srun --submit --partition main --time 9 --sbatch=--wait"),
    ] {
        let outcome = on_cluster(&format!(
            "record tune {command}; cat run/slurm-*.out >>tune.err || true"
        ));
        outcome.printed("tune", 0);
        assert_eq!(
            Vec::from_iter(placements(&outcome)),
            ["node1:1 node2:1 node3:1 node4:1", "node1:2 node2:2"],
            "{command}"
        );
        assert_holds(&outcome.text("run/table.yaml"), &["bcast"]);
        assert!(!outcome.text("run/ship/env.sh").is_empty());
    }
}

#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn open_mpi_is_tuned_in_salloc_and_by_submit() {
    tunes_both_ways("openmpi");
}

#[test]
#[ignore = "needs Slurm and Debian's MPICH"]
fn mpich_is_tuned_in_salloc_and_by_submit() {
    tunes_both_ways("mpich");
}

#[test]
#[ignore = "needs Slurm"]
fn the_built_in_runtime_is_tuned_in_salloc_and_by_submit() {
    tunes_both_ways("builtin");
}

/// Kills node2 in the middle of a sweep on `nodes` nodes.
fn lose_a_node(nodes: u32, runtime: &str) -> String {
    format!(
        "cat >job <<'JOB'
           colltune tune --runtime {runtime} {LONG} --timeout 15s & tuner=$!
           await measured node2
           kill -STOP $tuner; cp run/timings.csv before.csv
           slurm-cluster --kill node2
           kill -CONT $tuner; wait $tuner
JOB
         export -f await measured
         record tune salloc --no-kill -N{nodes} --ntasks-per-node=2 bash -e job"
    )
}

#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn a_spare_takes_the_place_of_a_dead_node() {
    let outcome = on_cluster(&lose_a_node(4, "openmpi"));
    assert_holds(&outcome.printed("tune", 0), &["node node2 is dead"]);
    assert!(placements(&outcome).contains("node1:1 node3:1 node4:1"));
    assert_nothing_lost_and_a_table(&outcome);
}

#[test]
#[ignore = "needs Slurm"]
fn without_a_spare_the_rest_is_finished_and_a_later_job_adds_what_is_missing() {
    let outcome = on_cluster(&format!(
        "{}
         cp run/table.yaml first.yaml
         record again salloc -N3 --exclude node2 --ntasks-per-node=2 colltune tune --resume --out run",
        lose_a_node(3, "builtin")
    ));
    assert_holds(
        &outcome.printed("tune", 3),
        &["node node2 is dead", "missing: 3 ranks on 3 nodes"],
    );
    assert_holds(&outcome.text("first.yaml"), &["bcast"]);
    outcome.printed("again", 0);
    assert!(placements(&outcome).contains("node1:1 node3:1 node4:1"));
    assert_nothing_lost_and_a_table(&outcome);
}

#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn a_host_file_serves_without_an_allocation_and_its_dead_host_is_skipped() {
    let outcome = on_cluster(
        r#"printf 'node1 slots=2\nnode2:2\nnode4\nnode4\n' >hosts
           slurm-cluster --kill node2
           record sweep colltune sweep --hostfile hosts --procs 3 --nodes 2 --out run \
             --launcher 'mpirun.openmpi --mca plm_rsh_agent on-node' --timeout 2m \
             --collectives bcast --algorithms default,binomial --sizes 8"#,
    );
    assert_holds(&outcome.printed("sweep", 0), &["node node2 is dead"]);
    assert_eq!(Vec::from_iter(placements(&outcome)), ["node1:2 node4:1"]);
}

/// Submits a job, does `meanwhile` to it in mid-sweep, and submits its script again.
fn interrupt_a_job(minutes: u32, meanwhile: &str) -> Outcome {
    let outcome = on_cluster(&format!(
        "colltune tune --runtime builtin {LONG} --timeout 2m --submit --time {minutes}
         await measured node2
         scancel --batch --signal=STOP 1; cp run/timings.csv before.csv
         {meanwhile}
         await ended 1; job_status 1 >first.status
         sbatch --time=9 run/job.sbatch
         await ended 2; job_status 2 >second.status"
    ));
    assert_holds(&outcome.text("run/slurm-1.out"), &["--resume"]);
    assert_holds(&outcome.text("second.status"), &["COMPLETED ExitCode=0:0"]);
    assert_nothing_lost_and_a_table(&outcome);
    outcome
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_stops_itself_before_its_time_limit_and_the_next_one_finishes() {
    let outcome = interrupt_a_job(
        1,
        "nearly_over() { [[ $(squeue --noheader --job 1 --format %L) == 0:0? ]] || ! sleep 0.5; }
         await nearly_over; scancel --batch --signal=CONT 1",
    );
    assert_holds(&outcome.text("run/slurm-1.out"), &["time limit is near"]);
    assert_holds(&outcome.text("first.status"), &["ExitCode=3:0"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_cancelled_job_is_finished_by_the_next_one() {
    let outcome = interrupt_a_job(9, "scancel 1");
    assert_holds(&outcome.text("first.status"), &["CANCELLED"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_full_disk_is_named_and_the_journal_still_opens() {
    let outcome = on_cluster(&format!(
        "mkdir run; mount -t tmpfs -o size=20k disk run
         record full salloc -N3 --exclusive colltune tune --runtime builtin {LONG} --timeout 2m
         cp run/timings.csv before.csv
         record fit colltune fit before.csv --out partial.yaml
         cp -r run kept; umount run; cp -rT kept run
         record again salloc -N3 --exclusive colltune tune --resume --out run"
    ));
    assert_holds(
        &outcome.printed("full", 3),
        &["run/timings.csv", "No space left on device", "remedy"],
    );
    outcome.printed("fit", 0);
    outcome.printed("again", 0);
    assert_nothing_lost_and_a_table(&outcome);
}

#[test]
#[ignore = "needs Slurm, and Debian's Open MPI and MPICH"]
fn doctor_names_a_slow_node_a_wrong_plugin_and_a_library_that_differs() {
    let outcome = on_cluster(
        r#"doctor() { salloc -N4 --ntasks-per-node=1 colltune doctor --timeout 2m "$@"; }
           record plugin doctor --runtime mpich --launcher 'srun --mpi=pmix'

           # Only /dev/shm is a node's own. A byte at its end does not stop a library from loading.
           library=$(mpicc.openmpi --showme:libdirs | cut -d ' ' -f 1)/libmpi.so
           cp "$library" /dev/shm; srun -N4 cp "$library" /dev/shm
           srun -w node2 truncate --size=+1 /dev/shm/libmpi.so
           record library doctor --library /dev/shm/libmpi.so --launcher srun

           limit='root tbf rate 30mbit burst 64kb limit 8mb'
           tc qdisc add dev node3 $limit; tc -n node3 qdisc add dev eth0 $limit
           record slow doctor --runtime builtin --json"#,
    );
    assert_holds(
        &outcome.printed("plugin", 1),
        &["The launcher does not fit the library"],
    );
    assert_holds(
        &outcome.printed("library", 1),
        &["The library differs between nodes", " node2: Open MPI"],
    );
    assert_holds(
        &outcome.printed("slow", 0),
        &[
            r#""carried_by": "tcp""#,
            "node3 is slower than the other nodes",
        ],
    );
}

#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn doctor_finishes_every_time_when_ranks_outnumber_cores() {
    let outcome = on_cluster(
        "for _ in {1..5}; do salloc -N4 --exclusive colltune doctor --procs 8 >>printed; done",
    );
    assert_eq!(outcome.text("printed").matches("no fault ").count(), 5);
}

#[test]
#[ignore = "needs Slurm and Debian's Open MPI"]
fn the_walk_through_runs_as_written() {
    let blocks = include_str!("../../docs/walkthrough.md")
        .split("```sh\n")
        .skip(1);
    let commands: String = blocks
        .filter_map(|block| block.split("```").next())
        .collect();
    // Only the rig's login host sees the copy of the site's settings. Nodes that share their cores
    // may well give an inconclusive run.
    let commands = commands.replace(
        "--sbatch=--wait",
        "--sbatch=--wait || grep inconclusive run/slurm-*.out",
    );
    let outcome = on_cluster(&format!(
        "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
         cp -r /etc/profile.d site; mount --bind site /etc/profile.d
         exec >printed\n{commands}
         bash -lc 'echo \"$LD_PRELOAD\"' >afterwards"
    ));
    assert_holds(
        &outcome.text("printed"),
        &[
            "node-hours",
            "no faults",
            "node2",
            "run/ship/releases/1/libcolltune.so",
        ],
    );
    assert_eq!(outcome.text("afterwards"), "\n");
}
