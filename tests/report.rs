//! `colltune report`, through its files. `tests/browser` looks at the page itself.

mod common;

use std::fs;
use std::path::Path;

use assert_cmd::prelude::*;
use colltune_decision_tables::Table;
use colltune_libraries::ship::{Digest, Shipment};
use predicates::str::contains;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Timings at 2 and 4 processes in which `first` and `ring` cross at 4 KiB, and the default takes
/// twice as long as the faster. Every time is multiplied by `scale`.
fn timings(collective: &str, first: &str, scale: f64, caveats: &str) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::from(
        "collective,algorithm,procs,nodes,bytes,time_us,caveats\n",
    ));
    for (procs, bytes) in [2, 4]
        .into_iter()
        .flat_map(|p| (6..=18).map(move |n| (p, 1 << n)))
    {
        let pages = f64::from(bytes) / 4096.0;
        let (small, large) = (1.0 + 3.0 * pages, 3.0 + pages);
        for (name, time) in [
            (first, small),
            ("ring", large),
            ("default", 2.0 * small.min(large)),
        ] {
            let row = (collective, name, procs, 1, bytes, time * scale, caveats);
            (0..3).for_each(|_| csv.serialize(row).unwrap());
        }
    }
    csv.into_inner().unwrap()
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn report(folder: &TempDir, arguments: &str) -> Value {
    common::json(&mut common::run(
        folder.path(),
        &format!("report {arguments}"),
    ))
}

fn read(folder: &TempDir, name: impl AsRef<Path>) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

fn plots(summary: &Value) -> Vec<&str> {
    let plots = summary["plots"].as_array().unwrap();
    assert!(!plots.is_empty());
    plots.iter().map(|plot| plot.as_str().unwrap()).collect()
}

fn assert_holds(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is missing");
    }
}

/// Gives a run a ship folder with its table, and this verification of that folder.
fn ship_with(mut verification: Value, run: &Path) {
    let (ship, table) = (
        run.join("ship"),
        Table::load(run.join("table.yaml")).unwrap(),
    );
    let manifest = "{version: 1, target: builtin, library: null, tuned: [], losses: [], notes: []}";
    fs::create_dir(&ship).unwrap();
    for (name, text) in [
        ("ship.yaml", manifest),
        ("env.sh", ""),
        ("table.yaml", &table.to_yaml()),
    ] {
        fs::write(ship.join(name), text).unwrap();
    }
    let digest = Shipment::read(&ship).unwrap().digest().unwrap();
    verification["standing"] = json!("verified");
    verification["release_digest"] = json!(digest);
    verification["table_digest"] = json!(Digest::of_table(&table));
    let text = verification.to_string();
    digest.write_verification(&ship, &text).unwrap();
}

/// A run folder whose table was shipped, and whose verification has these faults.
fn run_folder(faults: &[&str]) -> TempDir {
    let verification = json!({
        "faults": faults,
        "obeyed": ["the message counts were those of tree"],
        "speed_up": { "ratio": 1.91, "low": 1.82, "high": 2.03 },
        "cells": [{
            "collective": "bcast", "procs": 2, "nodes": 1, "bytes": 64, "rule": "bcast.1",
            "algorithm": "tree", "parameters": {}, "swept": true, "default_us": 1.7, "table_us": 1.0,
            "speed_up": { "ratio": 1.7, "low": 1.6, "high": 1.8 },
        }],
    });
    let doctor = json!({ "carried_by": "tcp", "findings": [{
        "severity": "warning", "topic": "fabric", "summary": "One port is slow",
        "evidence": ["mlx5_0 runs at 10 Gb/s"], "remedy": "replace the cable",
    }]});
    let settings = "runtime: openmpi\nfingerprint:\n  processor: Some EPYC\n\
                    excluded:\n- {collective: bcast, algorithm: chain, reason: needs equal datatypes}\n";
    let folder = folder_with(&[
        ("my run/timings.csv", &timings("bcast", "tree", 1.0, "")),
        ("my run/doctor.json", doctor.to_string().as_bytes()),
        ("my run/run.yaml", settings.as_bytes()),
    ]);
    let fit = "fit 'my run/timings.csv' --out 'my run/table.yaml'";
    common::run(folder.path(), fit).assert().success();
    ship_with(verification, &folder.path().join("my run"));
    folder
}

#[test]
fn a_run_folder_gives_its_verdict_its_checks_and_the_line_that_ships_it() {
    let folder = run_folder(&[]);
    let summary = report(&folder, "'my run'");
    assert_eq!(summary["runs"][0]["standing"], "verified");
    assert_eq!(summary["runs"][0]["rules"], 2);
    assert_holds(
        &read(&folder, "my run/report.html"),
        &[
            "The table is 1.91× as fast as the default",
            "95% interval 1.82× to 2.03×",
            "<strong>1.70×</strong><span>bcast, 2 processes on 1 node, 64 B",
            "/my run/ship/env.sh'",
            "the message counts were those of tree",
            "replace the cable",
            "needs equal datatypes",
            "Some EPYC",
            "last bits",
        ],
    );
}

#[test]
fn a_failed_or_outdated_verification_is_never_shown_as_a_gain() {
    let failed = run_folder(&["the table is ignored"]);
    assert_eq!(report(&failed, "'my run'")["runs"][0]["standing"], "failed");
    let page = read(&failed, "my run/report.html");
    assert_holds(&page, &["Do not ship this table", "the table is ignored"]);
    assert!(!page.contains("env.sh"));

    let edited = run_folder(&[]);
    let table = read(&edited, "my run/table.yaml").replace("2 to 4", "2 to 5");
    fs::write(edited.path().join("my run/table.yaml"), table).unwrap();
    assert_eq!(
        report(&edited, "'my run'")["runs"][0]["standing"],
        "unverified"
    );
    assert!(!read(&edited, "my run/report.html").contains("1.91×"));
}

#[test]
fn the_default_is_not_called_fastest_where_a_rule_was_verified() {
    // In the sweep the default passes `tree` at 4 KiB. The rule reaches to 12 KiB.
    let timings = String::from_utf8(timings("bcast", "tree", 1.0, "")).unwrap();
    let timings = timings.lines().filter(|line| !line.contains("default"));
    let timings = Vec::from_iter(timings)
        .join("\n")
        .replace("ring", "default")
        + "\n";
    let table = "version: 1\ncollectives:\n  bcast:\n    rules:\n\
                 \x20   - {if: bytes <= 12 KiB, use: tree}\n    - use: default\n";
    let verification = json!({ "cells": [{
        "collective": "bcast", "procs": 2, "nodes": 1, "bytes": 12288, "rule": "bcast.1",
        "algorithm": "tree", "parameters": {}, "swept": false, "default_us": 1.7, "table_us": 1.0,
        "speed_up": { "ratio": 1.7, "low": 1.6, "high": 1.8 },
    }]});
    let folder = folder_with(&[
        ("r/timings.csv", timings.as_bytes()),
        ("r/table.yaml", table.as_bytes()),
    ]);
    report(&folder, "r");
    assert_holds(
        &read(&folder, "r/crossovers.csv"),
        &["2,1,2,,tree,default,4096.0,2048,8192"],
    );

    ship_with(verification, &folder.path().join("r"));
    report(&folder, "r");
    assert_holds(
        &read(&folder, "r/crossovers.csv"),
        &["2,1,2,,tree,default,12288.0,2048,16384"],
    );
    let note = "At 8 KiB the sweep had the default ahead, but fresh launches upheld";
    assert_holds(&read(&folder, "r/report.html"), &[note]);
}

#[test]
fn a_title_heads_the_page_and_every_plot_as_text() {
    let folder = folder_with(&[("t.csv", &timings("bcast", "tree", 1.0, ""))]);
    let summary = report(&folder, "t.csv --out out --title 'Before <b> & after'");
    assert_holds(
        &read(&folder, "out/report.html"),
        &["<h1>Before &lt;b&gt; &amp; after</h1>"],
    );
    for plot in plots(&summary) {
        assert_holds(
            &read(&folder, plot),
            &["Before &lt;b&gt; &amp; after", "bcast: "],
        );
    }
}

#[test]
fn the_speed_up_map_tells_large_gains_apart() {
    let mut csv = "collective,algorithm,procs,bytes,time_us\n".to_owned();
    for (bytes, default) in [(8, 2.2), (16, 4.0), (32, 7.0), (64, 30.0)] {
        csv += &format!("bcast,tree,4,{bytes},1\nbcast,default,4,{bytes},{default}\n").repeat(3);
    }
    let folder = folder_with(&[("t.csv", csv.as_bytes())]);
    report(&folder, "t.csv --out out");
    let map = read(&folder, "out/plots/bcast-speed-up.svg");
    assert_holds(
        &map,
        &["\n2.2\n", "\n4.0\n", "\n7.0\n", "\n30\n", "\n10×\n"],
    );
}

#[test]
fn a_comparison_says_which_run_wins_and_where() {
    let header = "collective,algorithm,procs,bytes,time_us\n";
    let run = |times: [f64; 3]| {
        let rows = [8, 64, 512].into_iter().zip(times);
        let rows = rows.map(|(b, t)| format!("bcast,tree,4,{b},{t}\nbcast,ring,4,{b},50\n"));
        String::from(header) + &String::from_iter(rows)
    };
    // Timed alone, `ring` says nothing about the run's fastest.
    let old = run([8.0, 4.0, 2.0]) + "bcast,ring,4,4096,900\n";
    let new = run([1.0, 2.0, 4.0]) + "bcast,ring,4,4096,50\nbcast,tree,4,4096,9\n";
    let folder = folder_with(&[
        ("old.csv", old.as_bytes()),
        ("new.csv", new.as_bytes()),
        ("mixed.csv", run([2.0, 4.0, 8.0]).as_bytes()),
    ]);
    let words = [
        "new is 2.00× as fast as old",
        "new wins: it is 2.00× as fast as old over 3 cells. new gains most at 4 processes, 8 B \
         (8.00×), and least at 4 processes, 512 B, where old is 2.00× as fast.",
    ];
    for runs in ["old.csv new.csv", "new.csv old.csv"] {
        let mut command = common::run(folder.path(), &format!("report {runs} --out out"));
        assert_holds(
            &String::from_utf8(command.output().unwrap().stdout).unwrap(),
            &words,
        );
        assert_holds(&read(&folder, "out/report.html"), &words);
    }
    for (runs, headline) in [
        ("old.csv mixed.csv", "Neither run is faster overall"),
        (
            "old.csv new.csv mixed.csv",
            "new is the fastest of the 3 runs",
        ),
    ] {
        assert_eq!(report(&folder, runs)["comparison"], headline);
    }
}

#[test]
fn timings_alone_give_an_unverified_table_its_map_and_the_crossovers() {
    let folder = folder_with(&[("t.csv", &timings("bcast", "tree", 1.0, ""))]);
    common::run(folder.path(), "report t.csv --out out")
        .assert()
        .success()
        .stdout(contains("  4  BBBBBBBBBBBB"))
        .stdout(contains("AAAAAAAAAAAA\n"))
        .stdout(contains("A ring\n     B tree\n"))
        .stdout(contains(
            "t, unverified: On these timings the table is 2.00× as fast",
        ));
    assert_eq!(
        read(&folder, "out/crossovers.csv"),
        "run,collective,along,procs,nodes,ranks_per_node,bytes,from,to,at,low,high,caveats\n\
         t,bcast,bytes,2,1,2,,tree,ring,4096.0,2048,8192,\n\
         t,bcast,bytes,4,1,4,,tree,ring,4096.0,2048,8192,\n"
    );
    let crossovers: Value = serde_json::from_str(&read(&folder, "out/crossovers.json")).unwrap();
    assert_eq!(crossovers["version"], 1);
    assert_eq!(crossovers["crossovers"][1]["at"], 4096.0);
    let plot = read(
        &folder,
        "out/plots/bcast-time-by-size-4-processes-on-1-node.svg",
    );
    assert_holds(&plot, &["\n4 KiB\n", "\n10 µs\n", "\nring\n"]);
}

#[test]
fn the_chosen_plots_come_as_png_too() {
    let folder = folder_with(&[("t.csv", &timings("scan", "tree", 1.0, ""))]);
    let summary = report(&folder, "t.csv --out out --png --procs 4 --sizes 1K");
    let mut times = plots(&summary);
    times.retain(|plot| plot.contains("time-by") && plot.ends_with(".png"));
    let expected = [
        "out/plots/scan-time-by-size-4-processes-on-1-node.png",
        "out/plots/scan-time-by-procs-1-kib.png",
    ];
    assert_eq!(times, expected);
    let png = fs::read(folder.path().join(times[0])).unwrap();
    assert_eq!(
        (&png[1..4], &png[16..20]),
        (&b"PNG"[..], &1920u32.to_be_bytes()[..])
    );
}

#[test]
fn runs_are_compared_and_a_caveat_labels_every_plot_of_its_timings() {
    let folder = folder_with(&[
        ("tcp.csv", &timings("bcast", "tree", 3.0, "")),
        ("roce.csv", &timings("bcast", "tree", 1.0, "emulated")),
    ]);
    let summary = report(&folder, "tcp.csv roce.csv --out out");
    let ratios = summary["ratios"].as_array().unwrap();
    let algorithms: Vec<_> = ratios
        .iter()
        .map(|ratio| ratio["algorithm"].as_str())
        .collect();
    assert_eq!(
        algorithms,
        [None, Some("default"), Some("ring"), Some("tree")]
    );
    for ratio in ratios {
        assert!((ratio["speed_up"].as_f64().unwrap() - 3.0).abs() < 1e-9);
        assert_eq!(
            (&ratio["cells"], &ratio["caveats"]),
            (&json!(26), &json!(["emulated"]))
        );
    }
    for plot in plots(&summary) {
        let emulated = !plot.starts_with("out/plots/tcp-");
        assert_eq!(read(&folder, plot).contains("emulated"), emulated, "{plot}");
    }
}

#[test]
fn runs_that_differ_in_their_nodes_alone_still_compare() {
    let folder = folder_with(&[
        (
            "osu.csv",
            b"collective,algorithm,procs,bytes,time_us\nbcast,default,4,8,5\n",
        ),
        (
            "imb.csv",
            b"collective,algorithm,procs,nodes,bytes,time_us\nbcast,default,4,2,8,4\n",
        ),
    ]);
    common::run(folder.path(), "report osu.csv imb.csv")
        .assert()
        .stdout(contains("bcast, defaults: imb is 1.25× as fast as osu"));
}

#[test]
fn names_stay_text_in_the_page_the_plots_the_files_names_and_the_csv() {
    let name = "=1+1<script>\"'/../../up\u{1b}[2J";
    let folder = folder_with(&[("=<script>.csv", &timings("../../<script>", name, 1.0, ""))]);
    let summary = report(&folder, "'=<script>.csv' --out a/b");
    let page = read(&folder, "a/b/report.html");
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains("=1+1&lt;script&gt;&quot;"));
    for plot in plots(&summary) {
        let file = plot
            .strip_prefix("a/b/plots/script-")
            .unwrap()
            .strip_suffix(".svg")
            .unwrap();
        assert!(
            file.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
            "{file}"
        );
        let svg = read(&folder, plot);
        assert!(
            svg.contains("&lt;script&gt;") && !svg.contains("<script") && !svg.contains('\u{1b}')
        );
    }
    let mut csv = csv::Reader::from_path(folder.path().join("a/b/crossovers.csv")).unwrap();
    let record = csv.records().next().unwrap().unwrap();
    assert_eq!(
        (&record[0], &record[7]),
        ("'=<script>", &*format!("'{name}"))
    );
    let text = common::run(folder.path(), "report '=<script>.csv'")
        .output()
        .unwrap()
        .stdout;
    assert!(!text.is_empty() && !text.contains(&0x1b));
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let good = timings("bcast", "tree", 1.0, "");
    let folder = folder_with(&[
        ("t.csv", &good),
        ("empty/notes.txt", b""),
        ("cut/timings.csv", &good),
        ("cut/doctor.json", b"{\"carried_by\": "),
        ("none.csv", b"collective,algorithm,procs,bytes,time_us\n"),
    ]);
    for (arguments, message) in [
        ("empty", "empty holds no timings.csv"),
        ("missing.csv", "missing.csv"),
        ("cut", "doctor.json"),
        (
            "none.csv",
            "none.csv: the timings hold no successful measurement",
        ),
        ("t.csv --procs 3", "no run has timings at 3 processes"),
        ("t.csv --procs 2,3", "give --procs any of 2 and 4"),
        ("t.csv --sizes 64,100", "give --sizes any of 64 B, 128 B, "),
        // Before the rest of the run is read and fitted.
        ("cut --procs 3", "no run has timings at 3 processes"),
    ] {
        let mut command = common::run(folder.path(), &format!("report {arguments} --out out"));
        command.assert().code(2).stderr(contains(message));
        assert!(!folder.path().join("out").exists());
    }
}
