//! A plot as a list of marks, in points from its top left corner.

use serde::Serialize;

use super::axis::Frame;
use super::render;
use super::style::{BACKGROUND, Colour, Style};
use crate::words;

/// Every plot's width. Two fit a laptop's screen, and one is still readable on a phone.
pub const WIDTH: f64 = 480.0;

pub type Xy = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn new((left, top): Xy, (right, bottom): Xy) -> Self {
        Self {
            left,
            top,
            right,
            bottom,
        }
    }

    pub fn around((x, y): Xy, width: f64, height: f64) -> Self {
        let (dx, dy) = (width / 2.0, height / 2.0);
        Self::new((x - dx, y - dy), (x + dx, y + dy))
    }

    pub fn centre(&self) -> Xy {
        let (x, y) = (self.left + self.right, self.top + self.bottom);
        (x / 2.0, y / 2.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Align {
    Left,
    Centre,
    Right,
}

/// One line of text, placed by the middle of its height.
#[derive(Clone, Debug)]
pub struct TextLine {
    pub content: String,
    pub colour: Colour,
    pub size: f64,
    pub bold: bool,
    pub align: Align,
}

impl TextLine {
    pub const SIZE: f64 = 12.0;
    /// No line has room for more letters than this.
    const LONGEST: usize = 300;

    pub fn new(content: &str, colour: Colour) -> Self {
        let content: String = content.chars().take(Self::LONGEST).collect();
        Self {
            content: words::printable(&content),
            colour,
            size: Self::SIZE,
            bold: false,
            align: Align::Left,
        }
    }

    pub fn size(self, size: f64) -> Self {
        Self { size, ..self }
    }

    pub fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    pub fn align(self, align: Align) -> Self {
        Self { align, ..self }
    }

    pub fn width(&self) -> f64 {
        render::width(self)
    }

    /// Shortened in the middle to fit `width`, since related names differ at either end.
    pub fn within(mut self, width: f64) -> Self {
        let letters: Vec<char> = self.content.chars().collect();
        let mut keep = letters.len();
        while keep > 0 && self.width() > width {
            keep = (keep - 1).min((keep as f64 * width / self.width()) as usize);
            let head = &letters[..keep / 2];
            let tail = &letters[letters.len() - keep.div_ceil(2)..];
            self.content = head.iter().chain(&['…']).chain(tail).collect();
        }
        self
    }

    /// Broken at spaces into lines that fit `width`.
    pub fn wrapped(&self, width: f64) -> Vec<Self> {
        let line = |content: String| Self { content, ..*self };
        let mut lines: Vec<Self> = Vec::new();
        for word in self.content.split_whitespace() {
            let longer = |last: &Self| line(format!("{} {word}", last.content));
            match lines.last_mut() {
                Some(last) if longer(last).width() <= width => *last = longer(last),
                _ => lines.push(line(word.into()).within(width)),
            }
        }
        lines
    }
}

/// A colour with its opacity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paint(pub Colour, pub f64);

impl From<Colour> for Paint {
    fn from(colour: Colour) -> Self {
        Self(colour, 1.0)
    }
}

#[derive(Clone, Debug)]
pub enum Mark {
    Axes(Box<Frame>),
    /// A line of some width.
    Line(Vec<Xy>, Paint, f64),
    Dashes(Vec<Xy>, Paint, f64),
    Area(Vec<Xy>, Paint),
    Block(Rect, Paint),
    /// A disc of some radius.
    Disc(Xy, Paint, f64),
    Text(Xy, TextLine),
}

#[derive(Clone, Debug)]
pub struct Drawing {
    pub height: f64,
    /// In drawing order, each with the distance by which it is moved down.
    pub marks: Vec<(f64, Mark)>,
}

impl Drawing {
    pub fn new(height: f64) -> Self {
        let marks = Vec::new();
        Self { height, marks }
    }

    pub fn add(&mut self, mark: Mark) {
        self.marks.push((0.0, mark));
    }

    /// Puts `other` below what is drawn so far.
    pub fn append(&mut self, other: &Self) {
        let moved = |(down, mark): &(f64, Mark)| (down + self.height, mark.clone());
        self.marks.extend(other.marks.iter().map(moved));
        self.height += other.height;
    }

    pub fn text(&mut self, at: Xy, text: TextLine) {
        self.add(Mark::Text(at, text));
    }

    pub fn line(&mut self, points: &[Xy], paint: impl Into<Paint>, width: f64) {
        self.add(Mark::Line(points.into(), paint.into(), width));
    }

    pub fn block(&mut self, rect: Rect, paint: impl Into<Paint>) {
        self.add(Mark::Block(rect, paint.into()));
    }

    /// The line of a series. One that is not `bold` stays in the background.
    pub fn curve(&mut self, points: Vec<Xy>, style: Style, bold: bool) {
        let (opacity, width) = if bold { (1.0, 1.5) } else { (0.5, 1.0) };
        let mark = if style.dashed {
            Mark::Dashes
        } else {
            Mark::Line
        };
        self.add(mark(points, Paint(style.colour, opacity), width));
    }

    pub fn marker(&mut self, centre: Xy, style: Style, radius: f64) {
        self.marker_on(BACKGROUND, centre, style, radius);
    }

    /// A marker through which `ground` shows if it is hollow.
    pub fn marker_on(&mut self, ground: Colour, centre: Xy, style: Style, radius: f64) {
        let mut fill = |colour: Colour, radius: f64| {
            self.add(match style.shape.corners(centre, radius) {
                Some(corners) => Mark::Area(corners, colour.into()),
                None => Mark::Disc(centre, colour.into(), radius),
            });
        };
        fill(style.colour, radius);
        if style.hollow {
            fill(ground, radius * 0.55);
        }
    }

    /// A marker on a disc of the background's colour, which stands out from a coloured area.
    pub fn badge(&mut self, centre: Xy, style: Style) {
        self.add(Mark::Disc(centre, BACKGROUND.into(), 6.5));
        self.marker(centre, style, 3.5);
    }
}
