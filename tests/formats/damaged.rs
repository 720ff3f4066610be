//! `lint` against real Open MPI, on rules files damaged the way people damage them.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use crate::common::run;
use crate::{folder_with, printed};

const FILES: usize = 50;

/// Reduce for 4 and 5 procs. The comments hold numbers, as a site's do.
const SOUND: &str = "\
1 # collective
11 # reduce
4 # blocks
1 1
0 0 0 0
4 3 # 4 procs
0 3 0 0
1024 5 0 0 # from 1 KiB
8192 2 2 0
5 3 # 5 procs
0 4 0 0
2048 3 0 0
16384 5 0 0
6 1
0 0 0 0
";

/// A file whose author meant what [`SOUND`] says. Each kind of damage comes in turn.
fn damaged(kind: usize, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = SOUND.lines().map(String::from).collect();
    let any = rng.usize(..lines.len());
    let threshold = [7, 8, 11, 12][rng.usize(..4)];
    let mut change = |line: usize, field: usize, how: &dyn Fn(u64) -> String| {
        let mut fields: Vec<String> = lines[line].split(' ').map(String::from).collect();
        fields[field] = how(fields[field].parse().unwrap());
        lines[line] = fields.join(" ");
    };
    let (count, field) = [(0, 0), (2, 0), (3, 1), (5, 1), (9, 1)][rng.usize(..5)];
    match kind % 17 {
        0 => change(count, field, &|n| (n + 1).to_string()),
        1 => change(count, field, &|n| (n - 1).to_string()),
        2 => change(threshold, 0, &|n| format!("{}K", n / 1024)),
        3 => change(threshold, 0, &|n| format!("0{n}")),
        4 => change(threshold, 0, &|n| format!("{},{:03}", n / 1000, n % 1000)),
        5 => change(threshold, 1, &|n| (n + 7).to_string()),
        6 => change(threshold, rng.usize(..4), &|_| "-1".into()),
        7 => change(threshold, rng.usize(..4), &|_| String::new()),
        8 => change(threshold, 3, &|n| format!("{n} 0")),
        9 => change([6, 10][rng.usize(..2)], 0, &|_| "4".into()),
        10 => change(threshold, 1, &|_| "binomial".into()),
        11 => drop(lines.remove(any)),
        12 => lines.insert(any, lines[any].clone()),
        13 => lines.swap(threshold - 1, threshold),
        14 => lines[5..13].rotate_left(4),
        15 => return SOUND[..rng.usize(..SOUND.len() - 2)].to_owned(),
        _ if rng.bool() => return SOUND.replace('#', "//"),
        _ => lines.insert(0, "rule-file-version-2".into()),
    }
    lines.join("\n") + "\n"
}

fn behaviour(folder: &Path, rules: &str) -> String {
    fs::write(folder.join("rules"), rules).unwrap();
    let mut launch = Command::new("timeout");
    launch
        .current_dir(folder)
        .args("60 mpirun.openmpi --allow-run-as-root --oversubscribe -n 5".split(' '));
    for (name, value) in [
        ("pml", "ob1"),
        ("btl", "self,vader"),
        ("mpi_yield_when_idle", "1"),
        ("coll_tuned_use_dynamic_rules", "1"),
        ("coll_tuned_dynamic_rules_filename", "rules"),
    ] {
        launch.args(["--mca", name, value]);
    }
    printed(launch.arg("./orders"), 0).0
}

#[test]
#[ignore = "needs Debian's Open MPI"]
fn lint_reports_every_damaged_file_that_open_mpi_ignores_or_misreads() {
    let folder = folder_with(&[("orders.c", include_str!("orders.c"))]);
    let folder = folder.path();
    printed(
        Command::new("mpicc.openmpi")
            .args(["orders.c", "-o", "orders"])
            .current_dir(folder),
        0,
    );
    let lint = || {
        run(folder, "lint rules --for openmpi4 --assume commutative")
            .output()
            .unwrap()
    };
    let untuned = behaviour(folder, "0");
    let meant = behaviour(folder, SOUND);
    assert!(meant != untuned && lint().status.success());

    let mut rng = Rng::with_seed(1);
    let (mut ignored, mut misread) = (0, 0);
    for kind in 0..FILES {
        let rules = damaged(kind, &mut rng);
        let (seen, verdict) = (behaviour(folder, &rules), lint());
        let report = String::from_utf8_lossy(&verdict.stdout);
        assert!(
            seen == meant || verdict.status.code() == Some(1),
            "lint passes\n{rules}"
        );
        assert!(
            seen == untuned || !report.contains("ignores the whole file"),
            "Open MPI loads\n{rules}"
        );
        ignored += usize::from(seen == untuned);
        misread += usize::from(seen != untuned && seen != meant);
    }
    println!("of {FILES} files, Open MPI ignored {ignored} and misread {misread}");
    assert!(ignored >= 10 && misread >= 10);
}
