//! One collective's planned cells, and how far apart they are.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Choice, Collective};

use super::CellRequest;

/// Beyond this many cells, an even spread is a shuffle: finding the farthest cell is quadratic.
const MOST_SPREAD: usize = 2048;

/// The lengths of the axes of sizes, process counts and node counts. The winner changes most
/// often with the size, and node counts mostly follow process counts.
const LENGTHS: [f32; 3] = [1.0, 0.7, 0.3];

/// A cell's place among the plan's sizes, process counts and node counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coordinates([f32; 3]);

impl Coordinates {
    pub fn distance(self, other: Self) -> f32 {
        let squares = self.0.iter().zip(other.0).map(|(a, b)| (a - b) * (a - b));
        squares.sum::<f32>().sqrt()
    }
}

pub(super) struct Space {
    pub collective: Collective,
    /// Ordered so that every leading part spans the grid and covers it evenly.
    pub sites: Vec<PlannedCell>,
    by_cell: BTreeMap<Cell, usize>,
}

pub(super) struct PlannedCell {
    pub request: CellRequest,
    pub point: Coordinates,
}

/// The distinct values of one coordinate, spaced evenly over a length.
struct AxisValues {
    values: Vec<u64>,
    step: f32,
}

impl AxisValues {
    fn new(values: impl Iterator<Item = u64>, length: f32) -> Self {
        /// Neighbouring values are alike, however few there are.
        const FEWEST_STEPS: usize = 4;
        let values: Vec<u64> = values.collect::<BTreeSet<_>>().into_iter().collect();
        let step = length / (values.len() - 1).max(FEWEST_STEPS) as f32;
        Self { values, step }
    }

    fn place(&self, value: u64) -> f32 {
        self.values.partition_point(|&other| other < value) as f32 * self.step
    }
}

fn coordinates(cell: Cell) -> [u64; 3] {
    let nodes = cell.nodes.map_or(0, |nodes| nodes.0);
    [cell.bytes.0, cell.procs.0.into(), nodes.into()]
}

impl Space {
    /// `requests` are of one collective, and not empty.
    pub fn new(mut requests: Vec<CellRequest>, seed: u64) -> Self {
        let axes = [0, 1, 2].map(|axis| {
            AxisValues::new(
                requests
                    .iter()
                    .map(|request| coordinates(request.cell)[axis]),
                LENGTHS[axis],
            )
        });
        requests.sort_by_key(|request| request.cell);
        fastrand::Rng::with_seed(seed).shuffle(&mut requests);
        let site = |request: CellRequest| PlannedCell {
            point: Coordinates(
                [0, 1, 2].map(|axis| axes[axis].place(coordinates(request.cell)[axis])),
            ),
            request,
        };
        let collective = requests[0].collective.clone();
        let mut sites: Vec<PlannedCell> = requests.into_iter().map(site).collect();
        spread(&mut sites);
        let by_cell = sites
            .iter()
            .map(|site| site.request.cell)
            .zip(0..)
            .collect();
        Self {
            collective,
            sites,
            by_cell,
        }
    }

    /// The candidates that the plan has in `cell`.
    pub fn planned(&self, cell: Cell) -> &[Choice] {
        self.by_cell
            .get(&cell)
            .map_or(&[], |&at| &self.sites[at].request.choices)
    }

    /// The plan, by rising cell.
    pub fn requests(&self) -> impl Iterator<Item = &CellRequest> {
        self.by_cell.values().map(|&at| &self.sites[at].request)
    }
}

/// Puts two opposite corners first, since a table reaches no farther than its timings, and then
/// always the site that is farthest from those before it.
fn spread(sites: &mut [PlannedCell]) {
    let mut gaps = vec![f32::INFINITY; sites.len()];
    for next in 0..sites.len().min(MOST_SPREAD) {
        let rest = next..sites.len();
        let chosen = match next {
            0 => rest.max_by_key(|&at| sites[at].request.cell),
            1 => rest.min_by_key(|&at| sites[at].request.cell),
            _ => rest.max_by(|&a, &b| gaps[a].total_cmp(&gaps[b])),
        };
        let chosen = chosen.unwrap_or(next);
        sites.swap(next, chosen);
        gaps.swap(next, chosen);
        let point = sites[next].point;
        for (gap, site) in gaps.iter_mut().zip(&*sites) {
            *gap = gap.min(site.point.distance(point));
        }
    }
}
