//! The decision map, the quadtree's cells and the speed-up, each over the whole grid.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Tree;
use colltune_decision_tables::{Choice, Decision, Table};
use colltune_models::fit::Model;

use super::Figure;
use crate::analysis::Analysis;
use crate::plot::Plot;
use crate::plot::drawing::Paint;
use crate::plot::map::{Map, Tile};
use crate::plot::style::{GAIN, GRID, LOSS, Style, Styles};
use crate::slice::{self, MapAxes};
use crate::words;

/// More rows or columns than these would be too thin to see.
const MOST_ROWS: usize = 256;
const MOST_COLUMNS: usize = 128;
/// The opacity of a winner whose lead is within noise.
const WITHIN_NOISE: f64 = 0.35;
/// The speed-ups at which the heat map's colour deepens, each with its opacity.
const HEAT: [(f64, f64); 4] = [(1.05, 0.25), (1.2, 0.5), (1.5, 0.75), (2.0, 1.0)];

pub struct Maps<'a> {
    analysis: &'a Analysis<'a>,
    styles: &'a Styles,
    chart: MapAxes,
}

impl<'a> Maps<'a> {
    /// `None` where there is a single cell or a single algorithm, and so nothing to map.
    pub fn new(analysis: &'a Analysis<'a>, styles: &'a Styles) -> Option<Self> {
        (analysis.grid.contested().count() > 1).then(|| Self {
            analysis,
            styles,
            chart: analysis.chart(MOST_ROWS, MOST_COLUMNS),
        })
    }

    pub fn figures(&self) -> Vec<Figure> {
        let analysis = self.analysis;
        let figure = |kind, title, plot| Figure::of(analysis, &analysis.cells, kind, title, plot);
        let decisions = self.winners_under(&analysis.run.table);
        let decisions = figure(
            "decision-map",
            "the table over the measured winners",
            decisions,
        )
        .noted(
            "Colour is a cell's fastest algorithm, pale where its lead is within noise. \
                 Lines bound the table's leaves, and a ringed marker is a leaf's choice.",
        );
        let speed_up = self.speed_up().map(|plot| {
            figure("speed-up", "the table's speed-up over the default", plot).noted(
                "From the sweep's timings. Blue gains and orange loses. \
                 Blank cells lack one of the two timings.",
            )
        });
        let quadtree = self.quadtree().map(|table| {
            figure(
                "quadtree",
                "the quadtree over the measured winners",
                self.winners_under(&table),
            )
            .noted("The same timings under a quadtree, which halves both axes at each step.")
        });
        [Some(decisions), speed_up, quadtree]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The lines to show for each cell under the pointer, by row and then by column.
    pub fn readout(&self) -> Vec<Vec<Vec<String>>> {
        let analysis = self.analysis;
        self.chart.fill(|cell| {
            let timed = |choice: &Choice| match analysis.timing(cell, choice) {
                Some(timing) => format!("{choice}, {}", words::time(timing.median)),
                None => format!("{choice}, not measured"),
            };
            let Decision { choice, rule, .. } = analysis.decision(cell);
            let lines = [
                Some(slice::describe(cell)),
                analysis
                    .winner(cell)
                    .map(|(winner, _)| format!("Winner: {}", timed(winner))),
                Some(format!("Table ({rule}): {}", timed(choice))),
                analysis
                    .speed_up(cell)
                    .map(|gain| format!("Speed-up: {}", words::ratio(gain))),
            ];
            lines.into_iter().flatten().collect()
        })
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
        Some(Table::new(
            Default::default(),
            [(fitted.collective.clone(), tree)].into(),
        ))
    }

    fn winners_under(&self, table: &Table) -> Plot {
        let (analysis, styles) = (self.analysis, self.styles);
        let mut regions = BTreeMap::new();
        let mut shown = BTreeSet::new();
        let tiles = self.chart.fill(|cell| {
            let Decision { choice, rule, .. } = table.lookup(analysis.collective(), cell);
            let winner = analysis.winner(cell);
            shown.extend(winner.map(|(winner, _)| winner).into_iter().chain([choice]));
            let next = regions.len();
            let fill = |(winner, clear)| {
                Paint(
                    styles.of(winner).area_colour(),
                    if clear { 1.0 } else { WITHIN_NOISE },
                )
            };
            Tile {
                fill: winner.map(fill),
                marker: winner.map(|(winner, _)| styles.of(winner)),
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

    fn speed_up(&self) -> Option<Plot> {
        self.analysis.gains().next()?;
        let mut map = self.map(self.chart.fill(|cell| {
            let speed_up = self.analysis.speed_up(cell);
            Tile {
                fill: speed_up.map(heat),
                marker: speed_up
                    .filter(|&ratio| ratio * HEAT[0].0 <= 1.0)
                    .map(|_| Style::nth(4)),
                ..Tile::default()
            }
        }));
        let losses = HEAT
            .iter()
            .rev()
            .map(|&(ratio, opacity)| (1.0 / ratio, Paint(LOSS, opacity)));
        let gains = HEAT
            .iter()
            .map(|&(ratio, opacity)| (ratio, Paint(GAIN, opacity)));
        let (steps, mut fills): (Vec<_>, Vec<_>) = losses.chain(gains).unzip();
        fills.insert(HEAT.len(), heat(1.0));
        map.scale = Some((fills, steps.into_iter().map(words::ratio).collect()));
        Some(map.plot())
    }

    fn map(&self, tiles: Vec<Vec<Tile>>) -> Map {
        let chart = &self.chart;
        Map {
            columns: chart.sizes.iter().map(|&size| words::size(size)).collect(),
            rows: chart
                .layouts
                .iter()
                .map(|&layout| chart.row_label(layout))
                .collect(),
            rows_title: chart.rows_title(),
            tiles,
            legend: Vec::new(),
            scale: None,
        }
    }
}

fn heat(speed_up: f64) -> Paint {
    let (colour, size) = if speed_up < 1.0 {
        (LOSS, 1.0 / speed_up)
    } else {
        (GAIN, speed_up)
    };
    let step = HEAT.iter().rfind(|&&(ratio, _)| size >= ratio);
    step.map_or(GRID.into(), |&(_, opacity)| Paint(colour, opacity))
}
