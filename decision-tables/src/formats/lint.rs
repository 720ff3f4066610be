//! Faults in a table or in a library's tuning file.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use super::export::{self, Destination};
use super::mpich::Installed;
use super::plan::Plan;
use super::{format_of, intel, mpich, openmpi};
use crate::catalogue::{Catalogue, Library};
use crate::files::{self, ReadError};
use crate::table::Leaf;
use crate::target::{Assumption, Target};
use crate::{Choice, Collective, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The library would ignore or misread the file, or a legal program would fail under it.
    Fault,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// `None` for the file as a whole.
    pub line: Option<usize>,
    pub severity: Severity,
    pub cause: String,
    pub remedy: String,
}

impl Finding {
    pub(super) fn fault(
        line: impl Into<Option<usize>>,
        cause: impl Display,
        remedy: impl Display,
    ) -> Self {
        Self {
            line: line.into(),
            severity: Severity::Fault,
            cause: cause.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub(super) fn warning(
        line: impl Into<Option<usize>>,
        cause: impl Display,
        remedy: impl Display,
    ) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::fault(line, cause, remedy)
        }
    }

    pub(super) fn in_file(self, path: &Path) -> ReadError {
        ReadError::new(
            path,
            self.line,
            format!("{}\n  remedy: {}", self.cause, self.remedy),
        )
    }
}

/// What is known besides the file.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub target: Option<Target>,
    /// The installed product and version, such as `Open MPI 4.1.4`.
    pub library: Option<&'a str>,
    /// The installed library's file, which tells MPICH's own branches from the site's.
    pub library_file: Option<&'a Path>,
    pub assume: &'a BTreeSet<Assumption>,
    /// Why the built-in runtime would not take a choice. Its catalogue lies in another crate.
    pub builtin_refuses: fn(&Collective, &Choice) -> Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// What the file was checked for. `None` for a table that names no runtime.
    pub target: Option<Target>,
    /// Sorted by line.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Fault)
    }
}

/// What a format's checks draw on.
pub(super) struct Context<'a> {
    pub catalogue: &'a Catalogue,
    pub assume: &'a BTreeSet<Assumption>,
    pub installed: Option<&'a Installed>,
}

/// Checks a file. It fails only if the file or the library cannot be read at all.
pub fn lint(path: &Path, options: Options) -> Result<Report, ReadError> {
    let content = files::read_bytes(path)?;
    let text = files::decode(&content);
    let library = options.library.and_then(Library::parse);
    let given = options.target.or(library.and_then(Library::target));
    let mut report = match format_of(&text, path, given) {
        Target::Builtin => own_table(
            path,
            Options {
                target: given,
                ..options
            },
        ),
        target => {
            let library_file = options.library_file.filter(|_| target == Target::Mpich);
            let installed = library_file.map(Installed::read).transpose()?;
            let catalogue = Catalogue::new(target, options.library);
            let context = Context {
                catalogue: &catalogue,
                assume: options.assume,
                installed: installed.as_ref(),
            };
            let mut findings = library_file_findings(&text, &context, library);
            // Libraries read bytes. Only Open MPI skips some, before a number or a comment.
            let skipped = matches!(target, Target::OpenMpi4 | Target::OpenMpi5)
                && !content.contains(&0)
                && !text.starts_with(char::is_alphabetic);
            if !skipped && !content.first().is_none_or(u8::is_ascii) {
                let cause = "the library cannot read past the file's byte-order mark";
                findings.push(Finding::fault(1, cause, "save the file as plain ASCII"));
            }
            Report {
                target: Some(target),
                findings,
            }
        }
    };
    report.findings.sort();
    report.findings.dedup();
    Ok(report)
}

fn library_file_findings(text: &str, context: &Context, library: Option<Library>) -> Vec<Finding> {
    let mut findings = library_file(text, context);
    if let Some(library) = library.filter(|library| library.target().is_none()) {
        let cause =
            format!("{library} shifts the blocks of a classic rules file to other process counts");
        findings.push(Finding::fault(None, cause, "do not use this file there"));
    }
    findings
}

pub(super) fn library_file(text: &str, context: &Context) -> Vec<Finding> {
    match context.catalogue.target() {
        Target::Mpich => mpich::lint(text, context),
        Target::Intel => intel::lint(text, context),
        _ => openmpi::lint(text, context),
    }
}

fn own_table(path: &Path, options: Options) -> Report {
    let loaded = files::read_text(path).and_then(|text| Ok((Table::from_yaml(&text, path)?, text)));
    let (mut table, text) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            let fault = Finding::fault(
                error.line,
                error.cause,
                "mend the file; nothing loads it as it is",
            );
            return Report {
                target: options.target,
                findings: vec![fault],
            };
        }
    };
    table.source_mut().assume.extend(options.assume);
    let source = table.source();
    let target = options
        .target
        .or_else(|| source.runtime.as_ref()?.parse().ok());
    let mut findings = Vec::new();
    match target.map(|target| Destination {
        library: options.library,
        ..Destination::of(target)
    }) {
        None => findings.push(Finding::warning(
            None,
            "the table names no target, so its algorithms were not checked",
            "pass --for TARGET",
        )),
        Some(to) => {
            if let Err(error) = export::check_origin(source, to) {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                findings.push(Finding::fault(
                    None,
                    cause,
                    "fit a table to this runtime's own timings",
                ));
            }
        }
    }
    let catalogue =
        target.map(|t| Catalogue::new(t, options.library.or(source.library.as_deref())));
    let mut lines = RuleLines::new(&text);
    for (collective, tree) in table.trees() {
        for leaf in table.leaves(collective) {
            let (
                line,
                Leaf {
                    rule,
                    choice,
                    region,
                },
            ) = (lines.find(collective, leaf), leaf);
            if region.is_empty() && tree.score.is_none() {
                let cause = format!(
                    "no call reaches {rule}: earlier rules take them all, or they were not swept"
                );
                findings.push(Finding::warning(
                    line,
                    cause,
                    "remove the rule, or move it up",
                ));
            }
            if region.is_empty() || choice.is_default() {
                continue;
            }
            let refusal = catalogue
                .as_ref()
                .and_then(|catalogue| match catalogue.target() {
                    Target::Builtin => (options.builtin_refuses)(collective, choice),
                    _ => catalogue
                        .admit_from(source, collective, choice)
                        .err()
                        .map(|why| why.to_string()),
                });
            if let Some(why) = refusal {
                findings.push(Finding::fault(
                    line,
                    format!("{rule} uses {choice}: {why}"),
                    "choose another algorithm",
                ));
            }
            if region.procs.end().0 == u32::MAX {
                let cause = format!("{rule} reaches every larger job");
                findings.push(Finding::warning(
                    line,
                    cause,
                    "bound it with `swept`, or with a test of `procs`",
                ));
            }
        }
        if let Some(catalogue) = catalogue.as_ref().filter(|c| c.target() != Target::Builtin) {
            let losses = Plan::new(&table, collective, catalogue).losses.into_iter();
            findings.extend(losses.map(|loss| {
                Finding::warning(None, loss, "`verify` judges what is really shipped")
            }));
        }
    }
    Report { target, findings }
}

/// Finds rules in a table's text, since the YAML parser keeps no lines.
struct RuleLines {
    /// The lines of each `name:` value, and of each `use:` value under a collective, last first.
    found: HashMap<(Option<Collective>, String), Vec<usize>>,
}

impl RuleLines {
    fn new(text: &str) -> Self {
        let mut found = HashMap::<_, Vec<usize>>::new();
        let mut section = None;
        for (line, content) in (1..).zip(text.lines()) {
            let code = content.split('#').next().unwrap_or_default();
            for field in code.split([',', '{', '}', '[', ']']) {
                let Some((key, value)) = field.split_once(':') else {
                    continue;
                };
                let value = value.trim_matches([' ', '"', '\'']).to_owned();
                match key.trim_matches([' ', '-', '"', '\'']) {
                    "name" => found.entry((None, value)).or_default().push(line),
                    "use" => found
                        .entry((section.clone(), value))
                        .or_default()
                        .push(line),
                    key => section = key.parse().ok().filter(Collective::is_standard).or(section),
                }
            }
        }
        found.values_mut().for_each(|lines| lines.reverse());
        Self { found }
    }

    fn find(&mut self, collective: &Collective, leaf: &Leaf) -> Option<usize> {
        let mut next = |key| self.found.get_mut(&key)?.pop();
        let by_use = next((Some(collective.clone()), leaf.choice.algorithm.clone()));
        next((None, leaf.rule.clone())).or(by_use)
    }
}
