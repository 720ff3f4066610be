//! colltune on the slow fabric, judged by a C program that knows nothing of it. All times are emulated.
//!
//! `cargo bench --bench many_nodes [-- NAME...]` needs root, `COLLTUNE_TEST_MPIS` and an idle
//! machine. It fails if a target is missed.

mod rig;
mod targets;

use anyhow::{Context, Result};
use colltune_models::grid::Grid;
use colltune_models::stats::{geometric_mean, median};
use colltune_models::timings;

use self::rig::{Call, Rig, Times};
use self::targets::Targets;

const SIZES: [u64; 5] = [8, 1 << 10, 16 << 10, 128 << 10, 512 << 10];
const GRID: &str = "--sizes 8,1K,16K,128K,512K";
const SOURCE: &str = ". run/ship/env.sh";

type Scenario = fn(&mut Targets) -> Result<()>;
const SCENARIOS: &[(&str, Scenario)] = &[
    ("timing", timing),
    ("openmpi4", openmpi4),
    ("openmpi5", openmpi5),
    ("preload", preload),
    ("application", application),
];

fn main() -> Result<()> {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|it| it != "--bench"));
    let mut targets = Targets::labelled(" [emulated]");
    for (name, scenario) in SCENARIOS {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            println!("== {name}");
            scenario(&mut targets)?;
        }
    }
    targets.all_met()
}

/// The sweep's times for small messages beside the referee's.
fn timing(targets: &mut Targets) -> Result<()> {
    let rig = Rig::openmpi4()?;
    rig.colltune("sweep --procs 5,7 --sizes 8,1K --algorithms default --out run")?;
    let [referee] = rig.referee([""], &[5, 7], &SIZES[..2])?;
    let mut errors = Vec::new();
    for grid in Grid::all(&timings::read(&[rig.folder().join("run/timings.csv")])?.rows) {
        for (cell, times) in &grid.cells {
            let call = (grid.collective.to_string(), cell.procs.0, cell.bytes.0);
            let (swept, judged) = (times[0].1.median.0, referee[&call]);
            println!("{call:?}: sweep {swept:.0} µs, referee {judged:.0} µs");
            errors.push((swept / judged - 1.0).abs());
        }
    }
    targets.check(
        "median error",
        median(&mut errors).context("no timings")?,
        ..=0.1,
    );
    targets.check("worst error", errors[errors.len() - 1], ..=0.3);
    Ok(())
}

/// Tunes within `minutes`, and gives the speed-up that it claims over all swept cells.
fn tune(targets: &mut Targets, rig: &Rig, flags: &str, minutes: f64) -> Result<f64> {
    let (summary, seconds) = rig.colltune(&format!(
        "tune {flags} {GRID} --budget {minutes}m --out run"
    ))?;
    for rule in summary["rules"].as_array().into_iter().flatten() {
        println!(
            "{} {} {} {:.2}",
            rule["rule"],
            rule["when"],
            rule["choice"],
            rule["speed_up"]["ratio"].as_f64().unwrap_or_default()
        );
    }
    for dropped in summary["verification"]["dropped"]
        .as_array()
        .into_iter()
        .flatten()
    {
        println!("{dropped}");
    }
    println!("The sweep took {} s.", summary["seconds"]);
    targets.check("seconds for tune", seconds, ..=minutes * 66.0);
    let claim = summary["verification"]["overall_speed_up"]["ratio"].as_f64();
    claim.context("tune claims no speed-up")
}

/// Prints each cell, and gives the speed-ups.
fn speed_ups([default, tuned]: &[Times; 2]) -> Times {
    let speed_up = |(call, time): (&Call, &f64)| {
        let ratio = time / tuned[call];
        println!(
            "{call:?}: default {time:.0} µs, table {:.0} µs, {ratio:.2}x",
            tuned[call]
        );
        (call.clone(), ratio)
    };
    default.iter().map(speed_up).collect()
}

fn mean(ratios: &Times, wanted: impl Fn(&Call) -> bool) -> f64 {
    geometric_mean(ratios.iter().filter(|it| wanted(it.0)).map(|it| *it.1)).unwrap_or_default()
}

fn least(ratios: &Times) -> f64 {
    ratios.values().copied().fold(f64::MAX, f64::min)
}

fn openmpi4(targets: &mut Targets) -> Result<()> {
    let rig = Rig::openmpi4()?;
    let (plan, _) = rig.colltune(&format!(
        "tune --procs 4,6,8 {GRID} --latency 500us --rate 200Mbit --dry-run"
    ))?;
    println!(
        "The plan without a budget: {} s, {}",
        plan["seconds"], plan["stages"]
    );
    let began = std::time::Instant::now();
    let claim = tune(targets, &rig, "--procs 4,6,8", 5.0)?;
    let estimate = plan["seconds"].as_f64().context("no estimate")?;
    targets.check(
        "estimate over time taken",
        estimate / began.elapsed().as_secs_f64(),
        0.5..=2.0,
    );
    let ratios = speed_ups(&rig.referee(["", SOURCE], &[5, 6, 7, 8], &SIZES)?);
    targets.check("speed-up over all cells", mean(&ratios, |_| true), 1.2..);
    targets.check("worst cell", least(&ratios), 0.85..);
    targets.check(
        "referee over claim",
        mean(&ratios, |_| true) / claim,
        0.95..=1.05,
    );
    Ok(())
}

fn openmpi5(targets: &mut Targets) -> Result<()> {
    let rig = Rig::openmpi5()?;
    let claim = tune(targets, &rig, "--nodes 2,4 --ranks-per-node 2", 6.0)?;
    let ratios = speed_ups(&rig.referee(["", SOURCE], &[4, 8], &SIZES)?);
    println!(
        "tune claims {claim:.3}, and the worst cell is {:.3}",
        least(&ratios)
    );
    targets.check(
        "speed-up over all cells with Open MPI 5",
        mean(&ratios, |_| true),
        1.15..,
    );
    Ok(())
}

/// One latency, and the bytes that some link must carry, in microseconds.
fn wire((collective, procs, bytes): &Call) -> f64 {
    const LATENCY: f64 = 500.0;
    const BYTES_A_MICROSECOND: f64 = 25.0;
    let carried = if collective == "allreduce" {
        2.0 - 2.0 / f64::from(*procs)
    } else {
        1.0
    };
    LATENCY + carried * *bytes as f64 / BYTES_A_MICROSECOND
}

fn preload(targets: &mut Targets) -> Result<()> {
    const JUDGED: [u64; 10] = [
        8,
        64,
        512,
        2 << 10,
        8 << 10,
        32 << 10,
        64 << 10,
        128 << 10,
        256 << 10,
        512 << 10,
    ];
    let rig = Rig::openmpi4()?;
    let claim = tune(targets, &rig, "--via preload --procs 4,6,8", 7.25)?;
    let times = rig.referee(["", SOURCE], &[5, 7, 8], &JUDGED)?;
    let ratios = speed_ups(&times);
    let [default, table] = times.map(|it| {
        mean(
            &it.iter()
                .map(|(call, time)| (call.clone(), time / wire(call)))
                .collect(),
            |call| call.2 >= 256 << 10,
        )
    });
    println!(
        "tune claims {claim:.3}, and from 256 KiB the default takes {default:.2} times the wire's time"
    );
    targets.check("speed-up over all cells", mean(&ratios, |_| true), 2.0..);
    targets.check(
        "speed-up from 64 KiB",
        mean(&ratios, |call| call.2 >= 64 << 10),
        2.6..,
    );
    targets.check("worst cell", least(&ratios), 0.85..);
    targets.check("time over the wire's from 256 KiB", table, ..=1.3);
    Ok(())
}

/// The three commands that tune one application, beside a stopwatch.
fn application(targets: &mut Targets) -> Result<()> {
    let (rig, colltune, job) = (
        Rig::openmpi4()?,
        env!("CARGO_BIN_EXE_colltune"),
        "$RIG_MPIRUN -n 6 ./solver",
    );
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/many_nodes/solver.c");
    rig.run(&format!(
        "mpicc.openmpi -O2 {source} -o solver; {colltune} profile --out app.csv -- {job}"
    ))?;
    let (summary, seconds) = rig.colltune("tune --via preload --workload app.csv --out run")?;
    println!(
        "{:#}\npredicted: {}",
        summary["rules"], summary["predicted_saving"]
    );
    targets.check("seconds for tune", seconds, ..120.0);
    let verified: serde_json::Value = serde_json::from_str(&rig.run(&format!(
        "{colltune} verify run --budget 1s --json -- {job}"
    ))?)?;
    let claim = &verified["application"]["speed_up"];
    println!(
        "verify claims {claim}, and {} in collectives",
        verified["application"]["collective_speed_up"]
    );
    let (mut loops, mut walls) = ([0.0; 2], [0.0; 2]);
    for side in [0, 1, 1, 0] {
        let printed = rig.run(&format!(
            "{}\nbegan=$EPOCHREALTIME; {job}; echo $began $EPOCHREALTIME",
            ["", SOURCE][side]
        ))?;
        let numbers = printed
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()?;
        (loops[side], walls[side]) = (
            loops[side] + numbers[0],
            walls[side] + numbers[2] - numbers[1],
        );
    }
    targets.check("speed-up of the loop", loops[0] / loops[1], 2.0..);
    println!("A stopwatch shows {:.3}.", walls[0] / walls[1]);
    let low = claim["low"].as_f64().context("verify claims nothing")?;
    targets.check(
        "the claim's lower end over the stopwatch",
        low / (walls[0] / walls[1]),
        ..=1.0,
    );
    Ok(())
}
