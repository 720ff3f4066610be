//! Which of one cell's candidates are as fast as its fastest.

use colltune_models::grid::Timing;
use colltune_models::noise::Noise;

/// No ratio of times below the first counts, however quiet the timings are. None above the second
/// is put down to noise, however noisy they are.
const MARGINS: (f64, f64) = (1.02, 1.2);

/// The advantage, in log time, that decides between candidates which are equally fast.
pub const PREFERENCE: f64 = 0.01;

/// A rule of the table that replaces the default in a cell.
#[derive(Clone, Copy)]
pub struct AppliedRule {
    /// `None` if the sweep never timed the rule's choice.
    pub choice: Option<usize>,
    /// Whether fresh launches upheld the rule.
    pub verified: bool,
}

struct LogTime {
    choice: usize,
    value: f64,
    variance: f64,
}

/// A cell with at least two timings. Candidates are indices into the grid's choices.
pub struct Ranking {
    /// By rising candidate.
    times: Vec<LogTime>,
    /// The candidates within noise of the fastest, from the fastest on.
    pub close: Vec<usize>,
    /// Those of `close` that may lead, each with the cost of naming it.
    pub eligible: Vec<(usize, f64)>,
}

impl Ranking {
    pub fn new(
        timings: &[(usize, Timing)],
        noise: Noise,
        default: Option<usize>,
        rule: Option<AppliedRule>,
    ) -> Self {
        let log_time = |(&(choice, timing), variance): (&(usize, Timing), f64)| LogTime {
            choice,
            value: timing.median.0.ln(),
            variance,
        };
        let times = Vec::from_iter(timings.iter().zip(noise.variances(timings)).map(log_time));
        let mut close = Vec::from_iter(&times);
        close.sort_by(|a, b| a.value.total_cmp(&b.value));
        let fastest = close[0];
        close.retain(|time| !time.is_behind(fastest));

        // The default usually runs one of the named algorithms, and the name says more. Under a
        // rule it leads only if it beats them all, and never against fresh launches.
        let without_default = rule.is_some_and(|rule| rule.verified || close.len() > 1);
        let cost = |time: &&LogTime| match Some(time.choice) {
            choice if choice == default && without_default => None,
            choice if choice == default => Some((time.choice, time.value + PREFERENCE)),
            choice if choice == rule.and_then(|rule| rule.choice) => {
                Some((time.choice, time.value - PREFERENCE))
            }
            _ => Some((time.choice, time.value)),
        };
        Self {
            eligible: close.iter().filter_map(cost).collect(),
            close: close.iter().map(|time| time.choice).collect(),
            times,
        }
    }

    fn time(&self, choice: usize) -> Option<&LogTime> {
        let place = self.times.binary_search_by_key(&choice, |time| time.choice);
        Some(&self.times[place.ok()?])
    }

    pub fn candidates(&self) -> impl Iterator<Item = usize> {
        self.times.iter().map(|time| time.choice)
    }

    pub fn has(&self, choice: usize) -> bool {
        self.time(choice).is_some()
    }

    /// The logarithm of `b`'s time over `a`'s, if both were timed.
    pub fn lead(&self, a: usize, b: usize) -> Option<f64> {
        Some(self.time(b)?.value - self.time(a)?.value)
    }

    /// Whether both were timed, and `a` is faster than `b` beyond noise.
    pub fn beats(&self, a: usize, b: usize) -> bool {
        (self.time(a).zip(self.time(b))).is_some_and(|(a, b)| b.is_behind(a))
    }
}

impl LogTime {
    fn is_behind(&self, other: &Self) -> bool {
        let margin = 2.0 * (self.variance + other.variance).sqrt();
        self.value - other.value > margin.clamp(MARGINS.0.ln(), MARGINS.1.ln())
    }
}
