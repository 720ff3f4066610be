//! `report.html`: one file that needs nothing else.
//!
//! Without its script the page shows every section in a row, each plot at one process count.

mod appendix;
mod application;
mod collective;
mod comparison;
mod overview;
mod parts;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::analysis::Analysis;
use crate::plot::style::{self, Colour, Styles};
use crate::{RunReport, StoredRun};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");
/// Lets the page load nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The page, which offers the crossovers for download as `csv` and `json`.
pub fn render(report: &RunReport, title: Option<&str>, csv: &str, json: &str) -> String {
    let names: Vec<_> = report
        .runs
        .iter()
        .map(|(run, _)| run.name.as_str())
        .collect();
    let heading = title.map_or_else(|| names.join(" · "), String::from);
    let mut panels: Vec<_> = (report.runs.iter())
        .map(|(run, analyses)| (run.name.clone(), run_panel(run, analyses, &report.styles)))
        .collect();
    if panels.len() > 1 {
        panels.insert(0, ("Comparison".into(), comparison::panel(report)));
        for (name, panel) in &mut panels {
            *panel = html! { h2.run-name { (name) } (panel) };
        }
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "colltune report: " (heading) }
                style { (PreEscaped(STYLE)) (PreEscaped(dark_plots())) }
            }
            body {
                header {
                    div {
                        p.product { "colltune report" }
                        h1 { (heading) }
                    }
                    button #theme .control type="button" { "Light / dark" }
                }
                main { (parts::tabs("Run", panels)) }
                footer {
                    p { "Made by colltune " (env!("CARGO_PKG_VERSION")) "." }
                    p.control {
                        "All crossovers: "
                        (parts::download("crossovers.csv", "CSV", csv)) " "
                        (parts::download("crossovers.json", "JSON", json))
                    }
                }
                div #tip role="tooltip" hidden {}
                div #spoken role="status" {}
                script type="module" { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn run_panel(run: &StoredRun, analyses: &[Analysis], styles: &Styles) -> Markup {
    let panel = |analysis: &Analysis| {
        (
            analysis.collective().to_string(),
            collective::panel(analysis, styles),
        )
    };
    let mut changed_first = Vec::from_iter(analyses);
    changed_first.sort_by_key(|analysis| analysis.rules().next().is_none());
    html! {
        (overview::render(run, analyses))
        (application::render(run))
        (parts::tabs("Collective", changed_first.into_iter().map(panel).collect()))
        (appendix::render(run))
    }
}

/// Style rules that swap each colour of a plot for its dark version when the page is dark.
fn dark_plots() -> String {
    let rules = |Colour { light, dark }| {
        ["fill", "stroke"].map(|part| {
            format!(
                "[{part}='#{light:06X}'] {{ {part}: light-dark(#{light:06X}, #{dark:06X}); }}\n"
            )
        })
    };
    style::colours().flat_map(rules).collect()
}
