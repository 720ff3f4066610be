//! The flags, `--config` and run folders of `tune` and `sweep`.

mod common;

use std::fs;

use anyhow::Result;
use assert_cmd::prelude::*;
use common::{json, run};
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::json;

const RUN_V1: &str = include_str!("fixtures/run-v1/run.yaml");

#[test]
fn flags_win_over_a_config_file_however_it_was_typed() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let config = "\u{feff}Runtime: BuiltIn\r\n\r\ncollectives: [Bcast, reduce]\r\nprocs: 2\r\nsizes: 8:1M\r\nmin_gain: 5%\r\n";
    fs::write(dir.path().join("site.yaml"), config)?;
    let plan = json(&mut run(
        dir.path(),
        "tune --config site.yaml --sizes 8,1k --dry-run",
    ));
    assert_eq!(plan["collectives"], json!(["bcast", "reduce"]));
    assert_eq!(plan["sizes"], json!([8, 1024]));
    assert_eq!(plan["launches"].as_array().map(Vec::len), Some(1));
    assert!(!dir.path().join("colltune-run").exists());
    Ok(())
}

#[test]
fn a_bad_setting_is_named_with_its_line() -> Result<()> {
    let dir = tempfile::tempdir()?;
    for (line, message) in [
        (
            "sizs: 4",
            "site.yaml:2: sizs: there is no such setting; did you mean `sizes`?",
        ),
        ("sizes: 1M:4", "runs backwards"),
        ("procs: {a: 1}", "site.yaml:2: procs: expected a value"),
        ("budget: [", "site.yaml:3"),
    ] {
        fs::write(
            dir.path().join("site.yaml"),
            format!("runtime: builtin\n{line}\n"),
        )?;
        run(dir.path(), "sweep --config site.yaml")
            .assert()
            .code(2)
            .stderr(contains(message));
    }
    Ok(())
}

#[test]
fn a_run_folder_of_version_1_opens() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::create_dir(dir.path().join("r"))?;
    fs::write(dir.path().join("r/run.yaml"), RUN_V1)?;
    for command in [
        "tune --resume --out r --dry-run",
        "sweep --config r/run.yaml --dry-run",
    ] {
        let plan = json(&mut run(dir.path(), command));
        assert_eq!(plan["layouts"], json!([{"procs": 2, "nodes": 1}]));
        assert_eq!(plan["sizes"], json!([8, 65536]));
    }
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1");
    common::colltune(dir.path())
        .args(["report", fixture, "--out", "page"])
        .assert()
        .success();
    assert!(fs::read_to_string(dir.path().join("page/report.html"))?.contains("allreduce"));
    Ok(())
}

#[test]
fn a_run_is_never_overwritten() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::create_dir(dir.path().join("r"))?;
    fs::write(dir.path().join("r/timings.csv"), "costly\n")?;
    run(dir.path(), "sweep --runtime builtin --out r")
        .assert()
        .code(2)
        .stderr(contains("--resume"));
    run(dir.path(), "sweep --runtime builtin --out r --resume")
        .assert()
        .code(2);
    assert_eq!(
        fs::read_to_string(dir.path().join("r/timings.csv"))?,
        "costly\n"
    );
    Ok(())
}

#[test]
fn what_cannot_start_gets_its_cause_and_remedy() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("file"), "")?;
    for (arguments, subject) in [
        (
            "--runtime builtin --out file/run",
            "cannot write in file/run",
        ),
        (
            "--runtime openmpi --library nowhere/libmpi.so",
            "nowhere/libmpi.so",
        ),
        (
            "--runtime builtin --launcher no-such-mpirun",
            "no-such-mpirun",
        ),
    ] {
        let explained = contains(subject)
            .and(contains("cause:"))
            .and(contains("remedy:"));
        run(dir.path(), &format!("tune {arguments}"))
            .assert()
            .code(2)
            .stderr(explained);
    }
    for (arguments, message) in [
        (
            "--algorithms binomal",
            "`binomal` is none of this sweep's algorithms",
        ),
        ("--collectives gather", "no gather"),
        ("--nodes 2", "--hostfile"),
    ] {
        run(dir.path(), &format!("sweep --runtime builtin {arguments}"))
            .assert()
            .code(2)
            .stderr(contains(message));
    }
    Ok(())
}

#[test]
fn a_time_without_a_unit_is_seconds_and_never_a_share() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let plan = |flags: &str| {
        run(
            dir.path(),
            &format!("sweep --runtime builtin --procs 2 --dry-run {flags}"),
        )
    };
    let (whole, bare) = (
        json(&mut plan("")),
        json(&mut plan("--budget 2 --timeout 30")),
    );
    assert_eq!(bare["seconds"], json!(2.0));
    assert_eq!(bare["pairs"], whole["pairs"]);
    plan("--budget 0.25")
        .assert()
        .code(2)
        .stderr(contains("25% or 10m"));

    fs::write(dir.path().join("site.yaml"), "timeout: 90\nbudget: 600\n")?;
    let sweep = "sweep --config site.yaml --runtime builtin --procs 2 --sizes 8 --algorithms default --out r";
    run(dir.path(), sweep).assert().success();
    let stored = fs::read_to_string(dir.path().join("r/run.yaml"))?;
    assert!(
        stored.contains("timeout: 1m 30s\n") && stored.contains("budget: 10m\n"),
        "{stored}"
    );
    run(dir.path(), "doctor --watch --interval 0.01 --count 1")
        .assert()
        .success();
    run(dir.path(), "verify r --budget 30")
        .assert()
        .stderr(contains("is no ship/ folder"));
    Ok(())
}
