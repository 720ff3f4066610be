//! `colltune import`, on small logs and on real benchmarks' output.

mod common;
#[path = "import/logs.rs"]
mod logs;
#[path = "import/samples.rs"]
mod samples;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use assert_cmd::assert::{Assert, OutputAssertExt};
use colltune_models::timings::{self, Row};
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

const OSU: &str = "\
job 17 starts
# OSU MPI Latency Test v7.3
# Size       Avg Latency(us)
8                       0.50

# OSU MPI All-to-All Personalized Exchange Latency Test v7.3
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
8                       2.50              1.00              4.25        1000
[node1:77] UCX WARN something
1024                   12.00              9.00             20.50        1000
4 1.25 0.00 1.25 1

# OSU MPI Non-blocking Allreduce Latency Test v7.3
# Size           Overall(us)       Compute(us)
8                      70.27             54.17
# OSU MPI Barrier Latency Test v7.3
# Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
             3.00              2.75              3.25        1000
";

const IMB: &str = "\
#    Intel(R) MPI Benchmarks 2021.11, MPI-1 part
# Benchmarking Sendrecv
# #processes = 4
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
            8         1000         0.10         0.30         0.20        53.33
# Benchmarking Reduce_scatter
# #processes = 4
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            0         1000         0.00         0.00         0.00
            8         1000         1.00         3.00         2.00
           16 time-out.; Time limit (secs_per_sample * msg_sizes_list_len) is over
";

struct Folder(TempDir);

impl Folder {
    fn holding(input: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("in"), input).unwrap();
        Self(folder)
    }

    fn import(&self, flags: &str) -> Assert {
        common::run(self.0.path(), &format!("import in --out out.csv {flags}")).assert()
    }

    fn out(&self) -> PathBuf {
        self.0.path().join("out.csv")
    }

    fn rows(&self) -> Vec<Row> {
        timings::read(&[self.out()]).unwrap().rows
    }

    /// The first six columns of each row.
    fn lines(&self) -> Vec<String> {
        let text = fs::read_to_string(self.out()).unwrap();
        let start = |line: &str| line.split(',').take(6).collect::<Vec<_>>().join(",");
        text.lines().skip(1).map(start).collect()
    }
}

fn imported(input: &str, flags: &str) -> Vec<String> {
    let folder = Folder::holding(input);
    folder.import(flags).success();
    folder.lines()
}

fn refused(input: &str, flags: &str) -> Assert {
    let folder = Folder::holding(input);
    let refusal = folder.import(flags).code(2);
    assert!(!folder.out().exists());
    refusal
}

#[test]
fn osu_tables_are_found_among_noise_and_rank_labels() {
    let labelled = |label: &str| {
        OSU.lines()
            .map(|line| format!("{label}{line}\r\n"))
            .collect()
    };
    for log in [
        OSU.into(),
        labelled(" 0: "),
        labelled("[0] "),
        labelled("[1,0]<stdout>:"),
        labelled("2026-03-01T10:00:00.25Z "),
        labelled("#12 0.53 node-7| "),
    ] as [String; 6]
    {
        assert_eq!(
            imported(&log, "--procs 4 --nodes 2 --algorithm Pairwise --mean"),
            [
                "alltoall,pairwise,4,2,8,2.5",
                "alltoall,pairwise,4,2,1024,12",
                "barrier,pairwise,4,2,0,3"
            ]
        );
    }
}

#[test]
fn the_slowest_ranks_time_is_taken_unless_the_mean_is_asked_for() {
    Folder::holding(OSU)
        .import("--procs 4 --mean")
        .stderr(contains("flatters"));
    for flags in ["--procs 4", "--procs 4 --slowest"] {
        let folder = Folder::holding(OSU);
        folder.import(flags).stderr(contains("flatters").not());
        assert_eq!(
            folder.lines()[1..],
            ["alltoall,default,4,,1024,20.5", "barrier,default,4,,0,3.25"]
        );
    }
    let plain = "# OSU MPI Alltoall Latency Test\n# Size Latency (us)\n8 1.50\n";
    assert_eq!(imported(plain, "--procs 4"), ["alltoall,default,4,,8,1.5"]);
    refused(plain, "--procs 4 --slowest").stderr(contains("in:2: the table has no column"));
    let both = format!("{plain}{OSU}");
    refused(&both, "--procs 4").stderr(contains("`statistic`").and(contains("--mean")));
    assert_eq!(imported(&both, "--procs 4 --mean").len(), 4);

    let csv = "np,size,Latency (ms),min,max\n8,4,2,1,3\n";
    assert_eq!(
        imported(csv, "--collective bcast"),
        ["bcast,default,8,,4,3000"]
    );
    assert_eq!(
        imported(csv, "--collective bcast --mean"),
        ["bcast,default,8,,4,2000"]
    );
}

#[test]
fn imb_sizes_become_whole_vectors_and_rows_without_a_time_are_named() {
    let folder = Folder::holding(IMB);
    let warnings = contains("in:9: skipped").and(contains("in:11: skipped"));
    folder
        .import("--ranks-per-node 3")
        .success()
        .stderr(warnings);
    assert_eq!(folder.lines(), ["reduce_scatter,default,4,2,32,3"]);
    let old = IMB.replace("2021.11", "2018 Update 1");
    assert_eq!(imported(&old, "--mean"), ["reduce_scatter,default,4,,8,2"]);
    refused(IMB, "--nodes 5").stderr(contains("4 ranks cannot occupy 5 nodes"));
}

#[test]
fn a_value_that_may_be_cut_short_is_left_out() {
    let log = "# OSU MPI Broadcast Latency Test v5.8\n# Size Avg Latency(us)\n64 1.50\n128 13.25";
    assert_eq!(imported(log, "--procs 2")[1], "bcast,default,2,,128,13.25");
    let csv = "\ncollective,procs,bytes,time_us\nbcast,2,64,1.5\nbcast,2,128,13.25";
    let cuts = (1..9).map(|lost| &log[..log.len() - lost]);
    for cut in cuts.chain((0..15).map(|lost| &csv[..csv.len() - lost])) {
        let folder = Folder::holding(cut);
        (folder.import("--procs 2").success())
            .stderr(contains("in:4: skipped").and(contains("cut off")));
        assert_eq!(folder.lines(), ["bcast,default,2,,64,1.5"], "{cut}");
    }
}

#[test]
fn pico_buffers_become_blocks_and_nanoseconds_microseconds() {
    let summary = "collective_type,array_dim,buffer_size,algo_name,median,max,nnodes,tasks_per_node\n\
                   ALLGATHER,1024,4096,default_ompi,1500.5,9000,4,2\n\
                   REDUCE_SCATTER,1024,4096,bine_over,2000,9000,4,2\n";
    assert_eq!(
        imported(summary, ""),
        [
            "allgather,default,8,4,512,1.5005",
            "reduce_scatter,bine_over,8,4,4096,2"
        ]
    );
    let older = summary.replace(",tasks_per_node", "").replace(",2\n", "\n");
    refused(&older, "").stderr(contains("--ranks-per-node"));
}

#[test]
fn every_flag_that_a_file_needs_is_asked_for_at_once() {
    refused(OSU, "").stderr(contains("in:8:").and(contains("--procs")));
    let mut refusal = refused("count,latency\n8,1.5\n", "");
    for flag in ["--collective", "--procs", "--time-unit", "--element-size"] {
        refusal = refusal.stderr(contains(flag));
    }
    refused("nothing of use\n", "").stderr(contains("--column"));
}

#[test]
fn any_csv_imports_through_a_mapping() {
    let sheet = "My runs;;;\nAlg;P;Count;Took\n0;8;128;0,00481\n6;8;128,0;0,004\n6;8;256;\n";
    let folder = Folder::holding(sheet);
    let flags = "--column procs=P,time=took --time-unit ms --element-size 8 --collective MPI_Bcast --for openmpi4";
    folder
        .import(flags)
        .success()
        .stderr(contains("in:5: skipped a row without a time"));
    assert_eq!(
        folder.lines(),
        ["bcast,default,8,,1024,4.81", "bcast,binomial,8,,1024,4"]
    );
    let stated = "Operation,Ranks,Size (KiB),Time [ns]\nneighbor_allgather,2,4,1500\n";
    assert_eq!(
        imported(stated, "--time-unit s"),
        ["neighbor_allgather,default,2,,4096,1.5"]
    );
}

#[test]
fn algorithms_that_time_alike_get_a_warning() {
    let timings = |ring_factor: f64| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = String::from("collective,algorithm,procs,bytes,time_us\n");
        for (procs, power) in [8, 16, 32]
            .into_iter()
            .flat_map(|p| (2..20).map(move |n| (p, n)))
        {
            for (name, factor) in [
                ("default", 1.0),
                ("ring", ring_factor),
                ("basic_linear", 1.0),
            ] {
                let time = f64::from(power) * factor * (1.0 + rng.f64() / 50.0);
                text += &format!("allreduce,{name},{procs},{},{time}\n", 1 << power);
            }
        }
        Folder::holding(&text).import("").success()
    };
    timings(1.0).stderr(contains("no effect"));
    timings(2.0).stderr("");
}

#[test]
fn timings_are_continued_only_on_request() {
    let folder = Folder::holding(OSU);
    folder.import("--procs 4").success();
    folder
        .import("--procs 8")
        .code(2)
        .stderr(contains("--append"));
    assert_eq!(folder.rows().len(), 3);
    folder.import("--procs 8 --append").success();
    let procs: Vec<_> = folder.rows().iter().map(|row| row.cell.procs.0).collect();
    assert_eq!(procs, [4, 4, 4, 8, 8, 8]);
}

#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn real_benchmark_output_imports_as_expected() {
    let raw = common::folder_from("COLLTUNE_TEST_TIMINGS").join("raw");
    let mut cases = csv::Reader::from_path(raw.join("expected.csv")).unwrap();
    let cases: Vec<BTreeMap<String, String>> = cases.deserialize().map(Result::unwrap).collect();
    assert_eq!(cases.len(), fs::read_dir(&raw).unwrap().count() - 1);
    for case in cases {
        let name = &case["file"];
        let mut flags = String::new();
        if name.starts_with("osu") {
            flags = format!("--procs {}", case["first_procs"].parse().unwrap_or(2));
        } else if name.ends_with(".csv") && !name.starts_with("pico") {
            flags = format!("--collective {} --time-unit us", case["first_collective"]);
        }
        let text = fs::read_to_string(raw.join(name)).unwrap();
        if case["rows"] == "0" {
            refused(&text, &flags).stderr(contains("no timing"));
            continue;
        }
        // expected.csv has the means.
        assert_eq!(
            imported(&text, &flags).len().to_string(),
            case["rows"],
            "{name}"
        );
        let folder = Folder::holding(&text);
        folder.import(&format!("{flags} --mean")).success();
        let rows = folder.rows();

        assert_eq!(rows.len().to_string(), case["rows"], "{name}");
        for share in case["rows_by_collective"].split_whitespace() {
            let (collective, count) = share.split_once(':').unwrap();
            let found = rows
                .iter()
                .filter(|row| row.collective.name() == collective);
            assert_eq!(found.count().to_string(), count, "{name} {collective}");
        }
        for (end, row) in ["first", "last"]
            .iter()
            .zip(rows.first().into_iter().chain(rows.last()))
        {
            let expected = |column: &str| &case[&format!("{end}_{column}")];
            let procs = row.cell.procs.0;
            // expected.csv has PICO's whole buffers.
            let whole = name.starts_with("pico") && expected("collective") == "allgather";
            let bytes = row.cell.bytes.0 * u64::from(if whole { procs } else { 1 });
            assert_eq!(row.collective.name(), expected("collective"), "{name}");
            assert_eq!(procs, expected("procs").parse().unwrap_or(2), "{name}");
            assert_eq!(&bytes.to_string(), expected("bytes"), "{name}");
            assert_eq!(
                Ok(row.time.unwrap().0),
                expected("time_us").parse(),
                "{name}"
            );
        }
    }
}
