//! The generic algorithms of MPICH and MVAPICH.

use super::{MVAPICH, control};
use crate::LibraryVersion;
use crate::catalogue::Fallback::{Refused, Runs};
use crate::catalogue::Guard::{
    BuiltInOperation, Commutative, EnoughElements, InPlace, NotInPlace, Parent, PowerOfTwo,
    RegularBlocks,
};
use crate::catalogue::{Entry, Guard, Hazard, Needs, Parameter};
use colltune_decision_tables::Collective;

const RADICES: &[&str] = &["", "radix=4"];

pub(super) fn entries(collective: &Collective, library: Option<LibraryVersion>) -> Vec<Entry> {
    let mvapich = library.is_some_and(|library| *library.product == MVAPICH);
    let before = |release: [u32; 3]| !mvapich && library.is_some_and(|l| l.version < release);
    let mut entries = since_4_0(collective);
    if *collective == Collective::Barrier && before([4, 1, 0]) {
        entries.push(plain("dissemination"));
    } else if *collective == Collective::Barrier && library.is_none() {
        // A file of an unknown release may name it.
        entries.push(plain("dissemination").sweep(&[]));
    }
    // These came between 4.1 and 5.0. The loaded library says which of them it has.
    if !before([4, 1, 0]) {
        entries.extend(after_4_0(collective));
    }
    if mvapich {
        entries.extend(only_mvapich(collective));
    }
    let tree_parameters_misread =
        Hazard::Broken("crashes as a rule, whose parameters this release misreads");
    for entry in &mut entries {
        entry
            .hazards
            .extend(match (collective, entry.name.as_str()) {
                (Collective::Alltoall, "nb") => Some(Hazard::IgnoredArguments),
                (Collective::Reduce, "nb") if mvapich => Some(Hazard::DerivedTypes),
                (Collective::Alltoall, "brucks") if before([4, 3, 0]) => Some(Hazard::DerivedTypes),
                (Collective::Allreduce, "recursive_multiplying")
                    if mvapich || before([5, 0, 0]) =>
                {
                    Some(Hazard::DerivedTypes)
                }
                (Collective::Bcast, "tree" | "pipelined_tree") if before([4, 1, 3]) => {
                    Some(tree_parameters_misread)
                }
                (Collective::Allgather, "recexch_doubling" | "recexch_halving")
                    if before([4, 2, 0]) =>
                {
                    Some(tree_parameters_misread)
                }
                _ => None,
            });
        // These releases read a tree's name as the number 0, which is `kary`.
        let shapes = entry.parameters.iter_mut().filter(|it| it.name == "tree");
        for shape in shapes.filter(|_| before([4, 3, 0])) {
            (shape.usual, shape.words) = ("kary", &["kary"]);
        }
    }
    if *collective == Collective::Allreduce && !mvapich && !before([4, 3, 0]) {
        entries.push(broken(
            "ccl",
            "calls itself without end as a rule, on any buffer in host memory",
        ));
    }
    entries
}

fn plain(name: &str) -> Entry {
    Entry::new(name, None)
}

fn broken(name: &str, how: &'static str) -> Entry {
    plain(name).hazard(Hazard::Broken(how)).sweep(&[])
}

fn since_4_0(collective: &Collective) -> Vec<Entry> {
    let smp = |guards: &'static [Guard]| {
        plain("smp")
            .guards(guards)
            .needs(Needs::Hierarchy, Runs("the default of one level"))
    };
    let rabenseifner = |name| {
        plain(name)
            .guards(&[BuiltInOperation, EnoughElements])
            .needs(Needs::ElementPerPowerOfTwo, Refused)
    };
    let power_of_two = |name, guards| {
        plain(name)
            .guards(guards)
            .needs(Needs::PowerOfTwoProcs, Refused)
    };
    let reduce_scatter = |noncommutative, pairwise| {
        vec![
            power_of_two("noncommutative", noncommutative).hazard(Hazard::DerivedTypes),
            plain("pairwise").guards(pairwise),
            plain("recursive_doubling"),
            plain("recursive_halving").guards(&[Commutative]),
        ]
    };
    let mut entries = match collective {
        Collective::Bcast => vec![
            plain("binomial"),
            smp(&[Parent]),
            plain("scatter_recursive_doubling_allgather"),
            plain("scatter_ring_allgather"),
        ],
        Collective::Reduce => vec![
            plain("binomial"),
            smp(&[Parent, Commutative]),
            rabenseifner("reduce_scatter_gather"),
        ],
        Collective::Allreduce => vec![
            smp(&[Parent, Commutative]),
            plain("recursive_doubling"),
            rabenseifner("reduce_scatter_allgather"),
        ],
        Collective::Allgather => vec![
            plain("brucks"),
            power_of_two("recursive_doubling", &[PowerOfTwo]),
            plain("ring"),
        ],
        Collective::Alltoall => vec![
            plain("brucks").guards(&[NotInPlace]),
            plain("pairwise").guards(&[NotInPlace]),
            plain("pairwise_sendrecv_replace")
                .guards(&[InPlace])
                .sweep(&[]),
            plain("scattered").guards(&[NotInPlace]),
        ],
        // In 4.0, `pairwise` crashes on uneven shares in place, and a tree cannot test for in place.
        Collective::ReduceScatter => {
            reduce_scatter(&[PowerOfTwo, RegularBlocks], &[Commutative, RegularBlocks])
        }
        Collective::ReduceScatterBlock => reduce_scatter(&[PowerOfTwo], &[Commutative]),
        Collective::Gather | Collective::Scatter => vec![plain("binomial")],
        Collective::Barrier => vec![smp(&[Parent])],
        _ => return Vec::new(),
    };
    entries.push(plain("nb"));
    entries
}

fn after_4_0(collective: &Collective) -> Vec<Entry> {
    let variable = |suffix: &str| control(collective, suffix);
    let radix = |suffix| Parameter::number("radix", variable(suffix), "2", 2..=1024);
    let with_radix = |name, suffix| plain(name).takes(radix(suffix)).sweep(RADICES);
    let exchange = |name| with_radix(name, "RECEXCH_KVAL").fixed(&["single_phase_recv=0"]);
    let segment = |usual| {
        Parameter::number(
            "segment",
            variable("TREE_PIPELINE_CHUNK_SIZE"),
            usual,
            0..=Parameter::MAX,
        )
    };
    let tree = |name, usual| {
        plain(name).takes(radix("TREE_KVAL")).takes(Parameter {
            name: "tree",
            variable: variable("TREE_TYPE"),
            usual,
            range: None,
            words: &["kary", "knomial_1", "knomial_2"],
        })
    };
    match collective {
        Collective::Bcast => vec![
            tree("tree", "kary")
                .fixed(&["is_non_blocking=1"])
                .sweep(&["", "radix=4 tree=knomial_1"]),
            tree("pipelined_tree", "kary")
                .fixed(&["is_non_blocking=1", "recv_pre_posted=0"])
                .takes(segment("8192"))
                .sweep(&["", "segment=128K"]),
        ],
        // Most of these misplace their scratch space for a derived type. Only a user's operation
        // takes one, which a tree can test for.
        Collective::Allreduce => vec![
            with_radix("recursive_multiplying", "RECURSIVE_MULTIPLYING_KVAL")
                .guards(&[BuiltInOperation]),
            tree("tree", "knomial_1")
                .guards(&[BuiltInOperation])
                .fixed(&["buffer_per_child=0"])
                .takes(segment("0"))
                .sweep(&["", "segment=128K"]),
            exchange("recexch"),
            plain("ring").guards(&[BuiltInOperation]),
            exchange("k_reduce_scatter_allgather").guards(&[BuiltInOperation]),
        ],
        Collective::Allgather => vec![
            with_radix("k_brucks", "BRUCKS_KVAL").hazard(Hazard::DerivedTypes),
            exchange("recexch_doubling").hazard(Hazard::DerivedTypes),
            exchange("recexch_halving").hazard(Hazard::DerivedTypes),
        ],
        Collective::Alltoall => vec![
            with_radix("k_brucks", "BRUCKS_KVAL")
                .guards(&[NotInPlace])
                .hazard(Hazard::DerivedTypes),
        ],
        Collective::Barrier => vec![
            with_radix("k_dissemination", "DISSEM_KVAL"),
            exchange("recexch"),
        ],
        _ => Vec::new(),
    }
}

fn only_mvapich(collective: &Collective) -> Vec<Entry> {
    // MVAPICH 4.1 reads the number right after the name, where a mended release would find `=`.
    let knomial =
        || plain("osu_knomial").fixed(&["inter_kf=4", "intra_kf=4", "inter_kf4", "intra_kf4"]);
    match collective {
        Collective::Bcast => vec![
            knomial(),
            broken("osu_pairwise", "aborts the job"),
            broken("osu_pipelined", "delivers wrong data from any root but 0"),
        ],
        Collective::Reduce => vec![
            knomial().guards(&[BuiltInOperation]),
            plain("osu_allreduce").guards(&[BuiltInOperation]),
        ],
        Collective::Allgather => vec![broken("osu_gather_bcast", "gives wrong results in place")],
        _ => Vec::new(),
    }
}
