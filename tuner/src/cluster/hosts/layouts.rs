//! Which layouts are worth measuring on a pool, and where each puts its ranks.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use colltune_decision_tables::{Nodes, Procs};

use super::{Host, Pool};
use crate::protocol::Layout;

impl Pool {
    /// Part-filled single nodes, then growing node counts with one rank a node and with full
    /// nodes. The largest count also runs half full. Sorted by nodes, then processes.
    pub fn default_layouts(&self) -> Vec<Layout> {
        let hosts = self.largest_first();
        let Some(first) = hosts.first() else {
            return Vec::new();
        };
        let most_nodes = hosts.len() as u32;
        let mut layouts: BTreeSet<_> = usual_counts(first.slots).map(|procs| (1, procs)).collect();
        for nodes in usual_counts(most_nodes) {
            let full = hosts[nodes as usize - 1].slots;
            let half = if nodes == most_nodes { full / 2 } else { 1 };
            layouts.extend([1, half.max(1), full].map(|each| (nodes, nodes.saturating_mul(each))));
        }
        if layouts.is_empty() {
            layouts.insert((1, 2));
        }
        let typed = |(nodes, procs)| Layout::new(procs, nodes);
        layouts.into_iter().map(typed).collect()
    }

    /// Spreads `procs` ranks evenly over the `nodes` largest hosts, in the pool's order, or
    /// gives `None` if there are too few hosts or ranks. Each host's `slots` is its rank count.
    pub fn place(&self, procs: Procs, nodes: Nodes) -> Option<Vec<Host>> {
        let (procs, nodes) = (procs.0, nodes.0);
        if !(1..=procs).contains(&nodes) {
            return None;
        }
        let largest = self.largest_first();
        let chosen = largest.get(..nodes as usize)?;
        let chosen: BTreeSet<&str> = chosen.iter().map(|host| host.name.as_str()).collect();
        let in_order = self
            .hosts
            .iter()
            .filter(|host| chosen.contains(&*host.name));
        let fill = |(host, index): (&Host, u32)| Host {
            name: host.name.clone(),
            slots: procs / nodes + u32::from(index < procs % nodes),
        };
        Some(in_order.zip(0..).map(fill).collect())
    }

    /// The fewest and the most nodes that `procs` ranks can have without sharing a slot.
    pub fn node_counts(&self, procs: Procs) -> Option<[Nodes; 2]> {
        let most = procs.0.min(self.hosts.len() as u32);
        let fits = |nodes: &Nodes| {
            self.place(procs, *nodes)
                .is_some_and(|it| !self.is_oversubscribed(&it))
        };
        let largest = self.hosts.iter().map(|host| host.slots).max()?;
        let mut possible = (procs.0.div_ceil(largest)..=most).map(Nodes).filter(fits);
        let fewest = possible.next()?;
        Some([fewest, possible.next_back().unwrap_or(fewest)])
    }

    /// Whether `placement` gives some host more ranks than it has slots.
    pub fn is_oversubscribed(&self, placement: &[Host]) -> bool {
        let slots = HashMap::<_, _>::from_iter(self.hosts.iter().map(|it| (&it.name, it.slots)));
        placement.iter().any(|placed| {
            slots
                .get(&placed.name)
                .is_some_and(|&slots| placed.slots > slots)
        })
    }

    fn largest_first(&self) -> Vec<&Host> {
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        hosts.sort_by_key(|host| Reverse(host.slots));
        hosts
    }
}

/// Counts from 2 to `most`: the powers of two, 3, 12, 48 and so on, and `most` itself.
/// Several algorithms take an extra round at counts that are not powers of two.
fn usual_counts(most: u32) -> impl Iterator<Item = u32> {
    let powers = (1..32).map(|exponent| 1 << exponent);
    let between = (0..15).map(|exponent| 3 << (2 * exponent));
    let counts = powers.chain(between).chain([most]);
    counts.filter(move |count| (2..=most).contains(count))
}

#[cfg(test)]
mod tests {
    use super::super::pool_of;
    use super::*;

    fn defaults(slots: &[u32]) -> String {
        let layouts = pool_of(slots).default_layouts().into_iter();
        let layouts = Vec::from_iter(layouts.map(|it| format!("{}/{}", it.procs, it.nodes)));
        layouts.join(" ")
    }

    #[test]
    fn the_default_grid_fits_the_pool() {
        assert_eq!(defaults(&[1]), "2/1");
        assert_eq!(defaults(&[2]), "2/1");
        assert_eq!(defaults(&[1, 1, 1]), "2/2 3/3");
        assert_eq!(defaults(&[20]), "2/1 3/1 4/1 8/1 12/1 16/1 20/1");
        assert_eq!(
            defaults(&[4; 4]),
            "2/1 3/1 4/1 2/2 8/2 3/3 12/3 4/4 8/4 16/4"
        );
    }

    #[test]
    fn every_default_layout_is_placed_within_the_slots() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let slots: Vec<u32> = (0..rng.u32(2..40)).map(|_| rng.u32(1..130)).collect();
            let pool = pool_of(&slots);
            for Layout { procs, nodes } in pool.default_layouts() {
                let placement = pool.place(procs, nodes).unwrap();
                assert_eq!(placement.len(), nodes.0 as usize);
                assert_eq!(placement.iter().map(|h| h.slots).sum::<u32>(), procs.0);
                assert!(!pool.is_oversubscribed(&placement));
            }
        }
    }

    #[test]
    fn a_layout_that_cannot_be_had_is_refused() {
        let pool = pool_of(&[2, 2]);
        assert_eq!(pool.place(Procs(3), Nodes(3)), None);
        assert_eq!(pool.place(Procs(1), Nodes(2)), None);
        assert!(pool.is_oversubscribed(&pool.place(Procs(5), Nodes(2)).unwrap()));
    }
}
