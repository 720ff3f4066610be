//! Jobs whose ranks do not all start alike.

use std::fs;

use super::{SOURCE, job, run, script, ship, untuned_and_tuned};
use crate::rig::{Rig, outcome};

/// Flags that put two of five ranks on a second host: this machine under another name, reached
/// as ssh would, with a fresh environment and through a shell.
fn two_hosts(rig: &Rig) -> String {
    let agent = script(
        rig,
        "agent",
        r#"while [ "${1#-}" != "$1" ]; do shift; done; shift
        exec env -i PATH=/usr/bin:/bin HOME="$HOME" unshare -u sh -c "hostname second; $*""#,
    );
    format!(
        "--mca plm_rsh_agent {agent} --host localhost:3,127.0.0.2:2 --mca coll ^han \
         --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
    )
}

on_each!(the_guard_reaches_ranks_on_other_hosts: openmpi4 openmpi5);
fn the_guard_reaches_ranks_on_other_hosts(rig: Rig) {
    ship(&rig);
    let hosts = two_hosts(&rig);
    let [untuned, tuned] = untuned_and_tuned(&rig, "", "./ordinary");
    let after = |first: &str, flags: &str| run(&rig, first, &format!("{hosts} {flags} ./ordinary"));
    assert_eq!(after(SOURCE, "-x HOME").fingerprints, tuned);
    assert_eq!(
        after(SOURCE, "-x LD_PRELOAD=libm.so.6").fingerprints,
        untuned
    );

    // The job's own file of settings arrives, with the table or without it.
    let own = format!("echo '-x OWN=1' > own.conf; {SOURCE}");
    let line = format!("{hosts} --tune own.conf sh -c 'test $OWN && exec ./ordinary'");
    let prints = run(&rig, &own, &line).fingerprints;
    assert!(prints == tuned || prints == untuned);

    fs::rename(rig.path("ship"), rig.path("it's \"a\" $b `c`")).unwrap();
    assert_eq!(after(". it*/env.sh", "").fingerprints, tuned);
}

on_each!(a_job_is_refused_if_one_rank_cannot_read_the_release: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn a_job_is_refused_if_one_rank_cannot_read_the_release(rig: Rig) {
    ship(&rig);
    let rank = script(
        &rig,
        "rank",
        r#"[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 1 ] || exec ./ordinary
        exec unshare -m sh -c 'mount -t tmpfs none ship && exec ./ordinary'"#,
    );
    let first = format!("{SOURCE}; export COLLTUNE_GUARD_TIMEOUT=1");
    let (status, text) = outcome(&mut job(&rig, &first, &rank));
    assert!(!matches!(status, Some(0 | 124)), "{status:?}: {text}");
    assert!(text.contains("a node cannot read the release"), "{text}");
    assert!(!text.contains("fingerprint"), "{text}");
}

on_each!(a_job_is_refused_if_its_ranks_have_different_tables: mpich4);
fn a_job_is_refused_if_its_ranks_have_different_tables(rig: Rig) {
    let algorithms = ["binomial", "binomial"];
    crate::obeyed::ship_threshold(
        &rig,
        colltune_decision_tables::Collective::Bcast,
        algorithms,
    );
    fs::rename(rig.path("ship"), rig.path("other")).unwrap();
    ship(&rig);
    for start in ["init", "session"] {
        let line =
            format!("bash -c '[ $PMI_RANK != 1 ] || . other/env.sh; exec ./ordinary {start}'");
        let (status, text) = outcome(&mut job(&rig, SOURCE, &line));
        assert!(!matches!(status, Some(0 | 124)), "{status:?}: {text}");
        assert!(text.contains("another rank has another table"), "{text}");
    }
}
