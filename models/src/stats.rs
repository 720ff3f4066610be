//! Robust statistics. Times are compared as ratios, so spreads are those of their logarithms.

use serde::{Deserialize, Serialize};

/// The standard deviations on either side of a normal mean that hold 95% of its values.
pub const Z_95: f64 = 1.96;

/// The median of the absolute values of a standard normal variable.
const NORMAL_MEDIAN_DEVIATION: f64 = 0.6745;

/// A value with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The middle value, or the mean of the middle two. Sorts `values`.
pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// The median, between two order statistics that assume no distribution. Sorts `values`.
///
/// Up to 8 values the interval is their whole range, and below 6 even that holds less than 95%.
pub fn median_interval(values: &mut [f64]) -> Option<Estimate> {
    let value = median(values)?;
    // The number of values below the true median is binomial, with a deviation of √n / 2.
    let count = values.len() as f64;
    let outside = ((count - 1.0 - Z_95 * count.sqrt()) / 2.0).max(0.0) as usize;
    Some(Estimate {
        value,
        low: values[outside],
        high: values[values.len() - 1 - outside],
    })
}

/// The geometric mean of positive values.
pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let add = |(sum, count), value: f64| (sum + value.ln(), count + 1usize);
    let (sum, count) = values.into_iter().fold((0.0, 0), add);
    (count > 0).then(|| (sum / count as f64).exp())
}

/// The geometric mean of independent ratios, with Student's interval. One ratio has no width.
pub fn geometric_mean_interval(ratios: &[f64]) -> Option<Estimate> {
    let value = geometric_mean(ratios.iter().copied())?;
    let squares: f64 = ratios.iter().map(|r| (r / value).ln().powi(2)).sum();
    let freedom = (ratios.len() - 1).max(1);
    let error = (squares / (freedom * ratios.len()) as f64).sqrt();
    let factor = (student_95(freedom) * error).exp();
    Some(Estimate {
        value,
        low: value / factor,
        high: value * factor,
    })
}

/// The two-sided 95% point of Student's distribution.
pub fn student_95(freedom: usize) -> f64 {
    match freedom {
        0 | 1 => 12.706,
        2 => 4.303,
        3 => 3.182,
        _ => {
            // The Cornish-Fisher expansion, good to 0.3% from here on.
            let inverse = 1.0 / freedom as f64;
            Z_95 + inverse * (2.372 + inverse * (2.823 + inverse * 2.556))
        }
    }
}

/// The standard deviation of values that scatter around zero, blind to outliers. Reorders them.
pub fn scatter(residuals: &mut [f64]) -> Option<f64> {
    residuals.iter_mut().for_each(|value| *value = value.abs());
    Some(median(residuals)? / NORMAL_MEDIAN_DEVIATION)
}

/// The relative standard deviation of repeated times, blind to outliers: 0.05 is 5%.
/// `None` without repeats.
pub fn noise(times: &[f64]) -> Option<f64> {
    // Differences need no centre, which a few repeats could not give.
    const PARTNERS: usize = 4;
    let mut differences = Vec::new();
    for (index, time) in times.iter().enumerate() {
        let partners = times[index + 1..].iter().take(PARTNERS);
        differences.extend(partners.map(|partner| (time / partner).ln()));
    }
    Some(scatter(&mut differences)? / std::f64::consts::SQRT_2)
}
