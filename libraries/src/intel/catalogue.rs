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
        .map(|id| {
            let preset = Entry::new(format!("preset{id}"), Some(id));
            let found = HAZARDS
                .iter()
                .filter(|(of, _, ids)| of == collective && ids.contains(&id));
            found.fold(preset, |preset, &(_, hazard, _)| preset.hazard(hazard))
        })
        .collect()
}

/// The presets that fail on each kind of call, over shared memory or over libfabric.
const HAZARDS: &[(Collective, Hazard, &[u32])] = &[
    (
        Collective::Reduce,
        Hazard::DerivedTypes,
        &[1, 3, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 19],
    ),
    (
        Collective::Allreduce,
        Hazard::DerivedTypes,
        &[
            2, 3, 4, 7, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 23, 25, 26, 27, 28, 29, 30, 31,
        ],
    ),
    (Collective::Allgather, Hazard::DerivedTypes, &[5]),
    (Collective::ReduceScatterBlock, Hazard::NonCommutative, &[2]),
    (Collective::ReduceScatter, Hazard::DerivedTypes, &[4, 5]),
    (Collective::Gather, Hazard::DerivedTypes, &[2, 4]),
    (Collective::Scatter, Hazard::DerivedTypes, &[2]),
    (Collective::Bcast, Hazard::Past2GiB, &[8]),
    (Collective::Reduce, Hazard::Past2GiB, &[7]),
    (Collective::Allreduce, Hazard::Past2GiB, &[4, 19, 31]),
    (Collective::ReduceScatter, Hazard::Past2GiB, &[3, 5]),
    (Collective::ReduceScatterBlock, Hazard::Past2GiB, &[3]),
    (Collective::Gather, Hazard::Past2GiB, &[0, 1, 2, 4, 5]),
];
