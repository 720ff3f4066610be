//! Faults in a table or in a library's tuning file.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use super::export::{self, Destination};

use super::format_of;
use super::plan::FilePlan;
use crate::Target;
use crate::catalogue::Catalogue;
use crate::{Identity, LibraryVersion};
use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::{Assumption, Collective, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LintSeverity {
    /// The library would ignore or misread the file, or a legal program would fail under it.
    Fault,
    /// colltune does not understand this part, and gives no verdict on it.
    Unclear,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LintFinding {
    /// `None` for the file as a whole.
    pub line: Option<usize>,
    pub severity: LintSeverity,
    pub cause: String,
    pub remedy: String,
}

/// A line's number, or `None` for the whole file.
pub(crate) trait Line: Into<Option<usize>> {}
impl<T: Into<Option<usize>>> Line for T {}

/// What a check has found so far.
#[derive(Default)]
pub(crate) struct Findings(pub Vec<LintFinding>);

impl Findings {
    pub fn fault(&mut self, line: impl Line, cause: impl Display, remedy: impl Display) {
        self.0.push(LintFinding::fault(line, cause, remedy));
    }

    pub fn warn(&mut self, line: impl Line, cause: impl Display, remedy: impl Display) {
        self.0.push(LintFinding::warning(line, cause, remedy));
    }
}

impl LintFinding {
    pub(crate) fn fault(line: impl Line, cause: impl Display, remedy: impl Display) -> Self {
        Self {
            line: line.into(),
            severity: LintSeverity::Fault,
            cause: cause.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub(crate) fn warning(line: impl Line, cause: impl Display, remedy: impl Display) -> Self {
        Self {
            severity: LintSeverity::Warning,
            ..Self::fault(line, cause, remedy)
        }
    }

    /// `question` follows "cannot tell".
    pub(crate) fn unclear(line: impl Line, question: impl Display, remedy: impl Display) -> Self {
        Self {
            severity: LintSeverity::Unclear,
            ..Self::fault(line, format!("cannot tell {question}"), remedy)
        }
    }

    pub(crate) fn in_file(self, path: &Path) -> ReadError {
        let cause = format!("{}\n  remedy: {}", self.cause, self.remedy);
        ReadError::new(path, self.line, cause)
    }
}

/// What is known besides the file.
#[derive(Clone, Copy)]
pub struct LintOptions<'a> {
    pub target: Option<Target>,
    /// The installed version.
    pub library: Option<LibraryVersion>,
    /// The installed library's file, which tells MPICH's own branches from the site's.
    pub library_file: Option<&'a Path>,
    pub assume: &'a BTreeSet<Assumption>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LintReport {
    /// What the file was checked for. `None` for a table that names no runtime.
    pub target: Option<Target>,
    /// What the file is, if it steers a component above the library's algorithms.
    pub component: Option<&'static str>,
    /// Sorted by line.
    pub findings: Vec<LintFinding>,
}

impl LintReport {
    pub fn count(&self, severity: LintSeverity) -> usize {
        self.findings
            .iter()
            .filter(|it| it.severity == severity)
            .count()
    }

    pub fn faults(&self) -> impl Iterator<Item = &LintFinding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == LintSeverity::Fault)
    }
}

/// What a format's checks draw on.
pub struct LintContext<'a> {
    pub catalogue: &'a Catalogue,
    pub assume: &'a BTreeSet<Assumption>,
}

/// Checks a file. It fails if the file has no format that colltune reads.
pub fn lint(path: &Path, options: LintOptions) -> Result<LintReport, ReadError> {
    let content = files::read_bytes(path)?;
    let text = files::decode(&content);
    let given = options
        .target
        .or(options.library.and_then(|library| library.target().ok()));
    // A library that is at hand settles the version of its own files, and claims no others.
    let found = format_of(&text, path, options.target)?;
    let target = given
        .filter(|it| it.library() == found.library())
        .unwrap_or(found);
    let options = LintOptions {
        library: options
            .library
            .filter(|it| target.library().is_none_or(|own| own == it.library)),
        library_file: options
            .library_file
            .filter(|_| given.is_none_or(|it| it == target)),
        target: given,
        ..options
    };
    let mut report = match target.format(options.library_file)? {
        None => own_table(&text, path, options)?,
        Some(format) => {
            let context = LintContext {
                catalogue: &Catalogue::new(target, options.library),
                assume: options.assume,
            };
            let misread = options.library.and_then(|library| library.target().err());
            let mut findings = format.lint(&text, &context);
            findings.extend(
                misread.map(|cause| LintFinding::fault(None, cause, "do not use this file there")),
            );
            // Libraries read bytes.
            if !content.first().is_none_or(u8::is_ascii)
                && (content.contains(&0) || !format.skips_mark_before(&text))
            {
                let cause = "the library cannot read past the file's byte-order mark";
                findings.push(LintFinding::fault(1, cause, "save the file as plain ASCII"));
            }
            LintReport {
                target: Some(target),
                component: format.component(&text),
                findings,
            }
        }
    };
    report.findings.sort();
    report.findings.dedup();
    Ok(report)
}

fn own_table(text: &str, path: &Path, options: LintOptions) -> Result<LintReport, ReadError> {
    let mut table = match Table::from_yaml(text, path) {
        Ok(table) => table,
        Err(error) => {
            let remedy = "mend the file; nothing loads it as it is";
            let fault = LintFinding::fault(error.line, error.cause, remedy);
            return Ok(LintReport {
                target: options.target,
                component: None,
                findings: vec![fault],
            });
        }
    };
    table.source_mut().assume.extend(options.assume);
    let source = table.source();
    let measured = Identity::of(source);
    let target = options.target.or(measured.target());
    let format = target.map_or(Ok(None), |target| target.format(None))?;
    let mut found = Findings::default();
    if let Some(target) = target {
        let mut to = Destination::of(target);
        to.library = options.library;
        if let Err(error) = export::check_origin(source, to) {
            let cause = error.to_string();
            let cause = cause.lines().next().unwrap_or_default();
            found.fault(None, cause, "fit a table to this runtime's own timings");
        }
    } else {
        let cause = "the table names no target, so its algorithms were not checked";
        found.warn(None, cause, "pass --for TARGET");
    }
    let catalogue = target.map(|t| Catalogue::new(t, options.library.or(measured.version)));
    let mut lines = RuleLines::new(text);
    for (collective, tree) in table.trees() {
        for leaf in table.leaves(collective) {
            let (rule, choice, region) = (&leaf.rule, &leaf.choice, &leaf.region);
            let line = lines.find(collective, leaf);
            if region.is_empty() && tree.score.is_none() {
                let cause = format!(
                    "no call reaches {rule}: earlier rules take them all, or they were not swept"
                );
                found.warn(line, cause, "remove the rule, or move it up");
            }
            if region.is_empty() || choice.is_default() {
                continue;
            }
            let refusal = catalogue
                .as_ref()
                .and_then(|it| it.admit_from(source, collective, choice).err());
            if let Some(why) = refusal {
                let cause = format!("{rule} uses {choice}: {why}");
                found.fault(line, cause, "choose another algorithm");
            }
            if region.procs.end().0 == u32::MAX {
                let cause = format!("{rule} reaches every larger job");
                found.warn(
                    line,
                    cause,
                    "bound it with `swept`, or with a test of `procs`",
                );
            }
        }
        if let (Some(catalogue), Some(format)) = (&catalogue, &format) {
            for loss in FilePlan::new(&table, collective, catalogue, &**format).losses {
                found.warn(None, loss, "`verify` judges what is really shipped");
            }
        }
    }
    Ok(LintReport {
        target,
        component: None,
        findings: found.0,
    })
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
