//! The sweep on a real Open MPI: its launches, its failures, and tables that carry over.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use assert_cmd::prelude::*;
use common::interrupt::{Ending, check_resume_after};
use common::{json, run, script};
use predicates::prelude::*;
use predicates::str::contains;

const OPEN_MPI: &str = "--runtime openmpi --launcher mpirun.openmpi";

fn build_faulty_library(dir: &Path) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/faulty_mpi.c");
    let flags = [
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-o",
        "libfaulty.so",
        source,
    ];
    Command::new("mpicc.openmpi")
        .current_dir(dir)
        .args(flags)
        .assert()
        .success();
}

#[test]
#[ignore = "needs Open MPI"]
fn a_sweep_takes_at_most_three_launches() -> Result<()> {
    let dir = tempfile::tempdir()?;
    script(
        &dir.path().join("counting"),
        r#"echo "$*" >>launches; exec mpirun.openmpi "$@""#,
    );
    run(
        dir.path(),
        "sweep --runtime openmpi --launcher ./counting --procs 2 --sizes 4:4K --out r",
    )
    .assert()
    .success();
    let launches = fs::read_to_string(dir.path().join("launches"))?;
    assert!(
        (1..=3).contains(&launches.matches("worker").count()),
        "{launches}"
    );
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn each_kind_of_failure_is_recorded_and_the_sweep_goes_on() -> Result<()> {
    let dir = tempfile::tempdir()?;
    build_faulty_library(dir.path());
    let grid = "--procs 3 --sizes 1K,2K --collectives allreduce --timeout 4s";
    let swept = json(&mut run(
        dir.path(),
        &format!("sweep {OPEN_MPI} --library ./libfaulty.so {grid} --out r"),
    ));
    let failed = serde_json::json!([
        "allreduce basic_linear: wrong-result",
        "allreduce nonoverlapping: altered-send-buffer",
        "allreduce rabenseifner: hung",
        "allreduce recursive_doubling: ranks-differ",
        "allreduce ring: crashed",
    ]);
    assert_eq!(swept["failed"], failed);
    let timings = fs::read_to_string(dir.path().join("r/timings.csv"))?;
    for bytes in [1024, 2048] {
        let timed = |row: &str| {
            row.starts_with(&format!("allreduce,default,3,1,{bytes},")) && row.ends_with(",ok")
        };
        assert!(timings.lines().any(timed), "{timings}");
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn forcing_that_has_no_effect_stops_the_sweep() -> Result<()> {
    let dir = tempfile::tempdir()?;
    build_faulty_library(dir.path());
    run(
        dir.path(),
        &format!("sweep {OPEN_MPI} --library ./libfaulty.so --procs 2 --sizes 1K --out r"),
    )
    .env("FAULTY_MPI_DEAF", "1")
    .assert()
    .code(3)
    .stderr(contains("no effect"));
    assert!(!fs::read_to_string(dir.path().join("r/timings.csv"))?.contains(",ok"));
    Ok(())
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_launcher_of_another_mpi_is_named_even_behind_a_wrapper() -> Result<()> {
    let dir = tempfile::tempdir()?;
    script(
        &dir.path().join("wrapper"),
        r#"[ "$1" = --version ] || exec mpiexec.mpich "$@""#,
    );
    for launcher in ["mpiexec.mpich", "./wrapper"] {
        run(
            dir.path(),
            &format!("tune --runtime openmpi --launcher {launcher} --procs 2"),
        )
        .assert()
        .code(2)
        .stderr(
            contains("does not fit the library")
                .and(contains("separate jobs"))
                .and(contains("remedy:")),
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_killed_or_interrupted_sweep_leaves_no_rank_and_resumes() -> Result<()> {
    for runtime in [OPEN_MPI, "--runtime mpich --launcher mpiexec.mpich"] {
        for ending in [Ending::Killed, Ending::Interrupted] {
            check_resume_after(
                ending,
                &format!("{runtime} --procs 2 --sizes 8:64K --collectives bcast"),
            )?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_cell_that_would_not_fit_in_memory_is_skipped_by_name() -> Result<()> {
    let dir = tempfile::tempdir()?;
    run(dir.path(), &format!("sweep {OPEN_MPI} --procs 2 --sizes 8,1T --collectives alltoall --algorithms default --out r"))
        .assert()
        .success()
        .stderr(contains("skipping alltoall of 1 TiB on 2 ranks"));
    assert!(fs::read_to_string(dir.path().join("r/timings.csv"))?.contains("too-large"));
    Ok(())
}
