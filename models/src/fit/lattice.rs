//! The cells as a rectangle: a row for each layout, a column for each size, and the cuts that a
//! tree may make between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use colltune_decision_tables::tree::Test;
use colltune_decision_tables::{Bytes, Cell, Nodes, Procs};
use colltune_libraries::catalogue::Abilities;

/// A set of rows, one bit each.
pub type Rows = u128;

/// Beyond this many rows or columns, close neighbours share one.
const MOST_LINES: usize = Rows::BITS as usize;
/// A grid with very many candidates gets fewer lines, to keep about this many losses.
const MOST_LOSSES: usize = 1 << 20;

pub fn members(mut rows: Rows) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = (rows != 0).then(|| rows.trailing_zeros() as usize)?;
        rows &= rows - 1;
        Some(row)
    })
}

type RowLayout = (Procs, Option<Nodes>);

/// A quantity that a test compares with a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestAxis {
    Bytes,
    Procs,
    Nodes,
    RanksPerNode,
    /// 1 for a power of two and 2 for any other count.
    PowerOfTwo,
}

impl TestAxis {
    pub const ALL: [Self; 5] = [
        Self::Bytes,
        Self::Procs,
        Self::Nodes,
        Self::RanksPerNode,
        Self::PowerOfTwo,
    ];

    pub fn value(self, cell: Cell) -> u64 {
        let (procs, nodes) = (cell.procs.0, cell.nodes.map_or(1, |nodes| nodes.0.max(1)));
        match self {
            Self::Bytes => cell.bytes.0,
            Self::Procs => procs.into(),
            Self::Nodes => nodes.into(),
            Self::RanksPerNode => procs.div_ceil(nodes).into(),
            Self::PowerOfTwo => 2 - u64::from(procs.is_power_of_two()),
        }
    }

    /// The test for values below `threshold`, which is at most some cell's value.
    pub fn below(self, threshold: u64) -> Test {
        match self {
            Self::Bytes => Test::BytesBelow(Bytes(threshold)),
            Self::Procs => Test::ProcsBelow(Procs(threshold as u32)),
            Self::Nodes => Test::NodesBelow(Nodes(threshold as u32)),
            Self::RanksPerNode => Test::RanksPerNodeBelow(threshold as u32),
            Self::PowerOfTwo => Test::ProcsPowerOfTwo,
        }
    }
}

/// A test, as the rows or (for [`TestAxis::Bytes`]) the columns that pass it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub axis: TestAxis,
    pub passing: Rows,
}

impl Cut {
    pub fn before_column(column: usize) -> Self {
        Self {
            axis: TestAxis::Bytes,
            passing: (1 << column) - 1,
        }
    }

    pub fn passes(self, row: usize, column: usize) -> bool {
        let by_size = self.axis == TestAxis::Bytes;
        self.passing >> (if by_size { column } else { row }) & 1 == 1
    }

    /// The first column that fails a cut by size.
    pub fn column(self) -> usize {
        self.passing.count_ones() as usize
    }
}

/// Some rows across a run of columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rectangle {
    pub rows: Rows,
    pub columns: Range<usize>,
}

impl Rectangle {
    /// The parts that pass and that fail `cut`, unless one is empty.
    pub fn split(&self, cut: Cut) -> Option<[Self; 2]> {
        let (mut yes, mut no) = (self.clone(), self.clone());
        if cut.axis == TestAxis::Bytes {
            (yes.columns.end, no.columns.start) = (cut.column(), cut.column());
        } else {
            (yes.rows, no.rows) = (self.rows & cut.passing, self.rows & !cut.passing);
        }
        let empty = |part: &Self| part.rows == 0 || part.columns.is_empty();
        (!empty(&yes) && !empty(&no)).then_some([yes, no])
    }

    /// Each row and column inside.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let columns = self.columns.clone();
        members(self.rows).flat_map(move |row| columns.clone().map(move |column| (row, column)))
    }
}

pub struct Lattice {
    /// The layouts of each row, as cells of no size. Sorted.
    pub rows: Vec<Vec<Cell>>,
    pub columns: Vec<RangeInclusive<u64>>,
    /// The cuts that the format can say, by axis and then by rising threshold.
    pub cuts: Vec<Cut>,
    /// Whether some row or column holds more than one layout or size.
    pub merged: bool,
    row_of: BTreeMap<RowLayout, usize>,
}

impl Lattice {
    /// `cells` must not be empty.
    pub fn new(
        cells: impl Iterator<Item = Cell> + Clone,
        choices: usize,
        format: Abilities,
    ) -> Self {
        let sizes: BTreeSet<u64> = cells.clone().map(|cell| cell.bytes.0).collect();
        let bytes = Bytes(0);
        let layouts: BTreeSet<Cell> = cells.map(|cell| Cell { bytes, ..cell }).collect();
        let room = (MOST_LOSSES / choices).max(64);
        let most_columns = (room / layouts.len().min(room.isqrt())).min(MOST_LINES);
        let columns = columns(&sizes, most_columns);
        let (thresholds, rows) = rows(&layouts, (room / columns.len()).min(MOST_LINES));

        let by_size = (1..columns.len()).map(Cut::before_column);
        let by_layout = thresholds.into_iter().map(|(axis, threshold)| {
            let passes = |row: &usize| axis.value(rows[*row][0]) < threshold;
            let passing = (0..rows.len()).filter(passes).map(|row| 1 << row).sum();
            Cut { axis, passing }
        });
        let sayable = |cut: &Cut| match cut.axis {
            TestAxis::Bytes => format.sizes,
            TestAxis::Nodes | TestAxis::RanksPerNode => format.layouts,
            TestAxis::Procs | TestAxis::PowerOfTwo => true,
        };
        let cuts = by_size.chain(by_layout).filter(sayable).collect();
        let row_of = (rows.iter().enumerate())
            .flat_map(|(row, cells)| cells.iter().map(move |c| ((c.procs, c.nodes), row)));
        Self {
            merged: columns.len() < sizes.len()
                || rows
                    .iter()
                    .any(|row| row[0].procs != row[row.len() - 1].procs),
            row_of: row_of.collect(),
            cuts,
            rows,
            columns,
        }
    }

    pub fn whole(&self) -> Rectangle {
        Rectangle {
            rows: Rows::MAX >> (MOST_LINES - self.rows.len()),
            columns: 0..self.columns.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// Numbers the places row by row.
    pub fn index(&self, row: usize, column: usize) -> usize {
        row * self.columns.len() + column
    }

    /// The index of the place that holds `cell`, if one does.
    pub fn index_of(&self, cell: Cell) -> Option<usize> {
        let row = *self.row_of.get(&(cell.procs, cell.nodes))?;
        let column = self.columns.partition_point(|c| *c.end() < cell.bytes.0);
        let inside = self.columns.get(column)?.contains(&cell.bytes.0);
        inside.then(|| self.index(row, column))
    }

    /// The least and the greatest value on `axis` in one place.
    pub fn span(&self, axis: TestAxis, row: usize, column: usize) -> (u64, u64) {
        if axis == TestAxis::Bytes {
            return self.columns[column].clone().into_inner();
        }
        let values = self.rows[row].iter().map(|&cell| axis.value(cell));
        values.fold((u64::MAX, 0), |(low, high), v| (low.min(v), high.max(v)))
    }
}

/// Unmeasured counts for a fit to answer for: in each wide gap, a power of two and another count.
///
/// Many algorithms suit only one of the two kinds. Where both kinds were measured, these cells
/// make a count follow its own kind, and not whichever count is nearest. `cells` must be sorted.
pub fn probes(cells: impl Iterator<Item = Cell>) -> Vec<Cell> {
    let mut layouts: Vec<Cell> = cells.collect();
    layouts.dedup_by_key(|cell| (cell.procs, cell.nodes));
    // Two ranks are a case of their own, and say nothing about the larger powers of two.
    let counts = || {
        layouts
            .iter()
            .map(|cell| cell.procs.0)
            .filter(|&count| count > 2)
    };
    let measured = |kind| counts().any(|count| count.is_power_of_two() == kind);
    if !measured(true) || !measured(false) || !nodes_follow_procs(&layouts) {
        return Vec::new();
    }
    let in_gap = |pair: &[Cell]| {
        let (below, above) = (pair[0], pair[1]);
        let gap = f64::from(below.procs.0) + 1.0..f64::from(above.procs.0);
        let middle = (f64::from(below.procs.0) * gap.end).sqrt();
        let power = middle.log2().round().exp2();
        let other = if middle.round() == power {
            power + 1.0
        } else {
            middle.round()
        };
        let wide = above.procs.0 / 2 >= below.procs.0;
        let counts = [power, other]
            .into_iter()
            .filter(move |count| wide && gap.contains(count));
        counts.map(move |count| {
            let filled = Nodes((count as u32).div_ceil(TestAxis::RanksPerNode.value(above) as u32));
            Cell {
                procs: Procs(count as u32),
                nodes: below.nodes.map(|fewest| fewest.max(filled)),
                ..below
            }
        })
    };
    layouts.windows(2).flat_map(in_gap).collect()
}

/// Whether the nodes only rise with the processes, so that a test of the processes says it all.
fn nodes_follow_procs<'a>(layouts: impl IntoIterator<Item = &'a Cell>) -> bool {
    (layouts.into_iter()).is_sorted_by(|a, b| a.procs < b.procs && a.nodes <= b.nodes)
}

/// Ratios by which kept values must grow, from one that keeps all to ones that keep few.
fn spacings() -> impl Iterator<Item = f64> {
    std::iter::once(0.0).chain((0..).map(|step| 0.002 * 1.2_f64.powi(step)).map(f64::exp))
}

/// Some of the rising `values` after the first, each at least `spacing` times the one before.
fn thin(values: &BTreeSet<u64>, spacing: f64) -> impl Iterator<Item = u64> {
    let mut last = values.first().copied().unwrap_or(0);
    values.iter().copied().skip(1).filter(move |&value| {
        let kept = value as f64 >= last.max(1) as f64 * spacing;
        last = if kept { value } else { last };
        kept
    })
}

fn columns(sizes: &BTreeSet<u64>, most: usize) -> Vec<RangeInclusive<u64>> {
    let starts = spacings().map(|spacing| thin(sizes, spacing).collect::<BTreeSet<_>>());
    let starts = { starts }
        .find(|starts| starts.len() < most)
        .unwrap_or_default();
    let sizes: Vec<u64> = sizes.iter().copied().collect();
    let runs = sizes.chunk_by(|_, next| !starts.contains(next));
    runs.map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The thresholds on each axis, and the groups of layouts that they cannot tell apart.
fn rows(layouts: &BTreeSet<Cell>, most: usize) -> (Vec<(TestAxis, u64)>, Vec<Vec<Cell>>) {
    let own_axis = layouts.iter().all(|cell| cell.nodes.is_some()) && !nodes_follow_procs(layouts);
    let axes: &[TestAxis] = match own_axis {
        true => &TestAxis::ALL[1..],
        false => &[TestAxis::Procs, TestAxis::PowerOfTwo],
    };
    let values = |axis: &TestAxis| layouts.iter().map(|&cell| axis.value(cell)).collect();
    let values: Vec<BTreeSet<u64>> = axes.iter().map(values).collect();
    let group = |spacing: f64| {
        let kept = values.iter().map(|values| thin(values, spacing).collect());
        let kept: Vec<Vec<u64>> = kept.collect();
        let mut groups = BTreeMap::<Vec<usize>, Vec<Cell>>::new();
        for &cell in layouts {
            let rank = |(axis, kept): (&TestAxis, &Vec<u64>)| {
                kept.partition_point(|&threshold| threshold <= axis.value(cell))
            };
            let ranks = axes.iter().zip(&kept).map(rank).collect();
            groups.entry(ranks).or_default().push(cell);
        }
        let thresholds = (axes.iter().zip(kept))
            .flat_map(|(&axis, kept)| kept.into_iter().map(move |threshold| (axis, threshold)));
        (groups.len() <= most).then(|| (thresholds.collect(), groups.into_values().collect()))
    };
    spacings().find_map(group).unwrap_or_default()
}
