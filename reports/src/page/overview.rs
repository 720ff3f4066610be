//! The top of a run's part of the page: the verdict, and each collective in one row.

use std::collections::BTreeSet;

use colltune_decision_tables::table::{Caveat, Source};
use colltune_models::run::SpeedUp;
use colltune_models::stats::geometric_mean;
use maud::{Markup, html};

use super::parts::{self, ratio_cell};
use crate::analysis::Analysis;
use crate::verdict::{Assurance, RunVerdict};
use crate::{StoredRun, slice, words};

pub fn render(run: &StoredRun, analyses: &[Analysis]) -> Markup {
    let verdict = RunVerdict::of(run, analyses);
    let tone = match verdict.standing {
        Assurance::Verified => "ok",
        Assurance::Failed => "fault",
        Assurance::Unverified => "warning",
    };
    let faults = verdict
        .verification
        .iter()
        .flat_map(|verified| &verified.faults);
    html! {
        section.verdict.(tone) {
            p.subject {
                span.badge.(tone) { (verdict.standing) } (parts::badges(&run.caveats))
                " " (scope(run, analyses))
            }
            h2 { (verdict.headline()) }
            p { (verdict.basis()) }
            @for fault in faults { p.alarm { (parts::message(fault)) } }
            @for &caveat in &run.caveats { p.caution { (caution(caveat)) } }
            (conditions(run.table.source()))
            dl.figures { (key_figures(&verdict)) }
            @if let Some((heading, commands)) = verdict.next_steps() {
                h3 { (heading) }
                pre { @for command in commands { code { (command) } } }
            }
        }
        @if verdict.slowdown.is_some() { (overview(&verdict, analyses)) }
    }
}

/// What a site takes on with the table.
fn conditions(source: &Source) -> Markup {
    html! {
        @for promise in &source.assume {
            p.caution {
                "The table is safe only for programs that keep the promise of "
                code { "--assume " (promise) } "."
            }
        }
        @for component in &source.switch_off_everywhere {
            @if source.switch_off.values().any(|off| off.contains(component)) {
                p.caution { "The table switches off " (component) ", which reaches every call of every job." }
            }
        }
    }
}

/// Why timings with this caveat do not speak for real hardware.
pub fn caution(caveat: Caveat) -> &'static str {
    match caveat {
        Caveat::Oversubscribed => {
            "In timings labelled oversubscribed, ranks outnumbered cores. They measure the \
             scheduler more than the algorithms."
        }
        Caveat::Simulated => {
            "Timings labelled simulated come from a model of a network, and not from a real one."
        }
        Caveat::Emulated => {
            "Timings labelled emulated come from a software fabric such as Soft-RoCE. They say \
             nothing about real hardware."
        }
    }
}

/// `Open MPI 4.1.4 · 2 to 48 processes · 1 B to 1 MiB`.
pub fn scope(run: &StoredRun, analyses: &[Analysis]) -> String {
    fn span<T: Ord>(
        all: BTreeSet<T>,
        low: fn(&T) -> String,
        high: fn(&T) -> String,
    ) -> Option<String> {
        let from = all.first().filter(|_| all.len() > 1).map(low);
        Some(from.map_or(String::new(), |from| from + " to ") + &high(all.last()?))
    }
    let cells = analyses.iter().flat_map(|analysis| &analysis.cells);
    let (procs, sizes) = cells.map(|cell| (cell.procs, cell.bytes)).unzip();
    let parts = [
        run.subject().map(String::from),
        run.record.setting("transport").map(String::from),
        span(procs, ToString::to_string, |&most| words::processes(most)),
        span(
            sizes,
            |&least| words::size(least),
            |&most| words::size(most),
        ),
        Some(words::counted(run.measurements, "measurement")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn key_figure(name: &str, value: &str, detail: &str) -> Markup {
    html! { div { dt { (name) } dd { strong { (value) } span { (detail) } } } }
}

fn key_figures(verdict: &RunVerdict) -> Markup {
    let cells = words::counted(verdict.changed_cells, "cell");
    html! {
        @if let Some(SpeedUp { ratio, low, high }) = verdict.verified() {
            @let interval = format!("95% interval {} to {}", words::ratio(low), words::ratio(high));
            (key_figure("Verified speed-up", &words::ratio(ratio), &interval))
        } @else if let Some(gain) = verdict.expected.filter(|_| verdict.verification.is_none()) {
            @let detail = format!("geometric mean of {cells}");
            (key_figure("Unverified speed-up", &words::ratio(gain), &detail))
        }
        @if let Some(worst) = &verdict.worst {
            @let place = format!("{}, {}", worst.collective, slice::describe(worst.cell));
            (key_figure("Worst cell", &words::ratio(worst.speed_up), &place))
        }
        @if let Some(slowdown) = verdict.slowdown {
            (key_figure("Rules", &verdict.rules.to_string(), "leaves that replace the default"))
            (key_figure("Slowdown", &words::ratio(slowdown), "against each cell's best algorithm"))
        }
    }
}

fn overview(verdict: &RunVerdict, analyses: &[Analysis]) -> Markup {
    let row = |analysis: &Analysis| {
        let score = analysis.score();
        let speed_up = match verdict.verification {
            None => geometric_mean(analysis.gains().map(|(_, gain)| gain)),
            Some(verification) => geometric_mean(
                (verification.cells.iter())
                    .filter(|cell| {
                        cell.collective == *analysis.collective() && !cell.choice.is_default()
                    })
                    .map(|cell| cell.speed_up.ratio),
            ),
        };
        let tree = analysis.run.table.trees().get(analysis.collective());
        html! {
            tr {
                th { (analysis.collective()) }
                td.number { (analysis.rules().count()) }
                (ratio_cell(speed_up))
                (ratio_cell(score.and_then(|score| score.default_slowdown)))
                (ratio_cell(score.map(|score| score.slowdown)))
                (ratio_cell(tree.and_then(|tree| tree.score.as_ref()?.held_out_slowdown)))
                td.number { (analysis.grid.choices.len()) }
                td.number { (analysis.cells.len()) }
            }
        }
    };
    let numbers = [
        "Rules",
        if verdict.verification.is_some() {
            "Verified speed-up"
        } else {
            "Unverified speed-up"
        },
        "Default's slowdown",
        "Table's slowdown",
        "Held out",
        "Candidates",
        "Cells",
    ];
    html! {
        section {
            (parts::table(&["Collective"], &numbers, html! { @for analysis in analyses { (row(analysis)) } }))
            p.note {
                "A cell is one process count and message size. Speed-up is the default's time over \
                 the table's, where they differ. Slowdown is a choice's time over the best one's, \
                 in all cells. Held out is the table's slowdown on timings that its fit did not see."
            }
        }
    }
}
