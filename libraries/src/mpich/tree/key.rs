//! The tests in MPICH's tree.

use colltune_decision_tables::Collective;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Collective(Collective),
    Any,
    Below(Measure, u64),
    /// Fewer elements than the largest power of two within the process count.
    FewElements,
    Is(Flag, bool),
    Leaf,
    /// No test that MPICH knows. Also a leaf's parameter.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Procs,
    RanksPerNode,
    Size,
    TotalSize,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    Intra,
    PowerOfTwo,
    OneNode,
    Parent,
    Consecutive,
    Threaded,
    Commutative,
    BuiltIn,
    InPlace,
    Regular,
}

impl Key {
    /// A limit that MPICH would misread, such as `64K` or one past a C `int`, is unknown.
    pub fn parse(text: &str) -> Self {
        let text = text.replace(' ', "");
        if let Some((name, limit)) = text.split_once('<').filter(|_| text != "count<pow2") {
            return Self::comparison(name, limit).unwrap_or(Self::Unknown);
        }
        let flag = |flag, value| match value {
            "yes" | "no" => Self::Is(flag, value == "yes"),
            _ => Self::Unknown,
        };
        match text.split_once('=').unwrap_or((&text, "")) {
            ("count<pow2", "") => Self::FewElements,
            ("algorithm" | "composition", _) => Self::Leaf,
            ("collective", name) => match name.parse::<Collective>() {
                Ok(known) if known.is_standard() && known.name() == name => Self::Collective(known),
                _ => Self::Unknown,
            },
            (_, "any") | ("any", "") => Self::Any,
            ("comm_type", kind @ ("intra" | "inter")) => Self::Is(Flag::Intra, kind == "intra"),
            ("comm_size", "pow2") => Self::Is(Flag::PowerOfTwo, true),
            ("comm_size", "node_comm_size") => Self::Is(Flag::OneNode, true),
            ("comm_hierarchy", "parent") => Self::Is(Flag::Parent, true),
            ("comm_hierarchy", "node" | "node_roots" | "flat") => Self::Is(Flag::Parent, false),
            ("is_node_consecutive", value) => flag(Flag::Consecutive, value),
            ("is_multi_threaded", value) => flag(Flag::Threaded, value),
            ("is_commutative", value) => flag(Flag::Commutative, value),
            ("is_op_built_in", value) => flag(Flag::BuiltIn, value),
            ("is_sendbuf_inplace", value) => flag(Flag::InPlace, value),
            ("is_block_regular", value) => flag(Flag::Regular, value),
            _ => Self::Unknown,
        }
    }

    fn comparison(name: &str, limit: &str) -> Option<Self> {
        let inclusive = limit.strip_prefix('=');
        let number = u64::try_from(inclusive.unwrap_or(limit).parse::<i32>().ok()?).ok()?;
        let measure = match name {
            "comm_size" => Measure::Procs,
            "comm_avg_ppn" => Measure::RanksPerNode,
            "avg_msg_size" => Measure::Size,
            "total_msg_size" => Measure::TotalSize,
            "count" if inclusive.is_some() => Measure::Count,
            _ => return None,
        };
        Some(Self::Below(
            measure,
            number + u64::from(inclusive.is_some()),
        ))
    }

    /// Whether this test, spelled as `text`, is unknown to 4.0 and 4.1.
    pub fn is_recent(&self, text: &str) -> bool {
        const OLD_ANY: [&str; 5] = [
            "comm_size",
            "comm_hierarchy",
            "count",
            "avg_msg_size",
            "total_msg_size",
        ];
        match self {
            Self::Any => !OLD_ANY.contains(&test_name(text)),
            Self::Below(Measure::RanksPerNode, _) => !text.contains('='),
            _ => false,
        }
    }

    /// Whether MPICH settles the test once, when it makes a communicator.
    pub fn is_of_communicator(&self) -> bool {
        use Flag::{Consecutive, Intra, OneNode, Parent, PowerOfTwo};
        matches!(
            self,
            Self::Collective(_)
                | Self::Any
                | Self::Below(Measure::Procs | Measure::RanksPerNode, _)
                | Self::Is(Intra | PowerOfTwo | OneNode | Parent | Consecutive, _)
        )
    }

    /// Whether MPICH can answer the test for one of the collectives that colltune sweeps.
    pub fn is_defined_for(&self, collective: &Collective) -> bool {
        use Collective::{
            Allreduce, Alltoall, Barrier, Bcast, Other, Reduce, ReduceScatter, ReduceScatterBlock,
        };
        match (self, collective) {
            (_, Other(_)) => true,
            (Self::Below(Measure::Size, _), _) => {
                matches!(collective, Bcast | Reduce | Allreduce | Alltoall)
            }
            (Self::Below(Measure::TotalSize | Measure::Count, _) | Self::FewElements, _) => {
                *collective != Barrier
            }
            (Self::Is(Flag::Commutative, _), _) => matches!(
                collective,
                Reduce | Allreduce | ReduceScatter | ReduceScatterBlock
            ),
            (Self::Is(Flag::BuiltIn, _), _) => matches!(collective, Reduce | Allreduce),
            (Self::Is(Flag::InPlace, _), _) => *collective == Alltoall,
            (Self::Is(Flag::Regular, _), _) => *collective == ReduceScatter,
            _ => true,
        }
    }
}

fn test_name(text: &str) -> &str {
    text.split(['<', '=', '>'])
        .next()
        .unwrap_or_default()
        .trim()
}

/// Whether an unknown key is a slip in a known test, rather than a test of another release.
pub fn is_slip(text: &str) -> bool {
    const NAMES: &str = "algorithm collective comm_type comm_size comm_avg_ppn comm_hierarchy count avg_msg_size \
        total_msg_size is_node_consecutive is_multi_threaded is_commutative is_op_built_in is_sendbuf_inplace is_block_regular";
    NAMES.split(' ').any(|name| is_near(name, test_name(text)))
}

/// Whether two names differ by at most a slip of the hand.
pub fn is_near(known: &str, written: &str) -> bool {
    written.len() <= known.len() + 2
        && strsim::damerau_levenshtein(known, &written.to_lowercase()) <= 2
}
