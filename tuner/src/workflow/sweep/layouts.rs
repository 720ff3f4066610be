//! From `--procs`, `--nodes` and `--ranks-per-node` to the layouts of a sweep.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use itertools::iproduct;

use super::GridSettings;
use super::lists::Counts;
use crate::cluster::hosts::Pool;
use crate::protocol::Layout;

/// The hosts that a grid is fitted to.
pub struct Capacity {
    pub nodes: u32,
    pub cores_per_node: u32,
    /// The layouts to sweep when the user names none.
    pub usual: Vec<Layout>,
}

impl Capacity {
    /// A simulated platform, with a rank on each host.
    pub fn simulated(hosts: u32) -> Self {
        let counts = [2, 4, 6, 8, 12, 16, 24, 32, 48, 64]
            .into_iter()
            .filter(|&count| count <= hosts);
        Self {
            nodes: hosts,
            cores_per_node: 1,
            usual: counts.map(|count| Layout::new(count, count)).collect(),
        }
    }

    pub fn of(pool: &Pool) -> Self {
        let slots = pool.hosts().iter().map(|it| it.slots);
        Self {
            nodes: pool.hosts().len() as u32,
            cores_per_node: slots.min().unwrap_or(1).max(1),
            usual: pool.default_layouts(),
        }
    }
}

impl GridSettings {
    pub fn names_layouts(&self) -> bool {
        self.procs.is_some() || self.nodes.is_some() || self.ranks_per_node.is_some()
    }

    /// Sorted, each with two ranks or more.
    pub fn layouts(&self, capacity: &Capacity) -> Result<Vec<Layout>> {
        let counts = |series: &Option<Counts>| series.as_ref().map(Counts::values);
        let filled = |nodes: u32, each: u32| Layout::new(nodes.saturating_mul(each), nodes);
        let layouts = match [&self.procs, &self.nodes, &self.ranks_per_node].map(counts) {
            [None, None, None] => capacity.usual.clone(),
            [Some(procs), None, None] => {
                let packed = |procs: u32, each| procs.div_ceil(each).min(capacity.nodes);
                let layout = |procs, each| Layout::new(procs, packed(procs, each));
                cross(&procs, &[capacity.cores_per_node], layout)
            }
            [None, Some(nodes), None] => cross(&nodes, &[1, capacity.cores_per_node], filled),
            [None, None, Some(each)] => {
                let nodes: Vec<_> = capacity.usual.iter().map(|layout| layout.nodes.0).collect();
                cross(&nodes, &each, filled)
            }
            [Some(procs), Some(nodes), None] => cross(&procs, &nodes, Layout::new),
            [Some(procs), None, Some(each)] => cross(&procs, &each, |procs, each| {
                Layout::new(procs, procs.div_ceil(each))
            }),
            [None, Some(nodes), Some(each)] => cross(&nodes, &each, filled),
            [Some(_), Some(_), Some(_)] => {
                bail!("give at most two of --procs, --nodes and --ranks-per-node")
            }
        };
        let possible = |layout: &Layout| layout.procs.0 >= layout.nodes.0.max(2);
        let layouts: BTreeSet<_> = layouts.into_iter().filter(possible).collect();
        ensure!(
            !layouts.is_empty(),
            "the grid is empty: a collective needs at least 2 ranks, and each node at least 1"
        );
        Ok(layouts.into_iter().collect())
    }
}

fn cross(first: &[u32], second: &[u32], layout: impl Fn(u32, u32) -> Layout) -> Vec<Layout> {
    iproduct!(first, second)
        .map(|(&a, &b)| layout(a, b))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::RunSettings;
    use super::*;

    fn layouts(flags: &str) -> Result<Vec<(u32, u32)>> {
        let capacity = Capacity {
            nodes: 3,
            cores_per_node: 4,
            usual: vec![Layout::new(4, 1), Layout::new(12, 3)],
        };
        let mut settings = RunSettings::default();
        for pair in Vec::from_iter(flags.split(' ')).chunks(2) {
            settings.set(&pair[0][2..], pair[1]).unwrap();
        }
        let layouts = settings.grid.layouts(&capacity)?;
        Ok(layouts
            .iter()
            .map(|layout| (layout.procs.0, layout.nodes.0))
            .collect())
    }

    #[test]
    fn any_two_axes_give_the_third() -> Result<()> {
        assert_eq!(layouts("--procs 1,4,5,16")?, [(4, 1), (5, 2), (16, 3)]);
        assert_eq!(layouts("--nodes 1,2")?, [(2, 2), (4, 1), (8, 2)]);
        assert_eq!(layouts("--ppn 2")?, [(2, 1), (6, 3)]);
        assert_eq!(
            layouts("--procs 2,4 --nodes 2,4")?,
            [(2, 2), (4, 2), (4, 4)]
        );
        assert_eq!(layouts("--procs 5 --ppn 2")?, [(5, 3)]);
        assert!(layouts("--procs 1").is_err());
        assert!(layouts("--procs 2 --nodes 1 --ppn 2").is_err());
        Ok(())
    }
}
