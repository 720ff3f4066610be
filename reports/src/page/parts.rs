//! The pieces that the page's sections are built from.

use std::collections::BTreeSet;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colltune_decision_tables::table::Caveat;
use flate2::Compression;
use flate2::write::GzEncoder;
use maud::{Markup, PreEscaped, html};
use rayon::prelude::*;
use serde::Serialize;

use crate::figures::Figure;
use crate::plot::style::{BACKGROUND, Colour, Style};
use crate::plot::{Hover, LegendEntry, render};
use crate::slice::Slice;
use crate::words;

/// A picker's views are packed in batches of this many, so that none takes long to unpack.
const BATCH: usize = 16;

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data has a JSON form")
}

/// A value as the script's `unpack` takes it: JSON, compressed, in Base64.
pub fn packed(value: &impl Serialize) -> String {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let bytes = gzip
        .write_all(json(value).as_bytes())
        .and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.expect("writing into memory cannot fail"))
}

pub fn download(file: &str, label: &str, content: &str) -> Markup {
    html! { button type="button" data-download=(file) data-packed=(packed(&content)) { (label) } }
}

/// Named panels, of which the reader sees one at a time. A single panel needs no tab.
pub fn tabs(subject: &str, panels: Vec<(String, Markup)>) -> Markup {
    html! {
        div.tabs data-subject=(subject) {
            @if panels.len() > 1 {
                nav.control aria-label=(subject) {
                    @for (name, _) in &panels { button type="button" { (name) } }
                }
            }
            @for (_, panel) in panels { div.panel { (panel) } }
        }
    }
}

/// One view for each slice, of which the reader picks one. The views are packed, since hundreds
/// of plots that differ little take up little room that way.
pub fn picker(
    subject: &str,
    slices: &[Slice],
    shown: usize,
    view: impl Fn(&Slice) -> Markup + Sync,
) -> Markup {
    let batch = |slices: &[Slice]| {
        let views = slices.iter().map(|slice| view(slice).into_string());
        packed(&Vec::from_iter(views))
    };
    html! {
        @if slices.len() > 1 {
            @let batches: Vec<_> = slices.par_chunks(BATCH).map(batch).collect();
            div.control.picker data-subject=(subject) data-batch=(BATCH) data-packed=(batches.join(" ")) {
                select aria-label=(subject) autocomplete="off" {
                    @for (index, slice) in slices.iter().enumerate() {
                        option selected[index == shown] { (slice.label) }
                    }
                }
                input type="range" aria-label=(subject) autocomplete="off"
                    min="0" max=(slices.len() - 1) value=(shown);
            }
        }
        div.view { (view(&slices[shown])) }
    }
}

/// Figures side by side, each over its own legend.
pub fn gallery(figures: &[Figure]) -> Markup {
    html! { div.gallery { @for each in figures { (figure(each, &each.plot.legend)) } } }
}

/// Figures side by side, over the first one's legend.
pub fn shared_legend(figures: &[Figure]) -> Markup {
    html! {
        div.shared-legend {
            div.gallery { @for each in figures { (figure(each, &[])) } }
            @if let Some(first) = figures.first() { (legend(&first.plot.legend)) }
        }
    }
}

fn figure(figure: &Figure, keys: &[LegendEntry]) -> Markup {
    let (curves, cells) = match &figure.plot.hover {
        Hover::None => (None, None),
        Hover::Curves(readout) => (Some(json(readout)), None),
        Hover::Cells(area) => (None, Some(json(area))),
    };
    html! {
        figure data-kind=(figure.kind) data-curves=[curves] data-area=[cells] {
            figcaption { (figure.title) (badges(&figure.caveats)) }
            @let readable = !matches!(figure.plot.hover, Hover::None);
            // A screen reader passes the arrow keys on only to an application.
            div.plot role=(if readable { "application" } else { "img" })
                tabindex=[readable.then_some(0)] aria-label=(figure.title) {
                (PreEscaped(render::svg(&figure.plot.drawing)))
            }
            (legend(keys))
            @if !figure.note.is_empty() { p.note { (figure.note) } }
        }
    }
}

fn legend(keys: &[LegendEntry]) -> Markup {
    html! {
        @if !keys.is_empty() {
            ul.legend {
                @for key in keys { li tabindex="0" data-name=(key.name) { (named(key)) } }
            }
        }
    }
}

/// A name after its line and marker.
pub fn named(LegendEntry { name, style }: &LegendEntry) -> Markup {
    let hex = |colour: Colour| format!("#{:06X}", colour.light);
    let Style { colour, shape, .. } = *style;
    let marker = |colour: Colour, radius: f64| {
        html! {
            @if let Some(corners) = shape.corners((12.0, 7.0), radius) {
                @let corners = corners.iter().map(|(x, y)| format!("{x:.1},{y:.1}"));
                polygon fill=(hex(colour)) points=(corners.collect::<Vec<_>>().join(" ")) {}
            } @else {
                circle fill=(hex(colour)) cx="12" cy="7" r=(radius) {}
            }
        }
    };
    html! {
        span.key {
            svg viewBox="0 0 24 14" aria-hidden="true" {
                @if style.area_colour() != colour {
                    rect y="1" width="24" height="12" fill=(hex(style.area_colour())) opacity="0.6" {}
                }
                path d="M0 7H24" stroke=(hex(colour)) stroke-width="2"
                    stroke-dasharray=[style.dashed.then_some("5 2")] {}
                (marker(colour, 4.5))
                @if style.hollow { (marker(BACKGROUND, 2.5)) }
            }
            span { (name) }
        }
    }
}

/// One of colltune's messages, with what it puts in backticks set as code.
pub fn message(message: &str) -> Markup {
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn badges(caveats: &BTreeSet<Caveat>) -> Markup {
    html! { @for caveat in caveats { " " span.badge.warning { (caveat.name()) } } }
}

/// A table whose columns of text come before its numbers. On a phone each row becomes a block,
/// and the style sheet repeats the headings from the table's variables.
pub fn table(texts: &[&'static str], numbers: &[&'static str], rows: Markup) -> Markup {
    let headings = texts.iter().chain(numbers).zip(1..);
    let variables: String = headings
        .map(|(name, n)| format!("--heading-{n}:{name:?};"))
        .collect();
    html! {
        div.scroll {
            table style=(variables) {
                thead { tr {
                    @for heading in texts { th { (heading) } }
                    @for heading in numbers { th.number { (heading) } }
                } }
                tbody { (rows) }
            }
        }
    }
}

/// A cell for a ratio that may be missing.
pub fn ratio_cell(ratio: Option<f64>) -> Markup {
    html! { td.number { (ratio.map_or("–".into(), words::ratio)) } }
}
