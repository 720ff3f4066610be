//! What the guard does for Intel MPI.

use std::collections::BTreeSet;

use colltune_preload::plan::PinEffect::{LeavesOut, Stops};
use colltune_preload::plan::PinSource::Environment;
use colltune_preload::plan::{Plan, Setting, Value};

use super::adjust::{AdjustValues, PREFIX};
use crate::formats::export::Exported;
use crate::ship::guard::{Guard, UNPINNED, pin};

/// The variables that load a tuning file or start the library's own tuner, under both their names.
const OTHER_TUNING: [&str; 11] = [
    "I_MPI_TUNING",
    "I_MPI_TUNING_AUTO",
    "I_MPI_TUNING_BIN",
    "I_MPI_TUNING_MODE",
    "I_MPI_TUNING_NETWORK",
    "I_MPI_TUNING_NODE",
    "MPIR_CVAR_BIN_TUNING",
    "MPIR_CVAR_TUNING_MODE",
    "MPIR_CVAR_USE_TUNING_CH4",
    "MPIR_CVAR_USE_TUNING_NET",
    "MPIR_CVAR_USE_TUNING_SHM",
];

/// Intel MPI reads its own names only when a job starts, so MPI_T cannot be asked for pins. Its
/// launcher turns its configuration files into variables.
pub fn guard(exported: &Exported) -> Guard {
    let mut plan = Plan {
        banner: super::DESCRIPTION.products[0].banner.into(),
        unpinned: UNPINNED.into(),
        size_variables: vec!["PMI_SIZE".into(), "SLURM_STEP_NUM_TASKS".into()],
        pins: (OTHER_TUNING.map(|name| pin(Environment, name, &["0", "none"], Stops))).into(),
        ..Plan::default()
    };
    // The library ignores any other value, such as a kept line's `$NAME`.
    let plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_:;,@-".contains(c))
    };
    let settings = AdjustValues::parse(&exported.text);
    let settings = settings.iter().flat_map(AdjustValues::iter);
    plan.settings.extend(
        settings
            .filter(|it| plain(&it.variable) && plain(&it.value))
            .map(|it| Setting {
                procs: it.procs.clone(),
                variable: it.variable.clone(),
                value: Value::Text(it.value.clone()),
            }),
    );
    let tuned = exported
        .tuned
        .iter()
        .map(|it| format!("{PREFIX}{}", it.name().to_uppercase()));
    for variable in BTreeSet::from_iter(
        plan.settings
            .iter()
            .map(|it| it.variable.clone())
            .chain(tuned),
    ) {
        let names = ["", "_LIST", "_COMPOSITION", "_NETWORK", "_NODE"]
            .map(|suffix| format!("{variable}{suffix}"));
        let alias = variable.replace(PREFIX, "MPIR_CVAR_USE_");
        let leaves_out = |name| pin(Environment, name, &[], LeavesOut(variable.clone()));
        (plan.pins).extend(names.iter().chain([&alias]).map(|name| leaves_out(name)));
    }
    Guard::of(plan)
}
