//! Several runs over one another, and their ratios to the first.

use colltune_decision_tables::Choice;

use super::Figure;
use crate::compare::{Basis, Comparison};
use crate::plot::Key;
use crate::plot::axis::Unit;
use crate::plot::curves::{Curves, Value};
use crate::plot::look::Look;
use crate::slice::Slice;

pub fn figures(comparison: &Comparison, slice: &Slice) -> Vec<Figure> {
    let (cells, baseline) = (&slice.cells, &comparison.sides[0]);
    let mut times = Curves::new(slice.along, slice.columns(), "time", Unit::Micros);
    let mut ratios = Curves::new(slice.along, slice.columns(), "speed-up", Unit::Ratio);
    let default = Choice::default();
    for side in &comparison.sides {
        let look = Look::nth(side.index);
        let bases = match &side.grid.choices[..] {
            [only] => vec![(Basis::Fastest, only.to_string(), look)],
            _ => vec![
                (Basis::Fastest, "fastest".into(), look),
                (Basis::Algorithm(&default), "default".into(), look.dashed()),
            ],
        };
        for (basis, part, look) in bases {
            let name = format!("{}: {part}", side.run.name);
            let key = Key { name, look };
            let time = |&cell: &_| side.timing(cell, basis).map(Value::from);
            times.add(key.clone(), true, cells.iter().map(time));
            let ratio = |cell| {
                let (own, base) = (time(cell)?, Value::from(baseline.timing(*cell, basis)?));
                Some(Value {
                    middle: base.middle / own.middle,
                    low: base.low / own.high,
                    high: base.high / own.low,
                })
            };
            if side.index != baseline.index {
                ratios.add(key, true, cells.iter().map(ratio));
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
    let both = [
        ("overlay", "time".into(), times),
        (
            "ratio",
            format!("speed-up over {}", baseline.run.name),
            ratios,
        ),
    ];
    both.into_iter()
        .filter(|(.., curves)| !curves.series.is_empty())
        .map(figure)
        .collect()
}
