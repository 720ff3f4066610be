//! Timings here come from the textbook formulas, not from the code under test.

use std::sync::Arc;

use colltune_algorithms::algo::Algorithm;
use colltune_algorithms::algo::trace::Trace;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};

use super::matching::CallSchedule;
use super::model::ParameterLayout;
use super::*;
use crate::grid::Grid;
use crate::timings::{Micros, Row};

/// A collective, an algorithm with any parameters, and its time for p ranks and m bytes.
type Formula<'a> = (&'a str, &'a str, &'a dyn Fn(f64, f64) -> f64);

fn choice(text: &str) -> Choice {
    let (name, parameters) = text.split_once(' ').unwrap_or((text, ""));
    Choice::new(name, parameters.parse().unwrap())
}

fn cell(procs: u32, nodes: u32, bytes: u64) -> Cell {
    let (procs, nodes, bytes) = (Procs(procs), Some(Nodes(nodes)), Bytes(bytes));
    Cell {
        procs,
        nodes,
        bytes,
    }
}

/// Timings with up to 3% of noise, on 2 to 32 ranks and `nodes(procs)` nodes.
fn rows(formulas: &[Formula], nodes: fn(u32) -> u32) -> Vec<Row> {
    let (mut rng, mut rows) = (fastrand::Rng::with_seed(1), Vec::new());
    for (collective, algorithm, formula) in formulas {
        for procs in [2, 4, 8, 16, 32] {
            for bytes in (2..=18).map(|power| 1 << power) {
                let time = formula(f64::from(procs), bytes as f64) * (0.97 + 0.06 * rng.f64());
                rows.push(Row {
                    collective: collective.parse().unwrap(),
                    choice: Arc::new(choice(algorithm)),
                    cell: cell(procs, nodes(procs), bytes),
                    time: Ok(Micros(time)),
                    origin: Arc::default(),
                });
            }
        }
    }
    rows
}

fn calibrate(rows: &[Row]) -> Calibration {
    Calibration::fit(&Grid::all(rows), &CalibrationOptions::default()).unwrap()
}

fn parameter<'a>(calibration: &'a Calibration, model: CostModel, name: &str) -> &'a ModelParameter {
    let parameters = &calibration.models[model as usize].parameters;
    parameters.iter().find(|it| it.name == name).unwrap()
}

#[track_caller]
fn assert_near(value: f64, truth: f64) {
    assert!((value / truth - 1.0).abs() < 0.05, "{value} is not {truth}");
}

#[track_caller]
fn assert_recovers(calibration: &Calibration, model: CostModel, truth: &[(&str, f64)]) {
    for &(name, value) in truth {
        let found = parameter(calibration, model, name);
        assert!(found.determined, "{found:?}");
        assert_near(found.value, value);
    }
    let held_out = calibration.models[model as usize].held_out.unwrap();
    assert!(held_out.p90_error < 0.05, "{held_out:?}");
}

fn hockney_rows(alpha: f64, beta: f64, gamma: f64) -> Vec<Row> {
    let halving = |p: f64, m: f64| (2.0 * beta + gamma) * m * (p - 1.0) / p;
    let formulas: [Formula; 6] = [
        ("bcast", "basic_linear", &|p, m| {
            (p - 1.0) * (alpha + m * beta)
        }),
        ("bcast", "binomial", &|p, m| p.log2() * (alpha + m * beta)),
        ("reduce", "linear", &|p, m| {
            (p - 1.0) * (alpha + m * (beta + gamma))
        }),
        ("allreduce", "recursive_doubling", &|p, m| {
            p.log2() * (alpha + m * (beta + gamma))
        }),
        ("allreduce", "rabenseifner", &|p, m| {
            2.0 * p.log2() * alpha + halving(p, m)
        }),
        ("allreduce", "ring", &|p, m| {
            2.0 * (p - 1.0) * alpha + halving(p, m)
        }),
    ];
    rows(&formulas, |_| 1)
}

#[test]
fn hockney_is_recovered_on_any_scale_and_despite_spikes() {
    for (alpha, beta, gamma) in [(2.0, 1e-3, 4e-4), (0.1, 2e-5, 5e-5), (900.0, 0.08, 0.03)] {
        let mut rows = hockney_rows(alpha, beta, gamma);
        for row in rows.iter_mut().step_by(50) {
            row.time = row.time.map(|time| Micros(100.0 * time.0));
        }
        let truth = [("alpha", alpha), ("beta", beta), ("gamma", gamma)];
        assert_recovers(&calibrate(&rows), CostModel::Hockney, &truth);
    }
}

/// A hop takes `hop(m)`, and a sender's messages leave `gap(m)` apart.
fn broadcasts(hop: impl Fn(f64) -> f64, gap: impl Fn(f64) -> f64) -> Vec<Row> {
    let formulas: [Formula; 3] = [
        ("bcast", "linear", &|p, m| (p - 2.0) * gap(m) + hop(m)),
        ("bcast", "pipeline", &|p, m| (p - 1.0) * hop(m)),
        ("bcast", "binomial", &|p, m| p.log2() * hop(m)),
    ];
    rows(&formulas, |procs| procs)
}

/// A pipeline of short segments, whose inner ranks are bound by their two overheads.
fn overhead_bound(hop: impl Fn(f64) -> f64, gap: f64, overhead: f64) -> Vec<Row> {
    let time = |p: f64, m: f64| {
        let pace = if p > 2.0 { 2.0 * overhead } else { gap };
        (p - 1.0) * hop(m.min(256.0)) + ((m / 256.0).ceil() - 1.0) * pace
    };
    rows(&[("bcast", "pipeline segment=256", &time)], |procs| procs)
}

#[test]
fn logp_is_recovered() {
    let (l, o, g) = (5.0, 1.5, 2.0);
    let packets = |m: f64| (m / 1024.0).ceil();
    let hop = |m| l + 2.0 * o + (packets(m) - 1.0) * g;
    let rows = [
        broadcasts(hop, |m| packets(m) * g),
        overhead_bound(hop, g, o),
    ]
    .concat();
    assert_recovers(
        &calibrate(&rows),
        CostModel::LogP,
        &[("L", l), ("o", o), ("g", g)],
    );
}

#[test]
fn loggp_is_recovered_and_admits_what_the_timings_leave_open() {
    let (l, o, g, big_g) = (5.0, 1.5, 2.0, 1e-3);
    let hop = |m| l + 2.0 * o + (m - 1.0) * big_g;
    let mut rows = broadcasts(hop, |m| g + (m - 1.0) * big_g);

    // Without a processor-bound timing, only the sum L + 2o shows.
    let open = calibrate(&rows);
    let [latency, overhead] = ["L", "o"].map(|name| parameter(&open, CostModel::LogGP, name));
    assert!(!overhead.determined);
    assert_near(latency.value + 2.0 * overhead.value, l + 2.0 * o);

    rows.extend(overhead_bound(hop, g + 255.0 * big_g, o));
    let truth = [("L", l), ("o", o), ("g", g), ("G", big_g)];
    assert_recovers(&calibrate(&rows), CostModel::LogGP, &truth);
}

#[test]
fn plogp_is_recovered_and_wins_where_the_protocol_switches() {
    let gap = |m: f64| 1.0 + m * 1e-3 + 20.0 * ((m - 1024.0) / 3072.0).clamp(0.0, 1.0);
    let calibration = calibrate(&broadcasts(|m| 4.0 + gap(m), gap));
    let truth = [
        ("L", 4.0),
        ("g(16 B)", 1.016),
        ("g(1 KiB)", 2.024),
        ("g(4 KiB)", 25.096),
    ];
    assert_recovers(&calibration, CostModel::PLogP, &truth);
    assert_eq!(calibration.best().model, CostModel::PLogP);
}

#[test]
fn each_kind_of_link_and_the_mapping_are_recovered() {
    let (near, far) = (|m: f64| 0.3 + m * 1e-4, |m: f64| 4.0 + m * 1e-3);
    // Ranks alternate between two nodes.
    let formulas: [Formula; 2] = [
        ("bcast", "linear", &|p, m| {
            p / 2.0 * far(m) + (p / 2.0 - 1.0) * near(m)
        }),
        ("bcast", "pipeline", &|p, m| (p - 1.0) * far(m)),
    ];
    let mut rows = rows(&formulas, |_| 2);
    rows.extend(self::rows(
        &[("pingpong", "default", &|_, m| near(m))],
        |_| 1,
    ));
    let calibration = calibrate(&rows);
    assert_eq!(calibration.setup.mapping, Mapping::RoundRobin);
    let found = calibration.models[0].parameters.iter();
    found
        .zip([0.3, 1e-4, 4.0, 1e-3])
        .for_each(|(it, truth)| assert_near(it.value, truth));
}

#[test]
fn a_pingpong_alone_predicts_the_collectives() {
    let mut rows = hockney_rows(2.0, 1e-3, 0.0);
    let options = CalibrationOptions {
        source: CalibrationSource::PingPong,
        ..CalibrationOptions::default()
    };
    let refusal = Calibration::fit(&Grid::all(&rows), &options).unwrap_err();
    assert_eq!(refusal, CostError::NoPingPong);

    rows.extend(self::rows(
        &[("pingpong", "default", &|_, m| 2.0 + m * 1e-3)],
        |_| 1,
    ));
    let calibration = Calibration::fit(&Grid::all(&rows), &options).unwrap();
    assert_recovers(
        &calibration,
        CostModel::Hockney,
        &[("alpha", 2.0), ("beta", 1e-3)],
    );
    assert_eq!(calibration.models[0].in_sample.timings, 85);
}

#[test]
fn held_out_counts_do_not_reach_the_fit_that_they_test() {
    let mut rows = hockney_rows(2.0, 1e-3, 4e-4);
    for row in rows
        .iter_mut()
        .filter(|it| [4, 16].contains(&it.cell.procs.0))
    {
        row.time = row.time.map(|time| Micros(2.0 * time.0));
    }
    let calibration = calibrate(&rows);
    assert_eq!(calibration.held_out_procs, [Procs(4), Procs(16)].into());
    assert_near(calibration.models[0].held_out.unwrap().median_error, 1.0);
}

#[test]
fn the_crossover_at_an_unmeasured_count_is_the_formulas() {
    let calibration = calibrate(&hockney_rows(2.0, 1e-3, 4e-4));
    let choices = ["recursive_doubling", "rabenseifner"].map(choice);
    let (layout, sizes) = ((Procs(128), Nodes(1)), [512, 1024, 2048, 4096].map(Bytes));
    let hockney = &calibration.models[0];
    let forecast = calibration.forecast(hockney, &Collective::Allreduce, &choices, layout, &sizes);
    let [short, long] = &forecast.fastest[..] else {
        panic!("{forecast:?}");
    };
    assert_eq!([&short.choice, &long.choice], [&choices[0], &choices[1]]);
    assert_near(short.time_us[0].0, 7.0 * (2.0 + 512.0 * 1.4e-3));
    let expected = 7.0 * 2.0 / (7.0 * 1.4e-3 - 2.4e-3 * 127.0 / 128.0);
    assert_near(long.crossover.unwrap().0 as f64, expected);
}

#[test]
fn a_sample_of_rounds_is_priced_like_the_whole_schedule() {
    let (form, values) = (
        ParameterLayout::new(CostModel::Hockney, 1),
        [5e-5, 0.3, 1e-4, 2.0, 1e-4],
    );
    let cell = cell(200, 200, 8 << 20);
    for collective in [Collective::Bcast, Collective::Reduce, Collective::Allreduce] {
        for choice in colltune_algorithms::algo::candidates(&collective) {
            let algorithm = Algorithm::resolve(&collective, &choice).ok();
            let [sampled, whole] = [0, usize::MAX].map(|whole| {
                let placement = Mapping::Block.placement(cell);
                let trace: Trace = trace(algorithm, cell, &placement, whole).unwrap();
                price::price(
                    &CallSchedule { trace, placement },
                    form,
                    &values,
                    Statistic::Slowest,
                )
                .time(&values)
            });
            assert!(
                (sampled / whole - 1.0).abs() < 0.05,
                "{collective} {choice}: {sampled} {whole}"
            );
        }
    }
}
