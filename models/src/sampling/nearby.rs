//! What the measured cells nearby suggest about an unmeasured one.
//!
//! A *loss* is the logarithm of a time over its cell's best time, so 0.1 is about 10%.

use colltune_decision_tables::{Bytes, Choice};

use super::CellRequest;
use super::measurements::Measurements;
use super::space::{Coordinates, PlannedCell};
use crate::grid::{self, Timing};

/// The cells that speak for an unmeasured one: in a plane, one on each side.
const NEIGHBOURS: usize = 4;
/// A candidate that none of this many nearest cells has timed counts as untried.
const MOST_NEARBY: usize = 64;
/// Twice as slow is as bad as a hundred times, which is often a spike.
const WORST_LOSS: f64 = std::f64::consts::LN_2;
/// A candidate that loses less than this in some neighbour may win here.
const CLOSE_LOSS: f64 = 0.15;
/// Two candidates whose losses differ by less than this on average time alike, as all trees do
/// at two ranks.
const ALIKE_DIFFERENCE: f64 = 0.03;
const MOST_RIVALS: usize = 3;

/// A measured cell.
pub(super) struct MeasuredCell<'a> {
    point: Coordinates,
    timings: &'a [(usize, Timing)],
    best: f64,
}

impl<'a> MeasuredCell<'a> {
    pub fn all(done: &'a Measurements) -> Vec<Self> {
        let known = |site: &PlannedCell| {
            Some(Self {
                point: site.point,
                timings: done.grid.cells.get(&site.request.cell)?,
                best: done.grid.winner(site.request.cell)?.1.median.0,
            })
        };
        done.space.sites.iter().filter_map(known).collect()
    }

    fn loss(&self, choice: usize) -> Option<f64> {
        let time = grid::find(self.timings, choice)?.median.0;
        Some((time / self.best).ln().min(WORST_LOSS))
    }
}

/// How a candidate did nearby.
struct NearbyLosses<'a> {
    choice: &'a Choice,
    /// Its loss in each remembered cell that timed it, the nearest cell first.
    losses: Vec<Option<f64>>,
    /// The mean and the least of its losses in the neighbours.
    mean: f64,
    least: f64,
}

impl<'a> NearbyLosses<'a> {
    /// `None` if there is no loss.
    fn new(choice: &'a Choice, losses: Vec<Option<f64>>) -> Option<Self> {
        // Where the candidate was left out, its nearest loss stands in.
        let stand_in = *losses.iter().flatten().next()?;
        let neighbours = losses
            .iter()
            .take(NEIGHBOURS)
            .map(|loss| loss.unwrap_or(stand_in));
        Some(Self {
            choice,
            mean: neighbours.clone().sum::<f64>() / neighbours.len() as f64,
            least: neighbours.fold(WORST_LOSS, f64::min),
            losses,
        })
    }

    fn times_like(&self, other: &Self) -> bool {
        let pairs = self.losses.iter().zip(&other.losses);
        let differences = pairs.filter_map(|(mine, theirs)| Some(((*mine)? - (*theirs)?).abs()));
        differences.clone().sum::<f64>() < ALIKE_DIFFERENCE * differences.count() as f64
    }
}

pub(super) struct NearbyResults<'a> {
    /// The best first.
    tried: Vec<NearbyLosses<'a>>,
    /// The candidates of which the cells nearby say nothing.
    untried: Vec<&'a Choice>,
    /// The distance to the nearest measured cell.
    pub gap: f32,
}

impl<'a> NearbyResults<'a> {
    pub fn new(done: &Measurements, site: &'a PlannedCell, known: &[MeasuredCell]) -> Self {
        let near = nearest(site.point, known);
        let form = |choice| {
            let index = done.grid.index_of(choice)?;
            NearbyLosses::new(
                choice,
                near.iter().map(|(_, cell)| cell.loss(index)).collect(),
            )
        };
        let (mut tried, mut untried) = (Vec::new(), Vec::new());
        let CellRequest { cell, choices, .. } = &site.request;
        for choice in choices
            .iter()
            .filter(|it| done.is_open(*cell, it) && !done.barred.contains(it))
        {
            match form(choice) {
                Some(form) => tried.push(form),
                None => untried.push(choice),
            }
        }
        tried.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        let mut best_first = tried.iter().map(|form| form.choice);
        if let Some(choice) = best_first.find(|choice| just_splits(choice, cell.bytes)) {
            untried.insert(0, choice);
        }
        Self {
            tried,
            untried,
            gap: near.first().map_or(1.0, |&(distance, _)| distance),
        }
    }

    /// The mean loss of the candidate that suits the neighbours best.
    pub fn least_loss(&self) -> f64 {
        self.tried.first().map_or(0.0, |form| form.mean)
    }

    /// The default, its close rivals that do not time alike, and one untried candidate.
    /// If that makes no contest, the best of the rest.
    pub fn worth_timing(&self) -> Vec<&'a Choice> {
        let (mut forms, rivals): (Vec<&NearbyLosses>, Vec<&NearbyLosses>) =
            self.tried.iter().partition(|form| form.choice.is_default());
        let most = forms.len() + MOST_RIVALS;
        for &rival in &rivals {
            let wanted = forms.len() < 2 || rival.least <= CLOSE_LOSS && forms.len() < most;
            if wanted && !forms.iter().any(|form| form.times_like(rival)) {
                forms.push(rival);
            }
        }
        let mut choices: Vec<&Choice> = forms.iter().map(|form| form.choice).collect();
        let (default, untried): (Vec<&Choice>, Vec<&Choice>) =
            self.untried.iter().partition(|choice| choice.is_default());
        choices.extend(default);
        choices.extend(untried.first().filter(|choice| !choices.contains(choice)));
        let rest = untried
            .into_iter()
            .chain(rivals.iter().map(|form| form.choice));
        if choices.len() == 1 {
            let only = choices[0];
            choices.extend(rest.filter(|&choice| choice != only).take(1));
        }
        choices
    }
}

/// Whether `choice` cuts this size into two segments. That can keep a message below a library's
/// switch of protocol, a gain that neither smaller nor larger sizes show.
fn just_splits(choice: &Choice, Bytes(size): Bytes) -> bool {
    let segment = choice.parameters.number("segment");
    segment.is_some_and(|segment| segment < size && size <= segment.saturating_mul(2))
}

/// The nearest measured cells with their distances, the nearest first.
fn nearest<'a>(point: Coordinates, known: &'a [MeasuredCell]) -> Vec<(f32, &'a MeasuredCell<'a>)> {
    let mut near: Vec<_> = known
        .iter()
        .map(|cell| (cell.point.distance(point), cell))
        .collect();
    let closer = |a: &(f32, _), b: &(f32, _)| a.0.total_cmp(&b.0);
    if near.len() > MOST_NEARBY {
        near.select_nth_unstable_by(MOST_NEARBY, closer);
        near.truncate(MOST_NEARBY);
    }
    near.sort_by(closer);
    near
}
