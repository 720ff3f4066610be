//! Which ranks of a larger launch stand in for a layout.

pub use colltune_models::run::Layout;

use super::RankInfo;

/// The ranks of a launch that make up `layout`, or `None` if it has no such ranks.
pub fn members(layout: Layout, rank_infos: &[RankInfo]) -> Option<Vec<u32>> {
    let (procs, nodes) = (layout.procs.0 as usize, layout.nodes.0 as usize);
    let hosts = by_host(rank_infos.iter().zip(0..));
    if (rank_infos.len(), hosts.len()) == (procs, nodes) {
        return Some((0..layout.procs.0).collect());
    }
    let mut members = Vec::new();
    for (index, (_, ranks)) in hosts.get(..nodes)?.iter().enumerate() {
        members.extend(ranks.get(..procs / nodes + usize::from(index < procs % nodes))?);
    }
    members.sort_unstable();
    Some(members)
}

/// `members` in the order that deals them out to their hosts in turn.
pub fn round_robin(members: &[u32], rank_infos: &[RankInfo]) -> Vec<u32> {
    let hosts = by_host(
        members
            .iter()
            .map(|&rank| (&rank_infos[rank as usize], rank)),
    );
    let turns = hosts.iter().flat_map(|(_, ranks)| ranks.iter().enumerate());
    let mut turns = Vec::from_iter(turns);
    turns.sort_by_key(|&(turn, _)| turn);
    turns.into_iter().map(|(_, &rank)| rank).collect()
}

/// Each host with its ranks, in the order of their first ranks.
pub fn by_host<'a>(
    rank_infos: impl Iterator<Item = (&'a RankInfo, u32)>,
) -> Vec<(&'a str, Vec<u32>)> {
    let mut hosts: Vec<(&str, Vec<u32>)> = Vec::new();
    for (info, rank) in rank_infos {
        match hosts.iter_mut().rfind(|(host, _)| *host == info.host) {
            Some((_, ranks)) => ranks.push(rank),
            None => hosts.push((&info.host, vec![rank])),
        }
    }
    hosts
}

/// `procs` ranks from all over a launch of `size`, so that they span its nodes.
pub fn spread(procs: u32, size: u32) -> Vec<u32> {
    let rank = |place| u64::from(place) * u64::from(size) / u64::from(procs);
    (0..procs).map(|place| rank(place) as u32).collect()
}

#[cfg(test)]
mod tests {
    use colltune_decision_tables::Bytes;

    use super::*;

    #[test]
    fn a_smaller_layout_takes_the_first_ranks_of_the_first_hosts() {
        let info = |host: char| RankInfo {
            host: host.into(),
            kernel: String::new(),
            cpus: vec![],
            node_cores: 1,
            memory: Bytes(0),
        };
        let rank_infos: Vec<_> = "aaabbbccc".chars().map(info).collect();
        assert_eq!(members(Layout::new(3, 2), &rank_infos), Some(vec![0, 1, 3]));
        assert_eq!(members(Layout::new(3, 3), &rank_infos), Some(vec![0, 3, 6]));
        assert_eq!(round_robin(&[0, 1, 2, 3, 4], &rank_infos), [0, 3, 1, 4, 2]);
        assert_eq!(members(Layout::new(4, 1), &rank_infos), None);
        assert_eq!(members(Layout::new(4, 4), &rank_infos), None);
    }
}
