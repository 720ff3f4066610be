//! Finds the parameters under which prices come closest to measured times.
//!
//! A call's time is the longest of its paths. Following a schedule is slow, so the search
//! works on the paths found so far, and prices the calls again only to look for longer ones.
//! Errors are log ratios, and the unknowns are logarithms, which keeps parameters positive.

use rayon::prelude::*;

use super::price::ParameterCounts;

/// Beyond this log ratio an error counts linearly, so that spikes cannot steer the fit.
const OUTLIER: f64 = 0.2;
/// How far a parameter's logarithm is expected to be from its first guess. This matters only
/// to parameters that the timings say next to nothing about.
const GUESS_SPREAD: f64 = 3.0;
/// A parameter is determined if its logarithm's standard error is below this...
const DETERMINED: f64 = 0.25;
/// ...supposing that timings are at least this noisy.
const LEAST_NOISE: f64 = 0.01;
/// The search ends when new paths change the loss by less than this share.
const SETTLED: f64 = 0.002;
const MOST_PRICINGS: usize = 12;
const MOST_STEPS: usize = 60;

#[derive(Clone, Debug)]
pub struct Solution {
    pub values: Vec<f64>,
    pub determined: Vec<bool>,
    pub loss: f64,
}

/// `price` gives the path of the call with this index under these parameters.
pub fn solve(
    times: &[f64],
    guess: &[f64],
    price: impl Fn(usize, &[f64]) -> ParameterCounts + Sync,
) -> Solution {
    let mut problem = LeastSquares {
        times,
        guess,
        paths: vec![Vec::new(); times.len()],
    };
    let mut values = guess.to_vec();
    let mut best = (f64::INFINITY, values.clone());
    let mut promised = None;
    for _ in 0..MOST_PRICINGS {
        let learn = |(index, known): (usize, &mut Vec<ParameterCounts>)| {
            let path = price(index, &values);
            if !known.contains(&path) {
                known.push(path);
            }
        };
        problem.paths.par_iter_mut().enumerate().for_each(learn);
        let loss = problem.loss(&values);
        if loss < best.0 {
            best = (loss, values.clone());
        }
        if promised.is_some_and(|promised: f64| (loss - promised).abs() <= SETTLED * loss) {
            break;
        }
        values = problem.descend(values);
        promised = Some(problem.loss(&values));
    }
    let (loss, values) = best;
    Solution {
        determined: problem.determined(&values, loss),
        values,
        loss,
    }
}

struct LeastSquares<'a> {
    times: &'a [f64],
    guess: &'a [f64],
    paths: Vec<Vec<ParameterCounts>>,
}

impl LeastSquares<'_> {
    /// Each call's longest known path, its time, and its error.
    fn errors(&self, values: &[f64]) -> impl Iterator<Item = (&ParameterCounts, f64, f64)> {
        let calls = self.paths.iter().zip(self.times);
        calls.filter_map(move |(paths, measured)| {
            let timed = paths.iter().map(|path| (path, path.time(values)));
            let (path, time) = timed.max_by(|a, b| a.1.total_cmp(&b.1))?;
            Some((path, time, (time / measured).ln()))
        })
    }

    /// Huber's loss, which for small errors is their mean square.
    fn loss(&self, values: &[f64]) -> f64 {
        let huber = |error: f64| error.min(OUTLIER) * (2.0 * error - error.min(OUTLIER));
        let total: f64 = self.errors(values).map(|it| huber(it.2.abs())).sum();
        total / self.times.len() as f64
    }

    fn drift(&self, values: &[f64]) -> Vec<f64> {
        let pairs = values.iter().zip(self.guess);
        pairs.map(|(value, guess)| (value / guess).ln()).collect()
    }

    /// The normal equations of a Gauss–Newton step, for errors of this `variance`.
    fn equations(&self, values: &[f64], variance: f64) -> (Vec<Vec<f64>>, Vec<f64>) {
        let mut matrix = vec![vec![0.0; values.len()]; values.len()];
        let pull = variance / GUESS_SPREAD.powi(2);
        let mut downhill: Vec<_> = self.drift(values).iter().map(|it| -pull * it).collect();
        (0..values.len()).for_each(|at| matrix[at][at] = pull);
        for (path, time, error) in self.errors(values) {
            let weight = (OUTLIER / error.abs()).min(1.0);
            let shares = path.0.iter().zip(values).map(|(uses, it)| uses * it / time);
            let shares: Vec<_> = shares.enumerate().filter(|it| it.1 > 0.0).collect();
            for &(row, a) in &shares {
                downhill[row] -= weight * a * error;
                for &(column, b) in &shares {
                    matrix[row][column] += weight * a * b;
                }
            }
        }
        (matrix, downhill)
    }

    /// Levenberg–Marquardt on the known paths.
    fn descend(&self, mut values: Vec<f64>) -> Vec<f64> {
        let mut damping = 1e-2;
        for _ in 0..MOST_STEPS {
            let variance = self.loss(&values);
            let objective = |values: &[f64]| {
                let drift: f64 = self.drift(values).iter().map(|it| it * it).sum();
                let total = self.loss(values) * self.times.len() as f64;
                total + drift * variance / GUESS_SPREAD.powi(2)
            };
            let (mut matrix, downhill) = self.equations(&values, variance);
            (0..values.len()).for_each(|at| matrix[at][at] += damping);
            let step = solve_linear(matrix, downhill);
            let moved = |(value, step): (&f64, &f64)| value * step.clamp(-1.0, 1.0).exp();
            let next: Vec<_> = values.iter().zip(&step).map(moved).collect();
            if objective(&next) < objective(&values) {
                (values, damping) = (next, (damping / 4.0).max(1e-9));
            } else {
                damping *= 8.0;
            }
            if step.iter().all(|step| step.abs() < 1e-5) {
                break;
            }
        }
        values
    }

    fn determined(&self, values: &[f64], loss: f64) -> Vec<bool> {
        let variance = loss.max(LEAST_NOISE.powi(2));
        let (matrix, _) = self.equations(values, variance);
        let determined = |at: usize| {
            let unit = (0..values.len()).map(|row| f64::from(row == at)).collect();
            variance * solve_linear(matrix.clone(), unit)[at] < DETERMINED.powi(2)
        };
        (0..values.len()).map(determined).collect()
    }
}

/// Gauss–Jordan elimination. The matrix is positive definite, so it needs no pivoting.
fn solve_linear(mut matrix: Vec<Vec<f64>>, mut right: Vec<f64>) -> Vec<f64> {
    for pivot in 0..right.len() {
        let source = matrix[pivot].clone();
        for (index, row) in matrix.iter_mut().enumerate().filter(|it| it.0 != pivot) {
            let ratio = row[pivot] / source[pivot];
            row.iter_mut()
                .zip(&source)
                .for_each(|(a, b)| *a -= ratio * b);
            right[index] -= ratio * right[pivot];
        }
    }
    let unknown = |(at, right): (usize, &f64)| right / matrix[at][at];
    right.iter().enumerate().map(unknown).collect()
}
