//! The screen that `tune` ends with.

use std::fmt;
use std::path::PathBuf;

use colltune_decision_tables::Table;
use colltune_decision_tables::table::Caveat;
use colltune_libraries::ship::ReleaseNumber;
use colltune_models::grid::Grid;
use colltune_models::run::{Assurance, Conclusion, Sensitivity, SpeedUp, Verdict, Verification};
use serde::Serialize;

use super::TuneOutcome;
use crate::workflow::fit::{Decisions, UnusedGain};
use crate::workflow::sweep::{PreloadPreview, SweepRun, SweepSummary};
use crate::workflow::text::{columns, only_if, percent, row};
use crate::workflow::verify::{speed_up_text, verdict_text};

/// More rules than this would not fit a screen.
const SHOWN_RULES: usize = 10;

#[derive(Serialize)]
pub struct TuneSummary {
    folder: PathBuf,
    table: PathBuf,
    report: PathBuf,
    #[serde(flatten)]
    swept: SweepSummary,
    rules: Vec<VerifiedRule>,
    caveats: Vec<Caveat>,
    /// The oversubscribed timings that were kept out of the fit.
    unused_measurements: usize,
    /// `None` if nothing was compared with the default, or if only unsafe rules beat it.
    #[serde(flatten)]
    conclusion: Option<Conclusion>,
    standing: Assurance,
    /// `None` if nothing was shipped.
    release: Option<ReleaseNumber>,
    /// `None` where there were no ranks to verify on.
    verification: Option<Verification>,
    /// What more promises would have gained.
    assume_hint: Option<String>,
    unused_gains: Vec<UnusedGain>,
    predicted_saving: Option<PredictedSaving>,
    preload_preview: Option<PreloadPreview>,
    /// The shell line that makes jobs use the table.
    activate: Option<String>,
}

/// The shares of a workload's time in collectives, and of its run, that the table should save.
#[derive(Clone, Copy, Serialize)]
struct PredictedSaving {
    of_collectives: f64,
    of_run: Option<f64>,
}

#[derive(Serialize)]
struct VerifiedRule {
    rule: String,
    when: String,
    choice: String,
    speed_up: Option<SpeedUp>,
    oversubscribed: bool,
}

impl TuneSummary {
    /// `outcome` is `None` for timings that were replayed or simulated.
    pub fn new(
        run: &SweepRun,
        swept: SweepSummary,
        fitted: &Table,
        assume_hint: Option<String>,
        unused_measurements: usize,
        sensitivity: Option<Sensitivity>,
        outcome: Option<TuneOutcome>,
    ) -> Self {
        let folder = &run.folder;
        let table = outcome.as_ref().map_or(fitted, |outcome| &outcome.table);
        let rules = table.rules().map(|(_, leaf)| {
            let timed = outcome
                .as_ref()
                .and_then(|outcome| outcome.results.of_rule(&leaf.rule));
            VerifiedRule {
                rule: leaf.rule.clone(),
                when: leaf.region.to_string(),
                choice: leaf.choice.to_string(),
                speed_up: timed.map(|(speed_up, _)| speed_up),
                oversubscribed: timed.is_some_and(|(_, oversubscribed)| oversubscribed),
            }
        });
        let shipped = outcome
            .as_ref()
            .and_then(|outcome| outcome.shipped.as_ref());
        let verification = outcome.as_ref().map(|outcome| &outcome.verification);
        let mut decisions = Decisions::new(table, None);
        (decisions.fitted, decisions.dropped) =
            (Some(fitted), verification.map_or(&[][..], |it| &it.dropped));
        let predicted_saving =
            run.workload
                .as_ref()
                .zip(verification)
                .map(|(profile, verification)| {
                    let saving = profile.saving(table, &verification.cells);
                    PredictedSaving {
                        of_collectives: saving / profile.rank_time(),
                        of_run: profile.share(saving),
                    }
                });
        Self {
            unused_gains: Grid::all(run.rows())
                .iter()
                .filter_map(|grid| decisions.unused_gain(grid))
                .collect(),
            predicted_saving,
            folder: folder.0.clone(),
            table: folder.table(),
            report: folder.report(),
            swept,
            rules: rules.collect(),
            caveats: table.source().caveats.iter().copied().collect(),
            assume_hint,
            preload_preview: run.preview,
            unused_measurements,
            conclusion: match &outcome {
                Some(outcome) => outcome.verification.conclusion,
                None => sensitivity.map(|it| it.conclude(fitted.rules().next().is_some())),
            },
            standing: (outcome.as_ref())
                .map_or(Assurance::Unverified, |it| it.verification.standing),
            release: shipped.and_then(|(shipment, _)| shipment.release),
            activate: shipped.map(|(_, line)| line.clone()),
            verification: outcome.map(|outcome| outcome.verification),
        }
    }

    pub fn has_fault(&self) -> bool {
        self.verification
            .as_ref()
            .is_some_and(|verification| !verification.faults.is_empty())
    }

    pub fn is_inconclusive(&self) -> bool {
        self.conclusion
            .is_some_and(|it| it.verdict == Verdict::Inconclusive)
    }

    pub fn is_complete(&self) -> bool {
        self.swept.is_complete() && !self.is_inconclusive()
    }

    fn write_rules(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.rules[..self.rules.len().min(SHOWN_RULES)];
        let row = |it: &VerifiedRule| {
            let gain =
                (it.speed_up).map_or(String::new(), |gain| format!(", {}", speed_up_text(gain)));
            let label = only_if(it.oversubscribed, " [oversubscribed]");
            row![it.rule, it.when, format!("{}{gain}{label}", it.choice)]
        };
        f.write_str(&columns(shown.iter().map(row), 0..0))?;
        match self.rules.len() - shown.len() {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more in {}", self.table.display()),
        }
    }
}

impl fmt::Display for TuneSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.swept)?;
        for caveat in &self.caveats {
            writeln!(
                f,
                "Some or all of the timings are {}, and do not speak for real hardware.",
                caveat.name()
            )?;
        }
        writeln!(f)?;
        match self.rules.len() {
            0 => match &self.conclusion {
                Some(it) => writeln!(f, "{}. {}", it.headline(), it.basis())?,
                None => writeln!(f, "The table has no rule.")?,
            },
            1 => writeln!(f, "1 rule; everywhere else the default stays:")?,
            count => writeln!(f, "{count} rules; everywhere else the default stays:")?,
        }
        self.write_rules(f)?;
        writeln!(f)?;
        match &self.verification {
            None => writeln!(f, "Not verified: these timings come from no live ranks.")?,
            Some(verification) => {
                f.write_str(&verdict_text(verification))?;
                if !verification.dropped.is_empty() {
                    writeln!(
                        f,
                        "Pruned    {} fitted rule(s) did not hold on fresh launches, in whole or in part",
                        verification.dropped.len()
                    )?;
                }
            }
        }
        if self.unused_measurements > 0 {
            writeln!(
                f,
                "Unused    {} timings with more ranks than cores; --allow-oversubscribed lets them earn rules",
                self.unused_measurements
            )?;
        }
        if let Some(release) = self.release {
            writeln!(f, "Shipped   release {release}, {}", self.standing)?;
        }
        for hint in self.assume_hint.iter().flat_map(|hint| hint.lines()) {
            writeln!(f, "Unused    {hint}")?;
        }
        for gain in &self.unused_gains {
            writeln!(f, "Unused    {gain}")?;
        }
        if let Some(PredictedSaving {
            of_collectives,
            of_run,
        }) = self.predicted_saving
        {
            let of_run = of_run.map_or(String::new(), |it| {
                format!(", or {} of its run", percent(Some(it)))
            });
            writeln!(
                f,
                "Predicted the table saves {} of the workload's time in collectives{of_run}",
                percent(Some(of_collectives))
            )?;
        }
        if let Some(PreloadPreview { speed_up, cells }) = self.preload_preview {
            writeln!(
                f,
                "Preload   {cells} cells suggest that `tune --via preload` would give {speed_up:.2}x over the default"
            )?;
        }
        writeln!(f, "Report    {}\n", self.report.display())?;
        match &self.activate {
            None if self.verification.is_some() => write!(
                f,
                "Nothing was shipped. Any earlier release stays in force."
            ),
            Some(line) if self.rules.is_empty() => write!(
                f,
                "Jobs need no change; this would load the empty table:  {line}"
            ),
            Some(line) => write!(f, "To make jobs use the table:  {line}"),
            None => write!(f, "The table is {}", self.table.display()),
        }
    }
}
