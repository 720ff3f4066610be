//! colltune on the slow fabric, judged by a C program that knows nothing of it. All times are emulated.
//!
//! `cargo bench --bench many_nodes [-- NAME...]` needs root, `COLLTUNE_TEST_MPIS` and an idle
//! machine. It fails if a target is missed.

mod rig;

use anyhow::{Context, Result, ensure};
use colltune_models::grid::Grid;
use colltune_models::stats::{geometric_mean, median};
use colltune_models::timings;

use self::rig::{Call, Rig, Times};

const SIZES: [u64; 5] = [8, 1 << 10, 16 << 10, 128 << 10, 512 << 10];
const GRID: &str = "--sizes 8,1K,16K,128K,512K";
const SOURCE: &str = ". run/ship/env.sh";

type Scenario = fn(&mut Targets) -> Result<()>;
const SCENARIOS: &[(&str, Scenario)] = &[
    ("timing", timing),
    ("openmpi4", openmpi4),
    ("openmpi5", openmpi5),
];

#[derive(Default)]
struct Targets {
    missed: Vec<String>,
}

impl Targets {
    fn check(
        &mut self,
        name: &str,
        value: f64,
        target: impl std::ops::RangeBounds<f64> + std::fmt::Debug,
    ) {
        let met = target.contains(&value);
        println!(
            "{name}: {value:.3} [emulated], target {target:?}{}",
            if met { "" } else { ", MISSED" }
        );
        self.missed.extend((!met).then(|| name.into()));
    }
}

fn main() -> Result<()> {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|it| it != "--bench"));
    let mut targets = Targets::default();
    for (name, scenario) in SCENARIOS {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            println!("== {name}");
            scenario(&mut targets)?;
        }
    }
    ensure!(
        targets.missed.is_empty(),
        "missed: {}",
        targets.missed.join("; ")
    );
    Ok(())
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
