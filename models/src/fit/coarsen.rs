//! Which cuts to keep when a lattice is too large to try them all.

use super::lattice::{Cut, TestAxis};
use super::problem::Problem;

/// The lattice's cuts, the most useful first.
///
/// Along each axis, the two neighbouring slices whose merging loses the least time are merged,
/// again and again. A cut is worth what its removal loses.
pub fn cuts_by_worth(problem: &Problem) -> Vec<Cut> {
    let axes = problem.lattice.cuts.chunk_by(|a, b| a.axis == b.axis);
    let mut rated: Vec<(f64, Cut)> = axes.flat_map(|cuts| worth(problem, cuts)).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0));
    rated.into_iter().rev().map(|(_, cut)| cut).collect()
}

/// Rates the cuts of one axis, in the order of their removal.
fn worth(problem: &Problem, cuts: &[Cut]) -> Vec<(f64, Cut)> {
    let (lattice, choices) = (problem.lattice, problem.choices);
    let by_size = cuts[0].axis == TestAxis::Bytes;
    let across = if by_size {
        lattice.rows.len()
    } else {
        lattice.columns.len()
    };
    // A slice holds each choice's cost on each line that crosses it.
    let mut slices = vec![vec![0.0; across * choices]; cuts.len() + 1];
    for (row, column) in lattice.whole().places() {
        let slice = &mut slices[cuts.partition_point(|cut| !cut.passes(row, column))];
        let line = &mut slice[if by_size { row } else { column } * choices..];
        for (sum, &cost) in line.iter_mut().zip(problem.costs(row, column)) {
            *sum += f64::from(cost);
        }
    }
    let merging = |pair: &[Vec<f64>]| -> f64 {
        let lines = pair[0].chunks(choices).zip(pair[1].chunks(choices));
        let lost = |(a, b): (&[f64], &[f64])| {
            let together = least(a.iter().zip(b).map(|(a, b)| a + b));
            together - least(a.iter().copied()) - least(b.iter().copied())
        };
        lines.map(lost).sum()
    };

    let mut left: Vec<(f64, Cut)> = slices
        .windows(2)
        .map(merging)
        .zip(cuts.iter().copied())
        .collect();
    let (mut rated, mut so_far) = (Vec::new(), 0.0_f64);
    while let Some(at) = (0..left.len()).min_by(|&a, &b| left[a].0.total_cmp(&left[b].0)) {
        let (lost, cut) = left.remove(at);
        so_far = so_far.max(lost);
        rated.push((so_far, cut));
        let gone = slices.remove(at + 1);
        slices[at]
            .iter_mut()
            .zip(gone)
            .for_each(|(sum, cost)| *sum += cost);
        for neighbour in at.saturating_sub(1)..left.len().min(at + 1) {
            left[neighbour].0 = merging(&slices[neighbour..]);
        }
    }
    rated
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}
