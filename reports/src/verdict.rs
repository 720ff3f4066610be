//! The answer that a run gives: ship the table or not, and for how much.

use std::path::Path;

use colltune_decision_tables::{Cell, Collective};
use colltune_libraries::Target;
pub use colltune_models::run::Assurance;
use colltune_models::run::{Conclusion, Sensitivity, ShippedContent, SpeedUp, Verification};
use colltune_models::stats::geometric_mean;

use crate::analysis::Analysis;
use crate::{StoredRun, words};

/// The cell in which the table gains least over the default.
pub struct WorstCell {
    pub collective: Collective,
    pub cell: Cell,
    pub speed_up: f64,
}

pub struct RunVerdict<'a> {
    run: &'a StoredRun,
    pub standing: Assurance,
    pub verification: Option<&'a Verification>,
    pub rules: usize,
    /// The cells in which the table replaces the default and both were timed.
    pub changed_cells: usize,
    /// Over those cells, on the sweep's own timings.
    pub expected: Option<f64>,
    /// The same over all cells that timed the default.
    pub expected_overall: Option<f64>,
    pub worst: Option<WorstCell>,
    /// Against the best algorithm of each cell, over all collectives.
    pub slowdown: Option<f64>,
}

impl<'a> RunVerdict<'a> {
    pub fn of(run: &'a StoredRun, analyses: &[Analysis<'a>]) -> Self {
        let verification = run.verification.as_ref();
        let swept = |analysis: &Analysis<'a>| -> Vec<_> {
            analysis
                .gains()
                .map(|(cell, gain)| (analysis.collective(), cell, gain))
                .collect()
        };
        let swept: Vec<_> = analyses.iter().flat_map(swept).collect();
        let expected = geometric_mean(swept.iter().map(|&(.., gain)| gain));
        let gains = verification.map_or(swept, |verification| {
            let changed = verification
                .cells
                .iter()
                .filter(|cell| !cell.choice.is_default());
            changed
                .map(|c| (&c.collective, c.cell, c.speed_up.ratio))
                .collect()
        });
        let worst = gains.iter().min_by(|a, b| a.2.total_cmp(&b.2));
        let scores = analyses.iter().filter_map(Analysis::score);
        let slowdowns = scores.flat_map(|score| std::iter::repeat_n(score.slowdown, score.cells));
        Self {
            run,
            standing: verification.map_or(Assurance::Unverified, |it| it.standing),
            verification,
            rules: run.table.rules().count(),
            changed_cells: gains.len(),
            expected,
            expected_overall: geometric_mean(
                analyses
                    .iter()
                    .flat_map(|it| it.cells.iter().filter_map(|&cell| it.speed_up(cell))),
            ),
            worst: worst.map(|&(collective, cell, speed_up)| WorstCell {
                collective: collective.clone(),
                cell,
                speed_up,
            }),
            slowdown: geometric_mean(slowdowns),
        }
    }

    /// The speed-up that fresh launches showed.
    pub fn verified(&self) -> Option<SpeedUp> {
        self.verification?.speed_up
    }

    /// What `tune` concluded, or else what the timings alone allow.
    fn conclusion(&self) -> Option<Conclusion> {
        match self.verification {
            Some(verification) => verification.conclusion,
            None => Sensitivity::of(&self.run.grids).map(|it| it.conclude(self.rules > 0)),
        }
    }

    fn is_all_oversubscribed(&self) -> bool {
        let mut grids = self.run.grids.iter();
        self.slowdown.is_some() && grids.all(|grid| grid.oversubscribed.len() == grid.cells.len())
    }

    pub fn headline(&self) -> String {
        let faster = |ratio| format!("{} as fast as the default", words::ratio(ratio));
        match (self.standing, self.verified(), self.expected, self.slowdown) {
            (Assurance::Failed, ..) => "Do not ship this table".into(),
            (_, Some(gain), ..) if gain.low > 1.0 => {
                format!("The table is {} where its rules apply", faster(gain.ratio))
            }
            (_, Some(_), ..) => "The table gains nothing beyond noise".into(),
            (.., None) => "No cell has two algorithms to choose between".into(),
            _ if self.rules == 0 && self.is_all_oversubscribed() => {
                "Ranks outnumbered cores, and the table has no rule".into()
            }
            _ if self.rules == 0 => self
                .conclusion()
                .map_or("The table has no rule", |it| it.headline())
                .into(),
            (.., Some(gain), _) => {
                format!(
                    "On these timings the table is {} where its rules apply, and {} over all cells",
                    faster(gain),
                    words::ratio(self.expected_overall.unwrap_or(gain))
                )
            }
            (.., Some(slowdown)) => format!(
                "On these timings the table takes {} the time of the best algorithms",
                words::ratio(slowdown)
            ),
        }
    }

    /// What the headline rests on.
    pub fn basis(&self) -> String {
        let cells = words::counted(self.changed_cells, "cell");
        match self.standing {
            Assurance::Failed => "Fresh launches with the shipped file found a fault.".into(),
            _ if self.run.shipped == ShippedContent::AnotherTable => {
                "This is not the table of the current release in ship/, and no verification of \
                 that release speaks for it. These figures come from the timings of the sweep, \
                 which flatter it."
                    .into()
            }
            Assurance::Unverified if self.run.has_unbound_verification && self.rules > 0 => {
                "Its verify.json comes from an earlier colltune, and does not say which table was \
                 checked. These figures come from the timings of the sweep, which flatter it."
                    .into()
            }
            _ if self.rules == 0 && self.is_all_oversubscribed() => {
                "Such timings earn no rule, unless tune is given --allow-oversubscribed.".into()
            }
            _ if self.rules == 0 && self.slowdown.is_none() => "There is nothing to tune.".into(),
            _ if self.rules == 0 => self.conclusion().map_or_else(
                || "No rule held a gain over the library's own choice, so there is nothing to ship.".into(),
                |it| it.basis(),
            ),
Assurance::Verified => format!(
                "Measured on fresh launches with the shipped file, in {cells}. \
                 Everywhere else the library still decides."
            ),
            Assurance::Unverified => format!(
                "{}No fresh launch has checked it. These figures come from the timings that it \
                 was fitted to, which flatter it.",
                match self.run.table_file {
                    Some(_) => "",
                    None if self.run.target.is_none() => "This table was fitted for this report, from all algorithms, whether a library has them or not; --for counts only what can be shipped. ",
None => "This table was fitted for this report. ",
                }
            ),
        }
    }

    /// What to do next, with the commands that do it.
    pub fn next_steps(&self) -> Option<(&'static str, Vec<String>)> {
        let run = self.run;
        if self.rules == 0 || self.slowdown.is_none() || self.standing == Assurance::Failed {
            return None;
        }
        if let (Some(script), ShippedContent::ThisTable) = (&run.ship_script, run.shipped) {
            let source = format!(". {}", quoted(script));
            return Some(match (self.standing, script.parent()) {
                (Assurance::Unverified, Some(folder)) => (
                    "Verify the table, then put the second line in job scripts",
                    vec![format!("colltune verify {}", quoted(folder)), source],
                ),
                _ => (
                    "To use the table, put this line in job scripts",
                    vec![source],
                ),
            });
        }
        Some(self.steps_to_ship())
    }

    fn steps_to_ship(&self) -> (&'static str, Vec<String>) {
        let target = self.run.target.map_or("TARGET", Target::name);
        let timings = quoted(&self.run.timings_file);
        let fit = format!("colltune fit {timings} --for {target} --out table.yaml");
        let table = self.run.table_file.as_deref().map(quoted);
        let fit = table.is_none().then_some(fit);
        let table = table.unwrap_or_else(|| "table.yaml".into());
        // Only the run's own ship folder brings a verification back to this page.
        let beside = (self.run.table_file.as_ref()).map(|it| quoted(&it.with_file_name("ship")));
        let folder = beside.unwrap_or_else(|| "ship".into());
        let ship = format!("colltune ship {table} --to {target} --out {folder}");
        let steps = fit
            .into_iter()
            .chain([ship, format!("colltune verify {folder}")]);
        ("To ship and verify a table", steps.collect())
    }
}

/// The run's verification, if it found no fault.
pub fn passed(run: &StoredRun) -> Option<&Verification> {
    let verification = run.verification.as_ref();
    verification.filter(|it| it.standing == Assurance::Verified)
}

/// A path as one word of a shell command that works from any folder.
fn quoted(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let path = path.to_string_lossy();
    shlex::try_quote(&path)
        .map(String::from)
        .unwrap_or_default()
}
