//! The decision map, the quadtree's cells and the speed-up, each over the whole grid.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Tree;
use colltune_decision_tables::{Cell, Choice, Decision, Table};
use colltune_models::fit::Model;

use super::{Figure, winner_note};
use crate::analysis::{Analysis, MapWinner};
use crate::leaders::Winner;
use crate::plot::Plot;
use crate::plot::drawing::Paint;
use crate::plot::map::{Map, Tile};
use crate::plot::style::{GAINS, GRID, LOSS, Style, Styles};
use crate::slice::{self, MapAxes};
use crate::words;

/// More rows or columns than these would be too thin to see.
const MOST_ROWS: usize = 256;
const MOST_COLUMNS: usize = 128;
/// The opacity of a winner whose lead is within noise.
const WITHIN_NOISE: f64 = 0.35;
/// The speed-up map's scale: each fill holds from its ratio up to the next one's.
const SPEED_UPS: [(f64, Paint); 11] = [
    (0.0, Paint(LOSS, 1.0)),
    (0.5, Paint(LOSS, 0.6)),
    (0.8, Paint(LOSS, 0.3)),
    (0.95, Paint(GRID, 1.0)),
    (1.05, Paint(GAINS[0], 0.2)),
    (1.2, Paint(GAINS[0], 0.35)),
    (1.5, Paint(GAINS[0], 0.5)),
    (2.0, Paint(GAINS[0], 0.75)),
    (3.0, Paint(GAINS[0], 1.0)),
    (5.0, Paint(GAINS[1], 1.0)),
    (10.0, Paint(GAINS[2], 1.0)),
];

pub struct Maps<'a> {
    analysis: &'a Analysis<'a>,
    styles: &'a Styles,
    axes: MapAxes,
}

impl<'a> Maps<'a> {
    /// `None` where there is a single cell or a single algorithm, and so nothing to map.
    pub fn new(analysis: &'a Analysis<'a>, styles: &'a Styles) -> Option<Self> {
        (analysis.grid.contested().count() > 1).then(|| Self {
            analysis,
            styles,
            axes: analysis.map_axes(MOST_ROWS, MOST_COLUMNS),
        })
    }

    pub fn figures(&self) -> Vec<Figure> {
        let analysis = self.analysis;
        let figure = |kind, title, plot| analysis.figure(&analysis.cells, kind, title, plot);
        let title = "the table over the measured winners";
        let decisions = self.winners_under(&analysis.run.table);
        let decisions = figure("decision-map", title, decisions).noted(
            "Colour is a cell's fastest algorithm, pale where its lead is within noise. It also \
             fills the sizes between a row's measured ones. Lines bound the table's leaves, and a \
             ringed marker is a leaf's choice.",
        );
        let largest = analysis.gains().max_by(|a, b| a.1.total_cmp(&b.1));
        let speed_up = largest.map(|(cell, gain)| {
            let note = format!(
                "From the sweep's timings. Blue gains and orange loses. The largest speed-up is \
                 {}, at {}.",
                words::ratio(gain),
                slice::describe(cell)
            );
            let title = "the table's speed-up over the default";
            figure("speed-up", title, self.speed_up()).noted(note)
        });
        let quadtree = self.quadtree().map(|table| {
            let title = "the quadtree over the measured winners";
            figure("quadtree", title, self.winners_under(&table))
                .noted("The same timings under a quadtree, which halves both axes at each step.")
        });
        [Some(decisions), speed_up, quadtree]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The lines to show for each cell under the pointer, by row and then by column.
    pub fn readout(&self) -> Vec<Vec<Vec<String>>> {
        self.axes.fill(|cell| self.lines(cell))
    }

    fn lines(&self, cell: Cell) -> Vec<String> {
        let analysis = self.analysis;
        let timed = |choice: &Choice| match analysis.timing(cell, choice) {
            Some(timing) => format!("{choice}, {}", words::time(timing.median)),
            None => format!("{choice}, not measured"),
        };
        let Decision { choice, rule, .. } = analysis.decision(cell);
        let winner = analysis.leaders.winner(cell);
        let note = |winner: Winner| winner_note(analysis, cell, winner);
        let fresh = analysis.verified_cells().find(|fresh| fresh.cell == cell);
        let speed_up = |timed: Cell| {
            let gain = words::ratio(analysis.speed_up(timed)?);
            Some(match timed == cell {
                true => format!("Speed-up: {gain}"),
                false => format!("Speed-up at {}: {gain}", words::size(timed.bytes)),
            })
        };
        let lines = [
            Some(slice::describe(cell)),
            analysis
                .winner(cell)
                .map(|winner| format!("Winner: {}", timed(winner))),
            winner.map_or(Some("The sweep has no timing here".into()), note),
            Some(format!("Table ({rule}): {}", timed(choice))),
            analysis.timed_neighbour(cell).and_then(speed_up),
            fresh.map(|fresh| format!("On fresh launches: {}", words::ratio(fresh.speed_up.ratio))),
        ];
        lines.into_iter().flatten().collect()
    }

    fn quadtree(&self) -> Option<Table> {
        let fitted = self.analysis.fitted;
        let quadtree = fitted
            .models
            .iter()
            .find(|fit| fit.model == Model::Quadtree)?;
        let tree = Tree {
            root: quadtree.root.clone(),
            ..fitted.tree.clone()
        };
        let trees = [(fitted.collective.clone(), tree)];
        Some(Table::new(Default::default(), trees.into()))
    }

    fn winners_under(&self, table: &Table) -> Plot {
        let (analysis, styles) = (self.analysis, self.styles);
        let mut regions = BTreeMap::new();
        let mut shown = BTreeSet::new();
        let mut winners = analysis.map_winners(&self.axes).into_iter().flatten();
        let tiles = self.axes.fill(|cell| {
            let Decision { choice, rule, .. } = table.lookup(analysis.collective(), cell);
            let winner = winners.next().flatten();
            shown.extend(winner.map(|it| it.choice));
            shown.insert(choice);
            let next = regions.len();
            let fill = |winner: MapWinner| {
                let opacity = if winner.clear { 1.0 } else { WITHIN_NOISE };
                Paint(styles.of(winner.choice).area_colour(), opacity)
            };
            let measured = winner.filter(|winner| winner.measured);
            Tile {
                fill: winner.map(fill),
                marker: measured.map(|winner| styles.of(winner.choice)),
                number: None,
                region: Some(*regions.entry(rule).or_insert(next)),
                badge: Some(styles.of(choice)),
            }
        });
        let mut shown = Vec::from_iter(shown);
        shown.sort_by_key(|choice| !choice.is_default());
        let mut map = self.map(tiles);
        map.legend = shown.into_iter().map(|choice| styles.key(choice)).collect();
        map.plot()
    }

    fn speed_up(&self) -> Plot {
        let analysis = self.analysis;
        let fill = |speed_up| SPEED_UPS[SPEED_UPS.partition_point(|step| step.0 <= speed_up) - 1].1;
        let mut map = self.map(self.axes.fill(|cell| {
            let shown = analysis
                .timed_neighbour(cell)
                .and_then(|cell| analysis.speed_up(cell));
            let own = analysis.speed_up(cell).filter(|&own| fill(own).0 != GRID);
            Tile {
                fill: shown.map(fill),
                marker: own.filter(|&ratio| ratio < 1.0).map(|_| Style::nth(4)),
                number: own,
                ..Tile::default()
            }
        }));
        let labels = SPEED_UPS[1..].iter().map(|step| format!("{}×", step.0));
        map.scale = Some((SPEED_UPS.map(|step| step.1).into(), labels.collect()));
        map.plot()
    }

    fn map(&self, tiles: Vec<Vec<Tile>>) -> Map {
        let axes = &self.axes;
        Map {
            columns: axes.sizes.iter().map(|&size| words::size(size)).collect(),
            rows: axes
                .layouts
                .iter()
                .map(|&layout| axes.row_label(layout))
                .collect(),
            rows_title: axes.rows_title(),
            tiles,
            legend: Vec::new(),
            scale: None,
        }
    }
}
