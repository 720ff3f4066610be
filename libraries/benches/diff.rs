//! How the time of `diff` grows with the rules: ten times as many, for each shape of file.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use colltune_libraries::formats::Tuning;
use colltune_libraries::formats::diff::diff;

const SMALL: usize = 1_000;
const LARGE: usize = 10_000;
/// Time that grows with the square would give 100.
const WORST_RATIO: f64 = 30.0;

/// A file of so many rules. The second number changes every rule's algorithm.
type Shape = fn(usize, usize) -> String;

fn joined(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(between)
}

fn tree(test: &str, count: usize, side: usize) -> String {
    let leaf = |at: usize| {
        format!(
            r#"{{"algorithm=MPIR_Bcast_intra_{}": {{}}}}"#,
            ["binomial", "smp"][(at + side) % 2]
        )
    };
    let tests = joined(count, ",", |at| {
        format!(r#""{test}<={}": {}"#, at + 1, leaf(at))
    });
    format!(
        r#"{{"collective=bcast": {{{tests}, "{test}=any": {}}}}}"#,
        leaf(0)
    )
}

/// Ten sizes for each process count, and no size twice.
fn table(count: usize, side: usize) -> String {
    let block = |block: usize| {
        let sizes = joined(9, ",", |at| {
            format!(
                "{{if: bytes < {}, use: a{}}}",
                block * 10 + at + 1,
                at + side
            )
        });
        format!("{{if: procs < {}, rules: [{sizes}, use: b]}}", block + 2)
    };
    format!(
        "version: 1\ncollectives: {{bcast: {{rules: [{}, use: c]}}}}",
        joined(count / 10, ",", block)
    )
}

const SHAPES: [(&str, Shape); 6] = [
    ("Open MPI, total sizes", |count, side| {
        format!(
            "1\n3\n1\n0 {count}\n{}\n",
            joined(count, "\n", |at| format!(
                "{} {} 0 0",
                at * 64,
                1 + (at + side) % 2
            ))
        )
    }),
    ("Open MPI, process counts", |count, side| {
        format!(
            "1\n7\n{count}\n{}\n",
            joined(count, "\n", |at| format!(
                "{at} 1\n0 {} 0 0",
                1 + (at + side) % 2
            ))
        )
    }),
    ("MPICH, sizes", |count, side| {
        tree("avg_msg_size", count, side)
    }),
    ("MPICH, process counts", |count, side| {
        tree("comm_size", count, side)
    }),
    ("Intel MPI, job sizes", |count, side| {
        joined(count, "\n", |at| {
            format!(
                "colltune_adjust {0} {0} I_MPI_ADJUST_BCAST={1}",
                at + 1,
                (at + side) % 2
            )
        })
    }),
    ("table, both", table),
];

/// The shortest of five times to read two files and compare them, in seconds.
fn time(shape: Shape, count: usize) -> f64 {
    let texts = [0, 1].map(|side| shape(count, side));
    let once = |_| {
        let start = Instant::now();
        let [left, right] = texts
            .each_ref()
            .map(|text| Tuning::parse(text, Path::new("file"), None).unwrap());
        assert!(black_box(diff(&left, &right)).differences.len() >= count / 2);
        start.elapsed().as_secs_f64()
    };
    (0..5).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    // `cargo test --benches` only checks that each shape is read and differs.
    if !std::env::args().any(|argument| argument == "--bench") {
        return SHAPES.iter().for_each(|&(_, shape)| _ = time(shape, 100));
    }
    println!("{:26}{SMALL:>9} rules{LARGE:>9} rules  ratio", "");
    for (name, shape) in SHAPES {
        let (small, large) = (time(shape, SMALL), time(shape, LARGE));
        println!(
            "{name:26}{:12.1} ms{:12.1} ms{:7.1}",
            small * 1e3,
            large * 1e3,
            large / small
        );
        assert!(large / small < WORST_RATIO, "{name} grows too fast");
    }
}
