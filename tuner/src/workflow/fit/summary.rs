//! What `fit` tells the user.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use colltune_decision_tables::table::{Caveat, Score, Tree};
use colltune_decision_tables::{Assumption, Cell, Collective, Nodes, Table};
use colltune_libraries::Target;
use colltune_models::fit::{Fit, Fitted, SizeScore};
use colltune_models::grid::Grid;
use colltune_models::{score, stats};
use itertools::Itertools;
use serde::Serialize;

use super::UnusedGain;
use super::limits::Refused;
use crate::workflow::text::{columns, only_if, row};

/// A smaller gain in the best cell is not worth a promise.
const WORTH_A_PROMISE: f64 = 1.05;
/// The most points of a curve that fit a line.
const CURVE_POINTS: usize = 10;

#[derive(Serialize)]
pub struct FitSummary {
    target: Option<Target>,
    assume: BTreeSet<Assumption>,
    caveats: BTreeSet<Caveat>,
    collectives: Vec<FittedCollective>,
    /// What more promises would have gained.
    pub(super) forgone: Vec<MissedGain>,
    pub(super) unused_gains: Vec<UnusedGain>,
    pub(super) warnings: Vec<String>,
}

/// One collective.
#[derive(Serialize)]
struct FittedCollective {
    #[serde(flatten)]
    fitted: Fitted,
    leaves: usize,
    slowdown: Option<f64>,
    held_out_slowdown: Option<f64>,
    default_slowdown: Option<f64>,
    rules: Vec<FittedRule>,
    excluded: Vec<ExcludedChoice>,
}

#[derive(Serialize)]
struct FittedRule {
    rule: String,
    when: String,
    choice: String,
}

#[derive(Serialize)]
struct ExcludedChoice {
    choice: String,
    reason: String,
}

/// How much faster a table fitted under more promises is, on the same timings.
#[derive(Serialize, derive_more::Display)]
#[display("`--assume {}` would gain {speed_up:.2}x on {collective}, and {best_speed_up:.2}x at {} processes and {}.", assume.iter().join(","), best_cell.procs, best_cell.bytes)]
pub(super) struct MissedGain {
    collective: Collective,
    assume: BTreeSet<Assumption>,
    speed_up: f64,
    best_speed_up: f64,
    best_cell: Cell,
}

impl MissedGain {
    /// `None` if `assuming` gains nothing to speak of.
    pub fn between(
        grid: &Grid,
        safe: &Tree,
        assuming: &Tree,
        assume: BTreeSet<Assumption>,
    ) -> Option<Self> {
        let default = grid.default_index();
        let gains = grid.contested().map(|(cell, timings)| {
            let slowdown = |tree: &Tree| {
                let choice =
                    tree.root
                        .choose(cell.procs, cell.nodes.unwrap_or(Nodes(1)), cell.bytes);
                score::ratio(timings, grid.index_of(choice), default)
            };
            (cell, slowdown(safe) / slowdown(assuming))
        });
        let gains: Vec<(Cell, f64)> = gains.collect();
        let &(best_cell, best_speed_up) = gains.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let speed_up = stats::geometric_mean(gains.iter().map(|&(_, gain)| gain))?;
        let worth_it = !assume.is_empty() && speed_up > 1.0 && best_speed_up >= WORTH_A_PROMISE;
        worth_it.then(|| Self {
            collective: grid.collective.clone(),
            assume,
            speed_up,
            best_speed_up,
            best_cell,
        })
    }
}

impl FitSummary {
    pub(super) fn new(fit: &Fit, target: Option<Target>) -> Self {
        let source = fit.table.source();
        let described = |one| FittedCollective::new(one, &fit.table);
        Self {
            target,
            assume: source.assume.clone(),
            caveats: source.caveats.clone(),
            collectives: fit.collectives.iter().map(described).collect(),
            forgone: Vec::new(),
            unused_gains: Vec::new(),
            warnings: fit.warnings.iter().map(ToString::to_string).collect(),
        }
    }

    /// Records the candidates that the target refuses, and warns if it knows none of them.
    pub(super) fn exclude(&mut self, grid: &Grid, refused: Vec<Refused>) {
        let rivals = grid.choices.iter().filter(|choice| !choice.is_default());
        if let (Some(first), Some(target)) = (refused.first(), self.target)
            && refused.iter().filter(|refused| refused.unknown).count() == rivals.count()
        {
            self.warnings.push(format!(
                "{target} can run none of the measured algorithms of {}\n  cause: `{}`: {}",
                grid.collective, first.choice, first.reason
            ));
        }
        let advice: BTreeSet<_> = refused.iter().filter_map(|it| it.advice.clone()).collect();
        self.warnings.extend(advice);
        let mut parts = self.collectives.iter_mut();
        if let Some(part) = parts.find(|part| part.fitted.collective == grid.collective) {
            part.excluded
                .extend(refused.into_iter().map(|refused| ExcludedChoice {
                    choice: refused.choice.to_string(),
                    reason: refused.reason,
                }));
        }
    }

    /// What `--assume` would have gained by the fitted timings, a line for each collective.
    pub fn assume_hint(&self) -> Option<String> {
        (!self.forgone.is_empty()).then(|| self.forgone.iter().join("\n"))
    }
}

impl Display for FitSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for part in &self.collectives {
            writeln!(f, "{part}")?;
        }
        if let Some(hint) = self.assume_hint() {
            writeln!(f, "{hint}")?;
        }
        for gain in &self.unused_gains {
            writeln!(f, "Unused: {gain}")?;
        }
        for caveat in &self.caveats {
            writeln!(f, "Some or all of these timings are {}.", caveat.name())?;
        }
        write!(
            f,
            "A slowdown is the chosen algorithm's time over the best measured; 1.000 is perfect."
        )
    }
}

impl FittedCollective {
    fn new(fitted: &Fitted, table: &Table) -> Self {
        let leaves = table.leaves(&fitted.collective).iter();
        let rules = leaves
            .filter(|leaf| !leaf.choice.is_default())
            .map(|leaf| FittedRule {
                rule: leaf.rule.to_string(),
                when: leaf.region.to_string(),
                choice: leaf.choice.to_string(),
            });
        let score: Option<&Score> = fitted.tree.score.as_ref();
        Self {
            fitted: fitted.clone(),
            leaves: fitted.tree.root.leaf_count(),
            slowdown: score.map(|score| score.slowdown),
            held_out_slowdown: score.and_then(|score| score.held_out_slowdown),
            default_slowdown: score.and_then(|score| score.default_slowdown),
            rules: rules.collect(),
            excluded: Vec::new(),
        }
    }

    fn write_models(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = vec![row!["model", "leaves", "slowdown", "held out"]];
        for model in &self.fitted.models {
            let point = model.chosen;
            let [slowdown, held_out] = [Some(point.slowdown), point.held_out_slowdown].map(figure);
            let mark = only_if(model.model == self.fitted.model, "chosen");
            rows.push(row![model.model, point.leaves, slowdown, held_out, mark]);
        }
        let default = |slowdown| row!["default", "", figure(Some(slowdown))];
        rows.extend(self.default_slowdown.map(default));
        f.write_str(&columns(rows, 1..4))
    }

    fn write_curve(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let models = self.fitted.models.iter();
        for model in models.filter(|m| m.model == self.fitted.model && m.curve.len() > 1) {
            let step = model.curve.len().div_ceil(CURVE_POINTS - 1);
            let shown =
                |(at, point): &(usize, &SizeScore)| at % step == 0 || **point == model.chosen;
            let points = model.curve.iter().enumerate().filter(shown);
            let mut rows = [row!["leaves"], row!["slowdown"], row!["held out"]];
            for (_, point) in points {
                rows[0].push(point.leaves.to_string());
                rows[1].push(figure(Some(point.slowdown)));
                rows[2].push(figure(point.held_out_slowdown));
            }
            f.write_str(&columns(rows.clone(), 1..rows[0].len()))?;
        }
        Ok(())
    }
}

impl Display for FittedCollective {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (name, cells) = (&self.fitted.collective, self.fitted.cells);
        let (plural, noise) = (only_if(cells != 1, "s"), 100.0 * self.fitted.noise);
        write!(f, "{name}: {cells} cell{plural}, noise {noise:.1}%")?;
        match self.fitted.held_out {
            Some(held_out) => writeln!(f, ", validated on held-out {held_out}")?,
            None => writeln!(f, ", too few to validate")?,
        }
        self.write_models(f)?;
        if self.fitted.coarsened {
            f.write_str("  The grid was coarsened, since it is too large for an exact fit.\n")?;
        }
        if self.fitted.oversubscribed > 0 {
            let count = self.fitted.oversubscribed;
            writeln!(
                f,
                "  These figures leave out oversubscribed cells ({count}), which are kept apart."
            )?;
        }
        writeln!(f)?;
        self.write_curve(f)?;
        let rules = self.rules.iter().map(|it| [&it.rule, &it.when, &it.choice]);
        match self.rules.is_empty() {
            true => writeln!(f, "  No rule: the default stays.")?,
            false => write!(f, "\n{}", columns(rules, 0..0))?,
        }
        if !self.excluded.is_empty() {
            let count = self.excluded.len();
            writeln!(
                f,
                "  Candidates that the target does not know or does not admit: {count} (--json gives the reasons)."
            )?;
        }
        Ok(())
    }
}

/// A slowdown, or a dash.
pub fn figure(slowdown: Option<f64>) -> String {
    slowdown.map_or("-".into(), |slowdown| format!("{slowdown:.3}"))
}
