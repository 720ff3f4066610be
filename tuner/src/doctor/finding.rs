//! One thing that the doctor has to say.

use std::fmt;

use serde::Serialize;

/// Evidence lines that the text shows for one finding. JSON holds them all.
const SHOWN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    /// Timings would be worthless.
    Fault,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub topic: &'static str,
    pub summary: String,
    pub evidence: Vec<String>,
    pub remedy: Option<String>,
}

impl Finding {
    pub(super) fn ok(topic: &'static str, summary: impl Into<String>) -> Self {
        Self {
            severity: Severity::Ok,
            topic,
            summary: summary.into(),
            evidence: Vec::new(),
            remedy: None,
        }
    }

    pub(super) fn warning(self, remedy: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub(super) fn fault(self, remedy: impl Into<String>) -> Self {
        Self {
            severity: Severity::Fault,
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub(super) fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn is_problem(&self) -> bool {
        self.severity != Severity::Ok
    }

    /// The finding, if anything speaks for it.
    pub(super) fn if_evident(self) -> Option<Self> {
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
        let mut detail = |line: &str| write!(f, "\n{:11}{line}", "");
        for line in self.evidence.iter().take(SHOWN) {
            detail(line)?;
        }
        if self.evidence.len() > SHOWN {
            detail(&format!(
                "and {} more (see --json)",
                self.evidence.len() - SHOWN
            ))?;
        }
        self.remedy
            .iter()
            .try_for_each(|remedy| detail(&format!("remedy: {remedy}")))
    }
}

/// Gathers the hosts that have the same thing to say into one line each: `a, b: text`.
pub fn by_host<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> Vec<String> {
    let mut groups = std::collections::BTreeMap::<String, Vec<&str>>::new();
    for (host, text) in lines {
        let hosts = groups.entry(text).or_default();
        if hosts.last() != Some(&host) {
            hosts.push(host);
        }
    }
    let line = |(text, hosts): (String, Vec<&str>)| format!("{}: {text}", names(&hosts));
    groups.into_iter().map(line).collect()
}

/// A list of hosts that stays short on a large job.
pub fn names(hosts: &[&str]) -> String {
    match hosts.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => hosts.join(", "),
    }
}
