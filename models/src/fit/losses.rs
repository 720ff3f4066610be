//! What each choice loses in each place of the lattice: as measured, or as its neighbours suggest.

use super::lattice::{Lattice, TestAxis};
use super::samples::CellLosses;

/// An unmeasured loss is drawn from this many of the nearest rows,
const NEAR_ROWS: usize = 12;
/// and from this many measured columns on either side in each.
const NEAR_COLUMNS: usize = 2;
/// A neighbour this many octaves away counts as much as the guess that a choice gains nothing.
const PRIOR_DISTANCE: f32 = 1.0;
/// Added to every distance, so that no single neighbour decides alone.
const LEAST_DISTANCE: f32 = 0.25;
/// A place without timings counts for this much of one with them.
const EMPTY_WEIGHT: f32 = 0.25;
/// The loss added to a choice that only one of many layouts vouches for. It settles close calls
/// for the choice that is better known.
const UNPROVEN: f32 = 0.06;
/// The octaves that lie between a power of two and any other count, besides their ratio.
const OTHER_KIND: f32 = 1.0;

#[derive(Clone)]
pub struct Losses {
    choices: usize,
    /// The mean loss, by place and then by choice. NaN where it is unknown.
    values: Vec<f32>,
    /// The cells that each place stands for.
    pub weights: Vec<f32>,
}

impl Losses {
    /// The losses that a score would charge.
    pub fn scored(
        lattice: &Lattice,
        samples: &[&CellLosses],
        choices: usize,
        default: usize,
    ) -> Self {
        Self::mean(lattice, samples, choices, |sample| {
            Some(sample.unmeasured_loss(default))
        })
    }

    /// The measured losses, with each gap filled from the nearest timings.
    pub fn filled(
        lattice: &Lattice,
        samples: &[&CellLosses],
        choices: usize,
        default: usize,
    ) -> Self {
        let measured = Self::mean(lattice, samples, choices, |_| None);
        let near = Neighbours::new(lattice, &measured.weights);
        let places = || {
            lattice
                .whole()
                .places()
                .map(|(r, c)| (lattice.index(r, c), r, c))
        };

        let mut complete = measured.clone();
        for (place, row, column) in places().filter(|(place, ..)| measured.weights[*place] > 0.0) {
            if measured.at(place).iter().any(|loss| loss.is_nan()) {
                measured.complete(complete.at_mut(place), &near.of(row, column), default);
            }
        }
        let mut filled = complete.clone();
        for (place, row, column) in places().filter(|(place, ..)| measured.weights[*place] == 0.0) {
            complete.average(filled.at_mut(place), &near.of(row, column));
            filled.weights[place] = EMPTY_WEIGHT;
        }
        let doubts = measured.doubts(lattice);
        for losses in filled.values.chunks_mut(choices) {
            losses
                .iter_mut()
                .zip(&doubts)
                .for_each(|(loss, doubt)| *loss += doubt);
        }
        filled
    }

    /// For each choice, the penalty for having been measured in fewer rows than there are.
    fn doubts(&self, lattice: &Lattice) -> Vec<f32> {
        let rows = |timed: &dyn Fn(usize) -> bool| {
            let places =
                |row| (0..lattice.columns.len()).map(move |column| lattice.index(row, column));
            (0..lattice.rows.len())
                .filter(|&row| places(row).any(timed))
                .count()
                .max(1) as f32
        };
        let all = rows(&|place| self.weights[place] > 0.0);
        let doubt =
            |choice: usize| 1.0 / rows(&|place| !self.at(place)[choice].is_nan()) - 1.0 / all;
        (0..self.choices)
            .map(|choice| UNPROVEN * doubt(choice))
            .collect()
    }

    /// Each loss averaged with those at the same size in layouts within about `reach` octaves.
    /// Sizes are not mixed, since a switch of protocol changes the winner from one to the next.
    pub fn smoothed(&self, lattice: &Lattice, reach: f32) -> Self {
        let mut smoothed = self.clone();
        for row in (0..lattice.rows.len()).filter(|_| reach > 0.0) {
            let kernel = |other| (other, (-row_distance(lattice, row, other) / reach).exp());
            let kernel = (0..lattice.rows.len()).map(kernel);
            let kernel: Vec<_> = kernel.filter(|&(_, weight)| weight > 0.01).collect();
            for column in 0..lattice.columns.len() {
                let neighbour = |&(other, weight): &(usize, f32)| {
                    let place = lattice.index(other, column);
                    (place, weight * self.weights[place])
                };
                let neighbours: Vec<_> = kernel.iter().map(neighbour).collect();
                self.average(smoothed.at_mut(lattice.index(row, column)), &neighbours);
            }
        }
        smoothed
    }

    pub fn at(&self, place: usize) -> &[f32] {
        &self.values[place * self.choices..][..self.choices]
    }

    fn at_mut(&mut self, place: usize) -> &mut [f32] {
        &mut self.values[place * self.choices..][..self.choices]
    }

    fn mean(
        lattice: &Lattice,
        samples: &[&CellLosses],
        choices: usize,
        unmeasured: impl Fn(&CellLosses) -> Option<f32>,
    ) -> Self {
        let mut weights = vec![0.0; lattice.len()];
        let mut sums = vec![(0.0, 0.0); lattice.len() * choices];
        // What each place's cells charge for an unmeasured choice, and how many charge at all.
        let mut fallbacks = vec![(0.0, 0.0); lattice.len()];
        for sample in samples {
            let Some(place) = lattice.index_of(sample.cell) else {
                continue;
            };
            weights[place] += 1.0;
            let (fallback, charged) = unmeasured(sample).map_or((0.0, 0.0), |loss| (loss, 1.0));
            fallbacks[place] = (fallbacks[place].0 + fallback, fallbacks[place].1 + charged);
            for entry in &sample.entries {
                let (sum, count) = &mut sums[place * choices + entry.choice];
                *sum += entry.loss - fallback;
                *count += 1.0 - charged;
            }
        }
        let mean = |(at, (sum, count)): (usize, (f32, f32))| {
            let (fallback, charged) = fallbacks[at / choices];
            (sum + fallback) / (count + charged)
        };
        Self {
            choices,
            values: sums.into_iter().enumerate().map(mean).collect(),
            weights,
        }
    }

    fn average(&self, into: &mut [f32], neighbours: &[(usize, f32)]) {
        let total: f32 = neighbours.iter().map(|(_, weight)| weight).sum();
        into.fill(0.0);
        for &(place, weight) in neighbours {
            for (mean, loss) in into.iter_mut().zip(self.at(place)) {
                *mean += loss * (weight / total);
            }
        }
    }

    /// Fills the gaps in one place's `losses`. A guess never beats the best measured time.
    fn complete(&self, losses: &mut [f32], neighbours: &[(usize, f32)], default: usize) {
        let slowest = losses.iter().copied().fold(0.0, f32::max);
        let no_gain = losses[default].min(slowest);
        let prior = closeness(PRIOR_DISTANCE);
        let mut sums = vec![(0.0, 0.0); self.choices];
        for &(place, weight) in neighbours {
            // Two places are compared by the best of the candidates that both measured.
            let pairs = losses.iter().zip(self.at(place));
            let shared = pairs.filter(|(here, there)| !here.is_nan() && !there.is_nan());
            let best = shared.map(|(&here, &there)| (here, there));
            let best = best.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
            let shift = best.map_or(0.0, |(here, there)| here - there);
            for ((sum, total), loss) in sums.iter_mut().zip(self.at(place)) {
                if !loss.is_nan() {
                    *sum += weight * (loss + shift).max(0.0);
                    *total += weight;
                }
            }
        }
        for (loss, (sum, total)) in losses.iter_mut().zip(sums) {
            if loss.is_nan() {
                // Distant neighbours can show that a choice is slow, but hardly that it is fast.
                *loss = (sum / total).max((sum + prior * no_gain) / (total + prior));
            }
        }
    }
}

/// The weight of a neighbour that is this many octaves away.
fn closeness(distance: f32) -> f32 {
    (distance + LEAST_DISTANCE).powi(-3)
}

/// The octaves between two layouts.
fn row_distance(lattice: &Lattice, a: usize, b: usize) -> f32 {
    let octaves = |axis: TestAxis| {
        let value = |row: usize| axis.value(lattice.rows[row][0]) as f32;
        (value(a) / value(b)).log2().abs()
    };
    octaves(TestAxis::Nodes)
        + octaves(TestAxis::RanksPerNode)
        + octaves(TestAxis::PowerOfTwo) * OTHER_KIND
}

/// Finds the measured places around any place.
struct Neighbours<'a> {
    lattice: &'a Lattice,
    /// For each row, the nearest rows and their distances.
    near_rows: Vec<Vec<(usize, f32)>>,
    /// For each row, its measured columns.
    measured: Vec<Vec<usize>>,
    /// Each column's size in octaves.
    octaves: Vec<f32>,
}

impl<'a> Neighbours<'a> {
    fn new(lattice: &'a Lattice, weights: &[f32]) -> Self {
        let rows = || 0..lattice.rows.len();
        let measured = |row| {
            let timed = |column: &usize| weights[lattice.index(row, *column)] > 0.0;
            (0..lattice.columns.len()).filter(timed).collect()
        };
        let measured: Vec<Vec<usize>> = rows().map(measured).collect();
        let near_rows = |row| {
            let others = rows().filter(|&other| !measured[other].is_empty());
            let distances = others.map(|other| (other, row_distance(lattice, row, other)));
            let mut distances: Vec<_> = distances.collect();
            distances.sort_by(|a, b| a.1.total_cmp(&b.1));
            distances.truncate(NEAR_ROWS);
            distances
        };
        let sizes = lattice.columns.iter().map(|sizes| *sizes.start() as f32);
        Self {
            lattice,
            near_rows: rows().map(near_rows).collect(),
            measured,
            octaves: sizes.map(|size| size.max(0.5).log2()).collect(),
        }
    }

    /// Places and their weights. The list is not empty.
    fn of(&self, row: usize, column: usize) -> Vec<(usize, f32)> {
        let mut found = Vec::new();
        for &(other, across) in &self.near_rows[row] {
            let measured = &self.measured[other];
            let below = measured.partition_point(|&c| c < column);
            let above = measured.partition_point(|&c| c <= column);
            let (first, end) = (below.saturating_sub(NEAR_COLUMNS), above + NEAR_COLUMNS);
            for &near in &measured[first..end.min(measured.len())] {
                let along = self.octaves[near] - self.octaves[column];
                found.push((
                    self.lattice.index(other, near),
                    closeness(across.hypot(along)),
                ));
            }
        }
        found
    }
}
