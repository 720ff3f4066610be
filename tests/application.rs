//! Profiles as files, fitting for one, and the reasons that `fit`, `explain` and `report` give. None needs an MPI.

mod common;

use std::fs;
use std::path::Path;

use assert_cmd::prelude::*;
use colltune_models::profile::{CallNote, Profile};
use common::{json, run};
use predicates::str::contains;
use tempfile::TempDir;

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/profile-v1/app.csv"
);

#[test]
fn a_profile_of_version_1_opens_whole() {
    let profile = Profile::read(&[FIXTURE]).unwrap();
    assert_eq!(profile.to_csv(), fs::read(FIXTURE).unwrap());
    let second = &profile.rows[1];
    assert_eq!(
        (second.calls, second.wait_us.0, &*second.algorithm),
        (80, 320.0, "direct_scatter (segment=8000)")
    );
    assert!(second.notes.contains(&CallNote::Noncommutative));
    assert_eq!(profile.run_time.unwrap().0.round(), 12e6);
    let twice = Profile::read(&[FIXTURE; 2]).unwrap();
    assert_eq!(
        (twice.rows[1].calls, twice.run_time.unwrap().0.round()),
        (160, 24e6)
    );
}

#[test]
fn a_profile_reads_the_same_as_a_spreadsheet_saves_it() {
    let (folder, text) = (
        TempDir::new().unwrap(),
        fs::read_to_string(FIXTURE).unwrap(),
    );
    let saved = text
        .replace(',', ";")
        .replace('.', ",")
        .replace('\n', "\r\n;;;\r\n")
        .replace("collective", "Collective");
    fs::write(
        folder.path().join("app.csv"),
        format!("\u{feff}Our solver\r\n{saved}"),
    )
    .unwrap();
    assert_eq!(
        Profile::read(&[folder.path().join("app.csv")]).unwrap(),
        Profile::read(&[FIXTURE]).unwrap()
    );
}

#[test]
fn a_damaged_profile_is_named_with_its_line() {
    let (folder, text) = (
        TempDir::new().unwrap(),
        fs::read_to_string(FIXTURE).unwrap(),
    );
    for (damaged, message) in [
        (String::new(), "app.csv: the file is empty"),
        (
            text.lines().next().unwrap().into(),
            "app.csv:1: the profile holds no call",
        ),
        (text.replace(",80,", ",many,"), "app.csv:3: calls is `many`"),
        (
            text.replace("900000.000", "-9"),
            "app.csv:2: time_us is `-9`",
        ),
        (text.replace("3,3,", "3,4,"), "app.csv:3: nodes is `4`"),
        (
            text[..text.len() - 40].into(),
            "app.csv:4: the file is cut off",
        ),
        (
            text.replace("calls", "count"),
            "app.csv:1: there is no column calls",
        ),
    ] {
        fs::write(folder.path().join("app.csv"), damaged).unwrap();
        run(
            folder.path(),
            "tune --runtime builtin --workload app.csv --out run",
        )
        .assert()
        .code(2)
        .stderr(contains(message));
        assert!(!folder.path().join("run").exists());
    }
    let mut rng = fastrand::Rng::with_seed(14);
    for _ in 0..2000 {
        let mut bytes = text.clone().into_bytes();
        (0..3)
            .for_each(|_| bytes[rng.usize(..text.len())] = rng.choice(*b"0189,.-e\n\"x").unwrap());
        let profile = Profile::parse(&colltune_models::timings::source::InputFile::new(
            "p".as_ref(),
            &bytes,
        ));
        assert!(
            profile
                .iter()
                .all(|it| it.rank_time().is_finite() && it.hot_cells(|_| true).len() <= 4)
        );
    }
}

#[test]
fn a_command_without_mpi_keeps_its_status_and_writes_no_profile() {
    let folder = TempDir::new().unwrap();
    let profile = |arguments: &str| {
        run(folder.path(), &format!("profile {arguments}"))
            .env("XDG_CACHE_HOME", folder.path())
            .assert()
    };
    profile("--out app.csv -- sh -c 'echo hello; exit 9'")
        .code(9)
        .stdout("hello\n")
        .stderr(contains("Nothing was recorded"));
    profile("--out app.csv -- sh -c 'kill -TERM $$'").code(143);
    profile("--out no/app.csv -- touch ran")
        .code(2)
        .stderr(contains("cannot write in"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    fs::write(folder.path().join("notes.csv"), "mine").unwrap();
    profile("--out notes.csv -- true")
        .code(2)
        .stderr(contains("will not replace"));
}

/// The default wins everywhere but at 64 KiB on 8 ranks, where `binomial` leads by 1.35 and the unsafe `split_binary_tree` by 2.
fn write_timings(folder: &Path) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = String::from("collective,algorithm,procs,nodes,bytes,time_us,runtime\n");
    for (procs, shift, repeat) in itertools::iproduct!([4, 6, 8, 12, 16], 10..22, 0..6) {
        let is_hot = (procs, shift) == (8, 16);
        for (name, usual, hot) in [
            ("default", 1.0, 1.35),
            ("binomial", 1.5, 1.0),
            ("split_binary_tree", 1.5, 0.675),
        ] {
            let time = f64::from(shift * procs + repeat % 2)
                * if is_hot { hot } else { usual }
                * (1.0 + 0.02 * rng.f64());
            text += &format!(
                "bcast,{name},{procs},{procs},{},{time},openmpi4\n",
                1 << shift
            );
        }
    }
    fs::write(folder.join("timings.csv"), text).unwrap();
}

#[test]
fn a_hot_spot_is_named_when_it_is_left_and_gets_its_rule_from_a_workload() {
    let folder = TempDir::new().unwrap();
    let colltune = |arguments: &str| run(folder.path(), arguments);
    write_timings(folder.path());
    colltune("fit timings.csv --max-leaves 1 --out table.yaml")
        .assert()
        .success()
        .stdout(contains(
            "by binomial for bcast of 64 KiB on 8 ranks on 8 nodes, as its lead",
        ));

    let explain = |run: &str, bytes: &str| {
        json(&mut colltune(&format!(
            "explain {run} --collective bcast --procs 8 --bytes {bytes}"
        )))
    };
    let left = explain(".", "64K");
    assert_eq!(
        (&left["algorithm"], &left["runner_up"]),
        (&"default".into(), &"binomial".into())
    );
    assert!(
        left["reason"]
            .as_str()
            .unwrap()
            .contains("split_binary_tree was faster by 1.98x"),
        "{left:#}"
    );
    assert!(
        left["candidates"][0]["barred"]
            .as_str()
            .unwrap()
            .contains("--assume"),
        "{left:#}"
    );
    assert!(
        explain(".", "1G")["reason"]
            .as_str()
            .unwrap()
            .contains("outside what was swept")
    );
    assert_eq!(explain(".", "1K")["reason"], "It was the fastest.");

    fs::write(
        folder.path().join("app.csv"),
        "collective,procs,nodes,bytes,calls,time_us\nbcast,8,8,65536,1000,9e5\n",
    )
    .unwrap();
    let summary = json(&mut colltune(
        "tune --runtime replay:timings.csv --workload app.csv --out run",
    ));
    assert_eq!(summary["rules"].as_array().unwrap().len(), 1, "{summary:#}");
    assert_eq!(explain("run", "64K")["algorithm"], "binomial");
    assert!(
        fs::read_to_string(folder.path().join("run/report.html"))
            .unwrap()
            .contains("The application")
    );
}

#[test]
fn a_report_counts_only_what_its_target_or_table_can_ship() {
    let folder = TempDir::new().unwrap();
    let rows = itertools::iproduct!(
        [2, 4, 8],
        [8, 64, 512, 4096],
        [("default", 12), ("binomial", 10), ("bine", 6)],
        0..3
    );
    let rows: String = rows
        .map(|(procs, bytes, (name, time), _)| format!("bcast,{name},{procs},{bytes},{time}\n"))
        .collect();
    fs::write(
        folder.path().join("t.csv"),
        format!("collective,algorithm,procs,bytes,time_us\n{rows}"),
    )
    .unwrap();
    fs::write(
        folder.path().join("own.yaml"),
        "version: 1\ncollectives: {bcast: {rules: [{if: bytes < 512, use: bine}, use: default]}}",
    )
    .unwrap();
    let gain = |flags: &str| {
        format!("{:.2}", json(&mut run(folder.path(), &format!("report t.csv {flags}")))["runs"][0]["expected_speed_up"].as_f64().unwrap())
    };
    assert_eq!(
        ["", "--for openmpi", "--table own.yaml"].map(gain),
        ["2.00", "1.20", "1.41"]
    );
}
