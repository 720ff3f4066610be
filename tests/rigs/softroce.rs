//! `doctor` on MPI libraries beside a live RDMA port.

use crate::rig::{assert_holds, run};

#[test]
#[ignore = "needs QEMU and Debian's Open MPI"]
fn doctor_tells_rdma_from_tcp_and_shared_memory() {
    let outcome = run(
        "softroce-vm",
        "export UCX_TLS=rc,self UCX_UD_VERBS_ETH_DGID_CHECK=n
         doctor() { colltune doctor --timeout 5m \"$@\"; }
         record ucx doctor --json --launcher 'mpirun.openmpi --mca pml ucx'
         record tcp doctor --launcher 'mpirun.openmpi --mca btl tcp,self --mca btl_tcp_if_include lo'
         record stock doctor --launcher mpirun.openmpi
         record tune colltune tune --timeout 5m --launcher 'mpirun.openmpi --mca btl tcp,self'",
    );
    assert_holds(
        &outcome.printed("ucx", 0),
        &[r#""carried_by": "rdma""#, "(rxe0:1)", r#""emulated": true"#],
    );
    assert_holds(
        &outcome.printed("tcp", 1),
        &[
            "over TCP although an RDMA port is up",
            "RDMA ports 0.0 MiB, network interfaces 4.0 MiB (lo)",
            "remedy: launch with `--mca pml ucx`",
        ],
    );
    assert_holds(
        &outcome.printed("stock", 0),
        &["over shared memory", "stock settings turn UCX off"],
    );
    assert_holds(
        &outcome.printed("tune", 1),
        &["over TCP although an RDMA port is up", "--force"],
    );
}
