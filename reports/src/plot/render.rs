//! Hands a drawing to `plotters`, for SVG or PNG.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Frame;
use super::drawing::{Align, Drawing, Mark, Paint, TextLine, WIDTH, Xy};
use super::style::{BACKGROUND, GRID, MUTED};

#[derive(Clone, Copy)]
struct Resolution {
    /// Pixels to a point. `plotters` places things at whole units only.
    scale: f64,
    /// How many points too high `plotters` sets text here.
    text_drop: f64,
}

const SVG: Resolution = Resolution {
    scale: 2.0,
    text_drop: 0.0,
};
const PNG: Resolution = Resolution {
    scale: 4.0,
    text_drop: 1.25,
};
const FAMILY: &str = "sans-serif";
/// `plotters` sizes a font by its line, which it takes to be this many ems.
const LINE_HEIGHT: f64 = 1.24;

/// How much wider than the built-in font a browser's may be.
const WIDEST_FONT: f64 = 1.06;

type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

pub fn svg(drawing: &Drawing) -> String {
    let mut svg = String::new();
    let backend = SVGBackend::with_string(&mut svg, pixel_size(drawing, SVG));
    draw(backend, drawing, SVG).expect("drawing into memory cannot fail");
    svg
}

pub fn png(drawing: &Drawing) -> Vec<u8> {
    let (width, height) = pixel_size(drawing, PNG);
    let mut pixels = vec![0; 3 * width as usize * height as usize];
    let backend = BitMapBackend::with_buffer(&mut pixels, (width, height));
    draw(backend, drawing, PNG).expect("drawing into memory cannot fail");

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(&pixels));
    written.expect("the pixels fill the stated size");
    file
}

/// A text's width in points, in the built-in font or a browser's.
pub fn width(text: &TextLine) -> f64 {
    let size = font(text, PNG.scale).box_size(&text.content);
    // The built-in font lacks the East Asian letters, which are twice as wide as its stand-in.
    let wide = text
        .content
        .chars()
        .filter(|&letter| letter >= '\u{2E80}')
        .count();
    let width = f64::from(size.expect("the font is registered").0) / PNG.scale;
    width * WIDEST_FONT + wide as f64 * text.size / 2.0
}

fn font(text: &TextLine, scale: f64) -> FontDesc<'static> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let faces = [
            (FontStyle::Normal, dejavu::sans_condensed::regular()),
            (FontStyle::Bold, dejavu::sans_condensed::bold()),
        ];
        for (style, face) in faces {
            let registered = plotters::style::register_font(FAMILY, style, face);
            assert!(registered.is_ok(), "the built-in font is valid");
        }
    });
    let style = if text.bold {
        FontStyle::Bold
    } else {
        FontStyle::Normal
    };
    FontDesc::new(FAMILY.into(), text.size * scale * LINE_HEIGHT, style)
}

fn pixel_size(drawing: &Drawing, Resolution { scale, .. }: Resolution) -> (u32, u32) {
    ((WIDTH * scale) as u32, (drawing.height * scale) as u32)
}

fn draw<B: DrawingBackend>(backend: B, drawing: &Drawing, resolution: Resolution) -> Drawn<B> {
    let area = backend.into_drawing_area();
    area.fill(&BACKGROUND.light_rgb())?;
    for &(down, ref mark) in &drawing.marks {
        let area = &area;
        Renderer {
            area,
            resolution,
            down,
        }
        .draw(mark)?;
    }
    area.present()
}

struct Renderer<'a, B: DrawingBackend> {
    area: &'a DrawingArea<B, Shift>,
    resolution: Resolution,
    down: f64,
}

impl<B: DrawingBackend> Renderer<'_, B> {
    fn length(&self, points: f64) -> i32 {
        (points * self.resolution.scale).round() as i32
    }

    fn at(&self, (x, y): Xy) -> (i32, i32) {
        (self.length(x), self.length(y + self.down))
    }

    fn path(&self, points: &[Xy]) -> Vec<(i32, i32)> {
        points.iter().map(|&point| self.at(point)).collect()
    }

    fn stroke(&self, Paint(colour, opacity): Paint, width: f64) -> ShapeStyle {
        let colour = colour.light_rgb().mix(opacity);
        colour.stroke_width(self.length(width).unsigned_abs())
    }

    fn text_style(&self, text: &TextLine) -> TextStyle<'static> {
        font(text, self.resolution.scale).color(&text.colour.light_rgb())
    }

    fn draw(&self, mark: &Mark) -> Drawn<B> {
        let fill = |paint| self.stroke(paint, 0.0).filled();
        let area = self.area;
        match *mark {
            Mark::Axes(ref frame) => self.axes(frame),
            Mark::Line(ref points, paint, width) => {
                let style = self.stroke(paint, width);
                area.draw(&PathElement::new(self.path(points), style))
            }
            Mark::Dashes(ref points, paint, width) => {
                let (dash, gap) = (self.length(3.5 * width), self.length(2.5));
                let style = self.stroke(paint, width);
                area.draw(&DashedPathElement::new(self.path(points), dash, gap, style))
            }
            Mark::Area(ref at, paint) => area.draw(&Polygon::new(self.path(at), fill(paint))),
            Mark::Block(rect, paint) => {
                let corners = [(rect.left, rect.top), (rect.right, rect.bottom)];
                area.draw(&Rectangle::new(corners.map(|it| self.at(it)), fill(paint)))
            }
            Mark::Disc(at, paint, radius) => {
                area.draw(&Circle::new(self.at(at), self.length(radius), fill(paint)))
            }
            Mark::Text((x, y), ref text) => {
                let side = match text.align {
                    Align::Left => HPos::Left,
                    Align::Centre => HPos::Center,
                    Align::Right => HPos::Right,
                };
                let style = self.text_style(text).pos(Pos::new(side, VPos::Center));
                let at = self.at((x, y + self.resolution.text_drop));
                area.draw_text(&text.content, &style, at)
            }
        }
    }

    fn axes(&self, frame: &Frame) -> Drawn<B> {
        let Frame { rect, x, y } = frame;
        let (width, height) = self.area.dim_in_pixel();
        let (left, top) = self.at((Frame::EDGE, rect.top));
        let (right, bottom) = self.at((rect.right, rect.bottom + Frame::FOOT));
        let mut chart = ChartBuilder::on(self.area)
            .margin_left(left)
            .margin_top(top)
            .margin_right(width as i32 - right)
            .margin_bottom(height as i32 - bottom)
            .y_label_area_size(self.length(rect.left) - left)
            .x_label_area_size(self.length(Frame::FOOT))
            .build_cartesian_2d(x.clone(), y.clone())?;
        let text_style = self.text_style(&TextLine::new("", MUTED));
        chart
            .configure_mesh()
            .bold_line_style(self.stroke(GRID.into(), 0.5))
            .light_line_style(TRANSPARENT)
            .axis_style(self.stroke(MUTED.into(), 0.5))
            .set_all_tick_mark_size(self.length(3.0))
            .label_style(text_style.clone())
            .axis_desc_style(text_style)
            .y_label_offset(self.length(self.resolution.text_drop))
            .x_desc(x.title)
            .y_desc(y.title)
            .draw()
    }
}
