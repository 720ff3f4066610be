//! The evidence behind one decision of a run.

use std::fmt;

use anyhow::{Result, ensure};
use colltune_decision_tables::{Cell, Choice, Collective, Table};
use colltune_models::grid::Grid;
use colltune_models::run::{Assurance, RunEvidence, VerifiedCell};
use colltune_models::timings::{self, Micros};
use itertools::Itertools;
use serde::Serialize;

use super::text::size_on_layout;
use crate::workflow::fit::Decisions;
use crate::workflow::sweep::RunFolder;
use crate::workflow::text::{columns, percent, row};
use crate::workflow::verify::speed_up_text;

const SHOWN_CELLS: usize = 4;

#[derive(Serialize)]
pub struct Explanation {
    collective: Collective,
    #[serde(flatten)]
    cell: Cell,
    #[serde(flatten)]
    choice: Choice,
    rule: String,
    reason: String,
    /// The nearest cell that the sweep timed.
    measured: Option<Cell>,
    /// The fastest first, and then those without a time.
    candidates: Vec<ExplainedCandidate>,
    /// The fastest that could have been picked in place of `choice`.
    runner_up: Option<String>,
    standing: Assurance,
    /// The nearest cells in which fresh launches timed this rule.
    verified: Vec<VerifiedCell>,
    /// The collective's rules that did not hold on fresh launches.
    dropped: Vec<String>,
}

#[derive(Default, Serialize)]
struct ExplainedCandidate {
    choice: String,
    time_us: Option<Micros>,
    /// The relative scatter of its repeats.
    noise: Option<f64>,
    repeats: u32,
    /// Over the default.
    speed_up: Option<f64>,
    barred: Option<String>,
}

/// Counts of ranks and nodes weigh more than sizes.
fn distance(asked: Cell, other: Cell) -> f64 {
    let apart = |a: u64, b: u64| ((a as f64 + 1.0) / (b as f64 + 1.0)).ln().abs();
    let nodes = asked
        .nodes
        .zip(other.nodes)
        .map_or(0.0, |(a, b)| apart(a.0.into(), b.0.into()));
    10.0 * (apart(asked.procs.0.into(), other.procs.0.into()) + nodes)
        + apart(asked.bytes.0, other.bytes.0)
}

pub fn explain(run: &RunFolder, collective: Collective, cell: Cell) -> Result<Explanation> {
    ensure!(
        run.timings().exists() && run.table().exists(),
        "{} is no run folder with timings.csv and table.yaml\n  remedy: name the folder of a `tune`, or `fit` a sweep's timings into its table.yaml",
        run.0.display()
    );
    let table = Table::load(run.table())?;
    let rows = timings::read(&[run.timings()])?.rows;
    let evidence = RunEvidence::read(&run.0, &table)?;
    let verification = evidence.verification.unwrap_or_default();
    let mut decisions = Decisions::new(&table, None);
    decisions.dropped = &verification.dropped;
    let grid = Grid::of(&collective, &rows);
    let decision = table.lookup(&collective, cell);
    let by_distance = |a: &Cell, b: &Cell| distance(cell, *a).total_cmp(&distance(cell, *b));
    let measured = grid.cells.keys().copied().min_by(by_distance);

    let timings = measured
        .iter()
        .flat_map(|it| &grid.cells[it])
        .sorted_by(|a, b| a.1.median.0.total_cmp(&b.1.median.0))
        .collect_vec();
    let time_of = |choice: &Choice| Some(grid.timing(measured?, grid.index_of(choice)?)?.median.0);
    let timed = timings.iter().map(|&&(index, timing)| ExplainedCandidate {
        choice: grid.choices[index].to_string(),
        time_us: Some(timing.median),
        noise: (timing.repeats > 1).then_some(timing.steady.noise.into()),
        repeats: timing.repeats,
        speed_up: time_of(&Choice::default()).map(|default| default / timing.median.0),
        barred: decisions.bar(&collective, &grid.choices[index]),
    });
    let failed = grid.disqualified.iter().map(|(choice, (at, failure))| {
        let why = format!("{} at {}", failure.name(), size_on_layout(*at));
        (choice.to_string(), why)
    });
    let unfit = grid.inapplicable.iter().filter(|it| Some(it.0) == measured);
    let why = "here it would not run, or run just as another does";
    let unfit = unfit.map(|&(_, index)| (grid.choices[index].to_string(), why.into()));
    let excluded = run
        .read()?
        .into_iter()
        .flat_map(|(_, record)| record.excluded)
        .filter(|it| it.collective == collective);
    let untimed = failed
        .chain(excluded.map(|it| (it.algorithm, it.reason)))
        .chain(unfit);
    let mut candidates = timed.collect_vec();
    for (choice, barred) in untimed {
        match candidates.iter_mut().find(|it| it.choice == choice) {
            Some(known) => known.barred = known.barred.take().or(Some(barred)),
            None => candidates.push(ExplainedCandidate {
                choice,
                barred: Some(barred),
                ..ExplainedCandidate::default()
            }),
        }
    }
    let name = decision.choice.to_string();
    let runner_up = candidates
        .iter()
        .find(|it| it.barred.is_none() && it.choice != name)
        .map(|it| it.choice.clone());

    let swept = table.trees().get(&collective).map(|tree| tree.region());
    let reason = match (swept, measured.zip(timings.first())) {
        (None, _) | (_, None) => format!("The run has no timings of {collective}."),
        (Some(swept), _)
            if !swept.procs.contains(&cell.procs) || !swept.bytes.contains(&cell.bytes) =>
        {
            format!(
                "The call lies outside what was swept ({swept}), and no rule reaches beyond that."
            )
        }
        (_, Some((at, &&(index, best)))) => {
            match (&grid.choices[index], table.lookup(&collective, at).choice) {
                (_, there) if there != decision.choice => format!(
                    "The sweep did not time this very call. In the nearest cell the table picks {there}, but that choice ends before here."
                ),
                (fastest, picked) if fastest == picked => "It was the fastest.".into(),
                (fastest, picked) => {
                    let lead = time_of(picked).map_or(String::new(), |time| {
                        format!(" by {:.2}x", time / best.median.0)
                    });
                    format!(
                        "{fastest} was faster{lead}, but {}.",
                        decisions.why_not(&grid, at, index)
                    )
                }
            }
        }
    };
    let verified = verification
        .cells
        .iter()
        .filter(|it| it.collective == collective && it.rule == decision.rule);
    let mentions = |line: &&String| {
        [format!("{collective} "), format!("all of {collective}:")]
            .iter()
            .any(|it| line.starts_with(it))
    };
    Ok(Explanation {
        choice: decision.choice.clone(),
        rule: decision.rule.into(),
        reason,
        measured,
        candidates,
        runner_up,
        standing: verification.standing,
        verified: verified
            .sorted_by(|a, b| by_distance(&a.cell, &b.cell))
            .take(SHOWN_CELLS)
            .cloned()
            .collect(),
        dropped: verification
            .dropped
            .iter()
            .filter(mentions)
            .cloned()
            .collect(),
        cell,
        collective,
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (choice, rule, reason) = (&self.choice, &self.rule, &self.reason);
        write!(f, "{} of {} ", self.collective, size_on_layout(self.cell))?;
        match choice.is_default() {
            true => writeln!(f, "has no rule, and keeps the default.\n{reason}")?,
            false => writeln!(f, "runs {choice}, by rule {rule}.\n{reason}")?,
        }
        if let Some(measured) = self.measured {
            writeln!(f, "\nThe sweep, at {}:", size_on_layout(measured))?;
            let line = |it: &ExplainedCandidate| {
                let note = match &it.barred {
                    Some(bar) => format!("barred: {bar}"),
                    None if it.choice == choice.to_string() => "picked".into(),
                    None if self.runner_up.as_ref() == Some(&it.choice) => "runner-up".into(),
                    None => String::new(),
                };
                let time = it
                    .time_us
                    .map_or("-".into(), |time| format!("{:.2} us", time.0));
                row![
                    it.choice,
                    time,
                    percent(it.noise),
                    it.repeats,
                    it.speed_up.map_or("-".into(), |gain| format!("{gain:.2}x")),
                    note
                ]
            };
            let header = row!["candidate", "time", "noise", "repeats", "speed-up", ""];
            let rows = [header].into_iter().chain(self.candidates.iter().map(line));
            f.write_str(&columns(rows, 1..5))?;
        }
        writeln!(f, "\nVerification: {}", self.standing)?;
        for it in &self.verified {
            let gain = speed_up_text(it.speed_up);
            writeln!(f, "  {gain} at {}", size_on_layout(it.cell))?;
        }
        self.dropped
            .iter()
            .try_for_each(|line| writeln!(f, "  pruned: {line}"))
    }
}
