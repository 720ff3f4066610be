//! Files of the kinds that people have, each with the right answer.

use std::path::Path;

use crate::common::run;
use crate::{folder_with, printed};

/// All that a command prints in the folder of samples.
#[track_caller]
fn said(arguments: &str, status: i32) -> String {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples");
    let (out, error) = printed(&mut run(&samples, arguments), status);
    out + &error
}

#[track_caller]
fn assert_says(arguments: &str, status: i32, parts: &[&str]) {
    let text = said(arguments, status);
    for part in parts {
        assert!(text.contains(part), "{arguments} lacks `{part}`:\n{text}");
    }
}

fn lookup(file: &str, collective: &str, bytes: &str) -> String {
    format!("lookup {file} --collective {collective} --procs 64 --bytes {bytes}")
}

#[track_caller]
fn assert_picks(file: &str, collective: &str, bytes: &str, choice: &str, line: usize) {
    let text = said(&lookup(file, collective, bytes), 0);
    assert!(
        text.starts_with(&format!("{choice}\nrule: line {line}\n")),
        "{file}: {text}"
    );
}

/// No command gives a verdict on the file's allreduce, and each says why.
#[track_caller]
fn assert_no_verdict(file: &str, parts: &[&str]) {
    for command in [
        format!("lint {file}"),
        lookup(file, "allreduce", "8"),
        format!("diff {file} {file}"),
    ] {
        assert_says(&command, 2, parts);
    }
}

/// A small tree holds one collective, which is its only fault.
#[track_caller]
fn assert_only_lacks_collectives(file: &str) {
    assert_says(&format!("lint {file}"), 1, &["lacks 43", ": 1 fault and"]);
}

#[test]
fn the_device_layers_files_choose_compositions() {
    assert_says(
        "lint mpich-ch4-a.json",
        0,
        &["no faults and no warnings", "device layer"],
    );
    assert_picks("mpich-ch4-a.json", "allreduce", "8", "composition_alpha", 3);
    let difference = "json\nallreduce\n  any size  composition_alpha -> composition_beta\nEach";
    assert_says("diff mpich-ch4-a.json mpich-ch4-b.json", 0, &[difference]);
    assert_says(
        "diff mpich-ch4-a.json mpich-ppn-any.json",
        2,
        &["device layer"],
    );
}

#[test]
fn hans_file_is_valid() {
    assert_says(
        "lint han-rules.conf",
        0,
        &["no faults and no warnings", "HAN"],
    );
    assert_picks("han-rules.conf", "allreduce", "8191", "han @simple", 8);
    assert_picks("han-rules.conf", "allreduce", "8K", "tuned", 9);
    assert_says("diff alltoall-a.conf han-rules.conf", 2, &["HAN"]);
}

#[test]
fn settings_are_named_with_their_pins() {
    assert_no_verdict(
        "mca-params.conf",
        &[
            "Open MPI's settings",
            "line 5 pins allreduce to ring, which is unsafe",
        ],
    );
    assert_no_verdict(
        "mpich-cvars.sh",
        &[
            "MPICH's settings",
            "line 2 pins allreduce to recursive_doubling",
        ],
    );
}

#[test]
fn the_ccl_leaf_is_known_and_never_exported() {
    assert_says(
        "lint mpich-ccl-leaf.json",
        1,
        &["json:3: fault", "calls itself"],
    );
    let table = "version: 1\nsource: {checked: {allreduce: [ccl]}}\ncollectives: {allreduce: {rules: [use: ccl]}}";
    let folder = folder_with(&[("t.yaml", table)]);
    let (findings, _) = printed(&mut run(folder.path(), "lint t.yaml --for mpich"), 1);
    assert!(findings.contains("calls itself"), "{findings}");
}

#[test]
fn bounds_on_size_and_ranks_imply_the_count_guard() {
    assert_only_lacks_collectives("mpich-size-implies-count.json");
}

#[test]
fn any_test_may_end_in_any_from_mpich_5() {
    assert_only_lacks_collectives("mpich-ppn-any.json");
    assert_says(
        "lint mpich-ppn-any.json",
        1,
        &["5: warning: `comm_avg_ppn=any` is read by MPICH 5.0, but makes 4.0"],
    );
    assert_picks("mpich-ppn-any.json", "bcast", "8", "binomial", 5);
    assert_picks(
        "mpich-ppn-any.json --nodes 64",
        "bcast",
        "8",
        "scatter_ring_allgather",
        4,
    );
}

#[test]
fn intels_plain_statements_are_read() {
    assert_picks("intel-module.lua", "allreduce", "8", "preset5", 1);
    assert_picks("intel-mixed.sh", "bcast", "8", "preset1", 2);
    assert_picks("intel-unset.sh", "allreduce", "8", "default", 4);
    assert_picks("intel-unset.sh", "bcast", "8", "preset1", 3);
    assert_says(
        "lint intel-unset.sh",
        0,
        &["I_MPI_TUNING_BIN on line 5 names a binary tuning file"],
    );
}

#[test]
fn what_depends_on_running_a_script_gets_no_verdict() {
    assert_no_verdict(
        "intel-options-in-variable.sh",
        &["sh:2: cannot tell what I_MPI_ADJUST_"],
    );
    assert_no_verdict(
        "intel-mixed.sh",
        &["sh:3: cannot tell what I_MPI_ADJUST_ALLREDUCE is"],
    );
    assert_no_verdict(
        "intel-variable-value.sh",
        &["sh:3: cannot tell", "the shell decides the value"],
    );
}

#[test]
fn open_mpi_6s_format_is_named() {
    assert_no_verdict("ompi6-rules.json", &["Open MPI 6's JSON format"]);
    assert!(!said("lint ompi6-rules.json --for openmpi", 2).contains("classic"));
}

#[test]
fn open_mpi_keys_alltoallv_as_0_bytes() {
    assert_picks(
        "alltoallv-threshold.conf",
        "alltoallv",
        "8K",
        "basic_linear",
        6,
    );
    assert_says(
        "lint alltoallv-threshold.conf",
        1,
        &["conf:7: fault: Open MPI keys every alltoallv as 0 bytes"],
    );
}

#[test]
fn a_fifth_number_needs_the_version_mark() {
    let parts = ["conf:6: ", "fifth number", "`rule-file-version-2`"];
    assert_says(
        "lint five-numbers-no-mark.conf",
        1,
        &[&parts[..], &[": 1 fault and no"]].concat(),
    );
    assert_says(
        &lookup("five-numbers-no-mark.conf", "alltoall", "8"),
        2,
        &parts,
    );
}

#[test]
fn the_request_limit_is_a_parameter() {
    assert_picks(
        "v2-requests-64.conf --for openmpi",
        "alltoall",
        "8",
        "linear_sync (requests=64)",
        7,
    );
    let difference =
        "alltoall\n  any size  linear_sync (requests=64) -> linear_sync (requests=1)\n";
    assert_says(
        "diff v2-requests-64.conf v2-requests-1.conf",
        0,
        &[difference],
    );
}

#[test]
fn a_threshold_in_the_total_size_is_one_difference() {
    assert_eq!(
        said("diff alltoall-a.conf alltoall-b.conf", 0),
        "alltoall-a.conf -> alltoall-b.conf\nalltoall\n  every process count, from 32 KiB in total  pairwise -> linear\n"
    );
}
