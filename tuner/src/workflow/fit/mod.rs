//! Fits a table that its target can run safely.

mod limits;
mod settings;
mod summary;
mod unused;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use colltune_decision_tables::{Assumption, Collective, Table};
use colltune_models::fit::{self, FitOptions, Limits, Unlimited};
use colltune_models::grid::Grid;
use colltune_models::profile::Profile;
use colltune_models::run::SeenFabrics;
use colltune_models::timings::conditions::{self, FABRIC, MergePolicy};
use colltune_models::timings::{self, Row, Timings};

use self::limits::TargetLimits;
pub use self::limits::{limits_for, target_for};
pub use self::settings::{FitSettings, Percent};
use self::summary::MissedGain;
pub use self::summary::{FitSummary, figure};
pub use self::unused::{Decisions, UnusedGain};

/// Reads timings files as one, logs their warnings, and refuses rows that cannot be compared.
pub fn read_rows(paths: &[PathBuf], policy: &MergePolicy) -> anyhow::Result<Vec<Row>> {
    let (mut all, mut fabrics) = (Timings::default(), SeenFabrics::default());
    for path in paths {
        let timings = timings::read(&[path])?;
        for warning in &timings.warnings {
            log::warn!("{warning}");
        }
        if !policy.merges(FABRIC) {
            fabrics.add(path, &timings.rows)?;
        }
        all.append(timings);
    }
    policy.apply(&mut all.rows)?;
    conditions::check(&all.rows, &[])?;
    Ok(all.rows)
}

pub struct Fitting {
    pub table: Table,
    pub summary: FitSummary,
}

/// Fits a table and logs the warnings. `checked` names the algorithms outside the catalogue
/// that passed the safety checks.
pub fn fit_rows(
    rows: &[Row],
    settings: &FitSettings,
    checked: &BTreeMap<Collective, BTreeSet<String>>,
    workload: Option<&Profile>,
) -> anyhow::Result<Fitting> {
    let mut source = fit::source(rows)?;
    source.assume = settings.assume.iter().copied().collect();
    source.switch_off_everywhere = settings.switch_off.iter().cloned().collect();
    source.checked = checked.clone();
    let target = limits::target(&source, settings.target)?;
    let limits = target.map(|target| TargetLimits::new(target, source.clone()));
    let allowed: &dyn Limits = limits.as_ref().map_or(&Unlimited, |it| it);
    let options = settings.options(allowed, workload);

    let grids = Grid::all(rows);
    let fit = fit::fit_grids(&grids, source, &options)?;
    let mut summary = FitSummary::new(&fit, target);
    let decisions = Decisions::new(&fit.table, target);
    summary
        .unused_gains
        .extend(grids.iter().filter_map(|grid| decisions.unused_gain(grid)));
    if let Some(limits) = &limits {
        for grid in &grids {
            summary.exclude(grid, limits.refusals(grid));
            let gains = forgone(grid, &fit.table, limits, options);
            summary.forgone.extend(gains);
        }
    }
    for line in &summary.warnings {
        log::warn!("{line}");
    }
    let table = fit.table;
    Ok(Fitting { table, summary })
}

/// What promises would have gained for one collective, if anything.
fn forgone(
    grid: &Grid,
    table: &Table,
    limits: &TargetLimits,
    options: FitOptions,
) -> Option<MissedGain> {
    let needed = limits.promises_for(&grid.collective, grid.choices.iter());
    if needed.is_empty() {
        return None;
    }
    let safe = table.trees().get(&grid.collective)?;
    let promising = limits.assuming(Assumption::ALL);
    let mut lifted = options;
    lifted.limits = &promising;
    let mut assuming = fit::tree_only(grid, &lifted)?;
    let chosen = assuming.root.choices_mut().into_iter();
    let assume = limits.promises_for(&grid.collective, chosen.map(|it| &*it));
    MissedGain::between(grid, safe, &assuming, assume)
}
