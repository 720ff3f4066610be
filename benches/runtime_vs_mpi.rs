//! Times the built-in runtime under its tuned table beside Open MPI and MPICH, at 2 ranks.
//!
//! `cargo bench --bench runtime_vs_mpi [-- shm|tcp]` needs Debian's two libraries and two idle
//! cores. All three are timed by colltune's own worker, in fresh launches that take turns, so that
//! drift hits them alike. It fails if the runtime misses its targets.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use colltune_decision_tables::{Bytes, Collective, Table};
use colltune_models::stats::{geometric_mean, median};
use colltune_models::timings;

const ROUNDS: usize = 5;
const GRID: [&str; 4] = ["--procs", "2", "--sizes", "8:4M"];

struct Fabric {
    transport: &'static str,
    openmpi: &'static str,
    mpich: &'static str,
    /// The least speed-up over the faster library, as a geometric mean and in any cell.
    mean_target: f64,
    cell_target: f64,
}

const FABRICS: [Fabric; 2] = [
    Fabric {
        transport: "shm",
        openmpi: "mpirun.openmpi",
        mpich: "mpiexec.mpich",
        mean_target: 1.2,
        cell_target: 0.8,
    },
    Fabric {
        transport: "tcp",
        openmpi: "mpirun.openmpi --mca btl tcp,self --mca btl_tcp_if_include lo",
        mpich: "mpiexec.mpich -genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self -genv UCX_NET_DEVICES lo",
        mean_target: 1.05,
        cell_target: 0.0,
    },
];

/// Each cell's times in microseconds: the runtime's, Open MPI's and MPICH's.
type Times = BTreeMap<(Collective, Bytes), [Vec<f64>; 3]>;

fn main() -> Result<()> {
    let asked: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let mut on_target = true;
    for fabric in &FABRICS {
        if asked.is_empty() || asked.iter().any(|word| word == fabric.transport) {
            on_target &= report(fabric, measure(fabric)?)?;
        }
    }
    ensure!(on_target, "the runtime missed a target");
    Ok(())
}

fn colltune(command: &str, out: &Path, flags: &[&str]) -> Result<()> {
    let mut colltune = Command::new(env!("CARGO_BIN_EXE_colltune"));
    let output = colltune
        .arg(command)
        .arg("--out")
        .arg(out)
        .args(GRID)
        .args(flags)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn measure(fabric: &Fabric) -> Result<Times> {
    let folder = tempfile::tempdir()?;
    let builtin = ["--runtime", "builtin", "--transport", fabric.transport];
    colltune("tune", &folder.path().join("tuned"), &builtin)?;
    let table = Table::load(folder.path().join("tuned/table.yaml"))?;
    let chosen = table
        .rules()
        .map(|(collective, leaf)| format!("{collective}:{}", leaf.choice.algorithm));
    let chosen: BTreeSet<_> = chosen.chain(["default".into()]).collect();
    let chosen = Vec::from_iter(chosen).join(",");

    let untuned = Table::default();
    let contenders = [
        (builtin, chosen.as_str(), &table),
        (
            ["--runtime", "openmpi", "--launcher", fabric.openmpi],
            "default",
            &untuned,
        ),
        (
            ["--runtime", "mpich", "--launcher", fabric.mpich],
            "default",
            &untuned,
        ),
    ];
    let mut times = Times::new();
    for round in 0..ROUNDS {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            let (flags, algorithms, table) = contenders[index];
            let out = folder.path().join(format!("{round}-{index}"));
            colltune(
                "sweep",
                &out,
                &[&flags[..], &["--algorithms", algorithms]].concat(),
            )?;
            for row in timings::read(&[out.join("timings.csv")])?.rows {
                if let Ok(time) = row.time
                    && *row.choice == *table.lookup(&row.collective, row.cell).choice
                {
                    times.entry((row.collective, row.cell.bytes)).or_default()[index].push(time.0);
                }
            }
        }
    }
    Ok(times)
}

/// Prints the medians, and says whether they meet the targets.
fn report(fabric: &Fabric, times: Times) -> Result<bool> {
    println!(
        "{:<10}     size  builtin µs Open MPI µs    MPICH µs  speed-up  × memcpy",
        fabric.transport
    );
    let mut speedups = BTreeMap::<Collective, Vec<f64>>::new();
    for ((collective, bytes), times) in times {
        let [Some(own), Some(openmpi), Some(mpich)] = times.map(|mut times| median(&mut times))
        else {
            anyhow::bail!("not all three have a time for {collective} of {bytes}");
        };
        let speedup = openmpi.min(mpich) / own;
        print!(
            "{collective:<10} {bytes:>8} {own:>11.2} {openmpi:>11.2} {mpich:>11.2} {speedup:>9.2}"
        );
        if bytes >= Bytes(1 << 20) {
            print!(" {:>9.2}", own / memcpy_micros(bytes));
        }
        println!();
        speedups.entry(collective).or_default().push(speedup);
    }
    let summary = |name: &str, speedups: &[f64]| -> Result<_> {
        let mean = geometric_mean(speedups.iter().copied()).context("nothing was timed")?;
        let worst = speedups.iter().copied().fold(f64::INFINITY, f64::min);
        println!("{name}: {mean:.2}× as fast as the faster library, {worst:.2}× in the worst cell");
        Ok((mean, worst))
    };
    for (collective, speedups) in &speedups {
        summary(collective.name(), speedups)?;
    }
    let all: Vec<_> = speedups.into_values().flatten().collect();
    let (mean, worst) = summary(fabric.transport, &all)?;
    Ok(mean >= fabric.mean_target && worst >= fabric.cell_target)
}

/// The median time of one core's copy between two warm buffers.
fn memcpy_micros(Bytes(len): Bytes) -> f64 {
    let (from, mut into) = (vec![1u8; len as usize], vec![2; len as usize]);
    let mut times = [0.0; 51];
    for time in &mut times {
        let start = Instant::now();
        black_box(&mut into).copy_from_slice(black_box(&from));
        *time = start.elapsed().as_secs_f64() * 1e6;
    }
    median(&mut times).expect("there are times")
}
