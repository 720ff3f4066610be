//! Narrowing crossovers with sizes that the plan does not have.

use colltune_decision_tables::{Bytes, Cell};

use super::CellRequest;
use super::measurements::Measurements;
use crate::score;

/// A crossover is worth a measurement if either winner loses this factor on the other side.
const LEAST_COST: f64 = 1.1;
/// Every datatype's size divides this.
const ALIGNMENT: u64 = 8;

/// A size between each two neighbours with different winners, the costliest crossover first.
pub(super) fn batch(collectives: &[Measurements]) -> Vec<CellRequest> {
    let mut requests = Vec::new();
    for done in collectives {
        let neighbours = done.space.requests().zip(done.space.requests().skip(1));
        requests.extend(neighbours.filter_map(|(below, above)| crossover(done, below, above)));
    }
    requests.sort_by(|a, b| b.0.total_cmp(&a.0));
    requests.into_iter().map(|(_, request)| request).collect()
}

fn crossover(
    done: &Measurements,
    below: &CellRequest,
    above: &CellRequest,
) -> Option<(f64, CellRequest)> {
    let (grid, low, high) = (&done.grid, below.cell, above.cell);
    if (low.procs, low.nodes) != (high.procs, high.nodes) {
        return None;
    }
    let bytes = middle(low.bytes, high.bytes)?;
    let (first, second) = (grid.winner(low)?.0, grid.winner(high)?.0);
    let default = grid.default_index();
    let loss = |choice, cell| score::ratio(&grid.cells[&cell], Some(choice), default);
    let cost = loss(first, high).min(loss(second, low));
    let wanted = |index| index == first || index == second || Some(index) == default;
    // What applies on both sides applies between them.
    let choices = below.choices.iter().filter(|choice| {
        above.choices.contains(choice) && grid.index_of(choice).is_some_and(wanted)
    });
    let request = done.request_open(Cell { bytes, ..low }, choices)?;
    (cost >= LEAST_COST && request.choices.len() > 1).then_some((cost, request))
}

/// A round size near the geometric mean: 6 KiB between 4 and 8 KiB.
fn middle(low: Bytes, high: Bytes) -> Option<Bytes> {
    let mean = (low.0 as f64 * high.0 as f64).sqrt();
    let unit = (1 << (mean as u64).checked_ilog2()? >> 2).max(ALIGNMENT);
    let size = Bytes((mean / unit as f64).round() as u64 * unit);
    (low < size && size < high).then_some(size)
}
