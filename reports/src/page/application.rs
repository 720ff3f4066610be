//! Where an application's time in collectives goes, before and after.

use std::collections::BTreeMap;

use colltune_decision_tables::{Cell, Collective};
use colltune_models::profile::ProfileRow;
use colltune_models::timings::Micros;
use maud::{Markup, html};

use super::parts::{self, ratio_cell};
use crate::{StoredRun, slice, verdict, words};

const MOST_ROWS: usize = 20;

/// Some calls, with their time under the table if that is known.
type Line<'a> = (&'a ProfileRow, Option<Micros>);

/// By the application's own runs, or else by the profile that the table was tuned for.
pub fn render(run: &StoredRun) -> Markup {
    let measured = run
        .verification
        .as_ref()
        .and_then(|it| it.application.as_ref());
    if let Some(application) = measured {
        let mut after = BTreeMap::<(&Collective, Cell), f64>::new();
        for row in &application.table_calls {
            *after.entry((&row.collective, row.cell)).or_default() += row.time_us.0;
        }
        let rows = application.default_calls.iter().map(|row| {
            (
                row,
                after.get(&(&row.collective, row.cell)).copied().map(Micros),
            )
        });
        let introduction = html! {
            pre { code { (application.command) } }
            p { (application.sentences().join(" ")) }
        };
        return section(run, &introduction, "With the table", rows.collect());
    }
    let Some(profile) = &run.workload else {
        return html! {};
    };
    let verified = verdict::passed(run).map(|it| &it.cells[..]);
    let rows = profile.speed_ups(&run.table, verified.unwrap_or_default());
    let rows =
        rows.map(|(row, speed_up)| (row, verified.map(|_| Micros(row.time_us.0 / speed_up))));
    let introduction = html! {
        p {
            @if let Some(share) = profile.share(profile.rank_time()) {
                "Collectives take " (format!("{:.1}", 100.0 * share)) "% of the profiled run. "
            }
            "The application has not run under this table yet; " code { "colltune verify DIR -- COMMAND" } " does that."
        }
    };
    section(run, &introduction, "Predicted", rows.collect())
}

fn section(
    run: &StoredRun,
    introduction: &Markup,
    after: &'static str,
    lines: Vec<Line>,
) -> Markup {
    let longest = lines
        .iter()
        .map(|(row, _)| row.time_us.0)
        .fold(f64::MIN_POSITIVE, f64::max);
    let timed = |time: Option<Micros>, class| {
        html! {
            td.number {
                @if let Some(time) = time {
                    (words::time(time))
                    span.bar.(class) style=(format!("width:{:.1}%", 100.0 * (time.0 / longest).min(1.0))) {}
                } @else { "–" }
            }
        }
    };
    let rows = html! {
        @for (row, with_table) in lines.iter().take(MOST_ROWS) {
            @let choice = run.table.lookup(&row.collective, row.cell).choice;
            // Where the library runs both times, a ratio would show only noise.
            @let ruled = with_table.filter(|_| row.is_tunable() && !choice.is_default());
            tr {
                th { (row.collective) }
                td { (slice::describe(row.cell)) }
                td { @if row.is_tunable() { (choice) } @else { "not tuned" } }
                td.number { (row.calls) }
                td.number { (words::time(row.wait_us)) }
                (timed(Some(row.time_us), "before"))
                (timed(*with_table, "after"))
                (ratio_cell(ruled.map(|it| row.time_us.0 / it.0).filter(|it| it.is_finite())))
            }
        }
    };
    html! {
        section.application {
            h2 { "The application" (parts::badges(&run.caveats)) }
            (introduction)
            (parts::table(&["Collective", "Cell", "Table's choice"], &["Calls", "Waiting", "Default", after, "Speed-up"], rows))
            p.note {
                "Times are those of all calls on the average rank, for the cells that take longest. \
                 Waiting for the last rank to arrive is kept apart, since no algorithm shortens it."
            }
        }
    }
}
