//! Grid Engine, in a parallel environment.

use std::time::Duration;
use std::{env, fs};

use anyhow::anyhow;
use colltune_decision_tables::files;
use itertools::Itertools;

use super::{Host, Scheduler, ask, hostfile, parse_time};

/// The file whose lines have a host, its slots, a queue and the bound cores.
const HOSTS: &str = "PE_HOSTFILE";

#[derive(Debug)]
pub struct GridEngine;

impl Scheduler for GridEngine {
    fn is_active(&self) -> bool {
        env::var_os(HOSTS).is_some()
    }

    fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        let path = env::var(HOSTS)?;
        let text = files::read_text(path.as_ref())?;
        let mut lines = text
            .lines()
            .map(|line| line.split_whitespace().take(2).join(" "));
        hostfile::parse(&lines.join("\n"), 1).map_err(|cause| anyhow!("{path}:{cause}"))
    }

    fn partition(&self) -> Option<String> {
        env::var("QUEUE").ok()
    }

    /// The host file was written when the job started.
    fn time_left(&self) -> Option<Duration> {
        let job = ask("qstat", &["-j", &env::var("JOB_ID").ok()?]).ok()?;
        let limit = job.split_once("h_rt=")?.1.split([',', ' ', '\n']).next()?;
        let started = fs::metadata(env::var_os(HOSTS)?).ok()?.modified().ok()?;
        Some(parse_time(limit)?.saturating_sub(started.elapsed().unwrap_or_default()))
    }
}
