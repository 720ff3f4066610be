//! Curves on logarithmic axes, with noise bands and labelled crossings.

use std::ops::RangeInclusive;

use colltune_models::stats::Estimate;
use serde::Serialize;

use super::axis::{Dimension, Frame, PlotAxis, Unit, place};
use super::drawing::{Align, Drawing, Mark, Paint, Rect, TextLine, WIDTH, Xy};
use super::style::{BACKGROUND, FOREGROUND, MUTED, Style};
use super::{Hover, LegendEntry, Plot};
use crate::words;

const HEIGHT: f64 = 330.0;
/// The height of one row of crossings' labels, and the most rows that a plot has room for.
const LABEL_ROW: f64 = 15.0;
const LABEL_ROWS: usize = 7;
/// The height of the strip that shows the leaders.
const STRIP: f64 = 14.0;
const STRIP_GAP: f64 = 6.0;
/// Markers on one curve are at least this far apart.
const MARKER_GAP: f64 = 12.0;

#[derive(Clone, Debug)]
pub struct PlotSeries {
    pub key: LegendEntry,
    /// One for each column.
    pub values: Vec<Option<Estimate>>,
    /// Whether it is drawn in front and with its noise band.
    pub bold: bool,
}

/// Where one curve passes another, in the horizontal axis's counts.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub at: f64,
    pub low: u64,
    pub high: u64,
}

impl Crossing {
    /// Its place, with more digits the narrower its interval is.
    pub fn label(&self, count: Dimension) -> String {
        let width = 1.0 - self.low as f64 / self.high as f64;
        let digits = 2 + (0.3 / width).log10().ceil().clamp(0.0, 4.0) as usize;
        match count {
            Dimension::Bytes => words::rough_size(self.at, digits),
            _ if self.at >= 10.0 => self.at.round().to_string(),
            _ => format!("{:.1}", self.at),
        }
    }
}

/// The counts over which one curve leads.
#[derive(Clone, Debug)]
pub struct StripPart {
    pub counts: RangeInclusive<f64>,
    pub style: Style,
}

/// What a readout says of one column besides its values.
#[derive(Clone, Serialize)]
pub struct ColumnNote {
    /// The name of the series that leads.
    pub leader: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone)]
pub struct Curves {
    pub count: Dimension,
    /// Rising, and not empty.
    pub columns: Vec<u64>,
    pub title: &'static str,
    pub unit: Unit,
    pub series: Vec<PlotSeries>,
    /// Curves leave the plot above this value.
    pub ceiling: f64,
    pub crossings: Vec<Crossing>,
    pub strip: Vec<StripPart>,
    /// One for each column, or none.
    pub notes: Vec<ColumnNote>,
}

/// A plot's values, for the page's script.
#[derive(Serialize)]
pub struct Readout {
    area: Rect,
    unit: Unit,
    /// The base-2 logarithms of the values at the area's bottom and top.
    span: (f64, f64),
    columns: Vec<(f64, String)>,
    /// Each series' name and values. A value is alone, or followed by its interval.
    series: Vec<(String, Vec<Vec<f64>>)>,
    notes: Vec<ColumnNote>,
}

impl Curves {
    pub fn new(count: Dimension, columns: Vec<u64>, title: &'static str, unit: Unit) -> Self {
        Self {
            count,
            columns,
            title,
            unit,
            series: Vec::new(),
            ceiling: f64::INFINITY,
            crossings: Vec::new(),
            strip: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a series, unless it has no value at all.
    pub fn add(
        &mut self,
        key: LegendEntry,
        bold: bool,
        values: impl Iterator<Item = Option<Estimate>>,
    ) {
        let values: Vec<_> = values.collect();
        if values.iter().any(Option::is_some) {
            self.series.push(PlotSeries { key, values, bold });
        }
    }

    /// The axis of the values. A ratio's always shows 1.
    pub(super) fn value_axis(&self) -> PlotAxis {
        let values = self
            .series
            .iter()
            .flat_map(|series| series.values.iter().flatten());
        let one = (self.unit == Unit::Ratio).then_some(1.0);
        let middles = values.map(|value| value.value.min(self.ceiling)).chain(one);
        let low = middles.clone().reduce(f64::min).unwrap_or(1.0);
        PlotAxis::of_values(self.title, self.unit, low, middles.fold(low, f64::max))
    }

    /// With a single column there are no curves, so the series are ranked instead.
    pub fn plot(&self) -> Plot {
        if self.columns.len() == 1 {
            return super::ranking::plot(self);
        }
        let y = self.value_axis();
        let rect = Frame::area(&y, 0.0, HEIGHT - Frame::FOOT - 2.0);
        let x = PlotAxis::of_counts(self.count, &self.columns, rect.right - rect.left);
        let mut frame = Frame { rect, x, y };
        let labels = self.crossing_labels(&frame);
        let rows = labels.iter().map(|label| label.row + 1).max().unwrap_or(0);
        let strip = if self.strip.is_empty() {
            0.0
        } else {
            STRIP + STRIP_GAP
        };
        frame.rect.top = 8.0 + rows as f64 * LABEL_ROW + strip;

        let mut drawing = Drawing::new(HEIGHT);
        drawing.add(Mark::Axes(Box::new(frame.clone())));
        if self.unit == Unit::Ratio {
            let ends = [frame.x.span.start, frame.x.span.end];
            drawing.line(&ends.map(|x| frame.point(x, 0.0)), MUTED, 0.5);
        }
        self.draw_strip(&mut drawing, &frame);
        self.draw_crossings(&mut drawing, &frame, labels, frame.rect.top - strip);
        let mut order: Vec<_> = self.series.iter().collect();
        order.sort_by_key(|series| (series.bold, series.key.style.dashed));
        for series in order.iter().filter(|series| series.bold) {
            self.draw_band(&mut drawing, &frame, series);
        }
        for series in order {
            self.draw_series(&mut drawing, &frame, series);
        }
        Plot {
            drawing,
            legend: self.series.iter().map(|it| it.key.clone()).collect(),
            hover: Hover::Curves(self.readout(&frame)),
        }
    }

    fn points(&self, frame: &Frame, series: &PlotSeries, part: fn(Estimate) -> f64) -> Vec<Xy> {
        let point = |(&column, value): (&u64, &Option<Estimate>)| {
            Some(frame.point(place(column as f64), part((*value)?).log2()))
        };
        self.columns
            .iter()
            .zip(&series.values)
            .filter_map(point)
            .collect()
    }

    fn draw_band(&self, drawing: &mut Drawing, frame: &Frame, series: &PlotSeries) {
        let upper = self.points(frame, series, |value| value.high);
        let lower = self.points(frame, series, |value| value.low);
        if upper != lower {
            let inside = |(x, y): Xy| (x, y.clamp(frame.rect.top, frame.rect.bottom));
            let outline = upper.into_iter().chain(lower.into_iter().rev());
            let paint = Paint(series.key.style.area_colour(), 0.22);
            drawing.add(Mark::Area(outline.map(inside).collect(), paint));
        }
    }

    fn draw_series(&self, drawing: &mut Drawing, frame: &Frame, series: &PlotSeries) {
        let (style, bold) = (series.key.style, series.bold);
        let points = self.points(frame, series, |value| value.value);
        for piece in below(frame.rect.top, &points) {
            drawing.curve(piece, style, bold);
        }
        let mut free = f64::NEG_INFINITY;
        for (x, y) in points {
            if x >= free && y >= frame.rect.top {
                drawing.marker((x, y), style, if bold { 2.8 } else { 2.0 });
                free = x + MARKER_GAP;
            }
        }
    }

    fn draw_strip(&self, drawing: &mut Drawing, frame: &Frame) {
        let (left, right) = (frame.rect.left, frame.rect.right);
        let middle = frame.rect.top - STRIP_GAP - STRIP / 2.0;
        let (first, last) = (self.columns[0], self.columns[self.columns.len() - 1]);
        for StripPart { counts, style } in &self.strip {
            // The axis reaches a little beyond the outer columns, and so does the strip.
            let x = |count: f64| frame.x_of(place(count));
            let (start, end) = (*counts.start(), *counts.end());
            let start = if start <= first as f64 {
                left
            } else {
                x(start)
            };
            let end = if end >= last as f64 { right } else { x(end) };
            let centre = (start.midpoint(end), middle);
            let width = (end - start).max(1.0);
            drawing.block(Rect::around(centre, width, STRIP), style.area_colour());
            if width >= STRIP {
                drawing.badge(centre, *style);
            }
        }
        if !self.strip.is_empty() {
            let title = TextLine::new("fastest", MUTED).align(Align::Right);
            drawing.text((left - 6.0, middle), title);
        }
    }

    /// Puts each label in the lowest row that has room for it.
    fn crossing_labels(&self, frame: &Frame) -> Vec<Label> {
        let mut free = [0.0; LABEL_ROWS];
        let label = |crossing: &Crossing| {
            let text = TextLine::new(&crossing.label(self.count), FOREGROUND).align(Align::Centre);
            let half = text.width() / 2.0 + 2.0;
            let x = frame.x_of(place(crossing.at)).min(WIDTH - half);
            let row = free.iter().position(|&free| free <= x - half)?;
            free[row] = x + half;
            Some(Label { text, x, row })
        };
        self.crossings.iter().filter_map(label).collect()
    }

    fn draw_crossings(&self, drawing: &mut Drawing, frame: &Frame, labels: Vec<Label>, top: f64) {
        let (bottom, faint) = (frame.rect.bottom, Paint(FOREGROUND, 0.45));
        for crossing in &self.crossings {
            let [at, low, high] = [crossing.at, crossing.low as f64, crossing.high as f64];
            let [at, low, high] = [at, low, high].map(|count| frame.x_of(place(count)));
            drawing.line(&[(at, frame.rect.top), (at, bottom)], faint, 0.5);
            let interval = Rect::new((low, bottom - 4.0), (high, bottom));
            drawing.block(interval, Paint(FOREGROUND, 0.25));
        }
        let middle = |label: &Label| top - (label.row as f64 + 0.5) * LABEL_ROW;
        for label in labels.iter().filter(|label| label.row > 0) {
            drawing.line(&[(label.x, middle(label)), (label.x, top)], faint, 0.5);
        }
        for label in labels {
            let centre = (label.x, middle(&label));
            let ground = Rect::around(centre, label.text.width(), LABEL_ROW - 2.0);
            drawing.block(ground, BACKGROUND);
            drawing.text(centre, label.text);
        }
    }

    fn readout(&self, frame: &Frame) -> Readout {
        let column = |&column: &u64| {
            let label = match self.count {
                Dimension::Bytes => self.count.label(column),
                count => format!("{column} {}", count.title()),
            };
            (words::rounded(frame.x_of(place(column as f64)), 4), label)
        };
        let digits = 3 + usize::from(self.count == Dimension::Leaves);
        let rounded = |part| words::rounded(part, digits);
        let numbers = |value: &Option<Estimate>| match *value {
            Some(it) if it.low < it.high => [it.value, it.low, it.high].map(rounded).into(),
            other => Vec::from_iter(other.map(|it| rounded(it.value))),
        };
        let series =
            |it: &PlotSeries| (it.key.name.clone(), it.values.iter().map(numbers).collect());
        Readout {
            area: frame.rect,
            unit: self.unit,
            span: (frame.y.span.start, frame.y.span.end),
            columns: self.columns.iter().map(column).collect(),
            series: self.series.iter().map(series).collect(),
            notes: self.notes.clone(),
        }
    }
}

struct Label {
    text: TextLine,
    x: f64,
    row: usize,
}

/// The pieces of a line that lie below `top`, each cut where it reaches it.
fn below(top: f64, points: &[Xy]) -> Vec<Vec<Xy>> {
    let mut pieces = vec![Vec::new()];
    let mut previous: Option<Xy> = None;
    for &(x, y) in points {
        let piece = pieces.last_mut().expect("there is always a piece");
        let crossed = previous.filter(|&(_, y0)| (y0 < top) != (y < top));
        piece.extend(crossed.map(|(x0, y0)| (x0 + (x - x0) * (top - y0) / (y - y0), top)));
        if y >= top {
            piece.push((x, y));
        } else if crossed.is_some() {
            pieces.push(Vec::new());
        }
        previous = Some((x, y));
    }
    pieces.retain(|piece| piece.len() > 1);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_where_it_leaves_the_plot() {
        let line = [(0.0, 20.0), (10.0, 0.0), (20.0, 0.0), (30.0, 20.0)];
        let pieces = [[(0.0, 20.0), (5.0, 10.0)], [(25.0, 10.0), (30.0, 20.0)]];
        assert_eq!(below(10.0, &line), pieces);
    }
}
