//! `tune`, `sweep` and `verify` on the built-in runtime, which needs no MPI.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use assert_cmd::prelude::*;
use colltune_decision_tables::Collective;
use common::gain::{make_default_lose, slow_untuned};
use common::interrupt::{Ending, check_resume_after};
use common::{concluded, json, run};
use predicates::str::contains;

const SMALL: &str = "--runtime builtin --procs 2 --sizes 8,4K --collectives bcast,allreduce";

#[test]
fn tune_fills_a_run_folder_that_verify_accepts() -> Result<()> {
    let dir = tempfile::tempdir()?;
    json(&mut run(
        dir.path(),
        &format!("sweep {SMALL} --algorithms default,linear"),
    ));
    make_default_lose(&dir.path().join("colltune-run"), &Collective::Bcast);
    let slow = |arguments| json(slow_untuned(&mut run(dir.path(), arguments), dir.path()));
    let summary = slow("tune --resume --allow-oversubscribed");
    assert_eq!(summary["rules"][0]["choice"], "linear", "{summary}");
    assert!(summary["rules"][0]["speed_up"]["low"].as_f64() > Some(1.0));
    let verification = slow("verify colltune-run --budget 1ms");
    assert_eq!(verification["standing"], "verified");
    assert_eq!(verification["cells"][0]["algorithm"], "linear");
    for file in [
        "run.yaml",
        "timings.csv",
        "table.yaml",
        "ship/env.sh",
        "report.html",
        "verify.json",
        "doctor.json",
    ] {
        assert!(
            dir.path().join("colltune-run").join(file).is_file(),
            "{file}"
        );
    }
    let plots = fs::read_dir(dir.path().join("colltune-run/plots"))?;
    assert!(
        plots
            .flatten()
            .any(|plot| plot.path().extension().is_some_and(|kind| kind == "svg"))
    );
    let lookup = "lookup colltune-run/ship/table.yaml --collective bcast --procs 2 --bytes 8";
    run(dir.path(), lookup)
        .assert()
        .success()
        .stdout(contains("linear"));
    Ok(())
}

#[test]
#[ignore = "takes minutes on a machine with many cores"]
fn without_flags_or_mpi_tune_gives_a_table_that_the_example_loads() -> Result<()> {
    let dir = tempfile::tempdir()?;
    concluded(run(dir.path(), "tune").env("PATH", dir.path()))
        .stderr(contains("Using the built-in runtime"));
    slow_untuned(&mut run(dir.path(), "verify colltune-run"), dir.path())
        .assert()
        .success()
        .stdout(contains("Release 1 is verified"));
    Command::new(env!("CARGO"))
        .args(["build", "--workspace", "--examples"])
        .assert()
        .success();
    let example = Path::new(env!("CARGO_BIN_EXE_colltune")).with_file_name("examples/collectives");
    Command::new(example)
        .arg(dir.path().join("colltune-run/table.yaml"))
        .assert()
        .success()
        .stdout(contains("2 ranks find π = 3.14159"));
    Ok(())
}

/// A table with one rule for 3 ranks.
fn ship_a_rule(dir: &Path) -> Result<()> {
    let timings = "collective,algorithm,procs,nodes,bytes,time_us\nreduce,chain,3,1,64,1\nreduce,linear,3,1,64,9\n";
    fs::write(dir.join("made-up.csv"), timings)?;
    run(dir, "fit made-up.csv --out table.yaml")
        .assert()
        .success();
    run(dir, "ship table.yaml --to builtin --out ship")
        .assert()
        .success();
    Ok(())
}

#[test]
fn verify_shows_that_a_rule_runs_on_every_rank() -> Result<()> {
    let dir = tempfile::tempdir()?;
    ship_a_rule(dir.path())?;
    let mut verify = run(dir.path(), "verify ship --budget 1s");
    let verification = json(slow_untuned(&mut verify, dir.path()));
    assert!(
        verification["obeyed"][0]
            .as_str()
            .is_some_and(|how| how.contains("3 ranks")),
        "{verification}"
    );
    assert_eq!(verification["safety_cases"], 16);
    assert_eq!(verification["cells"][0]["algorithm"], "chain");
    Ok(())
}

#[test]
fn verify_fails_a_table_that_jobs_would_not_load() -> Result<()> {
    let dir = tempfile::tempdir()?;
    ship_a_rule(dir.path())?;
    common::edit(&dir.path().join("ship/env.sh"), "true\n");
    run(dir.path(), "verify ship")
        .assert()
        .code(1)
        .stdout(contains("is ignored: rank 0 ran"));
    Ok(())
}

#[test]
fn a_changed_cluster_makes_the_table_stale_and_stops_a_resume() -> Result<()> {
    let dir = tempfile::tempdir()?;
    concluded(&mut run(
        dir.path(),
        &format!("tune {SMALL} --algorithms default,binomial --out r"),
    ));
    for file in ["r/run.yaml", "r/ship/table.yaml"] {
        let text = fs::read_to_string(dir.path().join(file))?;
        common::edit(
            &dir.path().join(file),
            &text.replace("processors: ", "processors: older "),
        );
    }
    run(dir.path(), "verify r")
        .assert()
        .code(1)
        .stdout(contains("stale: the processors changed"));
    run(dir.path(), "sweep --resume --out r")
        .assert()
        .code(2)
        .stderr(contains("the cluster has changed"));
    Ok(())
}

#[test]
fn a_killed_or_interrupted_sweep_leaves_no_rank_and_resumes() -> Result<()> {
    for ending in [Ending::Killed, Ending::Interrupted] {
        check_resume_after(
            ending,
            "--runtime builtin --procs 2 --sizes 8:4K --collectives bcast",
        )?;
    }
    Ok(())
}

#[test]
fn a_torn_last_row_is_measured_again() -> Result<()> {
    let dir = tempfile::tempdir()?;
    run(
        dir.path(),
        &format!("sweep {SMALL} --algorithms default --out r"),
    )
    .assert()
    .success();
    let path = dir.path().join("r/timings.csv");
    let whole: String = fs::read_to_string(&path)?
        .split_inclusive('\n')
        .take(4)
        .collect();
    fs::write(&path, format!("{whole}bcast,default,2,1,4096,1"))?;
    run(dir.path(), "sweep --resume --out r")
        .assert()
        .success()
        .stderr(contains("cut off"));
    let after = fs::read_to_string(&path)?;
    assert!(after.starts_with(&whole));
    assert!(
        after.lines().skip(1).all(|row| row.ends_with(",ok")) && after.lines().count() >= 13,
        "{after}"
    );
    Ok(())
}

#[test]
fn more_ranks_than_cores_are_warned_of_and_marked() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let procs = std::thread::available_parallelism()?.get() + 1;
    run(dir.path(), &format!("sweep --runtime builtin --procs {procs} --sizes 8 --algorithms default --transport tcp --out r"))
        .assert()
        .success()
        .stderr(contains("ranks outnumber cores"));
    let timings = fs::read_to_string(dir.path().join("r/timings.csv"))?;
    assert!(
        timings
            .lines()
            .skip(1)
            .all(|row| row.ends_with(",oversubscribed,start=instant,ok")),
        "{timings}"
    );
    Ok(())
}

#[test]
fn a_silent_fallback_gets_no_time_and_an_excluded_algorithm_no_row() -> Result<()> {
    let dir = tempfile::tempdir()?;
    run(dir.path(), "sweep --runtime builtin --procs 2 --sizes 4 --collectives allreduce --exclude recursive_doubling --out r").assert().success();
    let timings = fs::read_to_string(dir.path().join("r/timings.csv"))?;
    let ring: Vec<_> = timings
        .lines()
        .filter(|row| row.starts_with("allreduce,ring,"))
        .collect();
    assert!(
        ring.len() == 1
            && ring[0].starts_with("allreduce,ring,2,1,4,,")
            && ring[0].ends_with("not-applicable"),
        "{ring:?}"
    );
    assert!(!timings.contains("recursive_doubling"));
    Ok(())
}
