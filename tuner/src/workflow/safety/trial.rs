//! Running cases on ranks that may crash or hang.

use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, Job, LaunchLost};
use crate::protocol::safety::{Case, Trial};
use crate::protocol::{Environment, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Symptom {
    #[strum(to_string = "returns an error or a wrong result")]
    Wrong,
    #[strum(to_string = "crashes")]
    Crashed,
    #[strum(to_string = "hangs")]
    Hung,
}

/// A launch in one environment, started when first needed and again after each loss.
pub struct Relauncher<'a> {
    cluster: &'a Cluster,
    layout: Layout,
    environment: Environment,
    job: Option<Job>,
    /// What the latest launch has run, up to and with its last case.
    history: Vec<Trial>,
}

impl<'a> Relauncher<'a> {
    pub fn new(cluster: &'a Cluster, layout: Layout, environment: Environment) -> Self {
        Self {
            cluster,
            layout,
            environment,
            job: None,
            history: Vec::new(),
        }
    }

    /// Ends the launch, and returns what it has run.
    pub fn end(&mut self) -> Vec<Trial> {
        self.job = None;
        std::mem::take(&mut self.history)
    }

    /// The index of the first case that fails.
    pub fn first_failure(&mut self, batch: &Trial) -> Result<Option<(usize, Symptom)>> {
        let mut job = match self.job.take() {
            Some(job) => job,
            None => {
                self.history.clear();
                Job::start(self.cluster, self.layout, &self.environment)?
            }
        };
        // Each case is a sign of life, and gets time for all ranks' data at 50 MB/s.
        let bytes = |case: &Case| case.count as u64 * case.kind.item.size();
        let most = batch.cases.iter().map(bytes).max().unwrap_or(0);
        let silence = self.cluster.timeout / 2
            + Duration::from_micros(most * batch.members.len() as u64 / 50);
        let failure = match job.ask_within(batch, silence) {
            Ok(wrong) => {
                self.job = Some(job);
                wrong.first().map(|&index| (index, Symptom::Wrong))
            }
            Err(error) => {
                let lost = error.downcast::<LaunchLost>()?;
                // Starting a launch on a dead node can take minutes to fail.
                let index = lost.step.and_then(|step| step.parse().ok()).unwrap_or(0);
                match lost
                    .hung
                    .then(|| self.cluster.dead_hosts(self.layout))
                    .transpose()?
                {
                    Some(dead) if !dead.0.is_empty() => return Err(dead.into()),
                    Some(_) => Some((index, Symptom::Hung)),
                    None => Some((index, Symptom::Crashed)),
                }
            }
        };
        let ran = failure.map_or(batch.cases.len(), |(index, _)| index + 1);
        self.history.push(batch.with(&batch.cases[..ran]));
        Ok(failure)
    }
}
