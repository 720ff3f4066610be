//! IBM Spectrum LSF.

use std::env;
use std::time::Duration;

use anyhow::anyhow;
use itertools::Itertools;

use super::{Host, Scheduler, ask, hostfile, parse_time};

/// Each host's name and then its slots, with spaces between.
const COUNTS: &str = "LSB_MCPU_HOSTS";
/// A file with a line for each slot.
const FILE: &str = "LSB_DJOB_HOSTFILE";
/// A name for each slot. LSF leaves it out of large jobs.
const NAMES: &str = "LSB_HOSTS";

#[derive(Debug)]
pub struct Lsf;

impl Scheduler for Lsf {
    fn is_active(&self) -> bool {
        [COUNTS, FILE, NAMES]
            .iter()
            .any(|it| env::var_os(it).is_some())
    }

    fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        let (variable, words) = match (env::var(COUNTS), env::var_os(FILE)) {
            (Ok(_), _) => (COUNTS, 2),
            (_, Some(file)) => return hostfile::read_slots(file.as_ref()),
            _ => (NAMES, 1),
        };
        let list = env::var(variable)?;
        let list = Vec::from_iter(list.split_whitespace());
        let lines = list.chunks(words).map(|host| host.join(" ")).join("\n");
        hostfile::parse(&lines, 1).map_err(|cause| anyhow!("{variable}, at its entry {cause}"))
    }

    fn partition(&self) -> Option<String> {
        env::var("LSB_QUEUE").ok()
    }

    /// `bjobs` gives hours and minutes, and then a letter.
    fn time_left(&self) -> Option<Duration> {
        let job = env::var("LSB_JOBID").ok()?;
        let left = ask("bjobs", &["-noheader", "-o", "time_left", &job]).ok()?;
        parse_time(&format!("{}:0", left.split_whitespace().next()?))
    }
}
