//! What the doctor found: the content of `doctor.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Evidence lines that the text shows for one finding. JSON holds them all.
const SHOWN: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    /// For the farthest pair of ranks.
    pub carried_by: Carrier,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub identity: Identity,
}

impl Diagnosis {
    pub fn has_fault(&self) -> bool {
        self.count(Severity::Fault) > 0
    }

    /// The faults and warnings.
    pub fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_problem())
    }

    fn count(&self, severity: Severity) -> usize {
        self.problems()
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let counted = |severity, noun: &str| match self.count(severity) {
            0 => format!("no {noun}"),
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        };
        let faults = counted(Severity::Fault, "fault");
        let warnings = counted(Severity::Warning, "warning");
        write!(f, "\nFound {faults} and {warnings}.")?;
        match self.carried_by {
            Carrier::Unknown => Ok(()),
            carrier => write!(f, " The farthest ranks talk over {carrier}."),
        }
    }
}

pub type Fingerprint = BTreeMap<String, String>;

/// A cluster as a run folder records it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub fingerprint: Fingerprint,
    /// The nodes' RDMA is Soft-RoCE or the like, so they are a test rig, also for TCP.
    pub emulated: bool,
}

/// Sorted from the most telling to the least, where paths differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Carrier {
    Tcp,
    Rdma,
    #[strum(to_string = "shared memory")]
    Shm,
    #[strum(to_string = "an unknown route")]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    /// Timings would be worthless.
    Fault,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub topic: String,
    pub summary: String,
    #[serde(default)]
    pub evidence: Vec<String>,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn ok(topic: &str, summary: impl Into<String>) -> Self {
        Self {
            severity: Severity::Ok,
            topic: topic.into(),
            summary: summary.into(),
            evidence: Vec::new(),
            remedy: None,
        }
    }

    pub fn warning(self, remedy: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub fn fault(self, remedy: impl Into<String>) -> Self {
        Self {
            severity: Severity::Fault,
            ..self.warning(remedy)
        }
    }

    pub fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn is_problem(&self) -> bool {
        self.severity != Severity::Ok
    }

    /// The finding, if anything speaks for it.
    pub fn if_evident(self) -> Option<Self> {
        (!self.evidence.is_empty()).then_some(self)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Fault => "FAULT",
        };
        write!(f, "{label:8} {}", self.summary)?;
        let more = self.evidence.len().saturating_sub(SHOWN);
        let mut details = Vec::from_iter(self.evidence.iter().take(SHOWN).cloned());
        details.extend((more > 0).then(|| format!("and {more} more (see --json)")));
        details.extend(self.remedy.iter().map(|it| format!("remedy: {it}")));
        details
            .iter()
            .try_for_each(|it| write!(f, "\n{:11}{it}", ""))
    }
}
