//! The tree that makes one application's calls take the least time.
//!
//! Its cells are few and far apart, so nothing is smoothed or held out, and no rule reaches a
//! count of ranks that the application does not use.

use std::collections::BTreeMap;

use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Choice, Nodes, Procs};
use colltune_libraries::catalogue::Abilities;

use super::FitOptions;
use crate::grid::Grid;
use crate::noise::Noise;
use crate::profile::Profile;

/// A gain counts from this many standard errors, and from this size. Fresh launches judge it again.
const SURE: f64 = 2.0;
const LEAST_GAIN: f64 = 0.03;
/// One more rule must save this share of its layout's time.
const RULE_COST: f64 = 0.02;
/// A cell without calls of its own weighs this share of the average one, since a rule will reach it.
const LEAST_WEIGHT: f64 = 0.05;

/// For each size, each choice's time in all calls. It is infinite where the choice may not stand.
type Costs = BTreeMap<Bytes, Vec<f64>>;

pub fn root(grid: &Grid, profile: &Profile, options: &FitOptions) -> Option<Node> {
    let (default, noise) = (grid.default_index()?, Noise::of(grid));
    let format = options.limits.format(&grid.collective);
    let least_gain = options.min_gain.unwrap_or(LEAST_GAIN).ln_1p();
    let (calls, mut groups) = (calls(grid, profile), BTreeMap::<_, Costs>::new());
    let least_calls =
        (LEAST_WEIGHT * calls.values().sum::<f64>() / grid.cells.len() as f64).max(LEAST_WEIGHT);
    for (&cell, timings) in &grid.cells {
        let timed = || {
            timings
                .iter()
                .zip(noise.variances(timings))
                .map(|(&(index, timing), variance)| (index, timing.median.0, variance))
        };
        let Some((_, usual, usual_variance)) = timed().find(|it| it.0 == default) else {
            continue;
        };
        let mut times = vec![f64::INFINITY; grid.choices.len()];
        for (index, time, variance) in timed() {
            let is_sure =
                (usual / time).ln() >= least_gain.max(SURE * (variance + usual_variance).sqrt());
            let choice = &grid.choices[index];
            if index == default {
                times[index] = time;
            } else if options.limits.admits(&grid.collective, choice, cell.procs) {
                times[index] = time.max(if is_sure { 0.0 } else { usual * 1.001 });
            }
        }
        let weight = calls.get(&cell).copied().unwrap_or(0.0).max(least_calls);
        let sizes = groups
            .entry((cell.procs, cell.nodes.filter(|_| format.layouts)))
            .or_default();
        let costs = sizes
            .entry(cell.bytes)
            .or_insert_with(|| vec![0.0; times.len()]);
        costs
            .iter_mut()
            .zip(times)
            .for_each(|(cost, time)| *cost += weight * time);
    }
    let layout = |others, (&(procs, nodes), costs): (&(Procs, Option<Nodes>), &Costs)| {
        let mut own = by_size(grid, costs, default, format);
        let same_count = groups.range((procs, None)..=(procs, Some(Nodes(u32::MAX))));
        if let Some(nodes) = nodes {
            let beyond = match same_count.count() {
                1 => Node::Leaf(Choice::default()),
                _ => Node::clone(&others),
            };
            let tests = [nodes, Nodes(nodes.0 + 1)].map(Test::NodesBelow);
            own = between(tests, own, beyond);
        }
        let tests = [procs, Procs(procs.0 + 1)].map(Test::ProcsBelow);
        between(tests, own, others)
    };
    let untuned = Node::Leaf(Choice::default());
    Some(groups.iter().rev().fold(untuned, layout).simplified())
}

/// The default under the first test, `inner` under the second, and `beyond` for the rest.
fn between([low, high]: [Test; 2], inner: Node, beyond: Node) -> Node {
    let above = Node::split(high, inner, beyond);
    Node::split(low, Node::Leaf(Choice::default()), above)
}

/// Each row's calls go to the nearest size that was measured on its layout.
fn calls(grid: &Grid, profile: &Profile) -> BTreeMap<Cell, f64> {
    let mut calls = BTreeMap::new();
    for row in profile
        .rows
        .iter()
        .filter(|row| row.collective == grid.collective && row.is_tunable())
    {
        let same = grid.cells.keys().filter(|it| {
            it.procs == row.cell.procs && it.nodes.is_none_or(|_| it.nodes == row.cell.nodes)
        });
        if let Some(&nearest) = same.min_by_key(|it| it.bytes.0.abs_diff(row.cell.bytes.0)) {
            *calls.entry(nearest).or_default() += row.calls as f64 * f64::from(row.cell.procs.0);
        }
    }
    calls
}

/// The cheapest way through the sizes, where each change of choice has its price.
fn by_size(grid: &Grid, costs: &Costs, default: usize, format: Abilities) -> Node {
    let price = RULE_COST * costs.values().map(|it| it[default]).sum::<f64>();
    let change = |from: usize, to: usize| match from == to {
        true => 0.0,
        false if !format.sizes || !format.default_ranges && (from == default || to == default) => {
            f64::INFINITY
        }
        false => price,
    };
    let mut paths = vec![(0.0, Vec::new()); grid.choices.len()];
    for times in costs.values() {
        let extend = |(to, time): (usize, &f64)| {
            let steps = paths
                .iter()
                .enumerate()
                .map(|(from, (cost, path))| (cost + change(from, to) + time, path));
            let (cost, path) = steps
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .expect("the default is a choice");
            (cost, [&path[..], &[to]].concat())
        };
        paths = times.iter().enumerate().map(extend).collect();
    }
    let best = paths
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap_or_default()
        .1;
    let leaf = |index: usize| Node::Leaf(grid.choices[index].clone());
    let sizes = Vec::from_iter(costs.keys().map(|it| it.0));
    let last = best.len() - 1;
    let inner = (0..last).rev().fold(leaf(best[last]), |above, at| {
        let middle = ((sizes[at] as f64 * sizes[at + 1] as f64).sqrt() as u64).max(sizes[at] + 1);
        Node::split(Test::BytesBelow(Bytes(middle)), leaf(best[at]), above)
    });
    let ends = [sizes[0], sizes[last].saturating_add(1)].map(Bytes);
    match format.sizes && format.default_ranges {
        true => between(ends.map(Test::BytesBelow), inner, leaf(default)),
        false => inner,
    }
}
