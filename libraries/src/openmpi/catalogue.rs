//! The algorithms of Open MPI's `tuned` component.

use super::OPENMPI5;
use crate::Target;
use crate::catalogue::Fallback::{Refused, Runs};
use crate::catalogue::Hazard::{
    Broken, DerivedTypes, IgnoredArguments, MixedTypes, NonCommutative, Past2GiB,
    SegmentedMixedTypes,
};
use crate::catalogue::{Entry, Needs, Parameter};
use colltune_decision_tables::Collective;

const WHOLE_OR_SEGMENTED: &[&str] = &["", "segment=32K"];
const PIPELINED: &[&str] = &["", "segment=8K", "segment=128K"];
const CHAINS: &[&str] = &["", "fanout=2 segment=32K"];

pub(super) fn entries(collective: &Collective, target: Target) -> Vec<Entry> {
    let parameter = |name, suffix: &str, usual, range| {
        let variable = format!("coll_tuned_{collective}_algorithm_{suffix}");
        Parameter::number(name, variable, usual, range)
    };
    let segment = || parameter("segment", "segmentsize", "0", 0..=Parameter::MAX);
    let fanout = || parameter("fanout", "chain_fanout", "4", 1..=32);
    let plain = |id, name: &str| Entry::new(name, Some(id));
    let segmented = |id, name| plain(id, name).takes(segment()).sweep(WHOLE_OR_SEGMENTED);
    let two_proc = |id| plain(id, "two_proc").needs(Needs::TwoProcs, Refused);
    let mut entries = match collective {
        Collective::Bcast => vec![
            plain(1, "basic_linear"),
            segmented(2, "chain")
                .takes(fanout())
                .hazard(SegmentedMixedTypes)
                .sweep(CHAINS),
            segmented(3, "pipeline")
                .hazard(SegmentedMixedTypes)
                .sweep(PIPELINED),
            segmented(4, "split_binary_tree")
                .hazard(DerivedTypes)
                .needs(Needs::Halves, Runs("pipeline")),
            segmented(5, "binary_tree").hazard(SegmentedMixedTypes),
            segmented(6, "binomial").hazard(SegmentedMixedTypes),
            // The radix is one value for the whole process, which no rule can set.
            segmented(7, "knomial")
                .takes(parameter("radix", "knomial_radix", "4", 4..=4))
                .hazard(SegmentedMixedTypes)
                .sweep(&[""]),
            plain(8, "scatter_allgather")
                .hazard(MixedTypes)
                .needs(Needs::ElementPerRank, Runs("basic_linear")),
            plain(9, "scatter_allgather_ring")
                .hazard(MixedTypes)
                .needs(Needs::ElementPerRank, Runs("basic_linear")),
        ],
        Collective::Reduce => vec![
            plain(1, "linear"),
            segmented(2, "chain")
                .takes(fanout())
                .hazard(NonCommutative)
                .sweep(CHAINS),
            segmented(3, "pipeline")
                .hazard(NonCommutative)
                .sweep(PIPELINED),
            segmented(4, "binary").hazard(NonCommutative),
            segmented(5, "binomial").hazard(NonCommutative),
            segmented(6, "in-order_binary"),
            plain(7, "rabenseifner").needs(Needs::ElementPerPowerOfTwo, Runs("linear")),
        ],
        Collective::Allreduce => vec![
            plain(1, "basic_linear"),
            plain(2, "nonoverlapping"),
            plain(3, "recursive_doubling"),
            plain(4, "ring")
                .hazard(NonCommutative)
                .hazard(DerivedTypes)
                .needs(Needs::ElementPerRank, Runs("recursive_doubling")),
            segmented(5, "segmented_ring")
                .hazard(NonCommutative)
                .hazard(DerivedTypes)
                .needs(Needs::SegmentPerRank, Runs("ring"))
                .sweep(&["segment=32K", "segment=256K"]),
            plain(6, "rabenseifner").needs(Needs::ElementPerPowerOfTwo, Runs("basic_linear")),
        ],
        Collective::Allgather => vec![
            plain(1, "linear").hazard(DerivedTypes),
            plain(2, "bruck").hazard(DerivedTypes),
            plain(3, "recursive_doubling").needs(Needs::PowerOfTwoProcs, Runs("bruck")),
            plain(4, "ring"),
            plain(5, "neighbor").needs(Needs::EvenProcs, Runs("ring")),
            two_proc(6),
        ],
        Collective::Alltoall => vec![
            plain(1, "linear"),
            plain(2, "pairwise"),
            plain(3, "modified_bruck").hazard(DerivedTypes),
            plain(4, "linear_sync"),
            two_proc(5),
        ],
        Collective::ReduceScatter => vec![
            plain(1, "non-overlapping"),
            plain(2, "recursive_halving").hazard(NonCommutative),
            plain(3, "ring").hazard(NonCommutative),
            plain(4, "butterfly"),
        ],
        Collective::ReduceScatterBlock => vec![
            plain(1, "basic_linear"),
            plain(2, "recursive_doubling"),
            plain(3, "recursive_halving"),
            plain(4, "butterfly"),
        ],
        Collective::Gather => vec![
            plain(1, "basic_linear"),
            plain(2, "binomial").hazard(DerivedTypes).hazard(Past2GiB),
            segmented(3, "linear_sync").hazard(SegmentedMixedTypes),
        ],
        Collective::Scatter => {
            vec![
                plain(1, "basic_linear"),
                plain(2, "binomial").hazard(Past2GiB),
                plain(3, "linear_nb"),
            ]
        }
        Collective::Barrier => vec![
            plain(1, "linear"),
            plain(2, "double_ring"),
            plain(3, "recursive_doubling"),
            plain(4, "bruck"),
            two_proc(5),
            plain(6, "tree"),
        ],
        _ => Vec::new(),
    };
    if (collective, target) == (&Collective::Allgather, OPENMPI5) {
        entries.push(
            plain(7, "sparbit")
                .hazard(Broken("gives wrong results in place"))
                .sweep(&[]),
        );
    }
    // Once these have a rule, each rank looks it up by its send count and type, even where MPI
    // ignores them. See `coll_tuned_decision_dynamic.c`.
    if matches!(
        collective,
        Collective::Allgather | Collective::Alltoall | Collective::Gather | Collective::Scatter
    ) {
        entries
            .iter_mut()
            .for_each(|entry| entry.hazards.push(IgnoredArguments));
    }
    entries
}
