//! Running the cases of one kind on ranks that may crash or hang.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, Job, LaunchLost};
use crate::protocol::safety::{Case, Kind, Trial};
use crate::protocol::{Forcing, Layout, spread};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Wrong,
    Crashed,
    Hung,
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wrong => "returns an error or a wrong result",
            Self::Crashed => "crashes",
            Self::Hung => "hangs",
        })
    }
}

/// Ranks under one forcing, started when first needed and again after each loss.
pub struct Ranks<'a> {
    cluster: &'a Cluster,
    layout: Layout,
    forcing: Forcing,
    job: Option<Job>,
}

impl<'a> Ranks<'a> {
    pub fn new(cluster: &'a Cluster, layout: Layout, forcing: Forcing) -> Self {
        Self {
            cluster,
            layout,
            forcing,
            job: None,
        }
    }

    /// The first of `cases` that fails on `procs` of the ranks.
    pub fn first_failure(
        &mut self,
        kind: &Kind,
        procs: u32,
        cases: &[Case],
    ) -> Result<Option<(usize, Symptom)>> {
        if cases.is_empty() {
            return Ok(None);
        }
        let mut job = match self.job.take() {
            Some(job) => job,
            None => Job::start(self.cluster, self.layout, &self.forcing.environment)?,
        };
        let trial = Trial {
            members: spread(procs, self.layout.procs.0),
            switch: self.forcing.switch.clone(),
            kind: kind.clone(),
            cases: cases.to_vec(),
        };
        // Each case is a sign of life, and gets time for all ranks' data at 50 MB/s.
        let words = cases
            .iter()
            .map(|case| case.count as u64)
            .max()
            .unwrap_or(0);
        let silence =
            self.cluster.timeout / 2 + Duration::from_micros(4 * words * u64::from(procs) / 50);
        match job
            .ask_within(&trial, silence)
            .map_err(anyhow::Error::downcast::<LaunchLost>)
        {
            Ok(wrong) => {
                self.job = Some(job);
                Ok(wrong.first().map(|&index| (index, Symptom::Wrong)))
            }
            Err(Ok(lost)) => {
                let index = lost.step.and_then(|step| step.parse().ok()).unwrap_or(0);
                Ok(Some((
                    index,
                    if lost.hung {
                        Symptom::Hung
                    } else {
                        Symptom::Crashed
                    },
                )))
            }
            Err(Err(error)) => Err(error),
        }
    }
}
