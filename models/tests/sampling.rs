//! The sampler, driven by made-up clusters.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs};
use colltune_models::sampling::{self, CellRequest, SamplerOptions, SourceKind, SweepSampler};
use colltune_models::timings::{Failure, Micros, Row};

const CROSSOVER: f64 = 5000.0;
const NAMES: [&str; 5] = ["default", "small", "large", "poor", "hopeless"];

fn plan(procs: impl Iterator<Item = u32>) -> Vec<CellRequest> {
    let cells = procs.flat_map(|procs| {
        (2..23).map(move |power| Cell {
            procs: Procs(procs),
            nodes: None,
            bytes: Bytes(1 << power),
        })
    });
    let request = |cell| CellRequest {
        collective: Collective::Bcast,
        cell,
        choices: NAMES.map(Choice::named).into(),
    };
    cells.map(request).collect()
}

/// `small` wins below the crossover and `large` above it, each by far.
fn crossing(cell: Cell, name: &str) -> Result<f64, Failure> {
    let below = (cell.bytes.0 as f64) < CROSSOVER;
    Ok(match (name, below) {
        ("small", true) | ("large", false) => 1.0,
        ("default", _) => 1.5,
        ("small" | "large", _) => 2.0,
        ("poor", _) => 3.0,
        _ => 30.0,
    })
}

type Cluster = fn(Cell, &str) -> Result<f64, Failure>;

fn answer(request: &CellRequest, cluster: Cluster) -> Vec<Row> {
    let rows = request.choices.iter().flat_map(|choice| {
        let time = cluster(request.cell, &choice.algorithm);
        let row = Row {
            collective: request.collective.clone(),
            choice: Arc::new(choice.clone()),
            cell: request.cell,
            time: time.map(Micros),
            origin: Arc::default(),
        };
        vec![
            row;
            if time.is_ok_and(|time| time < 2.0) {
                3
            } else {
                1
            }
        ]
    });
    rows.collect()
}

/// Continues a sweep from `rows` to its end, and returns its batches.
fn sweep(
    plan: &[CellRequest],
    options: SamplerOptions,
    cluster: Cluster,
    rows: &mut Vec<Row>,
) -> Vec<Vec<CellRequest>> {
    let mut sampler = SweepSampler::new(plan.to_vec(), options);
    let next = || {
        let batch = sampler.next(rows);
        rows.extend(batch.iter().flat_map(|request| answer(request, cluster)));
        (!batch.is_empty()).then_some(batch)
    };
    std::iter::from_fn(next).collect()
}

fn options(share: Option<f64>, answers: SourceKind) -> SamplerOptions {
    SamplerOptions {
        seed: 7,
        share,
        answers,
    }
}

fn measured(rows: &[Row]) -> HashSet<(Cell, &Choice)> {
    rows.iter().map(|row| (row.cell, &*row.choice)).collect()
}

fn names(request: &CellRequest) -> BTreeSet<&str> {
    request
        .choices
        .iter()
        .map(|choice| &*choice.algorithm)
        .collect()
}

#[test]
fn without_a_budget_the_grid_is_measured_and_gains_are_measured_again() {
    let cluster: Cluster = |cell, name| match name {
        "default" if cell.procs == Procs(3) => Ok(0.5),
        _ => crossing(cell, name),
    };
    let batches = sweep(
        &plan(2..4),
        options(None, SourceKind::Live),
        cluster,
        &mut Vec::new(),
    );
    let [whole, again] = &batches[..] else {
        panic!("{} batches", batches.len())
    };
    assert_eq!(sampling::pairs(whole), 2 * 21 * 5);
    let corners: BTreeSet<_> = whole[..2]
        .iter()
        .map(|request| (request.cell.procs.0, request.cell.bytes.0))
        .collect();
    assert_eq!(corners, [(2, 4), (3, 4 << 20)].into());
    assert_eq!(again.len(), 21);
    for request in again {
        let winner = if request.cell.bytes.0 <= 4096 {
            "small"
        } else {
            "large"
        };
        assert_eq!(
            (request.cell.procs, names(request)),
            (Procs(2), ["default", winner].into())
        );
    }
}

#[test]
fn a_budget_goes_to_the_crossover_and_not_to_hopeless_candidates() {
    let mut rows = Vec::new();
    let batches = sweep(
        &plan(2..22),
        options(Some(0.2), SourceKind::Recorded),
        crossing,
        &mut rows,
    );
    let later: Vec<&CellRequest> = batches[1..].iter().flatten().collect();
    assert!(
        later
            .iter()
            .all(|request| !names(request).contains("hopeless"))
    );
    // Four of the 21 sizes, which must be measured more than twice as densely as the rest.
    let near = later
        .iter()
        .filter(|request| (2048..=16384).contains(&request.cell.bytes.0));
    let near = near.count();
    let far = later.len() - near;
    assert!(near / 4 > 2 * far / 17, "{near} near, {far} far");
}

#[test]
fn a_live_budget_bisects_between_the_planned_sizes() {
    let mut rows = Vec::new();
    sweep(
        &plan(2..3),
        options(Some(0.6), SourceKind::Live),
        crossing,
        &mut rows,
    );
    let sizes: BTreeSet<u64> = rows.iter().map(|row| row.cell.bytes.0).collect();
    assert_eq!(
        Vec::from_iter(sizes.range(4096..=8192)),
        [&4096, &6144, &8192]
    );
}

#[test]
fn failures_are_not_asked_for_again() {
    let cluster: Cluster = |cell, name| match name {
        "small" if cell.bytes.0 == 4 => Err(Failure::Hung),
        "large" if cell.bytes.0 > 1 << 20 => Err(Failure::NotApplicable),
        _ => crossing(cell, name),
    };
    for share in [None, Some(0.5)] {
        let batches = sweep(
            &plan(2..5),
            options(share, SourceKind::Live),
            cluster,
            &mut Vec::new(),
        );
        assert!(
            batches[1..]
                .iter()
                .flatten()
                .all(|request| !names(request).contains("small"))
        );
        let refused = |request: &&CellRequest| {
            request.cell.bytes.0 > 1 << 20 && names(request).contains("large")
        };
        let cells: Vec<_> = batches
            .iter()
            .flatten()
            .filter(refused)
            .map(|request| request.cell)
            .collect();
        assert_eq!(cells.len(), BTreeSet::from_iter(&cells).len());
    }
}

#[test]
fn asks_that_get_no_rows_do_not_stall_a_sweep() {
    let mut sampler = SweepSampler::new(plan(2..5), options(Some(0.3), SourceKind::Live));
    assert!((0..8).any(|_| sampler.next(&[]).is_empty()));
}

#[test]
fn any_sweep_keeps_its_budget_and_resumes_from_any_point() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let mut plan = plan(2..rng.u32(3..9));
        for request in &mut plan {
            request
                .choices
                .retain(|choice| choice.is_default() || rng.u8(..8) > 0);
        }
        let answers = rng
            .choice([
                SourceKind::Live,
                SourceKind::Simulated,
                SourceKind::Recorded,
            ])
            .unwrap();
        let share = (rng.u8(..4) > 0).then(|| rng.f64());
        let options = SamplerOptions {
            seed: rng.u64(..),
            share,
            answers,
        };
        let most = SweepSampler::new(plan.clone(), options).most_pairs();
        assert!(most as f64 <= sampling::pairs(&plan) as f64 * share.unwrap_or(1.0) + 1e-6);

        let mut whole = Vec::new();
        let batches = sweep(&plan, options, crossing, &mut whole);
        assert!(
            batches
                .iter()
                .flatten()
                .all(|request| names(request).contains("default"))
        );
        let planned = |request: &CellRequest| plan.iter().any(|other| other.cell == request.cell);
        assert!(answers != SourceKind::Recorded || batches.iter().flatten().all(planned));

        let done = batches
            .iter()
            .flatten()
            .take(rng.usize(..=batches.iter().flatten().count()));
        let mut resumed: Vec<Row> = done.flat_map(|request| answer(request, crossing)).collect();
        sweep(&plan, options, crossing, &mut resumed);
        let (pairs, resumed_pairs) = (measured(&whole).len(), measured(&resumed).len());
        assert!(pairs.max(resumed_pairs) <= most, "{options:?}");
        assert!(
            resumed_pairs + most / 10 + NAMES.len() >= pairs,
            "{options:?}"
        );
        assert!(share.is_some() || resumed == whole, "{options:?}");
        assert_eq!(
            sweep(&plan, options, crossing, &mut whole).len(),
            0,
            "{options:?}"
        );
    }
}
