//! The inputs in `tests/samples`, and others of their kinds.

use std::path::Path;

use super::*;

pub fn sample(name: &str) -> String {
    fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/samples")
            .join(name),
    )
    .unwrap()
}

/// Each row's size, with its time or its status.
fn results(input: &str, flags: &str) -> Vec<String> {
    let folder = Folder::holding(input);
    folder.import(flags).success();
    let result = |row: &Row| match row.time {
        Ok(time) => format!("{} {}", row.cell.bytes.0, time.0),
        Err(failure) => format!("{} {}", row.cell.bytes.0, failure.name()),
    };
    folder.rows().iter().map(result).collect()
}

#[test]
fn a_size_that_did_not_fit_is_too_large() {
    let log = sample("imb-out-of-mem.txt");
    for log in [log.replace("out-of-mem.;", "int-overflow;"), log] {
        assert_eq!(
            results(&log, ""),
            ["524288 720000", "1048576 too-large", "2097152 too-large"]
        );
    }
}

#[test]
fn what_a_benchmark_calls_wrong_is_wrong() {
    let defects = sample("imb-defects.txt");
    let unnoticed = defects.replace(" 1.00\n", " 0.00\n");
    let osu = "# OSU MPI Allreduce Latency Test v7.3\n# Size Avg Latency(us)";
    for log in [
        defects.clone(),
        defects.replace(" 1.00\n", " nan\n"),
        format!("{defects}Allreduce    : FAILED !! \n"),
        format!("{unnoticed}3: Error Allreduce,size = 8,sample #0\n"),
        format!("{osu} Validation\n4 1.30 Pass\n8 0.00 Fail\n"),
        format!(
            "{osu}\n4 1.30\n8 0.60\nDATA VALIDATION ERROR: ./osu_allreduce exited with status 1 on message size 8.\n"
        ),
        "np,size,time_us,validation\n4,4,1.3,Pass\n4,8,0.6,FAIL\n".into(),
    ] {
        let flags = "--procs 4 --collective allreduce";
        assert_eq!(results(&log, flags), ["4 1.3", "8 wrong-result"], "{log}");
    }
    let listed = format!("{unnoticed}Allreduce    : FAILED !! \n");
    assert_eq!(results(&listed, ""), ["4 wrong-result", "8 wrong-result"]);
}

#[test]
fn rows_are_read_behind_any_label() {
    let log = sample("imb-two-rows-one-line.txt");
    let overnight = log.replace(
        "Tue Mar  3 10:00:00 2020<stdout>:           16",
        "Wed Mar 11 00:00:01 2020<stdout>: 16",
    );
    for log in [log, overnight] {
        assert_eq!(results(&log, ""), ["4 1.2", "8 2.2", "16 3.2"]);
    }
    assert_eq!(
        results(&sample("osu-pals-label.txt"), "--procs 8"),
        ["4 2.5", "8 2.6", "16 2.7"]
    );
}

#[test]
fn reduce_scatter_sizes_are_per_rank_from_2019_update_1() {
    let log = sample("imb-2019.0-reduce-scatter.txt");
    assert_eq!(results(&log, ""), ["1024 5"]);
    assert_eq!(
        results(&log.replace("2019,", "2019 Update 1,"), ""),
        ["8192 5"]
    );
    refused(&log.replace("MPI Benchmarks", ""), "").stderr(contains("banner"));
}

#[test]
fn host_and_gpu_times_are_kept_apart() {
    let log = sample("osu-host-and-gpu.txt");
    assert_eq!(results(&log, "--procs 8"), ["4 10"]);
    assert_eq!(results(&log, "--procs 8 --select buffers=cuda"), ["4 90"]);
    let folder = Folder::holding(&log);
    folder
        .import("--procs 8")
        .stderr(contains("--select buffers=cuda"));
    (folder
        .import("--procs 8 --select buffers=cuda --append")
        .code(2))
    .stderr(contains("`buffers`"));
}

#[test]
fn datatypes_are_recorded_and_never_fitted_as_repeats() {
    let table = |name, time| format!("# Datatype: {name}.\n# Size Avg Latency(us)\n4 {time}\n");
    let (int, float) = (table("MPI_INT", "1.00"), table("MPI_FLOAT", "9.00"));
    let folder = Folder::holding(&format!("# OSU MPI Reduce Latency Test\n{int}{float}"));
    folder.import("--procs 8").success();
    assert_eq!(folder.rows().len(), 2);
    let fit = |flags| {
        common::run(
            folder.0.path(),
            &format!("fit out.csv --out t.yaml {flags}"),
        )
        .assert()
    };
    fit("")
        .code(2)
        .stderr(contains("--select datatype=MPI_INT"));
    fit("--select datatype=mpi_float").success();
    fit("--select datatype=double")
        .code(2)
        .stderr(contains("datatype=MPI_FLOAT, datatype=MPI_INT"));
}

#[test]
fn no_rows_is_an_error() {
    refused(&sample("osu-nccl.txt"), "--procs 8").stderr(contains("NCCL's tables are not read"));
    refused("np,size,time_us\n8,4,NaN\n", "--collective bcast").stderr(contains("in:2: skipped"));
}

#[test]
fn words_for_no_number_are_missing_times() {
    for word in ["NaN", "-nan", "n/a", "N/A", "inf"] {
        let csv = format!("np,size,time_us\n8,4,{word}\n8,8,2\n");
        let log = format!("# Size Avg Latency(us)\n4 {word}\n8 2.00\n");
        for input in [csv, log] {
            assert_eq!(results(&input, "--collective bcast --procs 8"), ["8 2"]);
        }
    }
}

#[test]
fn a_column_that_separates_rows_is_named_and_selects() {
    let csv = sample("placement-column.csv");
    let flags = "--collective bcast";
    refused(&csv, flags).stderr(contains("`mapping`").and(contains("--select mapping=core")));
    assert_eq!(
        results(&csv, &format!("{flags} --select Mapping=node")),
        ["1024 9", "1024 4"]
    );
    assert_eq!(results(&csv, &format!("{flags} --merge mapping")).len(), 4);
    let numbered = csv.replace("core", "1").replace("node", "2");
    refused(&numbered.replace("Mapping", "Threads"), flags).stderr(contains("`threads`"));
    assert_eq!(results(&numbered.replace("Mapping", "Run"), flags).len(), 4);

    let folder = Folder::holding(&csv);
    folder
        .import(&format!("{flags} --select mapping=core"))
        .success();
    let more = folder.import(&format!("{flags} --select mapping=node --append"));
    more.code(2).stderr(contains("`mapping`"));
}

#[test]
fn totals_and_spaces_that_do_not_break_change_nothing() {
    let csv = "alg,np,size,time_us\nchain,8,4,2\nTotal,8,4,2\n";
    assert_eq!(results(csv, "--collective bcast"), ["4 2"]);
    let log = sample("osu-pals-label.txt").replace("OSU ", "OSU\u{a0}");
    assert_eq!(imported(&log, "--procs 8")[0], "allreduce,default,8,,4,2.5");
}

#[test]
fn a_file_of_one_size_needs_no_size_column() {
    let csv = sample("barrier-no-size.csv");
    assert_eq!(
        imported(&csv, "--collective barrier"),
        ["barrier,default,2,,0,0.2", "barrier,bruck,2,,0,0.3"]
    );
    refused(&csv, "--collective bcast").stderr(contains("--bytes"));
    assert_eq!(
        results(&csv, "--collective bcast --bytes 4K"),
        ["4096 0.2", "4096 0.3"]
    );
}

#[test]
fn headings_match_whatever_their_case_and_separators() {
    for input in [
        &sample("space-separated.txt"),
        "My runs\n#  Algorithm   NProcs \t MsgSize   Time (us)\n   chain  8\t1024   2.00\n",
        "Alg,N-Procs,Message Size,AvgLatencyUs\nchain,8,1024,2\n",
    ] {
        assert_eq!(
            imported(input, "--collective bcast"),
            ["bcast,chain,8,,1024,2"]
        );
    }
    let gap = "algorithm nodes procs bytes time_us note\nchain 8 1024 2 5\n";
    refused(gap, "--collective bcast").stderr(contains("in:2:"));
}

#[test]
fn reprompi_is_read() {
    let log = sample("reprompi.txt");
    assert_eq!(
        imported(&log, ""),
        ["bcast,default,8,,64,5", "bcast,default,8,,64,4"]
    );
    let blocks = log
        .replace("bytes=1", "bytes=4")
        .replace("Bcast", "Reduce_scatter_block");
    assert_eq!(results(&blocks, ""), ["2048 5", "2048 4"]);
    let late = "#@nprocs=2\ntest nrep msize_bytes errorcode runtime_sec\n\
                MPI_Bcast 0 8 1 0.0000090000\nMPI_Bcast 1 8 0 0.0000020000\n\
                GL_Bcast_as_ScatterAllgather 0 8 0 0.0000030000\n";
    assert_eq!(results(late, ""), ["8 2"]);
}

#[test]
fn the_folder_of_open_mpis_tuning_scripts_imports_as_it_is() {
    let folder = TempDir::new().unwrap();
    let bcast = folder.path().join("in/bcast");
    fs::create_dir_all(&bcast).unwrap();
    let folder = Folder(folder);
    folder
        .import("")
        .code(2)
        .stderr(contains("ID_Nranks_runR.out"));
    for run in [
        "0_8ranks_run0",
        "0_8ranks_run1",
        "6_8ranks_run0",
        "6_8ranks_run1",
    ] {
        let text = sample(&format!("ompi-tuning-output/bcast/{run}.out"));
        fs::write(bcast.join(format!("{run}.out")), text).unwrap();
    }
    for other in ["bcast_coltune.sh", "best.out", "7_8ranks_run0.out"] {
        fs::write(bcast.join(other), "mpirun failed\n").unwrap();
    }
    (folder.import("--for openmpi4").success()).stderr(contains("7_8ranks_run0.out: holds no"));
    let expected = [
        ("default", [9.0, 12.0, 9.1, 12.1]),
        ("binomial", [3.0, 6.0, 3.1, 6.1]),
    ];
    let expected = expected.iter().flat_map(|(name, times)| {
        let sized = times.iter().zip([1024, 2048, 1024, 2048]);
        sized.map(move |(time, bytes)| format!("bcast,{name},8,,{bytes},{time}"))
    });
    assert_eq!(folder.lines(), Vec::from_iter(expected));
}

#[test]
fn launches_that_differ_never_become_repeats() {
    let log = sample("osu-loop-of-launches.txt");
    refused(&log, "--procs 8").stderr(contains("in:1: this line forces algorithm 3"));
    refused(&log, "--procs 8 --algorithm recursive_doubling").stderr(contains("in:8:"));
    refused(&log, "--procs 8 --algorithm ring --for openmpi4").stderr(contains("in:1:"));
    let one_algorithm = log.replace("algorithm 6", "algorithm 3");
    refused(&one_algorithm, "--procs 8 --algorithm 3")
        .stderr(contains("in:15: this line starts 512 ranks"));
    let rows = imported(&one_algorithm, "--algorithm 3 --for openmpi4");
    assert_eq!(rows[5], "allreduce,recursive_doubling,512,,2048,50");
    assert_eq!(imported(&log, "--procs 8 --merge launch").len(), 6);

    let table = "# OSU MPI Allreduce Latency Test\n# Size Avg Latency(us)\n4 1.00\n";
    for [first, second] in [
        [
            "srun -n 8 -m block osu_allreduce",
            "srun -n 8 -m cyclic osu_allreduce",
        ],
        ["", "export I_MPI_ADJUST_ALLREDUCE=4"],
        ["", "+ export MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM=ring"],
        ["Running np=8", "Running np=16"],
        ["== algorithm: 1 ==", "== algorithm: 2 =="],
    ] {
        refused(&format!("{first}\n{table}{second}\n{table}"), "--procs 8")
            .stderr(contains("in:5:"));
        assert_eq!(
            imported(&format!("{first}\n{table}{first}\n{table}"), "--procs 8").len(),
            2
        );
    }
}

#[test]
fn subgroups_get_no_node_count_from_the_jobs() {
    let nodes = |flags| {
        let lines = imported(&sample("imb-subgroups.txt"), flags);
        Vec::from_iter(
            lines
                .iter()
                .map(|line| line.split(',').nth(3).unwrap().to_owned()),
        )
    };
    assert_eq!(nodes("--nodes 2"), ["", "", "", "2"]);
    assert_eq!(nodes("--ranks-per-node 8"), ["1", "1", "1", "2"]);
}

#[test]
fn zero_is_the_default_only_where_the_library_says_so() {
    let csv = sample("intel-preset-zero.csv");
    let first =
        |target| imported(&csv, &format!("--collective allreduce --for {target}")).remove(0);
    assert_eq!(first("intel"), "allreduce,preset0,8,,1024,9");
    assert_eq!(first("openmpi5"), "allreduce,default,8,,1024,9");
}

#[test]
fn an_unknown_name_gets_a_suggestion() {
    let folder = Folder::holding(&sample("near-miss-name.csv"));
    let advice = || contains("`linear` is unknown").and(contains("did you mean `basic_linear`?"));
    folder
        .import("--collective bcast --for openmpi4")
        .success()
        .stderr(advice());
    let mut fit = common::run(folder.0.path(), "fit out.csv --out table.yaml");
    fit.assert()
        .success()
        .stderr(advice())
        .stdout(contains("safely").not());
}
