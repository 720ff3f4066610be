//! Latency and bandwidth, against the link's rate and against the other nodes.

use crate::protocol::counters::DeviceKind;
use crate::protocol::route::{Carrier, Route};
use crate::protocol::survey::Survey;
use crate::workflow::doctor::finding::{Finding, names};
use crate::workflow::text::only_if;

const TOPIC: &str = "speed";
/// One stream of large messages reaches more than this share of a healthy link's rate.
const LEAST_SHARE: f64 = 0.4;
/// No cluster's network is this slow, but a scheduler's time slice is.
const STALL_US: f64 = 1000.0;

/// By what factors a path must trail its peers to be called slow.
struct Tolerance {
    bandwidth: f64,
    latency: f64,
}

/// Latency varies more than bandwidth, with the number of switches on the way.
const USUAL: Tolerance = Tolerance {
    bandwidth: 1.6,
    latency: 3.0,
};
/// Ranks that wait for a core measure the kernel's scheduler more than the fabric.
const OVERSUBSCRIBED: Tolerance = Tolerance {
    bandwidth: 10.0,
    latency: f64::INFINITY,
};

pub fn check(survey: &Survey, oversubscribed: bool) -> Vec<Finding> {
    let tolerance = [&USUAL, &OVERSUBSCRIBED][usize::from(oversubscribed)];
    let mut findings = Vec::new();
    for (place, paths) in survey.paths_by_distance() {
        let latency = quantile(&paths, 0.5, |path| path.latency_us);
        let bandwidth = quantile(&paths, 0.5, Route::bandwidth);
        let caveat = only_if(oversubscribed, " (ranks outnumber cores)");
        let summary = format!("{place}: {}{caveat}", figures(latency, bandwidth));
        let share = |path: &Route| {
            link_rate(survey, path).map(|rate| (path.bandwidth() * 8.0 / rate, rate))
        };
        let line = |path: &&Route| {
            let link =
                share(path).map(|(share, rate)| format!(", {:.0}% of {rate} Gb/s", share * 100.0));
            let figures = figures(path.latency_us, path.bandwidth());
            format!("{path}: {figures}{}", link.unwrap_or_default())
        };
        let each = paths.iter().filter(|_| paths.len() > 1).map(line);
        let measured = Finding::ok(TOPIC, summary).because(each);
        findings.push(match latency > STALL_US && !oversubscribed {
            true => measured.warning("a latency this high usually means that other processes take the ranks' cores: use idle nodes (--exclusive in Slurm)"),
            false => measured,
        });

        let slow = slow_paths(&paths, tolerance);
        let is_slow = |path: &&Route| share(path).is_some_and(|(share, _)| share < LEAST_SHARE);
        if !slow.is_empty() {
            let finding = Finding::ok(TOPIC, blame(&slow)).because(slow.iter().map(line));
            findings.push(finding.warning(
                "every collective waits for its slowest rank: leave the node out (--exclude in \
                 Slurm), and check its load, cable and port errors",
            ));
        } else if !oversubscribed && paths.iter().all(is_slow) {
            let finding = Finding::ok(TOPIC, "Bandwidth is far below the link's rate");
            findings.push(finding.because(paths.iter().map(line)).warning(
                "check for other jobs' traffic, the MTU, and that ranks run on the adapter's socket",
            ));
        }
    }
    findings
}

fn figures(latency_us: f64, bandwidth: f64) -> String {
    let (bandwidth, unit) = match bandwidth < 1.0 {
        true => (bandwidth * 1000.0, "MB/s"),
        false => (bandwidth, "GB/s"),
    };
    format!("latency {latency_us:.2} µs, bandwidth {bandwidth:.1} {unit}")
}

/// The rate in Gbit/s of the device through which a path leaves its node.
fn link_rate(survey: &Survey, path: &Route) -> Option<f64> {
    let node = survey.node(&path.from).filter(|_| path.leaves_node())?;
    match path.carrier() {
        Carrier::Rdma => {
            let name = path.busiest(DeviceKind::Rdma)?;
            node.ports.iter().find(|port| port.name == name)?.gigabits()
        }
        Carrier::Tcp => node.interfaces.get(path.busiest(DeviceKind::Ip)?).copied(),
        Carrier::Shm | Carrier::Unknown => None,
    }
}

/// One bad node of three spoils two paths, so each is compared with the better quarter of them.
fn slow_paths<'a>(paths: &[&'a Route], tolerance: &Tolerance) -> Vec<&'a Route> {
    let least = quantile(paths, 0.75, Route::bandwidth) / tolerance.bandwidth;
    let most = quantile(paths, 0.2, |path| path.latency_us) * tolerance.latency;
    let slow = |path: &&Route| path.bandwidth() < least || path.latency_us > most;
    paths.iter().copied().filter(slow).collect()
}

/// A node is to blame if it is slow both as sender and as receiver.
fn blame(slow: &[&Route]) -> String {
    let senders = slow.iter().map(|path| path.from.as_str());
    let nodes: Vec<&str> = senders
        .filter(|&node| slow.iter().any(|path| path.to == node))
        .collect();
    match nodes[..] {
        [] => "Some paths are slower than the others".into(),
        [node] => format!("{node} is slower than the other nodes"),
        _ => format!("{} are slower than the other nodes", names(&nodes)),
    }
}

/// `paths` is not empty.
fn quantile(paths: &[&Route], share: f64, figure: impl Fn(&Route) -> f64) -> f64 {
    let mut figures: Vec<f64> = paths.iter().map(|path| figure(path)).collect();
    figures.sort_by(f64::total_cmp);
    figures[(share * (figures.len() - 1) as f64).round() as usize]
}

#[cfg(test)]
mod tests {
    use super::super::problems;
    use super::*;
    use crate::protocol::node::{EDR, infiniband};
    use crate::protocol::route::made_up::{burst, path};

    /// A ring on 100 Gbit/s whose links take these multiples of the time at 10 GB/s.
    fn ring(slowdowns: &[f64]) -> String {
        let host = |index: usize| format!("n{}", index % slowdowns.len());
        let mut survey = Survey::default();
        for (index, slowdown) in slowdowns.iter().enumerate() {
            let mut burst = burst([4, 0], [0, 0], Some(0));
            burst.seconds *= slowdown;
            survey
                .paths
                .push(path(&host(index), &host(index + 1), &[burst]));
            survey.nodes.push(infiniband(&host(index), &[EDR]));
        }
        problems(check(&survey, false))
    }

    #[test]
    fn the_node_between_two_slow_links_is_named() {
        assert_eq!(ring(&[1.0, 1.2, 1.1, 1.3]), "");
        assert!(ring(&[1.0, 2.0, 2.0]).starts_with("n2 is slower"));
        assert!(ring(&[2.0, 1.0, 1.0, 2.0]).starts_with("n0 is slower"));
        assert!(
            ring(&[1.0, 2.0, 1.0, 1.0])
                .starts_with("Some paths are slower than the others: n1 to n2")
        );
    }

    #[test]
    fn a_fabric_that_is_slow_everywhere_is_held_to_its_rate() {
        assert!(ring(&[4.0, 4.0]).contains("2.5 GB/s, 20% of 100 Gb/s"));
    }
}
