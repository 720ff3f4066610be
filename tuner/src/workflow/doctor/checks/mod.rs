//! The judgements. Each turns gathered facts into findings, and touches nothing.

pub mod library;
pub mod ports;
pub mod ranks;
pub mod route;
pub mod speed;

/// The warnings and faults, one a line, with their evidence.
#[cfg(test)]
fn problems(findings: impl IntoIterator<Item = super::Finding>) -> String {
    let problems = findings.into_iter().filter(super::Finding::is_problem);
    problems
        .map(|found| format!("{}: {}\n", found.summary, found.evidence.join("; ")))
        .collect()
}
