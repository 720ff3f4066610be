//! Axes, with ticks whose labels never touch.

use std::ops::Range;

use colltune_decision_tables::Bytes;
use colltune_models::timings::Micros;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use serde::Serialize;

use super::drawing::{Rect, TextLine, WIDTH, Xy};
use super::style::MUTED;
use crate::words;

/// What a horizontal axis counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dimension {
    Bytes,
    Procs,
    Leaves,
}

impl Dimension {
    pub fn title(self) -> &'static str {
        match self {
            Self::Bytes => "message size",
            Self::Procs => "processes",
            Self::Leaves => "leaves",
        }
    }

    pub fn label(self, value: u64) -> String {
        match self {
            Self::Bytes => words::size(Bytes(value)),
            Self::Procs | Self::Leaves => value.to_string(),
        }
    }
}

/// What a measured value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Micros,
    Ratio,
}

impl Unit {
    pub fn label(self, value: f64) -> String {
        match self {
            Self::Micros => words::time(Micros(value)),
            Self::Ratio => format!("{}×", words::short(words::rounded(value, 4))),
        }
    }
}

/// A count's place on a logarithmic axis. Zero goes one step below one.
pub fn place(count: f64) -> f64 {
    count.max(0.5).log2()
}

/// A linear run of places. A logarithmic axis has the base-2 logarithm of a value as its place.
#[derive(Clone, Debug)]
pub struct PlotAxis {
    pub title: &'static str,
    pub span: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl PlotAxis {
    /// A logarithmic axis, `length` points long, for the rising `values`.
    pub fn of_counts(count: Dimension, values: &[u64], length: f64) -> Self {
        let tick = |&value: &u64| (place(value as f64), count.label(value));
        let (first, last) = (values[0], values[values.len() - 1]);
        let (low, high) = (place(first as f64), place(last as f64));
        let pad = ((high - low) * 0.025).max(0.02);
        let mut axis = Self {
            title: count.title(),
            span: low - pad..high + pad,
            ticks: values.iter().map(tick).collect(),
        };
        let powers = (0..u64::BITS).map(|exponent| 1 << exponent);
        let powers: Vec<u64> = powers
            .filter(|power| (first..=last).contains(power))
            .collect();
        if powers.len() >= 3 && !axis.fits(1, length, side_by_side) {
            axis.ticks = powers.iter().map(tick).collect();
        }
        axis.thinned(length, side_by_side)
    }

    /// A logarithmic axis for measured values from `low` to `high`.
    pub fn of_values(title: &'static str, unit: Unit, low: f64, high: f64) -> Self {
        let (low, high) = (low.log2(), high.log2());
        let pad = ((high - low) * 0.04).max((0.06 - (high - low)) / 2.0);
        let span = low - pad..high + pad;
        let values = round_values(span.start.exp2(), span.end.exp2());
        let tick = |value: f64| (value.log2(), unit.label(value));
        let ticks = values.into_iter().map(tick).collect();
        Self { title, span, ticks }
    }

    /// An axis with one step for each label.
    pub fn of_steps(title: &'static str, labels: &[String]) -> Self {
        let tick = |(index, label): (usize, &String)| (index as f64 + 0.5, label.clone());
        Self {
            title,
            span: 0.0..labels.len() as f64,
            ticks: labels.iter().enumerate().map(tick).collect(),
        }
    }

    /// Keeps every n-th tick, for the least n at which labels of the given `extent` fit.
    pub fn thinned(mut self, length: f64, extent: fn(&str) -> f64) -> Self {
        let stride = (1..).find(|&stride| self.fits(stride, length, extent));
        self.ticks = self
            .ticks
            .into_iter()
            .step_by(stride.unwrap_or(1))
            .collect();
        self
    }

    fn fits(&self, stride: usize, length: f64, extent: fn(&str) -> f64) -> bool {
        let kept = || self.ticks.iter().step_by(stride);
        kept().zip(kept().skip(1)).all(|(a, b)| {
            (self.share(b.0) - self.share(a.0)) * length >= extent(&a.1).midpoint(extent(&b.1))
        })
    }

    /// How far along the axis `place` lies, from 0 to 1.
    pub fn share(&self, place: f64) -> f64 {
        (place - self.span.start) / (self.span.end - self.span.start)
    }
}

/// The room that a label takes along a horizontal axis.
pub fn side_by_side(label: &str) -> f64 {
    TextLine::new(label, MUTED).width() + 8.0
}

/// The room that a label takes along a vertical axis.
pub fn stacked(_label: &str) -> f64 {
    TextLine::SIZE + 4.0
}

/// Up to eight round numbers from `low` to `high`, spread evenly on a logarithmic axis.
fn round_values(low: f64, high: f64) -> Vec<f64> {
    const MOST: usize = 8;
    let within = |value: &f64| (low..=high).contains(value);
    let decade = |value: f64| value.log10().floor().clamp(-300.0, 300.0) as i32;
    let series = |digits: &'static [f64], decades: Range<i32>| {
        decades.flat_map(move |power| digits.iter().map(move |digit| digit * 10f64.powi(power)))
    };
    if high < 6.0 * low {
        let least = (high - low) / 7.0;
        let mut steps = series(&[1.0, 2.0, 5.0], decade(least)..decade(least) + 2);
        let step = steps.find(|&step| step >= least).unwrap_or(least);
        let multiples = (0..MOST).map(|n| ((low / step).ceil() + n as f64) * step);
        return multiples.filter(within).collect();
    }
    let mut values = Vec::new();
    for digits in [&[1.0, 2.0, 5.0][..], &[1.0, 3.0], &[1.0]] {
        values = series(digits, decade(low)..decade(high) + 1)
            .filter(within)
            .collect();
        if values.len() <= MOST {
            break;
        }
    }
    let stride = values.len().div_ceil(MOST).max(1);
    values.into_iter().step_by(stride).collect()
}

impl Ranged for PlotAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &place: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(place) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(place, _)| place).collect()
    }

    fn range(&self) -> Range<f64> {
        self.span.clone()
    }
}

impl ValueFormatter<f64> for PlotAxis {
    fn format_ext(&self, place: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == *place);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

/// Two axes around the area that holds the data.
#[derive(Clone, Debug)]
pub struct Frame {
    pub rect: Rect,
    pub x: PlotAxis,
    pub y: PlotAxis,
}

impl Frame {
    /// The blank strip at a plot's left edge.
    pub const EDGE: f64 = 6.0;
    /// The room below the data for the horizontal axis's labels and title.
    pub const FOOT: f64 = 40.0;

    /// The area for the data, with room on its left for the labels of `y`.
    pub fn area(y: &PlotAxis, top: f64, height: f64) -> Rect {
        let widths = y.ticks.iter().map(|(_, label)| side_by_side(label));
        let left = (Self::EDGE + 18.0 + widths.fold(44.0, f64::max)).ceil();
        Rect::new((left, top), (WIDTH - 26.0, top + height))
    }

    pub fn x_of(&self, place: f64) -> f64 {
        self.rect.left + self.x.share(place) * (self.rect.right - self.rect.left)
    }

    pub fn point(&self, x: f64, y: f64) -> Xy {
        let up = self.y.share(y) * (self.rect.bottom - self.rect.top);
        (self.x_of(x), self.rect.bottom - up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &PlotAxis) -> Vec<&str> {
        axis.ticks.iter().map(|(_, label)| &**label).collect()
    }

    #[test]
    fn ticks_are_round_and_carry_their_unit() {
        let times = PlotAxis::of_values("time", Unit::Micros, 0.8, 40_000.0);
        assert_eq!(labels(&times), ["1 µs", "10 µs", "100 µs", "1 ms", "10 ms"]);
        let ratios = PlotAxis::of_values("ratio", Unit::Ratio, 1.0, 1.3);
        assert_eq!(labels(&ratios)[..3], ["1×", "1.05×", "1.1×"]);
        let procs: Vec<u64> = (2..=256).collect();
        let procs = PlotAxis::of_counts(Dimension::Procs, &procs, 380.0);
        assert_eq!(
            labels(&procs),
            ["2", "4", "8", "16", "32", "64", "128", "256"]
        );
    }

    #[test]
    fn any_range_of_values_gets_distinct_labels() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let low = (rng.f64() * 30.0 - 10.0).exp2();
            let high = low * (rng.f64().powi(4) * 20.0).exp2();
            let axis = PlotAxis::of_values("time", Unit::Micros, low, high);
            let labels = labels(&axis);
            assert!((2..=8).contains(&labels.len()), "{low} {high} {labels:?}");
            assert!(
                labels.windows(2).all(|pair| pair[0] != pair[1]),
                "{labels:?}"
            );
        }
    }
}
