//! The kinds of plot. Each lays itself out as a [`Drawing`], which `plotters` turns into SVG or PNG.

pub mod axis;
pub mod curves;
pub mod drawing;
pub mod map;
pub mod ranking;
pub mod render;
pub mod style;
pub mod tree;

use self::drawing::{Drawing, Paint, Rect, TextLine, WIDTH};
use self::style::{FOREGROUND, MUTED, Style, WARNING};

/// One line of a legend.
#[derive(Clone, Debug, PartialEq)]
pub struct LegendEntry {
    pub name: String,
    pub style: Style,
}

/// What the page needs to show values under the pointer.
pub enum Hover {
    None,
    Curves(curves::Readout),
    /// The area that a map's cells fill.
    Cells(Rect),
}

/// A plot without its title and legend, which the page and a plot's own file each set their way.
pub struct Plot {
    pub drawing: Drawing,
    pub legend: Vec<LegendEntry>,
    pub hover: Hover,
}

impl Plot {
    /// The plot for a file of its own: under `headings`, of which the first is its title, and
    /// over its legend.
    pub fn standalone<'a>(
        &self,
        mut headings: impl Iterator<Item = &'a String>,
        warning: Option<&str>,
    ) -> Drawing {
        const MARGIN: f64 = 12.0;
        let mut drawing = Drawing::new(MARGIN);
        let title = headings
            .next()
            .map(|title| TextLine::new(title, FOREGROUND).size(13.5).bold());
        let others = headings.map(|heading| TextLine::new(heading, MUTED));
        let warning = warning.map(|warning| TextLine::new(warning, WARNING).bold());
        for line in title.into_iter().chain(others).chain(warning) {
            for part in line.wrapped(WIDTH - 2.0 * MARGIN) {
                drawing.text((MARGIN, drawing.height + 8.0), part);
                drawing.height += 17.0;
            }
        }
        drawing.append(&self.drawing);

        let mut left = MARGIN;
        drawing.height += 10.0;
        for LegendEntry { name, style } in &self.legend {
            let text = TextLine::new(name, FOREGROUND).within(WIDTH - 60.0);
            let width = 26.0 + text.width();
            if left + width > WIDTH - MARGIN {
                left = MARGIN;
                drawing.height += 16.0;
            }
            let middle = drawing.height;
            if style.area_colour() != style.colour {
                let swatch = Rect::around((left + 10.5, middle), 21.0, 11.0);
                drawing.block(swatch, Paint(style.area_colour(), 0.6));
            }
            drawing.curve(vec![(left, middle), (left + 21.0, middle)], *style, true);
            drawing.marker((left + 10.5, middle), *style, 3.5);
            drawing.text((left + 26.0, middle), text);
            left += width + 12.0;
        }
        drawing.height += 16.0;
        drawing
    }
}
