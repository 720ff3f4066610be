//! Writes the device layer's tree, which hands exactly the rules' calls to the generic algorithms.

use colltune_decision_tables::Collective;

use super::installed::DEVICE_LEAF;
use super::{Branch, Selection, write};
use crate::formats::export::NewRules;
use crate::formats::lint::LintFinding;

/// The composition that passes a whole call on. The device passes on the other collectives anyway.
fn passes_on(collective: &Collective) -> Option<&'static str> {
    Some(match collective {
        Collective::Bcast => "Bcast_intra_composition_gamma",
        Collective::Reduce => "Reduce_intra_composition_gamma",
        Collective::Allreduce => "Allreduce_intra_composition_beta",
        Collective::Barrier => "Barrier_intra_composition_beta",
        _ => return None,
    })
}

/// `None` where the device can keep its own tree. A call that a guard turns away stays with it too.
pub(super) fn write(rules: NewRules, default: &Selection) -> Result<Option<String>, LintFinding> {
    let plans = &mut rules.plans.clone();
    plans.retain(|collective, _| passes_on(collective).is_some());
    let leaf = |_: &_, collective: &_, _: &_| {
        let composition = passes_on(collective).expect("the other plans were dropped");
        Branch::new(format!("{DEVICE_LEAF}{composition}"), Vec::new())
    };
    let written = write::write(NewRules { plans, ..rules }, default, leaf)?;
    let has_rules = plans.values().flatten().any(|block| !block.is_default());
    Ok((has_rules || rules.existing.is_some()).then_some(written.text))
}
