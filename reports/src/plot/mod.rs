//! The kinds of plot. Each lays itself out as a [`Drawing`], which `plotters` turns into SVG or PNG.

pub mod axis;
pub mod curves;
pub mod drawing;
pub mod look;
pub mod map;
pub mod ranking;
pub mod render;
pub mod tree;

use self::drawing::{Drawing, Paint, Rect, Text, WIDTH};
use self::look::{INK, Look, MUTED, WARNING};

/// One line of a legend.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub look: Look,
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
    pub legend: Vec<Key>,
    pub hover: Hover,
}

impl Plot {
    /// The plot for a file of its own: under its title and notes, and over its legend.
    pub fn standalone(&self, title: &str, source: &str, warning: Option<&str>) -> Drawing {
        const MARGIN: f64 = 12.0;
        let mut sheet = Drawing::new(MARGIN);
        let lines = [
            Some(Text::new(title, INK).size(13.5).bold()),
            Some(Text::new(source, MUTED)),
            warning.map(|warning| Text::new(warning, WARNING).bold()),
        ];
        for line in lines.into_iter().flatten() {
            for part in line.wrapped(WIDTH - 2.0 * MARGIN) {
                sheet.text((MARGIN, sheet.height + 8.0), part);
                sheet.height += 17.0;
            }
        }
        sheet.append(&self.drawing);

        let mut left = MARGIN;
        sheet.height += 10.0;
        for Key { name, look } in &self.legend {
            let text = Text::new(name, INK).within(WIDTH - 60.0);
            let width = 26.0 + text.width();
            if left + width > WIDTH - MARGIN {
                left = MARGIN;
                sheet.height += 16.0;
            }
            let middle = sheet.height;
            if look.area_colour() != look.colour {
                let swatch = Rect::around((left + 10.5, middle), 21.0, 11.0);
                sheet.block(swatch, Paint(look.area_colour(), 0.6));
            }
            sheet.curve(vec![(left, middle), (left + 21.0, middle)], *look, true);
            sheet.marker((left + 10.5, middle), *look, 3.5);
            sheet.text((left + 26.0, middle), text);
            left += width + 12.0;
        }
        sheet.height += 16.0;
        sheet
    }
}
