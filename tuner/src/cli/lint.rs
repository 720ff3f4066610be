//! `colltune lint`.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::Result;
use colltune_decision_tables::Assumption;
use colltune_libraries::formats::lint::{LintReport, LintSeverity};
use serde_json::{Value, json};

use super::flags::TuningFileFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::text::shown_after;

/// The text shows no more findings than this. `--json` has them all.
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct LintArgs {
    /// A colltune table, a library's own tuning file, a run folder or a ship folder
    file: PathBuf,
    /// Promises about the site's programs, under which more algorithms are safe: commutative,
    /// same-datatypes, basic-datatypes, valid-ignored-arguments, under-2gib
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    assume: Vec<Assumption>,
    #[command(flatten)]
    reading: TuningFileFlags,
}

pub fn run(args: LintArgs, output: &Output) -> Result<Status> {
    let reports = args
        .reading
        .reader()?
        .lint(&args.file, args.assume.into_iter().collect())?;
    let mut text = String::new();
    for (file, report) in &reports {
        describe(file, report, &mut text)?;
    }
    let mut values = reports.iter().map(|(file, report)| to_json(file, report));
    let mut value = values.next().unwrap_or_default();
    if let Some(beside) = values.next() {
        value["component_file"] = beside;
    }
    output.result(&value, text)?;
    let has = |severity| reports.iter().any(|(_, report)| report.count(severity) > 0);
    Ok(
        match (has(LintSeverity::Unclear), has(LintSeverity::Fault)) {
            (true, _) => Status::BadInput,
            (_, true) => Status::Problem,
            _ => Status::Done,
        },
    )
}

fn to_json(file: &Path, report: &LintReport) -> Value {
    json!({
        "file": file.to_string_lossy(),
        "target": report.target,
        "component": report.component,
        "faults": report.count(LintSeverity::Fault),
        "findings": report.findings,
    })
}

fn describe(file: &Path, report: &LintReport, text: &mut String) -> std::fmt::Result {
    let file = file.display();
    let mut shown: Vec<_> = report.findings.iter().collect();
    shown.sort_by_key(|finding| finding.severity);
    shown.truncate(SHOWN);
    shown.sort();
    for finding in &shown {
        let line = shown_after(":", finding.line);
        let kind = match finding.severity {
            LintSeverity::Fault => "fault: ",
            LintSeverity::Unclear => "",
            LintSeverity::Warning => "warning: ",
        };
        let (cause, remedy) = (&finding.cause, &finding.remedy);
        writeln!(text, "{file}{line}: {kind}{cause}\n  remedy: {remedy}")?;
    }
    if let more @ 1.. = report.findings.len() - shown.len() {
        writeln!(text, "... and {more} more, which --json lists")?;
    }
    let count = |severity, noun: &str| match report.count(severity) {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    };
    let faults = count(LintSeverity::Fault, "fault");
    let warnings = count(LintSeverity::Warning, "warning");
    let target = shown_after(" for ", report.target);
    let component = shown_after(", as ", report.component);
    match report.count(LintSeverity::Unclear) {
        0 => writeln!(text, "{file}: {faults} and {warnings}{target}{component}"),
        _ => writeln!(
            text,
            "{file}: no verdict, since colltune does not understand all of this file{target}{component}"
        ),
    }
}
