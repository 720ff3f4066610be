//! Does the runtime use the best fabric that is up?

use itertools::Itertools;

use crate::protocol::node::NodeInfo;
use crate::protocol::route::{Carrier, Route};
use crate::protocol::survey::{Distance, Survey, carrier_of};
use crate::workflow::doctor::finding::{Finding, by_host};

const TOPIC: &str = "route";

/// What the runtime was told, and how to tell it otherwise.
#[derive(Default)]
pub struct TransportAdvice {
    /// The user asked for TCP with `--transport`.
    pub wants_tcp: bool,
    /// The user named a transport for every pair of ranks.
    pub forced: bool,
    /// Settings in force that choose a transport.
    pub settings: Vec<String>,
    pub to_use_rdma: &'static str,
    pub to_use_memory: &'static str,
}

pub fn check(survey: &Survey, advice: &TransportAdvice) -> Vec<Finding> {
    let groups = survey.paths_by_distance();
    let farthest = groups.last().map(|(distance, _)| *distance);
    let judge = |(distance, paths): &(Distance, Vec<&Route>)| {
        let carrier = carrier_of(paths);
        let said = format!("{distance}, the traffic went over {carrier}");
        let evidence = readings(paths);
        let finding =
            |aside: &str| Finding::ok(TOPIC, format!("{said}{aside}")).because(evidence.clone());
        let blamed = |aside| finding(aside).because(advice.settings.clone());

        let has_rdma = |host: &str| survey.node(host).is_some_and(NodeInfo::has_rdma);
        let wasted = |path: &&Route| path.carrier() == Carrier::Tcp && has_rdma(&path.from);
        match (carrier, distance) {
            (Carrier::Tcp, _) if advice.wants_tcp => finding(", as asked"),
            (Carrier::Tcp, _) if farthest == Some(*distance) && paths.iter().any(wasted) => {
                let both_ends = |path: &&Route| wasted(path) && has_rdma(&path.to);
                blamed(" although an RDMA port is up").fault(match paths.iter().any(both_ends) {
                    true => advice.to_use_rdma,
                    false => "bring up the RDMA ports of the other nodes, or leave those nodes out",
                })
            }
            (Carrier::Rdma, Distance::Within) if advice.forced => finding(", as asked"),
            (Carrier::Tcp | Carrier::Rdma, Distance::Within) => {
                blamed(" and not through shared memory").warning(advice.to_use_memory)
            }
            (Carrier::Unknown, Distance::Within) => {
                finding(": other processes' traffic masks it in the counters")
                    .warning("run doctor again on nodes that no other job uses")
            }
            (Carrier::Unknown, Distance::Between) => finding(": no counter accounts for it")
                .warning("compare the bandwidth below with what the fabric should give"),
            _ => finding(""),
        }
    };
    groups.iter().map(judge).collect()
}

/// Paths with equal readings share a line, and those that decided the verdict come first.
fn readings(paths: &[&Route]) -> Vec<String> {
    let named = paths
        .iter()
        .map(|path| (path.carrier(), path.to_string(), path.evidence()));
    let sorted = named.sorted_by_key(|(carrier, ..)| *carrier).collect_vec();
    let groups = sorted.chunk_by(|a, b| a.0 == b.0);
    Vec::from_iter(groups.flat_map(|group| by_host(group.iter().map(|it| (&*it.1, it.2.clone())))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::node::{EDR, infiniband};
    use crate::protocol::route::made_up::{burst, path};
    use colltune_models::run::Severity::{self, Fault, Ok, Warning};

    /// The verdicts on paths from `a` to these hosts, each over TCP or else RDMA.
    fn verdicts(port: (&str, &str), paths: &[(&str, bool)], wants_tcp: bool) -> Vec<Severity> {
        let path = |&(to, tcp): &(&str, bool)| {
            let tcp = if tcp { 4 } else { 0 };
            path("a", to, &[burst([4 - tcp, tcp], [0, 0], Some(tcp))])
        };
        let survey = Survey {
            nodes: ["a", "b", "c"].map(|host| infiniband(host, &[port])).into(),
            paths: paths.iter().map(path).collect(),
            ..Survey::default()
        };
        let findings = check(
            &survey,
            &TransportAdvice {
                wants_tcp,
                ..TransportAdvice::default()
            },
        );
        findings.iter().map(|finding| finding.severity).collect()
    }

    #[test]
    fn tcp_is_a_fault_only_beside_a_live_port_and_unasked() {
        assert_eq!(verdicts(EDR, &[("b", false)], false), [Ok]);
        assert_eq!(verdicts(EDR, &[("b", false), ("c", true)], false), [Fault]);
        assert_eq!(verdicts(EDR, &[("b", true)], true), [Ok]);
        assert_eq!(verdicts(("1: DOWN", EDR.1), &[("b", true)], false), [Ok]);
    }

    #[test]
    fn tcp_within_a_node_is_a_fault_only_if_no_rank_is_farther() {
        assert_eq!(verdicts(EDR, &[("a", true)], false), [Fault]);
        assert_eq!(
            verdicts(EDR, &[("a", true), ("b", false)], false),
            [Warning, Ok]
        );
    }
}
