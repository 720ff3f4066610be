//! PBS Professional, OpenPBS and Torque.

use std::env;
use std::time::Duration;

use super::{Host, Scheduler, ask, hostfile, parse_time};

/// The file with a line for each rank that the job asked for.
const NODES: &str = "PBS_NODEFILE";

#[derive(Debug)]
pub struct Pbs;

impl Scheduler for Pbs {
    fn is_active(&self) -> bool {
        env::var_os(NODES).is_some()
    }

    fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        hostfile::read_slots(env::var(NODES)?.as_ref())
    }

    fn partition(&self) -> Option<String> {
        env::var("PBS_QUEUE").ok()
    }

    fn time_left(&self) -> Option<Duration> {
        let job = ask("qstat", &["-f", &env::var("PBS_JOBID").ok()?]).ok()?;
        let time = |name: &str| {
            let mut values = job.lines().filter_map(|line| line.split_once('='));
            parse_time(values.find(|(key, _)| key.trim() == name)?.1)
        };
        let used = time("resources_used.walltime").unwrap_or_default();
        time("Walltime.Remaining")
            .or_else(|| Some(time("Resource_List.walltime")?.saturating_sub(used)))
    }
}
