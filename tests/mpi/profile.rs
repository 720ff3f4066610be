//! `profile`, `tune --workload` and `verify -- COMMAND` on programs whose calls are known.

use std::fs;
use std::process::{Command, Stdio};

use colltune_decision_tables::Collective;
use colltune_models::profile::Profile;
use colltune_models::timings;

use crate::common::gain::{make_default_lose, slow_untuned};
use crate::common::{self, folder_from};
use crate::preload;
use crate::rig::{Rig, expect, succeed};

/// The collective, ranks, bytes, calls and notes of `known.c`.
const KNOWN: [&str; 11] = [
    "allreduce 2 12 10 []",
    "alltoall 4 24 1 []",
    "barrier 4 0 3 []",
    "bcast 4 400 7 []",
    "bcast 4 64 1 [DerivedDatatypes]",
    "gather 4 8 1 []",
    "gatherv 4 0 1 [NotTuned]",
    "iallgatherv 4 0 1 [NotTuned]",
    "reduce 4 40 1 [Noncommutative]",
    "reduce_scatter 4 40 1 []",
    "scatter 4 20 1 []",
];

/// `colltune ARGUMENTS -- JOB`.
fn around(rig: &Rig, arguments: &str, job: &Command) -> Command {
    let mut command = rig.plain(arguments);
    command
        .arg("--")
        .arg(job.get_program())
        .args(job.get_args())
        .env("XDG_CACHE_HOME", rig.path("cache"));
    command
}

fn profiling(rig: &Rig, job: &Command) -> Command {
    around(rig, "profile --out app.csv", job)
}

fn read(rig: &Rig) -> Profile {
    Profile::read(&[rig.path("app.csv")]).unwrap()
}

#[track_caller]
fn assert_known(rig: &Rig) {
    let line = |it: &colltune_models::profile::ProfileRow| {
        format!(
            "{} {} {} {} {:?}",
            it.collective,
            it.cell.procs,
            it.cell.bytes.0,
            it.calls,
            Vec::from_iter(&it.notes)
        )
    };
    let mut lines = Vec::from_iter(read(rig).rows.iter().map(line));
    lines.sort();
    assert_eq!(lines, KNOWN);
}

on_each!(the_counts_are_exact_in_every_language: openmpi4 mpich4);
fn the_counts_are_exact_in_every_language(rig: Rig) {
    let source = |name| format!("{}/tests/mpi/{name}", env!("CARGO_MANIFEST_DIR"));
    let text = expect(
        &mut profiling(&rig, &rig.job(None, 4, "known")),
        0,
        "Not tuned: gatherv (1), iallgatherv (1).",
    );
    assert!(
        text.contains("speaks against `--assume commutative`"),
        "{text}"
    );
    assert_known(&rig);

    let mut compile = Command::new(rig.compiler().replace("mpicc", "mpif90"));
    succeed(
        compile
            .current_dir(rig.path(""))
            .args([&source("known.f90"), "-o", "fortran"]),
    );
    fs::remove_file(rig.path("app.csv")).unwrap();
    succeed(&mut profiling(&rig, &rig.job(None, 4, "fortran")));
    assert_known(&rig);

    let python = folder_from("COLLTUNE_TEST_MPIS").join("mpi4py/bin/python");
    fs::remove_file(rig.path("app.csv")).unwrap();
    let mut python = profiling(
        &rig,
        rig.job(None, 4, &python.to_string_lossy())
            .arg(source("known.py")),
    );
    succeed(python.envs(rig.mpi4py_variables()));
    assert_known(&rig);
    assert_eq!(fs::read_dir(rig.path("cache")).unwrap().count(), 0);
}

on_each!(a_table_in_force_shows_in_the_profile: openmpi5 mpich5 mvapich intel);
fn a_table_in_force_shows_in_the_profile(rig: Rig) {
    preload::ship(&rig, 0);
    // The job's script puts the table before the profiler, and the user's shell puts it after.
    let mut in_shell = Command::new("bash");
    let plain = profiling(&rig, &rig.job(None, 4, "known"));
    in_shell
        .current_dir(rig.path(""))
        .args(["-c", ". ship/env.sh; exec \"$@\"", "shell"])
        .arg(plain.get_program())
        .args(plain.get_args());
    for mut command in [
        profiling(&rig, &rig.job(Some("ship"), 4, "known")),
        in_shell,
    ] {
        succeed(command.env("XDG_CACHE_HOME", rig.path("cache")));
        assert_known(&rig);
        for row in read(&rig)
            .rows
            .iter()
            .filter(|row| row.collective != Collective::Reduce)
        {
            let has_rule = [Collective::Bcast, Collective::Allreduce].contains(&row.collective);
            assert_eq!(row.algorithm != "default", has_rule, "{row:?}");
        }
    }
}

on_each!(waiting_is_kept_apart_and_the_size_stays_bounded: openmpi4);
fn waiting_is_kept_apart_and_the_size_stays_bounded(rig: Rig) {
    succeed(&mut profiling(&rig, rig.job(None, 2, "known").arg("late")));
    // One of two ranks waits for the other's sleep, which lasts at least this long on any machine.
    for row in read(&rig).rows {
        assert!(
            row.wait_us.0 > 150e3 && row.time_us.0 < row.wait_us.0,
            "{row:?}"
        );
    }
    succeed(&mut profiling(&rig, rig.job(None, 1, "known").arg("sizes")));
    let rows = read(&rig).rows;
    assert_eq!(rows.iter().map(|it| it.calls).sum::<u64>(), 2_000_000);
    assert!(rows.len() < 1200, "{}", rows.len());
}

on_each!(a_job_that_fails_keeps_its_input_output_and_status: openmpi4 mpich4);
fn a_job_that_fails_keeps_its_input_output_and_status(rig: Rig) {
    fs::write(rig.path("input"), "the input\n").unwrap();
    let mut job = profiling(&rig, rig.job(None, 2, "known").arg("abort"));
    let output = job
        .stdin(Stdio::from(fs::File::open(rig.path("input")).unwrap()))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(7), &b"the input\n"[..]),
        "{said}"
    );
    assert!(
        said.contains("2 of 2 ranks did not reach MPI_Finalize"),
        "{said}"
    );
    assert_eq!(read(&rig).rows[0].collective, Collective::Barrier);
}

on_each!(a_workload_is_tuned_in_its_own_cells_and_verified_by_its_runs: openmpi4);
fn a_workload_is_tuned_in_its_own_cells_and_verified_by_its_runs(rig: Rig) {
    let rows = "bcast,2,1,1234,100,900\nallreduce,2,1,5000,10,500\nreduce,2,1,8,1,0.01\nallgather,2,1,8,1,800\n";
    fs::write(
        rig.path("app.csv"),
        format!("collective,procs,nodes,bytes,calls,time_us\n{rows}"),
    )
    .unwrap();
    succeed(&mut rig.colltune("sweep --via preload --workload app.csv --out run"));
    for row in timings::read(&[rig.path("run/timings.csv")]).unwrap().rows {
        assert!(
            [("bcast", 1234), ("allreduce", 5000)]
                .contains(&(row.collective.name(), row.cell.bytes.0)),
            "{row:?}"
        );
    }
    make_default_lose(&rig.path("run"), &Collective::Bcast);
    fs::remove_file(rig.path("app.csv")).unwrap();
    let mut tune = rig.plain("tune --resume --out run --allow-oversubscribed");
    expect(
        slow_untuned(&mut tune, &rig.path("")),
        0,
        "Predicted the table saves 40.",
    );
    expect(
        &mut rig.plain("explain run --collective bcast --procs 2 --bytes 1234"),
        0,
        "Verification: verified",
    );

    // The script is quick only where it has the table.
    let job = rig.job(None, 2, "traps");
    let launch = shlex::try_join(job.get_args().skip(3).map(|it| it.to_str().unwrap())).unwrap();
    common::script(
        &rig.path("job"),
        &format!(
            "[[ $LD_PRELOAD = */releases/* ]] && ${{UNDER_TABLE:-:}} || ${{OTHERWISE:-sleep 2}} || exit 5\n{launch} datatypes"
        ),
    );
    let verify = || {
        let mut verify = around(
            &rig,
            "verify run --budget 1s --json",
            &Command::new("./job"),
        );
        slow_untuned(&mut verify, &rig.path(""));
        verify
    };
    let printed = verify().output().unwrap();
    let result: serde_json::Value = serde_json::from_slice(&printed.stdout).unwrap();
    let application = &result["application"];
    assert!(
        printed.status.success() && application["speed_up"]["ratio"].as_f64().unwrap() > 1.0,
        "{result:#}"
    );
    assert_eq!(
        (
            &application["pairs"],
            &application["default_calls"][0]["algorithm"]
        ),
        (&3.into(), &"default".into())
    );
    let page = fs::read_to_string(rig.path("run/report.html")).unwrap();
    assert!(
        page.contains("The application ran")
            && page.contains("too small a share")
                == (application["collective_share"].as_f64().unwrap() < 0.05)
    );
    expect(verify().env("OTHERWISE", "false"), 2, "ended with status 5");
}
