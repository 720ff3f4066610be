//! One budget, three verdicts, and runs that go on where they stopped.

mod common;

use std::fmt::Write;
use std::fs;
use std::process::Command;

use assert_cmd::prelude::*;
use colltune_decision_tables::Collective;
use common::gain::{make_default_lose, slow_untuned};
use common::{json, run, script};
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;

const SMALL: &str =
    "--runtime builtin --procs 2 --sizes 8:64 --collectives bcast --algorithms default,linear";

#[track_caller]
fn inconclusive(command: &mut Command) -> Value {
    let ended = command.arg("--json").assert().code(3);
    let summary: Value = serde_json::from_slice(&ended.get_output().stdout).unwrap();
    assert_eq!(summary["verdict"], "inconclusive");
    summary
}

#[test]
fn noise_is_not_taken_for_defaults_that_are_right() {
    let dir = tempfile::tempdir().unwrap();
    for (noise, status, verdict) in [
        (0.01, 0, "defaults are already right"),
        (0.6, 3, "run is inconclusive"),
    ] {
        let (mut rng, mut csv) = (
            fastrand::Rng::with_seed(1),
            "collective,algorithm,procs,bytes,time_us\n".to_owned(),
        );
        for (power, _, algorithm) in itertools::iproduct!(3..12, 0..3, ["default", "chain"]) {
            let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
            writeln!(
                csv,
                "bcast,{algorithm},4,{},{}",
                1 << power,
                (noise * normal).exp()
            )
            .unwrap();
        }
        fs::write(dir.path().join("t.csv"), csv).unwrap();
        let mut tune = run(
            dir.path(),
            &format!("tune --runtime replay:t.csv --out {status}"),
        );
        tune.assert()
            .code(status)
            .stdout(contains(verdict).and(contains("% noise, a gain")));
        let page = fs::read_to_string(dir.path().join(format!("{status}/report.html"))).unwrap();
        assert!(page.contains(verdict));
        assert_eq!(page.contains("already right"), status == 0);
    }
}

#[test]
fn a_spent_budget_is_inconclusive_and_a_resume_goes_on_and_then_adds_repeats() {
    let dir = tempfile::tempdir().unwrap();
    let tune = format!("tune {SMALL} --allow-oversubscribed --budget 1ms --out r");
    let cut = inconclusive(&mut run(dir.path(), &tune));
    assert_eq!(cut["unmeasured"], 6);
    assert!(dir.path().join("r/table.yaml").exists());
    let swept = json(&mut run(dir.path(), "sweep --resume --out r --budget 1h"));
    assert_eq!(swept["unmeasured"], 0);
    let again = json(&mut run(dir.path(), "sweep --resume --out r"));
    assert!(again["measurements"].as_u64() > swept["measurements"].as_u64());
}

#[test]
fn a_run_that_could_not_verify_leaves_the_release_in_force() {
    let dir = tempfile::tempdir().unwrap();
    json(&mut run(
        dir.path(),
        &format!("sweep {SMALL} --allow-oversubscribed --out r"),
    ));
    make_default_lose(&dir.path().join("r"), &Collective::Bcast);
    let summary = json(slow_untuned(
        &mut run(dir.path(), "tune --resume --out r"),
        dir.path(),
    ));
    assert_eq!(summary["verdict"], "faster");
    assert!(summary["verification"]["overall_speed_up"]["ratio"].as_f64() > Some(1.0));
    let summary = inconclusive(&mut run(dir.path(), "tune --resume --out r --budget 1ms"));
    assert_eq!(summary["release"], Value::Null);
    for table in ["r/ship/table.yaml", "r/table.yaml"] {
        assert!(
            fs::read_to_string(dir.path().join(table))
                .unwrap()
                .contains("linear")
        );
    }
}

#[test]
fn a_dry_run_prices_every_stage_by_the_fabric_and_keeps_to_the_budget() {
    let dir = tempfile::tempdir().unwrap();
    let plan = |flags: &str| {
        json(&mut run(
            dir.path(),
            &format!("tune {SMALL} --dry-run {flags}"),
        ))
    };
    let (fast, slow) = (plan(""), plan("--latency 20ms --rate 1Mbit"));
    let stages = fast["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["stage"]);
    assert_eq!(
        Vec::from_iter(stages),
        ["sweep", "proof", "safety checks", "verification"]
    );
    for stage in [0, 3] {
        assert!(
            slow["stages"][stage]["seconds"].as_f64() > fast["stages"][stage]["seconds"].as_f64()
        );
    }
    assert_eq!(plan("--latency 20ms --budget 7")["seconds"], 7.0);
}

#[test]
fn a_run_does_not_mix_timings_from_a_barrier_with_its_own() {
    let dir = tempfile::tempdir().unwrap();
    let old = include_str!("fixtures/shipped-run-v1/timings.csv");
    fs::create_dir(dir.path().join("r")).unwrap();
    fs::write(dir.path().join("r/timings.csv"), old).unwrap();
    let mut sweep = run(dir.path(), &format!("sweep {SMALL} --resume --out r"));
    sweep
        .assert()
        .success()
        .stderr(contains("does not mix two methods"));
    let text = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert_eq!(text("r/timings-earlier-1.csv"), old);
    assert!(
        text("r/timings.csv")
            .lines()
            .skip(1)
            .all(|row| row.ends_with(",start=instant,ok"))
    );
    let mut fit = run(
        dir.path(),
        "fit r/timings.csv r/timings-earlier-1.csv --out t.yaml",
    );
    fit.assert().code(2).stderr(contains("differ in `start`"));
}

#[test]
#[ignore = "needs Open MPI"]
fn one_job_runs_at_a_time_and_a_resume_repeats_no_finished_check() {
    let dir = tempfile::tempdir().unwrap();
    // It notes each request, and refuses to start once two launches under a table have timed.
    let launcher = r#"[[ $* = *worker* ]] || exec mpirun.openmpi "$@"
        exec 9>lock; flock -n 9 || touch overlapped
        [[ ! -e failing || $(grep '^tuned.*MeasureCell' requests | cut -d' ' -f2 | uniq | wc -l) -lt 2 ]] || exit 1
        side=untuned; [[ $LD_PRELOAD != *.trial* ]] || side=tuned
        mpirun.openmpi "$@" 9>&- < <(exec 9>&-; while read -r line; do echo "$side $$ ${line:0:20}" >>requests; echo "$line"; done)"#;
    script(&dir.path().join("launcher"), launcher);
    let grid = "--procs 2 --sizes 64 --collectives reduce --algorithms default,linear";
    json(&mut run(
        dir.path(),
        &format!(
            "sweep --runtime openmpi --launcher ./launcher {grid} --allow-oversubscribed --out r"
        ),
    ));
    make_default_lose(&dir.path().join("r"), &Collective::Reduce);
    let tune = || {
        fs::write(dir.path().join("requests"), "").unwrap();
        let ended =
            slow_untuned(&mut run(dir.path(), "tune --resume --out r"), dir.path()).assert();
        (
            ended,
            fs::read_to_string(dir.path().join("requests")).unwrap(),
        )
    };
    fs::write(dir.path().join("failing"), "").unwrap();
    let (ended, requests) = tune();
    ended.code(3);
    assert!(requests.contains("Trial"), "{requests}");
    let progress = fs::read_to_string(dir.path().join("r/progress.json")).unwrap();
    let progress: Value = serde_json::from_str(&progress).unwrap();
    assert_eq!(
        progress["timed_cells"][0]["times"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    fs::remove_file(dir.path().join("failing")).unwrap();
    let (ended, requests) = tune();
    ended.success().stdout(contains("release 1, verified"));
    assert!(!requests.contains("Trial"), "{requests}");
    assert!(
        !dir.path().join("overlapped").exists() && !dir.path().join("r/progress.json").exists()
    );
}
