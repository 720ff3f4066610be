//! Several runs over one another, and their ratios to the first.

use colltune_decision_tables::Choice;

use super::{Figure, median, ratio};
use crate::compare::{Basis, Comparison};
use crate::plot::LegendEntry;
use crate::plot::axis::Unit;
use crate::plot::curves::Curves;
use crate::plot::style::Style;
use crate::slice::Slice;

pub fn figures(comparison: &Comparison, slice: &Slice) -> Vec<Figure> {
    let (cells, baseline) = (&slice.cells, &comparison.sides[0]);
    let mut times = slice.curves("time", Unit::Micros);
    let mut ratios = slice.curves("speed-up", Unit::Ratio);
    let default = Choice::default();
    for side in &comparison.sides {
        let style = Style::nth(side.index);
        let bases = match &side.grid.choices[..] {
            [only] => vec![(Basis::Fastest, only.to_string(), style)],
            _ => vec![
                (Basis::Fastest, "fastest".into(), style),
                (Basis::Algorithm(&default), "default".into(), style.dashed()),
            ],
        };
        for (basis, part, style) in bases {
            let name = format!("{}: {part}", side.run.name);
            let key = LegendEntry { name, style };
            let time = |&cell: &_| side.timing(cell, basis).map(median);
            times.add(key.clone(), true, cells.iter().map(time));
            let speed_up =
                |cell: &_| Some(ratio(median(baseline.timing(*cell, basis)?), time(cell)?));
            if side.index != baseline.index {
                ratios.add(key, true, cells.iter().map(speed_up));
            }
        }
    }
    let figure = |(kind, what, curves): (_, String, Curves)| Figure {
        kind,
        title: format!("{}: {what}, {}", comparison.collective(), slice.label),
        note: String::new(),
        caveats: comparison
            .sides
            .iter()
            .flat_map(|side| side.caveats_in(cells))
            .collect(),
        plot: curves.plot(),
    };
    let over = format!("speed-up over {}", baseline.run.name);
    let both = [("overlay", "time".into(), times), ("ratio", over, ratios)];
    both.into_iter()
        .filter(|(.., curves)| !curves.series.is_empty())
        .map(figure)
        .collect()
}
