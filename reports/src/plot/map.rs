//! A grid of coloured cells, with regions outlined over it.

use std::ops::Range;

use super::axis::{Frame, PlotAxis, side_by_side, stacked};
use super::drawing::{Align, Drawing, Mark, Paint, Rect, TextLine, WIDTH};
use super::style::{BACKGROUND, Colour, FOREGROUND, MUTED, Style};
use super::{Hover, LegendEntry, Plot};

const TALLEST: f64 = 288.0;
const TALLEST_ROW: f64 = 34.0;
/// The side of a region's badge, and of the smallest cell that has room for a marker.
const BADGE: f64 = 14.0;
const SMALL_TEXT: f64 = 9.5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tile {
    pub fill: Option<Paint>,
    /// Drawn where there is room, so that colour is not the only sign.
    pub marker: Option<Style>,
    /// Written in place of the marker where there is room.
    pub number: Option<f64>,
    /// Neighbours with equal numbers share an outline.
    pub region: Option<usize>,
    /// The style on the region's badge.
    pub badge: Option<Style>,
}

pub struct Map {
    pub columns: Vec<String>,
    /// From the bottom up.
    pub rows: Vec<String>,
    pub rows_title: &'static str,
    /// By row, then by column.
    pub tiles: Vec<Vec<Tile>>,
    pub legend: Vec<LegendEntry>,
    /// A scale of fills, and the labels between them.
    pub scale: Option<(Vec<Paint>, Vec<String>)>,
}

impl Map {
    pub fn plot(self) -> Plot {
        let height = TALLEST.min(TALLEST_ROW * self.rows.len() as f64);
        // A low map has no room for an upright title.
        let upright = TextLine::new(self.rows_title, MUTED).width() < height;
        let title = if upright { self.rows_title } else { "" };
        let y = PlotAxis::of_steps(title, &self.rows).thinned(height, stacked);
        let rect = Frame::area(&y, if upright { 10.0 } else { 24.0 }, height);
        let x = PlotAxis::of_steps("message size", &self.columns);
        let x = x.thinned(rect.right - rect.left, side_by_side);
        let frame = Frame { rect, x, y };

        let mut drawing = Drawing::new(rect.bottom + Frame::FOOT + 2.0);
        if !upright {
            drawing.text(
                (Frame::EDGE + 6.0, 12.0),
                TextLine::new(self.rows_title, MUTED),
            );
        }
        drawing.add(Mark::Axes(Box::new(frame.clone())));
        drawing.block(rect, BACKGROUND);
        for (row, tiles) in self.tiles.iter().enumerate() {
            for (columns, fill) in runs(tiles.iter().map(|tile| tile.fill)) {
                drawing.block(area(&frame, columns, row..row + 1), fill);
            }
        }
        self.draw_outlines(&mut drawing, &frame);
        self.draw_markers(&mut drawing, &frame);
        if let Some((fills, labels)) = &self.scale {
            draw_scale(&mut drawing, rect, fills, labels);
        }
        Plot {
            drawing,
            legend: self.legend,
            hover: Hover::Cells(rect),
        }
    }

    fn draw_outlines(&self, drawing: &mut Drawing, frame: &Frame) {
        let region = |row: usize, column: usize| self.tiles[row][column].region;
        let (rows, columns) = (self.rows.len(), self.columns.len());
        let mut edge = |rect: Rect| {
            let ends = [(rect.left, rect.top), (rect.right, rect.bottom)];
            drawing.line(&ends, FOREGROUND, 1.5);
        };
        for row in 1..rows {
            let differs = |column| (region(row, column) != region(row - 1, column)).then_some(());
            for (columns, ()) in runs((0..columns).map(differs)) {
                edge(area(frame, columns, row..row));
            }
        }
        for column in 1..columns {
            let differs = |row| (region(row, column) != region(row, column - 1)).then_some(());
            for (rows, ()) in runs((0..rows).map(differs)) {
                edge(area(frame, column..column, rows));
            }
        }
    }

    /// Marks each tile if the tiles are large, and gives each region a badge.
    fn draw_markers(&self, drawing: &mut Drawing, frame: &Frame) {
        let tile = area(frame, 0..1, 0..1);
        let large = (tile.right - tile.left).min(tile.bottom - tile.top) >= BADGE * 0.7;
        let fits = |text: TextLine| text.width() + 2.0 < tile.right - tile.left;
        let with_numbers = tile.bottom - tile.top >= BADGE
            && self.tiles.iter().flatten().filter_map(number).all(fits);
        let mut taken: Vec<Rect> = Vec::new();
        for (style, rect) in self.badges(frame) {
            // Among tall rows the badge goes on a row's edge, and leaves the tiles their markers.
            let (x, y) = rect.centre();
            let row = tile.bottom - tile.top;
            let edge = rect.top + ((y - rect.top + 1.0) / row).floor() * row;
            let y = if row > 2.0 * BADGE {
                edge.max(rect.top + 4.0)
            } else {
                y
            };
            let badge = Rect::around((x, y), BADGE, BADGE);
            if !taken.iter().any(|other| other.overlaps(&badge)) {
                drawing.add(Mark::Disc((x, y), FOREGROUND.into(), 7.5));
                drawing.badge((x, y), style);
                taken.push(badge);
            }
        }
        for (row, tiles) in self.tiles.iter().enumerate().filter(|_| large) {
            for (column, tile) in tiles.iter().enumerate() {
                let at = area(frame, column..column + 1, row..row + 1).centre();
                let free = !taken
                    .iter()
                    .any(|badge| badge.overlaps(&Rect::around(at, 5.0, 5.0)));
                let shown = tile.marker.filter(|_| free).zip(tile.fill);
                if let Some(text) = number(tile).filter(|_| with_numbers) {
                    drawing.text(at, text);
                } else if let Some((mut style, Paint(fill, opacity))) = shown {
                    let mut ground = BACKGROUND;
                    if fill == style.colour && opacity > 0.5 {
                        (ground, style.colour) = (fill, BACKGROUND);
                    }
                    drawing.marker_on(ground, at, style, 2.8);
                }
            }
        }
    }

    /// The largest rectangle of equal rows in each region, the largest first.
    fn badges(&self, frame: &Frame) -> Vec<(Style, Rect)> {
        let mut open: Vec<(usize, Style, Range<usize>, Range<usize>)> = Vec::new();
        let mut pieces = Vec::new();
        for (row, tiles) in self.tiles.iter().enumerate() {
            let below = std::mem::take(&mut open);
            for (columns, (region, style)) in runs(tiles.iter().map(|t| t.region.zip(t.badge))) {
                let same = below.iter().find(|it| it.0 == region && it.2 == columns);
                let first = same.map_or(row, |piece| piece.3.start);
                open.push((region, style, columns, first..row + 1));
            }
            pieces.extend(open.iter().cloned());
        }
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.2.len() * piece.3.len()));
        let mut seen = std::collections::BTreeSet::new();
        pieces.retain(|piece| seen.insert(piece.0));
        let placed = |(_, style, columns, rows)| (style, area(frame, columns, rows));
        pieces.into_iter().map(placed).collect()
    }
}

/// A tile's number, to two digits, in a colour that stands out from its fill.
fn number(tile: &Tile) -> Option<TextLine> {
    let Paint(_, opacity) = tile.fill?;
    let colour = if opacity > 0.7 {
        BACKGROUND
    } else {
        FOREGROUND
    };
    let text = match tile.number? {
        number if number < 9.95 => format!("{number:.1}"),
        number => format!("{number:.0}"),
    };
    Some(small(&text, colour))
}

fn small(text: &str, colour: Colour) -> TextLine {
    let line = TextLine::new(text, colour);
    line.size(SMALL_TEXT).align(Align::Centre)
}

fn area(frame: &Frame, columns: Range<usize>, rows: Range<usize>) -> Rect {
    Rect::new(
        frame.point(columns.start as f64, rows.end as f64),
        frame.point(columns.end as f64, rows.start as f64),
    )
}

/// The runs of equal values.
fn runs<T: PartialEq>(values: impl Iterator<Item = Option<T>>) -> Vec<(Range<usize>, T)> {
    let mut runs: Vec<(Range<usize>, T)> = Vec::new();
    for (index, value) in values.enumerate() {
        match (runs.last_mut(), value) {
            (Some((range, last)), Some(value)) if range.end == index && *last == value => {
                range.end += 1;
            }
            (_, value) => runs.extend(value.map(|value| (index..index + 1, value))),
        }
    }
    runs
}

fn draw_scale(drawing: &mut Drawing, rect: Rect, fills: &[Paint], labels: &[String]) {
    let (left, top) = (rect.left.min(WIDTH / 6.0), drawing.height + 4.0);
    let edge = |index: usize| left + (rect.right - left) * index as f64 / fills.len() as f64;
    for (index, fill) in fills.iter().enumerate() {
        let step = Rect::new((edge(index), top), (edge(index + 1), top + 9.0));
        drawing.block(step, *fill);
    }
    for (index, label) in labels.iter().enumerate() {
        drawing.text((edge(index + 1), top + 19.0), small(label, MUTED));
    }
    drawing.height = top + 30.0;
}
