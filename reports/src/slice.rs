//! Cuts a grid into the lines of cells that a plot can show.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use colltune_decision_tables::{Bytes, Cell, Nodes, Procs};
use derive_more::Display;

use crate::plot::axis::Dimension;
use crate::words;

/// How many ranks there are, and on how many nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellLayout {
    pub procs: Procs,
    pub nodes: Option<Nodes>,
}

impl CellLayout {
    pub fn of(Cell { procs, nodes, .. }: Cell) -> Self {
        Self { procs, nodes }
    }

    pub fn at(self, bytes: Bytes) -> Cell {
        Cell::new(self.procs, self.nodes, bytes)
    }
}

impl fmt::Display for CellLayout {
    /// Writes `8 processes on 2 nodes`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&words::processes(self.procs))?;
        self.nodes.map_or(Ok(()), |Nodes(nodes)| {
            write!(f, " on {}", words::counted(nodes as usize, "node"))
        })
    }
}

/// `8 processes on 2 nodes, 4 KiB`.
pub fn describe(cell: Cell) -> String {
    format!("{}, {}", CellLayout::of(cell), words::size(cell.bytes))
}

/// Cells that differ only in size, or only in process count.
pub struct Slice {
    pub along: Dimension,
    /// What the cells have in common.
    pub label: String,
    /// Rising, and not empty.
    pub cells: Vec<Cell>,
}

impl Slice {
    pub fn is_by_size(&self) -> bool {
        self.along == Dimension::Bytes
    }

    /// A cell's size or process count, whichever varies.
    pub fn count(&self, cell: &Cell) -> u64 {
        match self.is_by_size() {
            true => cell.bytes.0,
            false => cell.procs.0.into(),
        }
    }

    pub fn columns(&self) -> Vec<u64> {
        self.cells.iter().map(|cell| self.count(cell)).collect()
    }
}

/// One slice for each layout of the sorted `cells`.
pub fn by_size(cells: &[Cell]) -> Vec<Slice> {
    let slice = |cells: &[Cell]| Slice {
        along: Dimension::Bytes,
        label: CellLayout::of(cells[0]).to_string(),
        cells: cells.to_vec(),
    };
    cells
        .chunk_by(|a, b| CellLayout::of(*a) == CellLayout::of(*b))
        .map(slice)
        .collect()
}

/// One slice for each size and group that has at least two of the sorted `cells`.
pub fn by_procs(cells: &[Cell]) -> Vec<Slice> {
    let group = LayoutGroup::for_cells(cells);
    let mut lines: BTreeMap<_, Vec<Cell>> = BTreeMap::new();
    for &cell in cells {
        lines
            .entry((group(CellLayout::of(cell)), cell.bytes))
            .or_default()
            .push(cell);
    }
    lines.retain(|_, cells| cells.len() > 1);
    let slice = |((group, bytes), cells): ((LayoutGroup, Bytes), Vec<Cell>)| Slice {
        along: Dimension::Procs,
        label: format!("{}{group}", words::size(bytes)),
        cells,
    };
    lines.into_iter().map(slice).collect()
}

/// Layouts that are told apart by process count alone, so that one curve may join them. Its text
/// follows a size in a slice's label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum LayoutGroup {
    #[display("")]
    All,
    #[display(", placement unknown")]
    Unplaced,
    #[display(", {} a node", words::counted(*_0 as usize, "rank"))]
    RanksPerNode(u32),
    #[display(", on {}", words::counted(*_0 as usize, "node"))]
    Nodes(u32),
}

impl LayoutGroup {
    /// The way of grouping the layouts of `cells` that makes the fewest groups.
    pub fn for_cells(cells: &[Cell]) -> fn(CellLayout) -> Self {
        let by_nodes =
            |layout: CellLayout| layout.nodes.map_or(Self::Unplaced, |n| Self::Nodes(n.0));
        let by_density = |CellLayout { procs, nodes }| {
            nodes.map_or(Self::Unplaced, |nodes| {
                Self::RanksPerNode(procs.0.div_ceil(nodes.0))
            })
        };
        let layouts: BTreeSet<_> = cells.iter().copied().map(CellLayout::of).collect();
        let groups = |way: &fn(CellLayout) -> Self| {
            let apart: BTreeSet<_> = layouts.iter().map(|&l| (way(l), l.procs)).collect();
            let groups: BTreeSet<_> = apart.iter().map(|&(group, _)| group).collect();
            (apart.len() < layouts.len(), groups.len())
        };
        let ways: [fn(CellLayout) -> Self; 3] = [|_| Self::All, by_density, by_nodes];
        ways.into_iter().min_by_key(groups).unwrap_or(by_nodes)
    }
}

/// The rows and columns of a map.
pub struct MapAxes {
    pub layouts: Vec<CellLayout>,
    pub sizes: Vec<Bytes>,
    /// Whether rows must name their nodes to differ.
    with_nodes: bool,
}

impl MapAxes {
    /// The layouts and sizes of `cells`, thinned to at most `rows` and `columns`.
    pub fn new(cells: &[Cell], rows: usize, columns: usize) -> Self {
        let group = LayoutGroup::for_cells(cells);
        let layouts: BTreeSet<_> = cells.iter().copied().map(CellLayout::of).collect();
        let mut layouts: Vec<_> = layouts.into_iter().collect();
        layouts.sort_by_key(|&layout| group(layout));
        let sizes: BTreeSet<_> = cells.iter().map(|cell| cell.bytes).collect();
        Self {
            with_nodes: layouts
                .iter()
                .any(|&layout| group(layout) != LayoutGroup::All),
            layouts: spread(layouts, rows),
            sizes: spread(sizes.into_iter().collect(), columns),
        }
    }

    pub fn rows_title(&self) -> &'static str {
        if self.with_nodes {
            "processes / nodes"
        } else {
            "processes"
        }
    }

    pub fn row_label(&self, layout: CellLayout) -> String {
        match layout.nodes.filter(|_| self.with_nodes) {
            Some(nodes) => format!("{} / {nodes}", layout.procs),
            None => layout.procs.to_string(),
        }
    }

    /// A value for each cell, by row and then by column.
    pub fn fill<T>(&self, mut value: impl FnMut(Cell) -> T) -> Vec<Vec<T>> {
        let row = |layout: &CellLayout| {
            self.sizes
                .iter()
                .map(|&size| value(layout.at(size)))
                .collect()
        };
        self.layouts.iter().map(row).collect()
    }
}

/// At most `most` of `items`, evenly spread from the first to the last.
pub fn spread<T: Copy>(items: Vec<T>, most: usize) -> Vec<T> {
    if items.len() <= most {
        return items;
    }
    (0..most)
        .map(|index| items[index * (items.len() - 1) / (most - 1)])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(layouts: &[(u32, u32)]) -> Vec<(String, Vec<u64>)> {
        let cell = |&(procs, nodes): &(u32, u32)| Cell {
            procs: Procs(procs),
            nodes: Some(Nodes(nodes)),
            bytes: Bytes(8),
        };
        let slices = by_procs(&layouts.iter().map(cell).collect::<Vec<_>>());
        slices
            .iter()
            .map(|slice| (slice.label.clone(), slice.columns()))
            .collect()
    }

    #[test]
    fn a_curve_never_joins_two_layouts_of_one_process_count() {
        assert_eq!(
            lines(&[(2, 1), (4, 1), (8, 2)]),
            [("8 B".into(), vec![2, 4, 8])]
        );
        assert_eq!(
            lines(&[(2, 1), (2, 2), (4, 2), (4, 4), (8, 4)]),
            [
                ("8 B, 1 rank a node".into(), vec![2, 4]),
                ("8 B, 2 ranks a node".into(), vec![2, 4, 8])
            ]
        );
    }
}
