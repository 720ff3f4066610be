//! Each algorithm's time along a slice, as it is and relative to the best.

use std::collections::BTreeSet;

use colltune_decision_tables::Cell;

use super::{Figure, exact, median, ratio, winner_note};
use crate::analysis::Analysis;
use crate::leaders::{LeadRange, Winner};
use crate::plot::axis::{Dimension, Unit};
use crate::plot::curves::{ColumnNote, Curves, StripPart};
use crate::plot::style::Styles;
use crate::slice::Slice;

/// With more candidates than this, those that never lead and are never picked are drawn faint.
const MOST_BOLD: usize = 6;
/// The relative plot reaches the first of these, and as far as the second if the default does.
const CEILINGS: (f64, f64) = (2.0, 4.0);

pub fn figures(analysis: &Analysis, slice: &Slice, styles: &Styles) -> Vec<Figure> {
    let (grid, cells) = (analysis.grid, &slice.cells);
    let leaders = analysis.leaders.along(slice);
    let ranges = leaders.ranges(slice);
    let timings = cells.iter().flat_map(|cell| &grid.cells[cell]);
    let present: BTreeSet<usize> = timings.map(|&(choice, _)| choice).collect();
    let mut present = Vec::from_iter(present);
    present.sort_by_key(|&choice| !grid.choices[choice].is_default());
    let picks = cells
        .iter()
        .filter_map(|&cell| grid.index_of(analysis.decision(cell).choice));
    let leading = ranges.iter().map(|range| range.choice);
    let prominent: BTreeSet<_> = leading.chain(picks).chain(grid.default_index()).collect();

    let mut times = slice.curves("time", Unit::Micros);
    let mut relative = slice.curves("time / best time", Unit::Ratio);
    relative.ceiling = CEILINGS.0;
    for &choice in &present {
        let key = styles.key(&grid.choices[choice]);
        let bold = present.len() <= MOST_BOLD || prominent.contains(&choice);
        let time = |&cell: &_| grid.timing(cell, choice).map(median);
        // Without its rivals, a slow candidate would seem to be the best.
        let ranked = |winner| matches!(winner, Winner::Is(_) | Winner::Disputed);
        let best = |cell: &Cell| {
            let column = cells.binary_search(cell).ok()?;
            grid.winner(*cell)
                .filter(|_| ranked(leaders.winners[column]))
        };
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
        let part = |range: &LeadRange| StripPart {
            counts: range.counts.clone(),
            style: styles.of(&grid.choices[range.choice]),
        };
        let column = |(&cell, &winner): (&Cell, &Winner)| ColumnNote {
            leader: winner
                .choice()
                .map(|choice| grid.choices[choice].to_string()),
            note: winner_note(analysis, cell, winner),
        };
        for curves in [&mut times, &mut relative] {
            curves.crossings = leaders.crossovers().map(|change| change.crossing).collect();
            curves.strip = ranges.iter().map(part).collect();
            curves.notes = cells.iter().zip(&leaders.winners).map(column).collect();
        }
    }

    let (time_kind, relative_kind) = match slice.along {
        Dimension::Bytes => ("time-by-size", "relative-by-size"),
        _ => ("time-by-procs", "relative-by-procs"),
    };
    let figure = |kind, what: &str, curves: &Curves| {
        let title = format!("{what}, {}", slice.label);
        analysis.figure(cells, kind, &title, curves.plot())
    };
    let mut figures = vec![figure(time_kind, "time", &times)];
    if contested && cells.len() > 1 {
        figures.push(figure(relative_kind, "relative to the best", &relative));
    }
    figures
}
