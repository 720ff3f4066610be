//! The kinds of file that commands write, and how each is recognised.

use std::path::Path;

use colltune_decision_tables::Table;

use super::{Edits, OutputKind};

const fn kind(name: &'static str, edits: Edits, is_one: fn(&str) -> bool) -> OutputKind {
    OutputKind {
        name,
        edits,
        is_one,
    }
}

pub const TABLE: OutputKind = kind("decision table", Edits::Checksummed, |text| {
    text.starts_with("# A colltune decision table.")
        || Table::from_yaml(text, Path::new("")).is_ok()
});

/// `export` has read the file that it replaces, and refused one in another format.
pub const TUNING_FILE: OutputKind = kind("tuning file", Edits::Undetectable, |_| true);

/// `import` has read the file that it replaces, and writes all its rows again.
pub const TIMINGS: OutputKind = kind("timings file", Edits::NotKept, |_| true);

pub const PROFILE: OutputKind = kind("profile", Edits::NotKept, |text| {
    text.starts_with("collective,procs,nodes,bytes,calls,")
});

pub const RUN_SETTINGS: OutputKind = kind(
    "colltune run's settings",
    Edits::ChecksummedPrivate,
    |text| text.contains("\nfingerprint:") && text.contains("\nlayouts:"),
);

/// A run's launcher line with all its values.
pub const LAUNCHER: OutputKind = kind("launcher line", Edits::NotKept, |text| {
    text.starts_with(LAUNCHER_HEADER)
});
pub const LAUNCHER_HEADER: &str =
    "# The launcher of this colltune run, with the values that run.yaml hides.\n";

pub const BATCH_SCRIPT: OutputKind =
    kind("colltune batch script", Edits::ChecksummedPrivate, |text| {
        text.contains("# Submit this script again to continue the run.")
    });

pub const DIAGNOSIS: OutputKind = kind("check of the fabric", Edits::NotKept, |text| {
    has_keys(text, &["carried_by", "findings"])
});

pub const VERIFICATION: OutputKind = kind("verification", Edits::NotKept, |text| {
    has_keys(text, &["faults", "cells"])
});

pub const PROGRESS: OutputKind = kind("record of an unfinished tune", Edits::NotKept, |text| {
    has_keys(text, &["timed_cells", "passed_cases"])
});

pub const PAGE: OutputKind = kind("colltune report", Edits::NotKept, |text| {
    text.starts_with("<!DOCTYPE") && text.contains("colltune report")
});

pub const CROSSOVERS: OutputKind = kind("list of crossovers", Edits::NotKept, |text| {
    text.starts_with("run,collective,along,") || has_keys(text, &["version", "crossovers"])
});

pub const PLOT: OutputKind = kind("plot", Edits::NotKept, |text| {
    text.starts_with("<svg") || text.starts_with("\u{fffd}PNG")
});

/// The files of a report's folder, apart from its plots.
pub const REPORT_FILES: [(&str, &OutputKind); 3] = [
    ("report.html", &PAGE),
    ("crossovers.csv", &CROSSOVERS),
    ("crossovers.json", &CROSSOVERS),
];

fn has_keys(json: &str, keys: &[&str]) -> bool {
    json.starts_with('{') && keys.iter().all(|key| json.contains(&format!("\"{key}\":")))
}
