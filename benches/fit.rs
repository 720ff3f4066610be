//! Times `colltune fit` on made-up timings of a million rows, beside a tenth of them.
//!
//! `cargo bench --bench fit` fails if a fit takes 10 s or 500 MB, or if ten times the rows cost
//! more than twelve times as much.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

const MOST_SECONDS: f64 = 10.0;
const MOST_MEGABYTES: f64 = 500.0;
const MOST_GROWTH: f64 = 12.0;

/// The lengths of a grid's axes. Each grid has two collectives.
#[derive(Clone, Copy)]
struct Shape {
    counts: u32,
    sizes: u32,
    algorithms: u32,
    repeats: u32,
}

const SMALL: Shape = Shape {
    counts: 125,
    sizes: 20,
    algorithms: 10,
    repeats: 2,
};

fn main() -> Result<()> {
    let large = [
        (
            "repeats",
            Shape {
                repeats: 20,
                ..SMALL
            },
        ),
        (
            "process counts",
            Shape {
                counts: 1250,
                ..SMALL
            },
        ),
        (
            "sizes",
            Shape {
                sizes: 200,
                ..SMALL
            },
        ),
        (
            "algorithms",
            Shape {
                algorithms: 100,
                ..SMALL
            },
        ),
    ];
    let folder = tempfile::tempdir()?;
    let small = fit_seconds(folder.path(), SMALL)?;
    println!("100,000 rows: {small:.2} s");
    let whole = seconds(folder.path(), "tune --runtime replay:timings.csv")?;
    println!(
        "all of tune on them, in a replay: {whole:.2} s, {:.0} MB",
        peak_megabytes()?
    );
    let mut met = true;
    for (axis, shape) in large {
        let seconds = fit_seconds(folder.path(), shape)?;
        let growth = seconds / small;
        println!("ten times the {axis}: {seconds:.2} s, {growth:.1} times as long");
        met &= seconds < MOST_SECONDS && growth <= MOST_GROWTH;
    }
    let megabytes = peak_megabytes()?;
    println!("the most memory that a fit took: {megabytes:.0} MB");
    ensure!(met && megabytes < MOST_MEGABYTES, "the fit missed a target");
    Ok(())
}

/// The default fit, reading the file included.
fn fit_seconds(folder: &Path, shape: Shape) -> Result<f64> {
    write_timings(&folder.join("timings.csv"), shape)?;
    seconds(folder, "fit timings.csv --out table.yaml")
}

/// The most memory that any command has taken so far.
fn peak_megabytes() -> Result<f64> {
    Ok(getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 * 1024e-6)
}

/// The median of three runs.
fn seconds(folder: &Path, arguments: &str) -> Result<f64> {
    let mut seconds = [0.0; 3];
    for run in &mut seconds {
        let start = Instant::now();
        let output = Command::new(env!("CARGO_BIN_EXE_colltune"))
            .current_dir(folder)
            .args(arguments.split(' '))
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        *run = start.elapsed().as_secs_f64();
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[1])
}

/// Algorithms trade latency for bandwidth, so the winner moves with size and count. Noise is 5%.
fn write_timings(path: &Path, shape: Shape) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut rng = fastrand::Rng::with_seed(1);
    writeln!(file, "collective,algorithm,procs,nodes,bytes,time_us")?;
    for collective in ["bcast", "allreduce"] {
        for (procs, size) in
            (2..2 + shape.counts).flat_map(|p| (0..shape.sizes).map(move |s| (p, s)))
        {
            let bytes = (64.0 * 2f64.powf(18.0 * f64::from(size) / f64::from(shape.sizes))).round();
            for algorithm in 0..shape.algorithms {
                let (name, bias) = match algorithm {
                    0 => ("default".into(), 0.3),
                    _ => (
                        format!("a{algorithm}"),
                        f64::from(algorithm) / f64::from(shape.algorithms),
                    ),
                };
                let (ranks, nodes) = (f64::from(procs), procs.div_ceil(32));
                let time = ranks.powf(bias) + 1e-4 * bytes * ranks.powf(0.5 - bias / 2.0);
                for _ in 0..shape.repeats {
                    let noisy = time * (0.91 + 0.18 * rng.f64());
                    writeln!(
                        file,
                        "{collective},{name},{procs},{nodes},{bytes},{noisy:.3}"
                    )?;
                }
            }
        }
    }
    Ok(file.flush()?)
}
