//! The part of the page that compares runs.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::overview::{caution, key_figure, scope};
use super::parts::{self, named, ratio_cell};
use crate::compare::{Comparison, Ratio};
use crate::plot::LegendEntry;
use crate::plot::style::Style;
use crate::{RunReport, figures, words};

pub fn panel(report: &RunReport) -> Markup {
    let all = report
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.ratios);
    let fastest: Vec<&Ratio> = all.filter(|ratio| ratio.algorithm.is_none()).collect();
    let caveats: BTreeSet<_> = report
        .runs
        .iter()
        .flat_map(|(run, _)| run.caveats.clone())
        .collect();
    let panels = report
        .comparisons
        .iter()
        .map(|c| (c.collective().to_string(), collective(c)));
    html! {
        section.verdict.warning[!caveats.is_empty()] {
            h2 {
                (report.comparison_headline().unwrap_or_default())
                (parts::badges(&caveats))
            }
            ul.runs {
                @for (index, (run, analyses)) in report.runs.iter().enumerate() {
                    li {
                        strong { (named(&LegendEntry { name: run.name.clone(), style: Style::nth(index) })) }
                        (parts::badges(&run.caveats)) " " span.subject { (scope(run, analyses)) }
                    }
                }
            }
            @for &caveat in &caveats { p.caution { (caution(caveat)) } }
            @for ratio in &fastest { p { strong { (ratio.collective) ": " } (ratio.sentences()) } }
            dl.figures {
                @for ratio in &fastest {
                    @let detail = format!("speed-up of {} over {}", ratio.run, ratio.baseline);
                    (key_figure(ratio.collective.name(), &words::ratio(ratio.speed_up), &detail))
                }
            }
            p.note {
                "A speed-up is the first run's time over the other's, with each cell's fastest \
                 algorithm, as a geometric mean over the cells that both timed with their rivals. \
                 Cells match by collective, process count and size, and also by nodes where a run \
                 placed one count in several ways."
            }
        }
        (parts::tabs("Collective", panels.collect()))
    }
}

fn collective(comparison: &Comparison) -> Markup {
    let view = |slice: &_| parts::shared_legend(&figures::compare::figures(comparison, slice));
    let rows = html! {
        @for ratio in &comparison.ratios {
            tr {
                th { (ratio.run) (parts::badges(&ratio.caveats)) }
                td { @match &ratio.algorithm {
                    Some(algorithm) => (algorithm),
                    None => strong { "each cell's fastest" },
                } }
                (ratio_cell(Some(ratio.speed_up)))
                (ratio_cell(Some(ratio.least)))
                (ratio_cell(Some(ratio.most)))
                td.number { (ratio.cells) }
            }
        }
    };
    html! {
        h2 { (comparison.collective()) }
        section {
            h3 { "Time against message size" }
            (parts::picker("Processes", &comparison.slices, comparison.initial_slice(), view))
        }
        @if !comparison.ratios.is_empty() {
            section {
                h3 { "Speed-up over " (comparison.sides[0].run.name) }
                (parts::table(&["Run", "Algorithm"], &["Speed-up", "Least", "Most", "Cells"], rows))
            }
        }
    }
}
