//! Places each change of leader along a slice, and tells crossovers from other changes.

use colltune_decision_tables::Cell;

use super::cell::Ranking;
use super::{Leaders, Winner, halfway};
use crate::plot::axis::place;
use crate::plot::curves::Crossing;
use crate::slice::Slice;

/// One candidate taking the lead from another, both by index into the grid's choices.
#[derive(Debug)]
pub struct Change {
    pub from: usize,
    pub to: usize,
    /// It lies between the last cell that `from` leads and the first that `to` leads. A
    /// crossover's interval runs from the last cell where `to` is clearly beaten to the first
    /// where `from` is. That of any other change joins those two cells.
    pub crossing: Crossing,
    pub cause: ChangeCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeCause {
    /// Each of the two was measured ahead of the other.
    Crossover,
    /// This one of the two lacks timings where the other leads.
    NotMeasured(usize),
    /// This one of the two is within noise where the other leads.
    WithinNoise(usize),
}

/// A cell that has a leader.
#[derive(Clone, Copy)]
struct LedCell<'a> {
    count: u64,
    leader: usize,
    ranking: &'a Ranking,
}

pub fn find(leaders: &Leaders, slice: &Slice, winners: &[Winner]) -> Vec<Change> {
    let columns = || slice.cells.iter().zip(winners);
    let led = Vec::from_iter(columns().filter_map(|(cell, winner)| {
        Some(LedCell {
            count: slice.count(cell),
            leader: winner.choice()?,
            ranking: &leaders.rankings[cell],
        })
    }));
    let disputed = columns().filter(|(_, winner)| **winner == Winner::Disputed);
    let verified = leaders.verified.iter().filter(|cell| lies_on(slice, cell));
    let verified = verified.chain(disputed.map(|(cell, _)| cell));
    let verified = Vec::from_iter(verified.map(|cell| slice.count(cell)));

    let ranges = Vec::from_iter(led.chunk_by(|a, b| a.leader == b.leader));
    let default = leaders.grid.default_index();
    let change = |pair: &[&[LedCell]]| change(pair[0], pair[1], default, &verified);
    ranges.windows(2).map(change).collect()
}

fn lies_on(slice: &Slice, cell: &Cell) -> bool {
    let first = slice.cells[0];
    match slice.is_by_size() {
        true => cell.procs == first.procs && (first.nodes.is_none() || cell.nodes == first.nodes),
        false => cell.bytes == first.bytes,
    }
}

/// `verified` are the counts at which a verified rule replaces the default.
fn change(
    below: &[LedCell],
    above: &[LedCell],
    default: Option<usize>,
    verified: &[u64],
) -> Change {
    let (last, first) = (below[below.len() - 1], above[0]);
    let (from, to) = (last.leader, first.leader);
    let low = clear_lead(below.iter().rev(), to);
    let high = clear_lead(above.iter(), from);
    let middle = halfway(last.count, first.count);
    let (mut at, low, high, cause) = match (low, high) {
        (Ok(low), Ok(high)) => (meeting(below, above), low, high, ChangeCause::Crossover),
        (Err(cause), _) | (_, Err(cause)) => (middle, last.count, first.count, cause),
    };
    // Fresh launches also time cells between the sweep's. The default leads in none of them.
    let (mut least, mut most) = (last.count, first.count);
    for &count in verified
        .iter()
        .filter(|&&c| last.count < c && c < first.count)
    {
        if Some(to) == default {
            least = least.max(count);
        } else if Some(from) == default {
            most = most.min(count);
        }
    }
    at = at.clamp(least as f64, most as f64);
    Change {
        from,
        to,
        crossing: Crossing { at, low, high },
        cause,
    }
}

/// The count of the first of `cells` whose leader is ahead of a `rival` that is beaten beyond noise.
fn clear_lead<'a>(
    cells: impl Iterator<Item = &'a LedCell<'a>>,
    rival: usize,
) -> Result<u64, ChangeCause> {
    let mut cause = ChangeCause::WithinNoise(rival);
    for cell in cells {
        match cell.ranking.lead(cell.leader, rival) {
            Some(lead) if lead > 0.0 && !cell.ranking.close.contains(&rival) => {
                return Ok(cell.count);
            }
            Some(_) => {}
            None => cause = ChangeCause::NotMeasured(rival),
        }
    }
    Err(cause)
}

/// Where the two leaders' curves meet on log axes, between the nearest cells that time both.
fn meeting(below: &[LedCell], above: &[LedCell]) -> f64 {
    let (from, to) = (below[0].leader, above[0].leader);
    let point = |cell: &LedCell| Some((place(cell.count as f64), cell.ranking.lead(from, to)?));
    let ends = below
        .iter()
        .rev()
        .find_map(point)
        .zip(above.iter().find_map(point));
    let ((x0, a), (x1, b)) = ends.expect("a crossover's leaders are timed on both sides");
    // Within noise, either may be ahead in the other's last cell.
    let (a, b) = (a.max(0.0), b.min(0.0));
    let share = if a == b { 0.5 } else { a / (a - b) };
    (x0 + (x1 - x0) * share).exp2()
}
