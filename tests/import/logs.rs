//! A line that is not wholly a row never becomes a timing, wherever it stands.

use std::path::Path;

use colltune_decision_tables::Procs;
use colltune_models::import::{ImportOptions, import};
use colltune_models::timings::Row;
use colltune_models::timings::source::InputFile;

use super::samples::sample;
use super::{IMB, OSU};

const LABELS: [&str; 4] = ["", " 0: ", "node1 0: ", "Tue Mar  3 10:00:00 2020<stdout>:"];
/// None of these is a field of any row.
const JUNK: [&str; 12] = [
    "GB;", "X=", "1.5.2", "-3.00", "12.00us", "[n1:77]", "1e3x", "2,50", "0x1f", "é", "7.", "WARN",
];

fn rows(lines: &[String]) -> Vec<Row> {
    let options = ImportOptions {
        procs: Some(Procs(4)),
        ..ImportOptions::default()
    };
    let text = lines.join("\n") + "\n";
    let file = InputFile::new(Path::new("log"), text.as_bytes());
    import(&file, &options).expect(&text).timings.rows
}

/// One of the log's rows, at a size that would continue its table, and then damaged.
fn near_row(log: &str, rng: &mut fastrand::Rng) -> String {
    let is_row = |line: &&str| line.contains('.') && !line.contains(['#', ';', '[', '=']);
    let row = rng
        .choice(Vec::from_iter(log.lines().filter(is_row)))
        .unwrap();
    let mut fields: Vec<&str> = row.split_whitespace().collect();
    if fields[0].parse::<u64>().is_ok() {
        fields[0] = "4194304";
    }
    let (junk, at) = (JUNK[rng.usize(..JUNK.len())], rng.usize(..fields.len()));
    match rng.u8(..4) {
        0 => fields[at] = junk,
        1 => fields.insert(at, junk),
        2 => fields.push(junk),
        _ => fields.extend(["1.00"; 4]),
    }
    fields.join(" ")
}

#[test]
fn a_line_that_is_not_wholly_a_row_is_never_a_timing() {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = [
        "imb-defects.txt",
        "imb-out-of-mem.txt",
        "osu-host-and-gpu.txt",
        "reprompi.txt",
    ];
    for log in samples
        .map(sample)
        .into_iter()
        .chain([OSU.into(), IMB.into()])
    {
        for label in LABELS {
            let clean = Vec::from_iter(log.lines().map(|line| format!("{label}{line}")));
            let expected = rows(&clean);
            assert!(!expected.is_empty());
            for at in (0..=clean.len()).flat_map(|at| [at; 20]) {
                let mut lines = clean.clone();
                let label = if rng.u8(..4) > 0 { label } else { "" };
                lines.insert(at, format!("{label}{}", near_row(&log, &mut rng)));
                assert_eq!(rows(&lines), expected, "line {at}: {}", lines[at]);
            }
        }
    }
}

#[test]
fn a_log_cut_anywhere_gives_only_rows_of_the_whole() {
    let options = ImportOptions {
        procs: Some(Procs(4)),
        ..ImportOptions::default()
    };
    for log in [
        sample("imb-defects.txt"),
        sample("reprompi.txt"),
        sample("osu-pals-label.txt"),
    ] {
        let read = |text: &str| {
            let read = import(&InputFile::new(Path::new("log"), text.as_bytes()), &options);
            read.map_or(Vec::new(), |read| read.timings.rows)
        };
        let whole = read(&log);
        for length in 0..log.len() {
            assert!(
                whole.starts_with(&read(&log[..length])),
                "{}",
                &log[..length]
            );
        }
    }
}
