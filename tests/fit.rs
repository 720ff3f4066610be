//! `colltune fit` and `colltune score`.

mod common;

use std::fs;
use std::path::Path;

use assert_cmd::prelude::*;
use common::{folder_from, json, run};
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

/// A folder with `timings.csv`: each algorithm takes its first time up to 1 KiB and its second
/// beyond, at 2, 4 and 8 processes.
fn folder_with(runtime: &str, algorithms: &[(&str, &str, [f64; 2])]) -> TempDir {
    let mut text = String::from("collective,algorithm,procs,bytes,time_us,runtime\n");
    for (collective, algorithm, times) in algorithms {
        for (procs, shift) in [2, 4, 8]
            .into_iter()
            .flat_map(|p| (7..15).map(move |s| (p, s)))
        {
            let (bytes, time) = (1 << shift, times[usize::from(shift > 10)]);
            text += &format!("{collective},{algorithm},{procs},{bytes},{time},{runtime}\n");
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("timings.csv"), text).unwrap();
    folder
}

const CROSSOVER: [(&str, &str, [f64; 2]); 3] = [
    ("bcast", "default", [4.0, 40.0]),
    ("bcast", "binomial", [1.0, 80.0]),
    ("bcast", "chain", [2.0, 20.0]),
];

const UNSAFE_WINNERS: [(&str, &str, [f64; 2]); 6] = [
    ("reduce", "default", [8.0, 80.0]),
    ("reduce", "binomial", [1.0, 10.0]),
    ("reduce", "linear", [4.0, 90.0]),
    ("bcast", "default", [8.0, 80.0]),
    ("bcast", "scatter_allgather", [1.0, 10.0]),
    ("bcast", "home_made", [2.0, 20.0]),
];

/// What `table.yaml` picks at 4 processes, for a small and for a large message.
fn picks(folder: &Path, collective: &str) -> [String; 2] {
    ["256", "8K"].map(|bytes| {
        let lookup =
            format!("lookup table.yaml --collective {collective} --procs 4 --bytes {bytes}");
        json(&mut run(folder, &lookup))["algorithm"]
            .as_str()
            .unwrap()
            .to_owned()
    })
}

const FIT: &str = "fit timings.csv --out table.yaml";

#[test]
fn fit_shows_three_models_and_score_confirms_the_table() {
    let folder = folder_with("", &CROSSOVER);
    let folder = folder.path();
    let mut fitted = run(folder, FIT).assert().success().stderr("");
    for text in ["optimal", "cart", "quadtree", "held out", "bcast.2"] {
        fitted = fitted.stdout(contains(text));
    }
    assert_eq!(picks(folder, "bcast"), ["binomial", "chain"]);

    let scores = json(&mut run(folder, "score table.yaml timings.csv"));
    assert_eq!(
        (&scores["cells"], &scores["slowdown"]),
        (&24.into(), &1.0.into())
    );
    assert!((scores["default_slowdown"].as_f64().unwrap() - 8_f64.sqrt()).abs() < 1e-9);
}

#[test]
fn flags_bound_the_size_and_the_gain() {
    let folder = folder_with("", &CROSSOVER);
    for (flags, expected) in [
        ("--max-leaves 1", ["chain", "chain"]),
        ("--model cart --max-depth 0", ["chain", "chain"]),
        ("--min-gain 150%", ["binomial", "default"]),
    ] {
        run(folder.path(), &format!("{FIT} {flags}"))
            .assert()
            .success();
        assert_eq!(picks(folder.path(), "bcast"), expected, "{flags}");
    }
    for flags in [
        "--max-leaves 0",
        "--min-gain 0.05",
        "--min-gain=-5%",
        "--model forest",
    ] {
        run(folder.path(), &format!("{FIT} {flags}"))
            .assert()
            .code(2);
    }
}

#[test]
fn unsafe_winners_need_a_promise() {
    for (runtime, flags) in [("openmpi4", ""), ("openmpi", ""), ("", "--for openmpi5")] {
        let folder = folder_with(runtime, &UNSAFE_WINNERS);
        let folder = folder.path();
        (run(folder, &format!("{FIT} {flags}")).assert().success())
            .stdout(contains(
                "`--assume commutative` would gain 5.66x on reduce",
            ))
            .stdout(contains(
                "`--assume same-datatypes` would gain 8.00x on bcast",
            ));
        assert_eq!(picks(folder, "reduce"), ["linear", "default"]);
        assert_eq!(picks(folder, "bcast"), ["default", "default"]);

        let promised = json(&mut run(
            folder,
            &format!("{FIT} {flags} --assume commutative"),
        ));
        assert_eq!(promised["assume"][0], "commutative");
        assert_eq!(picks(folder, "reduce"), ["binomial", "binomial"]);
        assert_eq!(picks(folder, "bcast"), ["default", "default"]);
    }
}

#[test]
fn one_librarys_timings_fit_no_other() {
    let folder = folder_with("openmpi4", &CROSSOVER);
    let mut fit = run(folder.path(), &format!("{FIT} --for mpich"));
    fit.assert()
        .code(2)
        .stderr(contains("the timings are of openmpi4, not of mpich"));
}

#[test]
fn timings_of_other_libraries_or_fabrics_merge_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (name, library, fabric, caveats) in [
        ("a", "Open MPI 4.1.4", "no RDMA", ""),
        ("same", "OpenMPI 4.1.4", "no RDMA", ""),
        ("version", "Open MPI 4.1.6", "no RDMA", ""),
        ("library", "MPICH 5.0.2", "no RDMA", ""),
        ("fabric", "Open MPI 4.1.4", "InfiniBand", ""),
        ("simulated", "Open MPI 4.1.4", "no RDMA", "simulated"),
    ] {
        let mut text = String::from("collective,algorithm,procs,bytes,time_us,library,caveats\n");
        for (algorithm, time) in [("default", 4), ("binomial", 1)] {
            text += &format!("bcast,{algorithm},4,8,{time},{library},{caveats}\n");
        }
        fs::create_dir(folder.join(name)).unwrap();
        fs::write(folder.join(name).join("timings.csv"), text).unwrap();
        let record = format!("version: 1\nfingerprint:\n  fabric: {fabric}\n");
        fs::write(folder.join(name).join("run.yaml"), record).unwrap();
    }
    run(
        folder,
        "fit a/timings.csv same/timings.csv --out table.yaml",
    )
    .assert()
    .success();
    for (other, differs) in [
        ("version", "library"),
        ("library", "library"),
        ("fabric", "fabric"),
        ("simulated", "fabric"),
    ] {
        let (files, flag) = (
            format!("a/timings.csv {other}/timings.csv"),
            format!("--merge {differs}"),
        );
        let import = format!("import --out {other}.csv");
        for command in [
            "predict",
            "fit --out table.yaml",
            "score table.yaml",
            &import,
        ] {
            let mut mixed = run(folder, &format!("{command} {files}"));
            mixed.assert().code(2).stderr(contains(&flag));
            if command != "predict" {
                run(folder, &format!("{command} {files} {flag}"))
                    .assert()
                    .success();
            }
        }
    }
}

#[test]
fn algorithms_that_time_alike_get_a_warning_and_no_rule() {
    let alike = ["default", "binomial", "chain"].map(|name| ("bcast", name, [2.0, 9.0]));
    let folder = folder_with("", &alike);
    (run(folder.path(), FIT).assert().success())
        .stderr(contains("no effect"))
        .stdout(contains("the default stays"));
}

#[test]
fn bad_timings_and_a_slip_of_the_hand_lose_nothing() {
    let folder = folder_with("", &CROSSOVER);
    let folder = folder.path();
    let timings = fs::read(folder.join("timings.csv")).unwrap();
    run(folder, "fit timings.csv --out ./timings.csv")
        .assert()
        .code(2);
    assert_eq!(fs::read(folder.join("timings.csv")).unwrap(), timings);

    fs::write(folder.join("table.yaml"), "old table").unwrap();
    for (rows, message) in [
        ("bcast,chain,4,8,-2\n", "bad.csv:2"),
        ("", "no successful measurement"),
    ] {
        fs::write(
            folder.join("bad.csv"),
            format!("collective,algorithm,procs,bytes,time_us\n{rows}"),
        )
        .unwrap();
        let mut fit = run(folder, "fit bad.csv --out table.yaml");
        fit.assert().code(2).stderr(contains(message));
    }
    assert_eq!(fs::read(folder.join("table.yaml")).unwrap(), b"old table");
}

#[test]
fn score_reads_a_librarys_file_and_names_what_was_not_measured() {
    let folder = folder_with("", &CROSSOVER);
    let folder = folder.path();
    // Binomial below 2 KiB, and from there the pipeline, which has no timings.
    fs::write(
        folder.join("rules.conf"),
        "1\n7\n1\n1 2\n0 6 0 0\n2048 3 0 0\n",
    )
    .unwrap();
    (run(folder, "score rules.conf timings.csv --for openmpi4")
        .assert()
        .success())
    .stdout(contains("1.414").and(contains("not measured in 12 of 24 cells")))
    .stderr(contains("pipeline for bcast, which has no timings"));
}

#[test]
fn the_same_timings_and_seed_give_the_same_bytes_on_any_number_of_threads() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = String::from("collective,algorithm,procs,bytes,time_us\n");
    for (procs, shift) in (2..12).flat_map(|procs| (0..8).map(move |shift| (procs, shift))) {
        for algorithm in ["a", "b", "c", "d", "e"] {
            text += &format!(
                "bcast,{algorithm},{procs},{},{}\n",
                1 << shift,
                rng.u8(1..4)
            );
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("timings.csv"), text).unwrap();
    for flags in ["--seed 7", "--model cart --max-leaves 20"] {
        let outputs = ["1", "2", "5"].map(|threads| {
            let mut fit = run(folder.path(), &format!("{FIT} {flags}"));
            let summary = json(fit.env("RAYON_NUM_THREADS", threads));
            (summary, fs::read(folder.path().join("table.yaml")).unwrap())
        });
        assert!(
            outputs.iter().all(|output| *output == outputs[0]),
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn every_real_set_is_fitted_and_scores_as_its_table_says() {
    let folder = tempfile::tempdir().unwrap();
    let files = fs::read_dir(folder_from("COLLTUNE_TEST_TIMINGS")).unwrap();
    let mut files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension() == Some("csv".as_ref()) && !path.ends_with("optima.csv"));
    assert!(files.len() >= 9);
    for file in files {
        let fitted = json(run(folder.path(), "fit --out table.yaml").arg(&file));
        let scored = json(run(folder.path(), "score table.yaml").arg(&file));
        let [fitted, scored] = [&fitted, &scored].map(|all| all["collectives"].as_array().unwrap());
        assert_eq!(fitted.len(), scored.len());
        for (fitted, scored) in fitted.iter().zip(scored) {
            let slowdown = scored["slowdown"].as_f64().unwrap();
            assert!(
                (fitted["slowdown"].as_f64().unwrap() - slowdown).abs() < 1e-6,
                "{file:?}"
            );
            assert!(
                scored["default_slowdown"]
                    .as_f64()
                    .is_none_or(|default| slowdown <= default)
            );
        }
    }
}
