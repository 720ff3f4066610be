//! One collective's part of the page.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Leaf;
use colltune_models::cost::Accuracy;
use colltune_models::stats::geometric_mean;
use maud::{Markup, html};

use super::parts::{self, named, ratio_cell};
use crate::analysis::Analysis;
use crate::figures::maps::Maps;
use crate::figures::{cost, table, times};
use crate::leaders::{Change, ChangeCause, Winner};
use crate::plot::style::Styles;
use crate::run::MOST_PRICED;
use crate::slice::Slice;
use crate::words;

pub fn panel(analysis: &Analysis, styles: &Styles) -> Markup {
    let picker = |subject, slices: &[Slice]| {
        parts::picker(subject, slices, analysis.initial_slice(slices), |slice| {
            view(analysis, slice, styles)
        })
    };
    let one_size = analysis.by_size.iter().all(|slice| slice.cells.len() == 1);
    html! {
        h2 { (analysis.collective()) }
        section {
            h3 { @if one_size { "Times" } @else { "Time against message size" } }
            (picker("Processes", &analysis.by_size))
            @if !one_size { (reading_guide(analysis)) }
        }
        @if !analysis.by_procs.is_empty() {
            section {
                h3 { "Time against process count" }
                (picker("Message size", &analysis.by_procs))
            }
        }
        @if let Some(maps) = Maps::new(analysis, styles) {
            section data-cells=(parts::packed(&maps.readout())) {
                h3 { "Decision map" }
                (parts::gallery(&maps.figures()))
            }
        }
        @if analysis.grid.choices.len() > 1 {
            section {
                h3 { "The table" }
                (rules(analysis, styles))
                (excluded_winners(analysis))
                (parts::gallery(&table::figures(analysis, styles)))
            }
        }
        (cost_models(analysis, styles))
    }
}

fn reading_guide(analysis: &Analysis) -> Markup {
    let mut timings = analysis.grid.cells.values().flatten();
    html! {
        p.note {
            @if timings.any(|(_, timing)| timing.repeats > 1) {
                "Points are medians, and bands are their confidence intervals. "
            } @else {
                "Nothing was measured twice, so there are no noise bands. "
            }
            @if analysis.grid.choices.len() > 1 {
                "The strip on top shows which algorithm leads, judged where rivals were timed. A \
                 change of lead counts as a crossover only beyond noise, which is typically "
                (format!("{:.1}%", 100.0 * analysis.fitted.noise)) " here. "
            }
            span.control { "For a plot's values, point at it, or tab to it and use the arrow keys. A name in \
                            the legend picks out its curve." }
        }
    }
}

/// A slice's plots, and each change of leader on their strips.
fn view(analysis: &Analysis, slice: &Slice, styles: &Styles) -> Markup {
    let leaders = analysis.leaders.along(slice);
    let choice = |index: usize| &analysis.grid.choices[index];
    let along = slice.along;
    let rows = html! {
        @for Change { from, to, crossing, cause } in &leaders.changes {
            tr {
                @match *cause {
                    ChangeCause::Crossover => th.brief { "≈ " (crossing.label(along)) },
                    ChangeCause::NotMeasured(one) => td.note { "None: " (choice(one)) " lacks timings" },
                    ChangeCause::WithinNoise(one) => td.note { "None: " (choice(one)) " stays within noise" },
                }
                td.brief { (along.label(crossing.low)) " to " (along.label(crossing.high)) }
                td { (named(&styles.key(choice(*from)))) }
                td { (named(&styles.key(choice(*to)))) }
            }
        }
    };
    let columns = slice.columns().into_iter().zip(&leaders.winners);
    let disputed = columns.filter(|(_, winner)| **winner == Winner::Disputed);
    let disputed = Vec::from_iter(disputed.map(|(count, _)| along.label(count)));
    let headings = ["Crossover", "Lies within", "Fastest below", "Fastest above"];
    html! {
        (parts::shared_legend(&times::figures(analysis, slice, styles)))
        @if !rows.0.is_empty() { div.crossovers { (parts::table(&headings, &[], rows)) } }
        @if let Some(counts) = words::list(&disputed) {
            p.note {
                "At " (counts) @if !slice.is_by_size() { " processes" } " the sweep had the default \
                 ahead, but fresh launches upheld the table's rule. No algorithm is called fastest there."
            }
        }
    }
}

fn rules(analysis: &Analysis, styles: &Styles) -> Markup {
    let mut swept: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for (cell, gain) in analysis.gains() {
        swept
            .entry(analysis.decision(cell).rule)
            .or_default()
            .push(gain);
    }
    let verification = analysis.run.verification.as_ref();
    let row = |leaf: &Leaf| {
        let fresh = (verification
            .iter()
            .flat_map(|verification| &verification.cells))
        .filter(|cell| cell.rule == leaf.rule && cell.choice == leaf.choice)
        .map(|cell| cell.speed_up.ratio);
        html! {
            tr {
                th.brief { (leaf.rule) }
                td.wide { (leaf.region) }
                td { (named(&styles.key(&leaf.choice))) }
                (ratio_cell(geometric_mean(swept.get(&*leaf.rule).into_iter().flatten().copied())))
                @if verification.is_some() {
                    (ratio_cell(geometric_mean(fresh.clone())))
                    (ratio_cell(fresh.reduce(f64::min)))
                }
            }
        }
    };
    let numbers: &[&str] = match verification {
        Some(_) => &["Speed-up in the sweep", "Verified", "Worst cell"],
        None => &["Speed-up in the sweep"],
    };
    let rows = html! { @for leaf in analysis.rules() { (row(leaf)) } };
    html! {
        @if rows.0.is_empty() {
            p { "The table has no rule for " (analysis.collective()) ", so the library decides." }
        } @else {
            (parts::table(&["Rule", "Applies to", "Picks"], numbers, rows))
        }
    }
}

/// Says why the table passes over algorithms that win in the plots.
fn excluded_winners(analysis: &Analysis) -> Markup {
    let winners = analysis
        .cells
        .iter()
        .filter_map(|&cell| analysis.winner(cell));
    let winners: BTreeSet<_> = winners.map(|winner| winner.to_string()).collect();
    let names: Vec<&str> = (analysis.run.record.excluded.iter())
        .filter(|it| it.collective == *analysis.collective() && winners.contains(&it.algorithm))
        .map(|it| it.algorithm.as_str())
        .collect();
    html! {
        @if !names.is_empty() {
            p.note {
                "These win somewhere, but are excluded for the reasons at the end of the page: "
                (names.join(", ")) "."
            }
        }
    }
}

fn cost_models(analysis: &Analysis, styles: &Styles) -> Markup {
    let figures = cost::figures(analysis, styles);
    let errors = |accuracy: Option<Accuracy>| {
        html! {
            (ratio_cell(accuracy.map(|accuracy| 1.0 + accuracy.median_error)))
            (ratio_cell(accuracy.map(|accuracy| 1.0 + accuracy.p90_error)))
        }
    };
    let models = analysis
        .run
        .calibration
        .iter()
        .flat_map(|calibration| &calibration.models);
    let rows = html! {
        @for model in models {
            tr { th { (model.model) } (errors(Some(model.in_sample))) (errors(model.held_out)) }
        }
    };
    let numbers = [
        "Median error",
        "90th percentile",
        "Held-out median",
        "Held-out 90th",
    ];
    html! {
        @if !figures.is_empty() {
            section {
                h3 { "Cost models" }
                (parts::shared_legend(&figures))
                (parts::table(&["Model"], &numbers, rows))
                p.note {
                    "The plots show the model that errs least. An error is the larger of a \
                     prediction and its timing over the smaller, across all collectives at up to "
                    (MOST_PRICED) " processes. Held out means at process counts that the model's \
                     fit did not see. " code { "colltune predict" } " gives the parameters."
                }
            }
        }
    }
}
