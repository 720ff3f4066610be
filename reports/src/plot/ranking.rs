//! One column of values as a ranked list, for timings with a single size or process count.

use colltune_models::stats::Estimate;

use super::axis::{Frame, PlotAxis, side_by_side};
use super::curves::Curves;
use super::drawing::{Align, Drawing, Mark, Paint, Rect, TextLine, WIDTH};
use super::style::{FOREGROUND, MUTED};
use super::{Hover, LegendEntry, Plot};

const ROW: f64 = 20.0;
const MOST_ROWS: usize = 200;
const NAMES: f64 = 190.0;

pub fn plot(curves: &Curves) -> Plot {
    let mut rows: Vec<(&LegendEntry, Estimate)> = (curves.series.iter())
        .filter_map(|series| Some((&series.key, series.values[0]?)))
        .collect();
    rows.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    rows.truncate(MOST_ROWS);

    let rect = Rect::new(
        (NAMES, 8.0),
        (WIDTH - 80.0, 8.0 + ROW * rows.len().max(1) as f64),
    );
    let x = curves
        .value_axis()
        .thinned(rect.right - rect.left, side_by_side);
    let y = PlotAxis::of_steps("", &[]);
    let frame = Frame { rect, x, y };
    let x_of = |value: f64| frame.x_of(value.log2()).clamp(rect.left, rect.right);

    let mut drawing = Drawing::new(rect.bottom + Frame::FOOT + 2.0);
    drawing.add(Mark::Axes(Box::new(frame.clone())));
    for (row, (key, value)) in rows.into_iter().enumerate() {
        let y = rect.top + ROW * (row as f64 + 0.5);
        let name = TextLine::new(&key.name, FOREGROUND).align(Align::Right);
        drawing.text((NAMES - 8.0, y), name.within(NAMES - 16.0));
        let interval = [(x_of(value.low), y), (x_of(value.high), y)];
        drawing.line(&interval, Paint(key.style.area_colour(), 0.5), 4.0);
        drawing.marker((x_of(value.value), y), key.style, 4.0);
        drawing.text(
            (rect.right + 10.0, y),
            TextLine::new(&curves.unit.label(value.value), MUTED),
        );
    }
    Plot {
        drawing,
        legend: Vec::new(),
        hover: Hover::None,
    }
}
