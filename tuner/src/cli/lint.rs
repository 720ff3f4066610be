//! `colltune lint`.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::Assumption;
use colltune_libraries::formats::lint::{LintOptions, LintSeverity, lint};
use serde_json::json;

use super::lookup::TuningFileFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::export::named_library;

/// The text shows no more findings than this. `--json` has them all.
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct LintArgs {
    /// A colltune table, or a library's own tuning file
    file: PathBuf,
    /// Promises about the site's programs, under which more algorithms are safe: commutative,
    /// same-datatypes, basic-datatypes, valid-ignored-arguments, under-2gib
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    assume: Vec<Assumption>,
    #[command(flatten)]
    reading: TuningFileFlags,
}

pub fn run(args: LintArgs, output: &Output) -> Result<Status> {
    let library = named_library(&args.reading.runtime.clone().into(), None)?;

    let options = LintOptions {
        target: args.reading.target(library.as_ref()),
        library: library.as_ref().map(|library| library.version),
        library_file: library.as_ref().map(|library| &*library.path),
        assume: &args.assume.into_iter().collect(),
    };
    let report = lint(&args.file, options)?;
    let (file, faults) = (args.file.display().to_string(), report.faults().count());

    let mut shown: Vec<_> = report.findings.iter().collect();
    shown.sort_by_key(|finding| finding.severity);
    shown.truncate(SHOWN);
    shown.sort();
    let mut text = String::new();
    for finding in &shown {
        let line = finding
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        let kind = if finding.severity == LintSeverity::Fault {
            "fault"
        } else {
            "warning"
        };
        writeln!(
            text,
            "{file}{line}: {kind}: {}\n  remedy: {}",
            finding.cause, finding.remedy
        )?;
    }
    if report.findings.len() > SHOWN {
        writeln!(
            text,
            "... and {} more, which --json lists",
            report.findings.len() - SHOWN
        )?;
    }
    let count = |count: usize, noun: &str| match count {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    };
    let target = report
        .target
        .map(|target| format!(" for {target}"))
        .unwrap_or_default();
    let warnings = report.findings.len() - faults;
    write!(
        text,
        "{file}: {} and {}{target}",
        count(faults, "fault"),
        count(warnings, "warning")
    )?;

    let value = json!({ "file": file, "target": report.target, "faults": faults, "findings": report.findings });
    output.result(&value, text)?;
    Ok(if faults == 0 {
        Status::Done
    } else {
        Status::Problem
    })
}
