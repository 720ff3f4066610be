//! A table as one library's tuning file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::lint::{LintContext, LintSeverity};

use super::plan::{Block, FilePlan};
use super::{Format, format_of};
use crate::Target;
use crate::catalogue::Catalogue;
use crate::{ComponentFile, Identity, Installation, LibraryVersion};
use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Collective, Table};
use itertools::Itertools;

/// Where a table is going.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    pub target: Target,
    /// The installed version. Unset, the table's own.
    pub library: Option<LibraryVersion>,
    /// The installed library's file, for a target that needs it.
    pub library_file: Option<&'a Path>,
    /// A tuning file whose other collectives are kept.
    pub existing: Option<&'a Path>,
}

impl<'a> Destination<'a> {
    pub fn new(
        target: Target,
        installed: Option<&'a Installation>,
        existing: Option<&'a Path>,
    ) -> Self {
        Self {
            target,
            library: installed.map(|it| it.version),
            library_file: installed.map(|it| &*it.path),
            existing,
        }
    }

    pub fn of(target: Target) -> Self {
        Self::new(target, None, None)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Exported {
    pub text: String,
    /// The collectives for which the table's rules replace a default.
    pub tuned: BTreeSet<Collective>,
    /// The file that goes beside the tuning file, with its text. Jobs need its variable set too.
    pub component_file: Option<(ComponentFile, String)>,
    /// The table as the shared object reads it, if that runs the algorithms.
    pub rules: Option<String>,
    /// The variables that switch components off. Jobs need them besides the file.
    pub switches: BTreeMap<String, String>,
    /// Where the file chooses otherwise than the table, and why.
    pub losses: Vec<String>,
    /// What else a site should know, such as how far a switch reaches.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("{0}\n  cause: {1}\n  remedy: keep the defaults there, or tune it with --via preload")]
    NoTarget(String, &'static str),
    #[error(
        "the table was fitted to timings of {measured}, not of {wanted}\n  cause: one runtime's timings say nothing about another's algorithms\n  remedy: sweep {wanted} itself, and fit those timings"
    )]
    OtherRuntime { measured: String, wanted: String },
    #[error(
        "the library is {library}, but the target is {target}\n  remedy: name the right one with --library, or change --to"
    )]
    OtherLibrary { library: String, target: Target },
    #[error("{target} cannot take these rules:\n  {}\n  remedy: edit them, or fit again with `--for {target}`", rules.join("\n  "))]
    Refused { target: Target, rules: Vec<String> },
    #[error("the table's `switch_off` names `{component}`, which {target} does not have")]
    Component { component: String, target: Target },
    #[error(
        "the table's rules hold only with `{0}` switched off\n  cause: that switch reaches every collective of every job, also outside the rules\n  remedy: ask for it with `--switch-off {0}`, and let `verify` measure its cost"
    )]
    Unconfined(String),
    #[error(
        "a tuning file replaces the library's whole tree, so it must start from the library's own\n  remedy: name the library with --library"
    )]
    NeedsLibrary,
    #[error(
        "{0}\n  The existing file was left as it is; mend it, remove it or choose another name."
    )]
    Existing(ReadError),
    #[error(transparent)]
    Read(#[from] ReadError),
}

/// The retuned collectives. A plan without rules removes what an existing file holds.
pub type Plans = BTreeMap<Collective, Vec<Block>>;

/// What a format's writer is given.
#[derive(Clone, Copy)]
pub struct NewRules<'a> {
    pub plans: &'a Plans,
    pub catalogue: &'a Catalogue,
    pub source: &'a Source,
    /// The text of a file whose other collectives are kept.
    pub existing: Option<&'a str>,
}

/// Writes `table` in the destination's format.
pub fn export(table: &Table, to: Destination) -> Result<Exported, ExportError> {
    let (source, target) = (table.source(), to.target);
    check_origin(source, to)?;
    if target.needs_library_file() && to.library_file.is_none() {
        return Err(ExportError::NeedsLibrary);
    }
    let catalogue = Catalogue::new(target, to.library.or(Identity::of(source).version));
    let format = target.format(to.library_file)?;
    check_rules(table, &catalogue, format.as_deref())?;
    let mut exported = Exported::default();
    let Some(format) = format else {
        let existing = to
            .existing
            .map(Table::load)
            .transpose()
            .map_err(ExportError::Existing)?;
        existing
            .iter()
            .try_for_each(|old| check_origin(old.source(), to))?;
        let merged = existing.map(|old| table.over(&old));
        let table = merged.as_ref().unwrap_or(table);
        exported.text = table.to_yaml();
        exported.tuned = table
            .rules()
            .map(|(collective, _)| collective.clone())
            .collect();
        target.add_switches(table, &mut exported)?;
        return Ok(exported);
    };
    let mut plans = Plans::new();
    for collective in table
        .trees()
        .keys()
        .filter(|c| Collective::SWEPT.contains(c))
    {
        let plan = FilePlan::new(table, collective, &catalogue, &*format);
        if !plan.blocks.iter().all(Block::is_default) {
            exported.tuned.insert(collective.clone());
        }
        exported.losses.extend(plan.losses);
        plans.insert(collective.clone(), plan.blocks);
    }
    let switched = exported
        .tuned
        .iter()
        .filter_map(|it| source.switch_off.get(it));
    if let Some(component) = switched.flatten().find(|it| target.reach_of(it).is_none()) {
        return Err(ExportError::Component {
            component: component.clone(),
            target,
        });
    }
    let mut unconfined = exported
        .tuned
        .iter()
        .flat_map(|it| target.unconfined(source, it));
    if let Some(component) = unconfined.find(|it| !source.switch_off_everywhere.contains(*it)) {
        return Err(ExportError::Unconfined(component.clone()));
    }
    target.add_switches(table, &mut exported)?;
    let existing = to
        .existing
        .map(|path| read_existing(path, target))
        .transpose()?;
    let existing = existing.as_deref().filter(|text| !text.trim().is_empty());
    let mut rules = NewRules {
        plans: &plans,
        catalogue: &catalogue,
        source,
        existing,
    };
    let path = to.existing.unwrap_or(Path::new(""));
    let Written {
        text,
        kept,
        replaced,
    } = format
        .write(rules)
        .map_err(|fatal| ExportError::Existing(fatal.in_file(path)))?;
    for (verb, collectives) in [("kept", &kept), ("replaced", &replaced)] {
        if !collectives.is_empty() {
            let (path, names) = (path.display(), names(collectives));
            exported
                .notes
                .push(format!("{verb} the rules that {path} had for {names}"));
        }
    }
    if !kept.is_empty() {
        let context = LintContext {
            catalogue: &catalogue,
            assume: &source.assume,
        };
        let faults = format
            .lint(&text, &context)
            .into_iter()
            .filter(|f| f.severity == LintSeverity::Fault);
        exported
            .notes
            .extend(faults.map(|fault| format!("a kept rule has a fault: {}", fault.cause)));
    }
    if let Some(file) = target.component_file() {
        let beside = file.beside(path);
        let existing = existing
            .filter(|_| beside.exists())
            .map(|_| files::read_text(&beside));
        let existing = existing.transpose().map_err(ExportError::Existing)?;
        rules.existing = existing.as_deref();
        let written = format.write_component_file(rules);
        if let Some(text) =
            written.map_err(|fatal| ExportError::Existing(fatal.in_file(&beside)))?
        {
            exported
                .switches
                .extend(file.enabled_by.map(|name| (name.into(), "1".into())));
            exported.component_file = Some((file, text));
        }
    }
    exported.text = text;
    Ok(exported)
}

/// A format's text, and what became of an existing file's collectives.
#[derive(Default)]
pub struct Written {
    pub text: String,
    pub kept: BTreeSet<Collective>,
    pub replaced: BTreeSet<Collective>,
}

fn read_existing(path: &Path, target: Target) -> Result<String, ExportError> {
    let text = files::read_text(path).map_err(ExportError::Existing)?;
    let found = format_of(&text, path, Some(target)).map_err(ExportError::Existing)?;
    let other = match found.format(None)? {
        Some(format) => format.component(&text),
        None => Some("a colltune table"),
    };
    if let Some(other) = other {
        let cause = format!("this is {other}, not the tuning file for {target}");
        return Err(ExportError::Existing(ReadError::new(path, None, cause)));
    }
    Ok(text)
}

/// Refuses timings of another runtime, and libraries that would misread the file.
pub fn check_origin(source: &Source, to: Destination) -> Result<(), ExportError> {
    let (measured, target) = (Identity::of(source), to.target);
    for (library, role) in [
        (measured.version, "the table comes from"),
        (to.library, "the library is"),
    ] {
        if let Some(library) = library.filter(|it| !it.takes(target))
            && let Err(cause) = library.target()
        {
            return Err(ExportError::NoTarget(format!("{role} {library}"), cause));
        }
    }
    if let Some(library) = to.library.filter(|library| !library.takes(target)) {
        return Err(ExportError::OtherLibrary {
            library: library.to_string(),
            target,
        });
    }
    // A table that names an unknown library must not serve every known one.
    let is_unknown =
        target == Target::PRELOAD && source.library.is_some() && measured.version.is_none();
    if measured.suits(target, to.library) && !is_unknown {
        return Ok(());
    }
    let measured = source.library.clone().or(source.runtime.clone());
    Err(ExportError::OtherRuntime {
        measured: measured.unwrap_or_default(),
        wanted: to.library.map_or(target.to_string(), |it| it.to_string()),
    })
}

/// The collectives' names, with commas between.
pub fn names<'a>(collectives: impl IntoIterator<Item = &'a Collective>) -> String {
    collectives.into_iter().join(", ")
}

pub const UNNAMEABLE: &str = "this library's tuning file has no way to name it";

fn check_rules(
    table: &Table,
    catalogue: &Catalogue,
    format: Option<&dyn Format>,
) -> Result<(), ExportError> {
    let refusals = table.rules().filter_map(|(collective, leaf)| {
        let algorithm = catalogue.canonical(collective, &leaf.choice).algorithm;
        let why = match catalogue.admit_from(table.source(), collective, &leaf.choice) {
            Err(refusal) => refusal.to_string(),
            Ok(()) if format.is_none_or(|it| it.can_name(catalogue, collective, &algorithm)) => {
                return None;
            }
            Ok(()) => UNNAMEABLE.into(),
        };
        Some(format!("{} uses {}: {why}", leaf.rule, leaf.choice))
    });
    let (target, rules) = (catalogue.target(), refusals.take(20).collect_vec());
    match rules.is_empty() {
        true => Ok(()),
        false => Err(ExportError::Refused { target, rules }),
    }
}

/// Where a table came from, in lines that are safe inside a comment.
pub(crate) fn provenance(source: &Source, target: Target) -> Vec<String> {
    let version = env!("CARGO_PKG_VERSION");
    let mut lines = vec![format!("written by colltune {version} for {target}")];
    lines.extend(origin(source));
    for caveat in &source.caveats {
        lines.push(format!("the timings were {}", caveat.name()));
    }
    for (name, value) in &source.fingerprint {
        lines.push(commented(&format!("{name}: {value}")));
    }
    lines
}

/// What was measured, and what is assumed.
pub(crate) fn origin(source: &Source) -> [String; 2] {
    let measured = source.library.as_ref().or(source.runtime.as_ref());
    let measured = commented(measured.map_or("an unnamed runtime", String::as_str));
    let assumed = match source.assume.is_empty() {
        true => "assumes: nothing about the programs".to_owned(),
        false => format!("assumes: {}", source.assume.iter().join(", ")),
    };
    [format!("from timings of {measured}"), assumed]
}

/// In Tcl, a backslash would continue a comment, and a brace counts even there.
fn commented(text: &str) -> String {
    text.replace(|c: char| c.is_control() || "\\{}".contains(c), " ")
}
