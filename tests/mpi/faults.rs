//! `verify` and `sweep` name the cause when the library does not do as it is told.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use colltune_decision_tables::Collective;

use colltune_libraries::intel::INTEL;

use crate::obeyed::{ship_threshold, unlike_reduces};
use crate::rig::{Rig, expect, outcome};

/// Ships a table for reduce, and returns the library's file.
fn ship(rig: &Rig) -> PathBuf {
    ship_threshold(rig, Collective::Reduce, unlike_reduces(rig));
    let file = rig.path("ship").join(rig.target.file_name());
    file.canonicalize().unwrap()
}

/// Hides the launcher in a site's script, which runs `first`. Rank 1 runs `on_rank_one`, with
/// mounts of its own.
fn wrap(rig: &mut Rig, first: &str, on_rank_one: &str) {
    let (launcher, rank) = (rig.path("launcher"), rig.path("rank"));
    let script = |path: &PathBuf, body: String| {
        fs::write(path, format!("#!/bin/bash\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    script(
        &rank,
        format!(
            r#"[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 1 ] && exec unshare -m sh -c '{on_rank_one} && exec "$@"' rank "$@"
exec "$@""#
        ),
    );
    script(
        &launcher,
        format!(
            r#"{first}
for word; do [[ $word = */colltune ]] && words+=({}); words+=("$word"); done
exec {} "${{words[@]}}""#,
            rank.display(),
            rig.launcher
        ),
    );
    rig.launcher = launcher.display().to_string();
}

/// What `verify` prints. A test's rules are not chosen for speed, so only the timing may find fault.
pub fn verify_but_for_speed(rig: &Rig) -> String {
    let (_, text) = outcome(&mut rig.colltune("verify ship --budget 1s"));
    let mut faults = text.lines().filter(|line| line.starts_with("FAULT"));
    assert!(faults.all(|line| line.contains("slower")), "{text}");
    text
}

on_each!(an_intact_table_is_proven_obeyed: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn an_intact_table_is_proven_obeyed(rig: Rig) {
    ship(&rig);
    let evidence = match rig.target {
        INTEL => "fingerprints",
        _ => "reached a canary",
    };
    let text = verify_but_for_speed(&rig);
    assert!(text.contains(evidence), "{text}");
    // No other collective is timed, though a tree for MPICH names an algorithm for each.
    let mut extremes = text
        .lines()
        .map(str::trim)
        .filter(|it| it.starts_with("best") || it.starts_with("worst"));
    assert!(extremes.all(|it| it.contains(": reduce of ")), "{text}");
}

on_each!(a_file_that_one_rank_lacks_is_named: openmpi4 mpich4);
fn a_file_that_one_rank_lacks_is_named(mut rig: Rig) {
    let file = ship(&rig);
    wrap(
        &mut rig,
        "",
        &format!("mount -t tmpfs none {}", file.parent().unwrap().display()),
    );
    let text = expect(
        &mut rig.colltune("verify ship"),
        1,
        "is missing or unreadable",
    );
    assert!(text.contains("on rank 1 ("), "{text}");
}

on_each!(a_malformed_or_missing_file_is_named: openmpi4 openmpi5 mpich4 mpich5);
fn a_malformed_or_missing_file_is_named(rig: Rig) {
    let file = ship(&rig);
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, &text[..text.len() * 9 / 10]).unwrap();
    expect(&mut rig.colltune("verify ship"), 1, rig.target.file_name());
    fs::remove_file(file).unwrap();
    expect(&mut rig.colltune("verify ship"), 1, "missing");
}

on_each!(a_pin_that_outranks_the_table_is_named: openmpi5 mpich5);
fn a_pin_that_outranks_the_table_is_named(rig: Rig) {
    ship(&rig);
    let pin = rig.pin(&Collective::Reduce, "binomial");
    expect(rig.colltune("verify ship").envs(pin), 1, "=binomial");
}

on_each!(a_component_that_outranks_the_table_is_named: openmpi4 openmpi5);
fn a_component_that_outranks_the_table_is_named(rig: Rig) {
    ship(&rig);
    let verify =
        |name: &str, value, cause| expect(rig.colltune("verify ship").env(name, value), 1, cause);
    verify(
        "OMPI_MCA_coll_basic_priority",
        "90",
        "outranked by the component `basic`",
    );
    verify(
        "OMPI_MCA_coll",
        "^tuned",
        "leaves out the component `tuned`",
    );
}

on_each!(a_pin_that_only_the_ranks_have_is_named: mpich4);
fn a_pin_that_only_the_ranks_have_is_named(mut rig: Rig) {
    ship(&rig);
    let pin = "MPIR_CVAR_REDUCE_INTRA_ALGORITHM=binomial";
    wrap(&mut rig, &format!("export {pin}"), "true");
    let text = expect(&mut rig.colltune("verify ship"), 1, "the table is ignored");
    assert!(text.contains(pin), "{text}");
    // Unpinned, the guard sets the table, and only the canary can tell that the pin still wins.
    expect(
        rig.colltune("verify ship").env("COLLTUNE_UNPIN", "1"),
        1,
        "did not reach the rule",
    );
}

on_each!(a_launcher_that_drops_the_preload_is_named: mpich4);
fn a_launcher_that_drops_the_preload_is_named(mut rig: Rig) {
    ship(&rig);
    wrap(&mut rig, "unset LD_PRELOAD", "true");
    expect(
        &mut rig.colltune("verify ship"),
        1,
        "guard is not in LD_PRELOAD on every rank",
    );
}

on_each!(an_unsafe_algorithm_behind_a_safe_rule_is_caught_on_the_ranks: openmpi4);
/// This allreduce calls reduce, which no file shows to be unsafe.
fn an_unsafe_algorithm_behind_a_safe_rule_is_caught_on_the_ranks(rig: Rig) {
    ship_threshold(
        &rig,
        Collective::Allreduce,
        ["recursive_doubling", "nonoverlapping"],
    );
    let script = fs::read_to_string(rig.path("ship/env.sh")).unwrap();
    fs::write(
        rig.path("ship/env.sh"),
        script
            + "export OMPI_MCA_coll_tuned_reduce_algorithm=binomial\n"
            + "export OMPI_MCA_coll_tuned_use_dynamic_rules=1\n",
    )
    .unwrap();
    expect(
        &mut rig.colltune("verify ship"),
        1,
        "under the table, allreduce of a non-commutative operation",
    );
}

on_each!(forcing_that_never_arrives_stops_a_sweep: openmpi4);
fn forcing_that_never_arrives_stops_a_sweep(mut rig: Rig) {
    let sweep = "sweep --procs 2 --sizes 64 --collectives bcast --out";
    let flagged = format!("{} --mca coll_tuned_use_dynamic_rules 0", rig.launcher);
    let text = expect(
        rig.plain(&format!("{sweep} flag"))
            .args(["--launcher", &flagged]),
        3,
        "had no effect",
    );
    assert!(
        text.contains("coll_tuned_use_dynamic_rules=0 in the launcher's flags"),
        "{text}"
    );

    wrap(
        &mut rig,
        "unset OMPI_MCA_coll_tuned_use_dynamic_rules",
        "true",
    );
    expect(
        &mut rig.colltune(&format!("{sweep} script")),
        3,
        "had no effect",
    );
}

on_each!(a_sites_pin_is_reported_with_its_file: openmpi4);
fn a_sites_pin_is_reported_with_its_file(rig: Rig) {
    fs::create_dir(rig.path(".openmpi")).unwrap();
    fs::write(
        rig.path(".openmpi/mca-params.conf"),
        "coll_tuned_bcast_algorithm = 3\n",
    )
    .unwrap();
    let mut sweep = rig.colltune("sweep --procs 2 --sizes 64 --collectives reduce --out run");
    expect(
        sweep.env("HOME", rig.path("")),
        0,
        "mca-params.conf pins bcast to pipeline",
    );
}
