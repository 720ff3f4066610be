//! Intel MPI's presets, as of 2021.18. The library gives them numbers and no names.

use crate::catalogue::{Entry, Hazard};
use colltune_decision_tables::Collective;

pub(super) fn entries(collective: &Collective) -> Vec<Entry> {
    let highest = match collective {
        Collective::Bcast => 22,
        Collective::Reduce => 19,
        Collective::Allreduce => 32,
        Collective::Allgather | Collective::ReduceScatter => 6,
        Collective::Alltoall => 18,
        Collective::ReduceScatterBlock => 4,
        Collective::Gather | Collective::Scatter => 5,
        Collective::Barrier => 11,
        _ => return Vec::new(),
    };
    (0..=highest)
        .map(|id| Entry::new(format!("preset{id}"), Some(id)).hazard(hazard(collective, id)))
        .collect()
}

fn hazard(collective: &Collective, preset: u32) -> Hazard {
    match (collective, preset) {
        (Collective::ReduceScatterBlock, 2) => Hazard::NonCommutative,
        (Collective::Gather, 4) => Hazard::MixedTypes,
        _ => Hazard::None,
    }
}
