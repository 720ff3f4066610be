//! Each algorithm's time along a slice, as it is and relative to the best.

use std::collections::BTreeSet;

use super::{Figure, exact, median, ratio};
use crate::analysis::Analysis;
use crate::crossover::{self, Stretch};
use crate::plot::axis::{Dimension, Unit, place};
use crate::plot::curves::{Curves, Leader};
use crate::plot::style::Styles;
use crate::slice::Slice;

/// With more candidates than this, those that never lead and are never picked are drawn faint.
const MOST_BOLD: usize = 6;
/// The relative plot reaches the first of these, and as far as the second if the default does.
const CEILINGS: (f64, f64) = (2.0, 4.0);

pub fn figures(analysis: &Analysis, slice: &Slice, styles: &Styles) -> Vec<Figure> {
    let (grid, cells) = (analysis.grid, &slice.cells);
    let stretches = analysis.stretches(slice);
    let timings = cells.iter().flat_map(|cell| &grid.cells[cell]);
    let present: BTreeSet<usize> = timings.map(|&(choice, _)| choice).collect();
    let mut present = Vec::from_iter(present);
    present.sort_by_key(|&choice| !grid.choices[choice].is_default());
    let picks = cells
        .iter()
        .filter_map(|&cell| grid.index_of(analysis.decision(cell).choice));
    let leaders = stretches.iter().map(|stretch| stretch.leader);
    let prominent: BTreeSet<_> = leaders.chain(picks).chain(grid.default_index()).collect();

    let mut times = Curves::new(slice.along, slice.columns(), "time", Unit::Micros);
    let mut relative = Curves::new(
        slice.along,
        slice.columns(),
        "time / best time",
        Unit::Ratio,
    );
    relative.ceiling = CEILINGS.0;
    for &choice in &present {
        let key = styles.key(&grid.choices[choice]);
        let bold = present.len() <= MOST_BOLD || prominent.contains(&choice);
        let time = |&cell: &_| grid.timing(cell, choice).map(median);
        // A candidate that was timed alone would seem to be the best.
        let best = |cell: &_| grid.winner(*cell).filter(|_| grid.cells[cell].len() > 1);
        let ratio = |cell| Some(ratio(time(cell)?, exact(best(cell)?.1.median.0)));
        times.add(key.clone(), bold, cells.iter().map(time));
        relative.add(key, bold, cells.iter().map(ratio));
        if grid.choices[choice].is_default() {
            let ratios = cells.iter().filter_map(ratio).map(|ratio| ratio.value);
            relative.ceiling = ratios.fold(CEILINGS.0, f64::max).min(CEILINGS.1);
        }
    }
    let contested = cells.iter().any(|cell| grid.cells[cell].len() > 1);
    if contested {
        for curves in [&mut times, &mut relative] {
            curves.crossings = crossover::crossovers(&stretches)
                .map(|c| c.crossing)
                .collect();
            let leader = |stretch: &Stretch| Leader {
                from: start(stretch, &curves.columns),
                style: styles.of(&grid.choices[stretch.leader]),
            };
            curves.leaders = stretches.iter().map(leader).collect();
        }
    }

    let (time_kind, relative_kind) = match slice.along {
        Dimension::Bytes => ("time-by-size", "relative-by-size"),
        _ => ("time-by-procs", "relative-by-procs"),
    };
    let figure = |kind, what: &str, curves: &Curves| {
        Figure::of(
            analysis,
            cells,
            kind,
            &format!("{what}, {}", slice.label),
            curves.plot(),
        )
    };
    let mut figures = vec![figure(time_kind, "time", &times)];
    if contested && cells.len() > 1 {
        figures.push(figure(relative_kind, "relative to the best", &relative));
    }
    figures
}

/// Where a stretch's leader takes over: at its crossing, else halfway from the column before.
fn start(stretch: &Stretch, columns: &[u64]) -> f64 {
    let first = stretch.columns.start;
    let [before, first] = [first.saturating_sub(1), first].map(|n| place(columns[n] as f64));
    stretch
        .crossing
        .map_or(before.midpoint(first).exp2(), |crossing| crossing.at)
}
