//! Finds the built-in schedule that stands for a runtime's algorithm.

use colltune_algorithms::algo::catalogue::Param;
use colltune_algorithms::algo::trace::{Message, TooLong, Trace};
use colltune_algorithms::algo::{Algorithm, Kind};
use colltune_algorithms::steps::{Call, Placement, Rank};
use colltune_decision_tables::{Cell, Choice, Collective};

use super::Mapping;

/// Timings do not record their datatype. Benchmarks reduce 4-byte numbers.
pub const ELEMENT: usize = 4;

/// Open MPI's, MPICH's and PICO's names, where they differ from the built-in catalogue's.
const SYNONYMS: &[(Kind, &str, &str)] = &[
    (Kind::Bcast, "basic_linear", "linear"),
    (Kind::Bcast, "binary_tree", "binary"),
    (Kind::Bcast, "split_binary_tree", "split_binary"),
    (Kind::Bcast, "scatter_allgather", "scatter_doubling"),
    (Kind::Bcast, "scatter_allgather_ring", "scatter_ring"),
    (
        Kind::Bcast,
        "scatter_recursive_doubling_allgather",
        "scatter_doubling",
    ),
    (Kind::Bcast, "scatter_ring_allgather", "scatter_ring"),
    (Kind::Bcast, "smp", "node_leader"),
    (Kind::Bcast, "osu_knomial", "knomial"),
    (Kind::Bcast, "bine_lat", "bine"),
    (Kind::Reduce, "basic_linear", "linear"),
    (Kind::Reduce, "in-order_binary", "in_order_binary"),
    (Kind::Reduce, "reduce_scatter_gather", "rabenseifner"),
    (Kind::Reduce, "smp", "node_leader"),
    (Kind::Reduce, "osu_knomial", "knomial"),
    (Kind::Reduce, "bine_lat", "bine"),
    (Kind::Allreduce, "nonoverlapping", "reduce_bcast"),
    (Kind::Allreduce, "reduce_scatter_allgather", "rabenseifner"),
    (Kind::Allreduce, "smp", "hierarchical"),
    (Kind::Allreduce, "bine_bdw_remap", "swing"),
];

/// Whether this "collective" is half a round trip between the first and the last rank.
pub fn is_pingpong(collective: &Collective) -> bool {
    collective.name() == "pingpong"
}

/// What a timing measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MeasuredOperation {
    PingPong,
    Algorithm(Algorithm),
}

impl MeasuredOperation {
    /// `None` for `default`, which may be any algorithm, and for one that is not built in.
    pub fn of(collective: &Collective, choice: &Choice) -> Option<Self> {
        if is_pingpong(collective) {
            return Some(Self::PingPong);
        }
        let kind = Kind::of(collective)?;
        let name = choice.algorithm.to_lowercase();
        // PICO marks its own implementations of the same algorithms.
        let name = name.strip_suffix("_over").unwrap_or(&name);
        let synonym = SYNONYMS.iter().find(|it| (it.0, it.1) == (kind, name));
        let name = synonym.map_or(name, |it| it.2);
        let entry = kind.entries().find(|entry| entry.name == name)?;

        let mut ours = Choice::named(name);
        for &param in entry.params {
            // A library segments only when told to.
            let unset = matches!(param, Param::Segment(_)).then_some(0);
            if let Some(value) = choice.parameters.number(param.name()).or(unset) {
                ours = ours.with(param.name(), value);
            }
        }
        Algorithm::resolve(collective, &ours)
            .ok()
            .map(Self::Algorithm)
    }

    /// `None` where there is nothing to price, too much, or where a runtime would fall back
    /// to another algorithm.
    pub fn job(self, cell: Cell, mapping: Mapping) -> Option<CallSchedule> {
        if !(2..=Trace::MOST_PROCS).contains(&cell.procs.0) || cell.bytes.0 == 0 {
            return None;
        }
        let placement = mapping.placement(cell);
        let algorithm = match self {
            Self::PingPong => None,
            Self::Algorithm(it) => Some(it.runs_as_named(cell, element(cell)).then_some(it)?),
        };
        let trace = trace(algorithm, cell, &placement, Trace::WHOLE).ok()?;
        Some(CallSchedule { trace, placement })
    }
}

/// A call, ready to be priced.
pub struct CallSchedule {
    pub trace: Trace,
    pub placement: Placement,
}

/// A size that no whole number of elements fills is taken byte by byte.
fn element(cell: Cell) -> usize {
    match cell.bytes.0 % ELEMENT as u64 {
        0 => ELEMENT,
        _ => 1,
    }
}

/// The messages of `algorithm` in `cell`, or without one, those of half a ping-pong.
pub fn trace(
    algorithm: Option<Algorithm>,
    cell: Cell,
    placement: &Placement,
    whole: usize,
) -> Result<Trace, TooLong> {
    let Some(algorithm) = algorithm else {
        return Ok(Trace::of_message(Message {
            from: Rank(0),
            to: Rank(placement.procs() - 1),
            bytes: cell.bytes.0,
            reduces: false,
        }));
    };
    let count = cell.bytes.0 as usize / element(cell);
    let call = Call::at_rank_zero(placement, count, element(cell));
    Trace::record(algorithm, &call, whole)
}
