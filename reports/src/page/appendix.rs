//! The end of a run's part of the page: what was checked, what was left out, and the limits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use colltune_models::run::{Diagnosis, Severity, SpeedUp, Verification};
use colltune_models::timings::Failure;
use maud::{Markup, html};

use super::overview::caution;
use super::parts::{self, message, ratio_cell};
use crate::{StoredRun, slice, words};

const LIMITS: [&str; 4] = [
    "colltune times host buffers only. Buffers on a GPU take other paths.",
    "It times warm calls. A first call also pays for connections and memory registration.",
    "A new table can change the last bits of a floating-point sum, since another algorithm adds \
     in another order.",
    "A table holds for one library and fabric. Verify it again after either changes.",
];

pub fn render(run: &StoredRun) -> Markup {
    html! {
        h2 { "Checks and limits" }
        @if let Some(verification) = &run.verification { (verified(verification)) }
        section {
            h3 { "The doctor's findings" }
            @match &run.diagnosis {
                Some(diagnosis) => (findings(diagnosis)),
                None => p { "No check of the fabric is recorded with these timings." },
            }
        }
        (left_out(run))
        (fingerprint(run))
        section {
            h3 { "Caveats" }
            ul {
                @for &caveat in &run.caveats { li { (caution(caveat)) } }
                @for warning in &run.warnings { li.lines { (message(warning)) } }
                @for limit in LIMITS { li { (limit) } }
            }
        }
    }
}

fn verified(verification: &Verification) -> Markup {
    let cells = html! {
        @for cell in &verification.cells {
            @let SpeedUp { ratio, low, high } = cell.speed_up;
            tr {
                th.brief { (cell.rule) }
                td.wide { (slice::describe(cell.cell)) @if !cell.swept { " (not swept)" } }
                td { (cell.choice) }
                td.number { (words::time(cell.default_us)) }
                td.number { (words::time(cell.table_us)) }
                (ratio_cell(Some(ratio)))
                td.number { (words::ratio(low)) " to " (words::ratio(high)) }
            }
        }
    };
    let numbers = ["Default", "Table", "Speed-up", "95% interval"];
    let cases = words::counted(verification.safety_cases as usize, "safety case");
    html! {
        section {
            h3 { "Fresh launches" (parts::badges(&verification.caveats)) }
            ul {
                @for fault in &verification.faults { li.lines { "Fault: " (message(fault)) } }
                @for proof in &verification.obeyed { li { "Obeyed: " (message(proof)) } }
                li { "Results were checked in " (cases) "." }
                @for rule in &verification.dropped { li { "Pruned: " (message(rule)) } }
                @for note in &verification.notes { li.lines { (message(note)) } }
            }
            @if !verification.cells.is_empty() {
                details {
                    summary {
                        (words::counted(verification.cells.len(), "cell")) " timed against the default"
                    }
                    (parts::table(&["Rule", "Cell", "Picks"], &numbers, cells))
                }
            }
        }
    }
}

fn findings(diagnosis: &Diagnosis) -> Markup {
    let mut findings: Vec<_> = diagnosis.findings.iter().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    html! {
        p { "The farthest ranks talk over " strong { (diagnosis.carried_by) } "." }
        ul.findings {
            @for finding in findings {
                @let tone = match finding.severity {
                    Severity::Fault => "fault",
                    Severity::Warning => "warning",
                    Severity::Ok => "ok",
                };
                li {
                    span.badge.(tone) { (tone) }
                    div {
                        (message(&finding.summary))
                        @for evidence in &finding.evidence { p.note { (message(evidence)) } }
                        @if let Some(remedy) = &finding.remedy { p { "Remedy: " (message(remedy)) } }
                    }
                }
            }
        }
    }
}

fn left_out(run: &StoredRun) -> Markup {
    let failed = |disqualified: bool| {
        html! {
            @for ((collective, choice, failure), cells) in &run.failures {
                @if let Some(&first) = cells.first().filter(|_| failure.disqualifies() == disqualified) {
                    tr {
                        th { (collective) }
                        td { (choice) }
                        td.wide {
                            (cause(*failure)) " in " (words::counted(cells.len(), "cell"))
                            ", first at " (slice::describe(first))
                        }
                    }
                }
            }
        }
    };
    let mut excluded: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for each in &run.record.excluded {
        excluded
            .entry((&each.collective, &each.reason))
            .or_default()
            .push(&each.algorithm);
    }
    let excluded_rows = html! {
        (failed(true))
        @for ((collective, reason), algorithms) in excluded {
            tr { th { (collective) } td { (algorithms.join(", ")) } td.wide { (message(reason)) } }
        }
    };
    let skipped = failed(false);
    let table = |rows| parts::table(&["Collective", "Candidates", "Why"], &[], rows);
    html! {
        section {
            h3 { "Failed and excluded candidates" }
            @if excluded_rows.0.is_empty() { p { "None is recorded." } } @else { (table(excluded_rows)) }
            @if !skipped.0.is_empty() {
                details { summary { "Candidates that skipped some cells" } (table(skipped)) }
            }
        }
    }
}

fn cause(failure: Failure) -> &'static str {
    match failure {
        Failure::WrongResult => "gave a wrong result",
        Failure::AlteredSendBuffer => "altered its send buffer",
        Failure::RanksDiffer => "left ranks with different bits",
        Failure::Crashed => "crashed",
        Failure::Hung => "hung",
        Failure::NotApplicable => "cannot run as itself",
        Failure::TooLarge => "would not fit in memory",
    }
}

fn fingerprint(run: &StoredRun) -> Markup {
    let source = run.table.source();
    let settings =
        ["runtime", "launcher", "transport"].map(|name| (name, run.record.setting(name)));
    let timed = [
        ("runtime", source.runtime.as_deref()),
        ("library", source.library.as_deref()),
    ];
    let recorded = source.fingerprint.iter().chain(&run.record.fingerprint);
    let facts: BTreeMap<&str, &str> = (settings.into_iter().chain(timed))
        .filter_map(|(name, value)| Some((name, value?)))
        .chain(recorded.map(|(name, value)| (name.as_str(), value.as_str())))
        .collect();
    html! {
        section {
            h3 { "Fingerprint" }
            @if facts.is_empty() { p { "The timings do not say which cluster or library made them." } }
            dl.facts { @for (name, value) in facts { dt { (name) } dd { (value) } } }
        }
    }
}
