//! On two nodes of the slow fabric, HAN and MPICH's device layer keep every call outside the rules.

use crate::rig::{self, Outcome};

/// Ships a rule for allreduce on 4 ranks from 1 to 8 KiB. Then prints which algorithm ran at 4 and
/// 16 KiB: untuned, under the table, and with the component `off` and the rule's algorithm forced.
fn orders(setup: &str, to: &str, source: &str, off: &str) -> Outcome {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rigs/order.c");
    let scenario = format!(
        r#"program={program}
        {setup}
        echo "version: 1
source: {source}
collectives:
  allreduce:
    swept: {{procs: 4, bytes: 1K to 8K, layouts: 4 on 2}}
    rules: [use: recursive_doubling]" > table.yaml
        colltune ship table.yaml --to {to} --launcher "$launcher" --out ship
        for procs in 4 12; do
            job() {{ timeout 100 $launcher $placement -n $procs ./order 4096 16384 | grep ^order; }}
            job > untuned.$procs
            (. ship/env.sh && job) > tuned.$procs
            (export {off} && job) > forced.$procs
        done"#
    );
    rig::run("slow-fabric --nodes 2 --slots 6", &scenario)
}

#[track_caller]
fn assert_confined(outcome: &Outcome) {
    let lines = |name: &str| {
        let lines = Vec::from_iter(outcome.text(name).lines().map(str::to_owned));
        <[String; 2]>::try_from(lines).expect("a line for each size")
    };
    let [untuned, tuned, forced] = ["untuned.4", "tuned.4", "forced.4"].map(lines);
    assert!(
        untuned[0] != forced[0] && untuned[1] != forced[1],
        "the orders differ"
    );
    assert_eq!(tuned[0], forced[0], "the rule is obeyed");
    assert_eq!(
        tuned[1], untuned[1],
        "a larger message stays with the component"
    );
    let [untuned, tuned, forced] = ["untuned.12", "tuned.12", "forced.12"].map(lines);
    assert!(
        untuned[0] != forced[0] && untuned[1] != forced[1],
        "the orders differ"
    );
    assert_eq!(tuned, untuned, "a larger job stays with the component");
}

/// Compiles against a library outside Debian, and names its launcher.
fn under(name: &str) -> String {
    format!(
        "p=$COLLTUNE_TEST_MPIS/{name}; launcher=$p/bin/mpiexec
        cc -O2 $program -I$p/include -L$p/lib -Wl,-rpath,$p/lib -lmpi -o order"
    )
}

#[test]
#[ignore = "needs root, iproute2 and Open MPI 5"]
fn han_keeps_the_calls_outside_the_rules() {
    let placement = "placement=\"--hostfile $RIG_HOSTFILE $RIG_OMPI_FLAGS --map-by node\"";
    assert_confined(&orders(
        &format!("{}\n{placement}", under("openmpi5")),
        "openmpi5",
        "{switch_off: {allreduce: [han]}}",
        "OMPI_MCA_coll=^han OMPI_MCA_coll_tuned_use_dynamic_rules=1 OMPI_MCA_coll_tuned_allreduce_algorithm=3",
    ));
}

#[test]
#[ignore = "needs root, iproute2, MPICH and MVAPICH"]
fn the_device_layer_keeps_the_calls_outside_the_rules() {
    let placement =
        "placement=\"-launcher ssh -launcher-exec $(command -v ssh) -hosts node1,node2 -ppn 1\"
        export UCX_TLS=tcp,self,posix UCX_NET_DEVICES=fab0 FI_PROVIDER=tcp FI_TCP_IFACE=fab0";
    let debian = "launcher=mpiexec.mpich; mpicc.mpich -O2 $program -o order".to_owned();
    for setup in [debian, under("mpich5"), under("mvapich")] {
        assert_confined(&orders(
            &format!("{setup}\n{placement}"),
            "mpich",
            "{}",
            "MPIR_CVAR_ALLREDUCE_DEVICE_COLLECTIVE=0 MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM=recursive_doubling",
        ));
    }
}
