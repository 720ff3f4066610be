//! colltune's algorithms and its profiler across nodes, launchers and RDMA.

use crate::rig::{assert_holds, run};

/// Builds `./traps` with `$CC`, and puts a table of the direct family in force.
const PREPARE: &str = concat!(
    "${CC:-mpicc.openmpi} -O2 ",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/mpi/traps.c -lmpi -o traps
    echo 'version: 1
collectives: {bcast: {rules: [use: direct_scatter]}, allreduce: {rules: [use: hierarchical_direct_scatter]}}' >table.yaml
    colltune ship table.yaml --to preload --out ship >/dev/null
    . ship/env.sh
    export COLLTUNE_VERBOSE=1\n"
);

fn ranks_that_ran(text: &str) -> usize {
    text.matches("bcast ran direct_scatter").count()
}

#[test]
#[ignore = "needs Slurm and Debian's MPI libraries"]
fn every_rank_gets_the_table_under_slurm() {
    let outcome = run(
        "slurm-cluster",
        &format!(
            "{PREPARE}
            record srun srun -N4 --ntasks-per-node=2 --mpi=pmix ./traps datatypes bits
            record mpirun salloc -N4 --ntasks-per-node=1 mpirun.openmpi -x COLLTUNE_VERBOSE ./traps datatypes
            record profile colltune profile --out app.csv -- srun -N3 --ntasks-per-node=2 --mpi=pmix ./traps datatypes
            mpicc.mpich -O2 {}/tests/mpi/traps.c -o traps
            record mpich srun -N2 --ntasks-per-node=2 --mpi=pmi2 ./traps datatypes",
            env!("CARGO_MANIFEST_DIR")
        ),
    );
    let ran = ["srun", "mpirun", "profile", "mpich"]
        .map(|name| ranks_that_ran(&outcome.printed(name, 0)));
    assert_eq!(ran, [8, 4, 6, 4]);
    assert_holds(
        &outcome.text("app.csv"),
        &["bcast,6,3,24000,2,", "direct_scatter"],
    );
}

#[test]
#[ignore = "needs root, iproute2 and Open MPI 5"]
fn open_mpi_5_hands_the_table_and_the_profiler_to_other_nodes() {
    let outcome = run(
        "slow-fabric --nodes 3 --slots 2",
        &format!(
            r#"prefix=$COLLTUNE_TEST_MPIS/openmpi5; CC="cc -I$prefix/include -L$prefix/lib -Wl,-rpath,$prefix/lib"
            {PREPARE}
            job="$prefix/bin/mpiexec $RIG_OMPI_FLAGS --hostfile $RIG_HOSTFILE -x COLLTUNE_VERBOSE -n 5 ./traps progress datatypes"
            record job colltune profile --out app.csv -- $job"#
        ),
    );
    assert_eq!(ranks_that_ran(&outcome.printed("job", 0)), 5);
    assert_holds(
        &outcome.text("app.csv"),
        &["bcast,5,3,24000,2,", "allreduce,5,3,4,3,"],
    );
}

#[test]
#[ignore = "needs QEMU and Debian's Open MPI"]
fn the_algorithms_run_over_ucx_and_rdma() {
    // The guest is slow, so the programs are built outside it.
    let built = run(
        "slow-fabric --nodes 2",
        &format!(
            "{PREPARE} cc -shared -fPIC {}/tests/faults/made_up_nodes.c -o nodes.so; pwd >folder",
            env!("CARGO_MANIFEST_DIR")
        ),
    );
    let outcome = run(
        "softroce-vm",
        &format!(
            "built={}; packets=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
            export UCX_TLS=rc,self UCX_UD_VERBS_ETH_DGID_CHECK=n COLLTUNE_VERBOSE=1
            . $built/ship/env.sh
            for nodes in 1 3; do
                before=$(cat $packets)
                LD_PRELOAD=$LD_PRELOAD:$built/nodes.so MADE_UP_NODES=$nodes record job$nodes \
                    mpirun.openmpi --oversubscribe --mca mpi_yield_when_idle 1 --mca pml ucx -n 3 $built/traps bits bits bits
                echo $(($(cat $packets) - before)) >packets$nodes
            done",
            built.text("folder").trim()
        ),
    );
    assert_eq!(
        ["job1", "job3"].map(|name| ranks_that_ran(&outcome.printed(name, 0))),
        [3, 3]
    );
    // The same job sends its data through rings when its ranks share a node.
    let [rings, rdma] =
        ["packets1", "packets3"].map(|name| outcome.text(name).trim().parse::<u64>().unwrap());
    assert!(rdma > rings + 500, "{rdma} packets against {rings}");
}
