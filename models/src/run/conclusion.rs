//! The three answers that tuning can give. "No gain" and "could not tell" are different ones.

use serde::{Deserialize, Serialize};

use crate::grid::Grid;
use crate::noise::Noise;
use crate::stats::median;

/// A run that would have missed a gain of this size cannot call the defaults right.
const MOST_MISSED_GAIN: f64 = 1.25;
/// The gain that a run would have seen is one that spans so many neighbouring cells.
const CELLS: usize = 4;
/// In standard errors: the fit's own margin over chance, and as much again so that a true gain clears it.
const MARGIN: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Faster,
    AlreadyRight,
    Inconclusive,
}

/// What a sweep could see.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sensitivity {
    /// The scatter of one timing, in the noisiest collective: 0.05 is 5%.
    pub noise: f64,
    /// The least speed-up that would have earned a rule. `None` if cells or rules went unmeasured.
    pub detectable_gain: Option<f64>,
}

impl Sensitivity {
    /// `None` if no cell compares the default with a rival.
    pub fn of(grids: &[Grid]) -> Option<Self> {
        let each = grids.iter().filter_map(of_grid);
        let (noise, gain) = each.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))?;
        Some(Self {
            noise,
            detectable_gain: Some(gain),
        })
    }

    /// Allows for a gain that verification could not rule out.
    pub fn doubting(self, gain: f64) -> Self {
        let greater = self.detectable_gain.map(|it| it.max(gain));
        Self {
            detectable_gain: greater.filter(|it| it.is_finite()),
            ..self
        }
    }

    pub fn conclude(self, has_rules: bool) -> Conclusion {
        let verdict = match self.detectable_gain {
            _ if has_rules => Verdict::Faster,
            Some(..=MOST_MISSED_GAIN) => Verdict::AlreadyRight,
            _ => Verdict::Inconclusive,
        };
        Conclusion {
            verdict,
            sensitivity: self,
        }
    }
}

/// A grid's noise, and the gain that clears the fit's threshold at a typical cell's error.
fn of_grid(grid: &Grid) -> Option<(f64, f64)> {
    let (noise, default) = (Noise::of(grid), grid.default_index()?);
    let (mut errors, mut tries) = (Vec::new(), 0);
    for (_, timings) in grid.contested() {
        let with_variances = timings.iter().zip(noise.variances(timings));
        let (own, rivals): (Vec<_>, Vec<_>) = with_variances.partition(|it| it.0.0 == default);
        let best = rivals
            .iter()
            .min_by(|a, b| a.0.1.median.0.total_cmp(&b.0.1.median.0));
        errors.extend(
            own.first()
                .zip(best)
                .map(|(own, best)| (own.1 + best.1).sqrt()),
        );
        tries += rivals.len();
    }
    let pooled = (errors.len().min(CELLS) as f64).sqrt();
    let error = median(&mut errors)? / pooled;
    let luckiest = (2.0 * (tries as f64 / pooled).max(1.0).ln()).sqrt();
    Some((noise.typical, ((luckiest + MARGIN) * error).exp()))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub sensitivity: Sensitivity,
}

impl Conclusion {
    pub fn headline(&self) -> &'static str {
        match self.verdict {
            Verdict::Faster => "The table is faster than the defaults",
            Verdict::AlreadyRight => "The defaults are already right here",
            Verdict::Inconclusive => "This run is inconclusive",
        }
    }

    /// What the verdict rests on, and what more time would buy.
    pub fn basis(&self) -> String {
        let noise = format!("At {:.0}% noise", 100.0 * self.sensitivity.noise);
        match (self.verdict, self.sensitivity.detectable_gain) {
            (_, None) => format!(
                "{noise}, no rule was shown to gain, but not all was measured. \
                 `colltune tune --resume` goes on from here."
            ),
            (Verdict::Inconclusive, Some(100.0..)) => {
                format!("{noise}, hardly any gain could have been seen. Tune again on idle nodes.")
            }
            (Verdict::Inconclusive, Some(gain)) => format!(
                "{noise}, a gain under {gain:.2}x would have gone unseen. Four times the repeats \
                 would show one of {:.2}x; `colltune tune --resume` adds repeats.",
                gain.sqrt()
            ),
            (Verdict::Faster | Verdict::AlreadyRight, Some(gain)) => format!(
                "{noise}, a gain of {gain:.2}x over {CELLS} neighbouring cells would have been seen."
            ),
        }
    }
}
