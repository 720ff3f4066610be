//! The timings file, as colltune writes it and as users save it.

use std::path::Path;
use std::sync::Arc;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Choice, Nodes};
use colltune_models::timings::{self, Failure, Micros, Timings, TimingsError};

const STORED: &str = include_str!("fixtures/timings-v1.csv");
const CLEAN: &str = "collective,algorithm,procs,nodes,bytes,time_us\n\
                     bcast,default,8,2,1024,4.81\n\
                     bcast,binomial,8,2,1048576,1203.5\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Timings, TimingsError> {
    timings::parse(Path::new("t.csv"), text.as_ref())
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn the_stored_format_reads_and_writes_unchanged() {
    let Timings { rows, warnings } = parse(STORED).unwrap();
    assert_eq!(warnings, []);
    let chain = Choice::named("chain")
        .with("fanout", 4)
        .with("segment", 8192);
    assert_eq!(*rows[1].choice, chain);
    assert_eq!(rows[1].time, Ok(Micros(3.97)));
    assert_eq!(
        (rows[1].cell.nodes, rows[1].cell.bytes),
        (Some(Nodes(2)), Bytes(1024))
    );
    assert!(rows[1].origin.caveats.contains(&Caveat::Emulated));
    assert_eq!(rows[2].choice.algorithm, "=tree");
    assert!(
        rows[3..]
            .iter()
            .map(|row| row.time)
            .eq(<Failure as strum::VariantArray>::VARIANTS
                .iter()
                .copied()
                .map(Err))
    );
    assert_eq!(String::from_utf8(timings::to_csv(&rows)).unwrap(), STORED);
}

#[test]
fn a_spreadsheets_file_gives_the_same_rows() {
    let semicolons = CLEAN.replace(',', ";").replace('.', ",");
    let variants = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.to_uppercase(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n,,,,,,,\n\n"),
        CLEAN.replace("time_us", "Time (µs)"),
        CLEAN.replace("1048576,1203.5", "\"1,048,576\",\"1,203.5\""),
        CLEAN.replace("1024", "1K") + "# measured overnight\n",
        CLEAN.replace(
            "4.81\n",
            "4.81\ncollective,algorithm,procs,nodes,bytes,time_us\n",
        ),
        format!("Timings, by algorithm,,,,\n\n{CLEAN}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace("1024", "1.024").replace("1203", "1.203"),
    ];
    let clean = parse(CLEAN).unwrap().rows;
    for text in variants {
        let read = parse(&text).unwrap_or_else(|error| panic!("{text}\n{error}"));
        assert_eq!(
            (&read.rows, &read.warnings[..]),
            (&clean, &[][..]),
            "{text}"
        );
    }
}

#[test]
fn every_bad_line_is_named() {
    let text = format!(
        "{CLEAN}\nbcast,a,8,2,8,-2.0\nbcast,a,8,2,8,0\nbcast,a,8,2,8,NaN\nbcast,a,2,8,8,1\nbcast,a,8,2,8,1,5\nbcast,a,8"
    );
    for text in [text.replace('\n', "\r\n"), text] {
        let message = error(&text);
        for expected in [
            "t.csv:5: time_us is -2.0",
            "t.csv:6: time_us is 0",
            "t.csv:7: time_us is NaN",
            "t.csv:8: nodes is 8",
            "t.csv:9: the row has 7 fields",
            "t.csv:10: the file is cut off mid-row",
        ] {
            assert!(message.contains(expected), "{expected} in {message}");
        }
    }
}

#[test]
fn doubtful_files_are_refused_with_the_cause() {
    let header = "collective,algorithm,procs,bytes,time_us";
    for (text, expected) in [
        (String::new(), "t.csv: the file is empty"),
        (
            CLEAN.replace("procs", "np"),
            "t.csv:1: there is no column procs",
        ),
        (
            CLEAN.replace("nodes", "bytes"),
            "two columns are called bytes",
        ),
        (
            format!("{header}\nbcast,a,2,8,\"1,234\"\n"),
            "t.csv:2: the comma in 1,234",
        ),
        (
            CLEAN.replace("1203.5", "\"3,5\""),
            "t.csv:3: time_us is 3,5",
        ),
        (
            format!("{header},note\nbcast,a,2,8,1,\"oops\nbcast,a,2,8,1,\n"),
            "t.csv:2: a quote",
        ),
    ] {
        assert!(error(&text).contains(expected), "{}", error(&text));
    }
}

#[test]
fn a_row_without_a_time_is_skipped_with_a_warning() {
    let read = parse(CLEAN.replace("4.81", "")).unwrap();
    assert_eq!(read.rows.len(), 1);
    assert_eq!(
        read.warnings[0].to_string(),
        "t.csv:2: skipped a row without a time"
    );
}

#[test]
fn no_cut_goes_unreported() {
    for whole in [STORED, CLEAN] {
        let first_row = whole.find('\n').unwrap() + 1;
        for length in (first_row..whole.len()).filter(|&at| !whole[..at].ends_with('\n')) {
            let text = &whole[..length];
            let said = match parse(text) {
                Ok(read) => read.warnings.last().expect(text).to_string(),
                Err(error) => error.to_string(),
            };
            let line = format!("t.csv:{}:", text.lines().count());
            assert!(
                said.starts_with(&line) && said.contains("cut off"),
                "{said}"
            );
        }
    }
}

#[test]
fn any_name_and_time_read_back_and_no_field_is_a_formula() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = [
        "=", "+", "-", "@", "'", "\"", ",", ";", "#", "../", "<script>", "é", "x",
    ];
    let mut rows = vec![parse(CLEAN).unwrap().rows.remove(0); 500];
    for row in &mut rows {
        let name: String = (0..rng.usize(1..5))
            .filter_map(|_| rng.choice(pieces))
            .collect();
        row.collective = name.parse().unwrap();
        row.choice = Arc::new(Choice::named(name));
        row.time = Ok(Micros((rng.f64() * 30.0 - 10.0).exp()));
    }
    let file = timings::to_csv(&rows);
    assert_eq!(parse(&file).unwrap().rows, rows);
    for record in csv::Reader::from_reader(&file[..]).records() {
        assert!(
            !record
                .unwrap()
                .iter()
                .any(|field| field.starts_with(['=', '+', '-', '@']))
        );
    }
}

#[test]
fn damage_never_panics_or_yields_an_impossible_time() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let mut bytes = STORED.as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.choice(*b",;\"\n\r-.e0\xff\0").unwrap();
        }
        let rows = parse(&bytes).map(|read| read.rows).unwrap_or_default();
        assert!(
            rows.iter()
                .flat_map(|row| row.time)
                .all(|time| time.0.is_normal() && time.0 > 0.0)
        );
    }
}
