//! How many ranks run on how many nodes, and which ranks of a larger launch stand in for them.

use std::fmt;

use colltune_decision_tables::{Bytes, Cell, Nodes, Procs};
use serde::{Deserialize, Serialize};

use crate::worker::Seat;

/// Ranks spread as evenly as they go over nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layout {
    pub procs: Procs,
    pub nodes: Nodes,
}

impl Layout {
    pub fn new(procs: u32, nodes: u32) -> Self {
        Self {
            procs: Procs(procs),
            nodes: Nodes(nodes),
        }
    }

    pub fn of(cell: Cell) -> Self {
        Self {
            procs: cell.procs,
            nodes: cell.nodes.unwrap_or(Nodes(1)),
        }
    }

    pub fn cell(self, bytes: Bytes) -> Cell {
        Cell {
            procs: self.procs,
            nodes: Some(self.nodes),
            bytes,
        }
    }

    pub fn ranks_per_node(self) -> u32 {
        self.procs.0.div_ceil(self.nodes.0)
    }

    pub fn spans_nodes(self) -> bool {
        self.nodes.0 > 1
    }

    /// The ranks of a launch that make up this layout, or `None` if it has no such ranks.
    pub fn members(self, seats: &[Seat]) -> Option<Vec<u32>> {
        let (procs, nodes) = (self.procs.0 as usize, self.nodes.0 as usize);
        let hosts = by_host(seats.iter().zip(0..));
        if (seats.len(), hosts.len()) == (procs, nodes) {
            return Some((0..self.procs.0).collect());
        }
        let mut members = Vec::new();
        for (index, (_, ranks)) in hosts.get(..nodes)?.iter().enumerate() {
            members.extend(ranks.get(..procs / nodes + usize::from(index < procs % nodes))?);
        }
        members.sort_unstable();
        Some(members)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nodes {
            Nodes(1) => write!(f, "{} ranks", self.procs),
            nodes => write!(f, "{} ranks on {nodes} nodes", self.procs),
        }
    }
}

/// Each host with its ranks, in the order of their first ranks.
pub fn by_host<'a>(seats: impl Iterator<Item = (&'a Seat, u32)>) -> Vec<(&'a str, Vec<u32>)> {
    let mut hosts: Vec<(&str, Vec<u32>)> = Vec::new();
    for (seat, rank) in seats {
        match hosts.iter_mut().rfind(|(host, _)| *host == seat.host) {
            Some((_, ranks)) => ranks.push(rank),
            None => hosts.push((&seat.host, vec![rank])),
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_smaller_layout_takes_the_first_ranks_of_the_first_hosts() {
        let seat = |host: char| Seat {
            host: host.into(),
            kernel: String::new(),
            cpus: vec![],
            memory: Bytes(0),
        };
        let seats: Vec<_> = "aaabbbccc".chars().map(seat).collect();
        assert_eq!(Layout::new(3, 2).members(&seats), Some(vec![0, 1, 3]));
        assert_eq!(Layout::new(3, 3).members(&seats), Some(vec![0, 3, 6]));
        assert_eq!(Layout::new(4, 1).members(&seats), None);
        assert_eq!(Layout::new(4, 4).members(&seats), None);
    }
}
