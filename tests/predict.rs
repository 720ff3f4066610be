//! `colltune predict`.

mod common;

use std::fmt::Write;
use std::path::Path;

use common::{folder_from, json, run};
use predicates::str::contains;
use serde_json::Value;

use assert_cmd::prelude::*;

const HEADER: &str = "collective,algorithm,procs,bytes,time_us\n";

/// A folder with `timings.csv`: Open MPI's broadcasts where a message takes 2 us and 1 ns a byte.
fn broadcasts() -> tempfile::TempDir {
    let mut csv = HEADER.to_owned();
    for procs in [2_u32, 4, 8, 16] {
        for bytes in (6..=16).map(|power| 1 << power) {
            let (p, levels, wire) = (
                f64::from(procs),
                f64::from(procs.ilog2()),
                f64::from(bytes) * 1e-3,
            );
            for (algorithm, time) in [
                ("default", 50.0),
                ("basic_linear", (p - 1.0) * (2.0 + wire)),
                ("binomial", levels * (2.0 + wire)),
                (
                    "scatter_allgather",
                    4.0 * levels + 2.0 * wire * (p - 1.0) / p,
                ),
            ] {
                writeln!(csv, "bcast,{algorithm},{procs},{bytes},{time}").unwrap();
            }
        }
    }
    folder_with(&csv)
}

fn folder_with(csv: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("timings.csv"), csv).unwrap();
    folder
}

#[track_caller]
fn assert_near(value: &Value, truth: f64) {
    let ratio = value.as_f64().unwrap() / truth;
    assert!((ratio - 1.0).abs() < 0.01, "{value} is not {truth}");
}

#[test]
fn parameters_times_and_crossovers_are_those_of_the_formulas() {
    let folder = broadcasts();
    let result = json(&mut run(folder.path(), "predict timings.csv --procs 64"));
    assert_eq!(result["model"], "hockney");
    assert_eq!(result["held_out_procs"], serde_json::json!([4]));
    assert_eq!(result["unpriced"]["bcast"], serde_json::json!(["default"]));
    assert_near(&result["models"][0]["parameters"][0]["value"], 2.0);
    assert_near(&result["models"][0]["parameters"][1]["value"], 1e-3);

    let fastest = &result["forecasts"][0]["fastest"];
    assert_eq!(fastest[0]["algorithm"], "binomial");
    assert_near(&fastest[0]["time_us"][0], 6.0 * 2.064);
    assert_eq!(fastest[1]["algorithm"], "scatter_allgather");
    assert_near(&fastest[1]["crossover"], 12e3 / (6.0 - 2.0 * 63.0 / 64.0));
}

#[test]
fn the_text_names_the_model_and_warns_of_a_link_that_was_never_timed() {
    run(
        broadcasts().path(),
        "predict timings.csv --procs 64 --nodes 2 --model LogGP --times",
    )
    .assert()
    .success()
    .stdout(contains("alpha = 2.00 us, beta = 0.00100 us/B"))
    .stdout(contains("bcast, 64 ranks on 2 nodes, as LogGP predicts"))
    .stdout(contains("\n  basic_linear "))
    .stderr(contains("no timing spans nodes"));
}

#[test]
fn a_pingpong_alone_prices_the_built_in_algorithms() {
    let rows =
        "pingpong,default,2,8,2.008\npingpong,default,2,1000,3\npingpong,default,2,98000,100\n";
    let folder = folder_with(&format!("{HEADER}{rows}"));
    let arguments = "predict timings.csv --collectives allreduce --procs 8 --sizes 8";
    let result = json(&mut run(folder.path(), arguments));
    let fastest = &result["forecasts"][0]["fastest"][0];
    assert_eq!(fastest["algorithm"], "recursive_doubling");
    assert_near(&fastest["time_us"][0], 3.0 * 2.008);
}

#[test]
fn what_cannot_be_predicted_is_refused_with_the_cause() {
    let refuses = |folder: &Path, flags: &str, cause: &str| {
        let mut command = run(folder, &format!("predict timings.csv {flags}"));
        command.assert().code(2).stderr(contains(cause));
    };
    let folder = broadcasts();
    refuses(folder.path(), "--procs 1M", "2 to 16384 ranks");
    refuses(
        folder.path(),
        "--procs 4 --nodes 8",
        "above every process count",
    );
    refuses(folder.path(), "--point-to-point", "--collectives pingpong");
    refuses(folder.path(), "--collectives scatter", "bcast, reduce");
    for rows in [
        "",
        "bcast,default,4,8,1\n",
        "bcast,binomial,1,8,1\n",
        "bcast,binomial,4000000000,8,1\n",
    ] {
        refuses(
            folder_with(&format!("{HEADER}{rows}")).path(),
            "",
            "no timing can be priced",
        );
    }
}

#[test]
#[ignore = "needs the real timings"]
fn real_timings_are_predicted_and_their_mapping_is_found() {
    let folder = folder_from("COLLTUNE_TEST_TIMINGS");
    let result = json(&mut run(&folder, "predict orfeo-thin-node-openmpi.csv"));
    assert_eq!(result["mapping"], "round-robin");
    let error = result["models"][3]["held_out"]["median_error"]
        .as_f64()
        .unwrap();
    assert!(error < 0.5, "{error}");
}
