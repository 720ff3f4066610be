//! A table as one library's tuning file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::components::{self, DEVICE};
use super::lint::{self, Context, Severity};
use super::mpich::Installed;
use super::plan::{Block, Plan};
use super::{format_of, intel, mpich, openmpi};
use crate::catalogue::{Catalogue, Library};
use crate::files::{self, ReadError};
use crate::table::{Caveat, Source};
use crate::target::Target;
use crate::{Choice, Collective, Table};

/// Where a table is going.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    pub target: Target,
    /// The installed product and version, such as `MPICH 5.0.2`. Unset, the table's own.
    pub library: Option<&'a str>,
    /// The installed library's file. [`Target::Mpich`] needs it for the default tree.
    pub library_file: Option<&'a Path>,
    /// A tuning file whose other collectives are kept.
    pub existing: Option<&'a Path>,
}

impl Destination<'_> {
    pub fn of(target: Target) -> Self {
        Self {
            target,
            library: None,
            library_file: None,
            existing: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Exported {
    pub text: String,
    /// The collectives for which the table's rules replace a default.
    pub tuned: BTreeSet<Collective>,
    /// The variables that switch components off. Jobs need them besides the file.
    pub switches: BTreeMap<String, String>,
    /// Where the file chooses otherwise than the table, and why.
    pub losses: Vec<String>,
    /// What else a site should know, such as how far a switch reaches.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(
        "{0}\n  cause: Open MPI 6 shifts the blocks of a classic rules file, so that each rule would serve the wrong process counts\n  remedy: keep the defaults there, or tune Open MPI 4 or 5"
    )]
    OpenMpi6(String),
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
        "a tuning file replaces MPICH's whole tree, so it must start from the library's own\n  remedy: name the library with --library"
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
pub(super) type Plans = BTreeMap<Collective, Vec<Block>>;

/// Writes `table` in the destination's format. For [`Target::Builtin`] that is its YAML, whose
/// algorithms the caller checks.
pub fn export(table: &Table, to: Destination) -> Result<Exported, ExportError> {
    let (source, target) = (table.source(), to.target);
    check_origin(source, to)?;
    let mut exported = Exported::default();
    if target == Target::Builtin {
        let existing = to
            .existing
            .map(Table::load)
            .transpose()
            .map_err(ExportError::Existing)?;
        existing
            .iter()
            .try_for_each(|old| check_origin(old.source(), to))?;
        exported.text = existing.map_or_else(|| table.to_yaml(), |old| table.over(&old).to_yaml());
        exported.tuned = table
            .rules()
            .map(|(collective, _)| collective.clone())
            .collect();
        return Ok(exported);
    }
    let catalogue = Catalogue::new(target, to.library.or(source.library.as_deref()));
    let installed = match target {
        Target::Mpich => Some(Installed::read(
            to.library_file.ok_or(ExportError::NeedsLibrary)?,
        )?),
        _ => None,
    };
    check_rules(table, &catalogue, installed.as_ref())?;

    let mut plans = Plans::new();
    for collective in table
        .trees()
        .keys()
        .filter(|c| Collective::SWEPT.contains(c))
    {
        let plan = Plan::new(table, collective, &catalogue);
        if !plan.blocks.iter().all(Block::is_default) {
            exported.tuned.insert(collective.clone());
        }
        exported.losses.extend(plan.losses);
        plans.insert(collective.clone(), plan.blocks);
    }
    switch_off(source, target, &mut exported)?;
    exported.notes.extend(reach(table, target, &exported.tuned));

    let existing = to
        .existing
        .map(|path| read_existing(path, target))
        .transpose()?;
    let existing = existing.as_deref().filter(|text| !text.trim().is_empty());
    let written = match &installed {
        Some(installed) => mpich::write(&plans, &catalogue, installed, existing),
        None if target == Target::Intel => {
            intel::write(&plans, &provenance(source, target), existing)
        }
        None => openmpi::write(&plans, &catalogue, source, existing),
    };
    let path = to.existing.unwrap_or(Path::new(""));
    let Written {
        text,
        kept,
        replaced,
    } = written.map_err(|fatal| ExportError::Existing(fatal.in_file(path)))?;
    for (verb, collectives) in [("kept", &kept), ("replaced", &replaced)] {
        if !collectives.is_empty() {
            let names: Vec<_> = collectives.iter().map(Collective::name).collect();
            exported.notes.push(format!(
                "{verb} the rules that {} had for {}",
                path.display(),
                names.join(", ")
            ));
        }
    }
    if !kept.is_empty() {
        let context = Context {
            catalogue: &catalogue,
            assume: &source.assume,
            installed: installed.as_ref(),
        };
        let faults = lint::library_file(&text, &context)
            .into_iter()
            .filter(|f| f.severity == Severity::Fault);
        exported
            .notes
            .extend(faults.map(|fault| format!("a kept rule has a fault: {}", fault.cause)));
    }
    exported.text = text;
    Ok(exported)
}

/// A format's text, and what became of an existing file's collectives.
#[derive(Default)]
pub(super) struct Written {
    pub text: String,
    pub kept: BTreeSet<Collective>,
    pub replaced: BTreeSet<Collective>,
}

fn read_existing(path: &Path, target: Target) -> Result<String, ExportError> {
    let text = files::read_text(path).map_err(ExportError::Existing)?;
    if format_of(&text, path, Some(target)) != target && !text.trim().is_empty() {
        let cause = format!("this is a colltune table, not a tuning file for {target}");
        return Err(ExportError::Existing(ReadError::new(path, None, cause)));
    }
    Ok(text)
}

/// Refuses timings of another runtime, and libraries that would misread the file.
pub fn check_origin(source: &Source, to: Destination) -> Result<(), ExportError> {
    let measured = source.library.as_deref().and_then(Library::parse);
    let installed = to.library.and_then(Library::parse);
    for (library, role) in [
        (measured, "the table comes from"),
        (installed, "the library is"),
    ] {
        if let Some(library) = library.filter(|library| library.target().is_none()) {
            return Err(ExportError::OpenMpi6(format!("{role} {library}")));
        }
    }
    if let Some(library) = installed.filter(|library| library.target() != Some(to.target)) {
        return Err(ExportError::OtherLibrary {
            library: library.to_string(),
            target: to.target,
        });
    }
    let runtime_fits = source.runtime.as_deref().is_none_or(|runtime| {
        match runtime.to_lowercase().replace([' ', '-', '_'], "").as_str() {
            "openmpi" => matches!(to.target, Target::OpenMpi4 | Target::OpenMpi5),
            "mvapich" => to.target == Target::Mpich,
            // The simulator runs the built-in algorithms.
            _ if source.caveats.contains(&Caveat::Simulated) => to.target == Target::Builtin,
            name => name == to.target.name(),
        }
    });
    let library_fits = measured.is_none_or(|measured| {
        measured.target() == Some(to.target)
            && installed.is_none_or(|i| i.product == measured.product)
    });
    if runtime_fits && library_fits {
        return Ok(());
    }
    Err(ExportError::OtherRuntime {
        measured: source
            .library
            .clone()
            .filter(|_| !library_fits)
            .or(source.runtime.clone())
            .unwrap_or_default(),
        wanted: to.library.map_or(to.target.to_string(), str::to_owned),
    })
}

pub const UNNAMEABLE: &str = "this library's tuning file has no way to name it";

/// Whether a rule can pick `choice`. A library may have algorithms that can only be forced.
pub fn can_name(
    catalogue: &Catalogue,
    installed: Option<&Installed>,
    collective: &Collective,
    choice: &Choice,
) -> bool {
    let name = catalogue.canonical(collective, choice).algorithm;
    match installed {
        Some(installed) => installed.has_leaf(collective, &name),
        None => catalogue.id(collective, &name).is_some(),
    }
}

fn check_rules(
    table: &Table,
    catalogue: &Catalogue,
    installed: Option<&Installed>,
) -> Result<(), ExportError> {
    let refusals = table.rules().filter_map(|(collective, leaf)| {
        let why = match catalogue.admit_from(table.source(), collective, &leaf.choice) {
            Err(refusal) => refusal.to_string(),
            Ok(()) if can_name(catalogue, installed, collective, &leaf.choice) => return None,
            Ok(()) => UNNAMEABLE.into(),
        };
        Some(format!("{} uses {}: {why}", leaf.rule, leaf.choice))
    });
    let rules: Vec<_> = refusals.take(20).collect();
    match rules.is_empty() {
        true => Ok(()),
        false => Err(ExportError::Refused {
            target: catalogue.target(),
            rules,
        }),
    }
}

fn switch_off(source: &Source, target: Target, exported: &mut Exported) -> Result<(), ExportError> {
    let mut components: BTreeMap<&str, BTreeSet<&Collective>> = BTreeMap::new();
    for collective in &exported.tuned {
        let named = source
            .switch_off
            .get(collective)
            .into_iter()
            .flatten()
            .map(String::as_str);
        // The device layer never hands a whole call on to the tree, except by chance.
        for component in named.chain((target == Target::Mpich).then_some(DEVICE)) {
            let unknown = || ExportError::Component {
                component: component.into(),
                target,
            };
            exported.switches.extend([
                components::switch_off(target, collective, component).ok_or_else(unknown)?
            ]);
            components.entry(component).or_default().insert(collective);
        }
    }
    exported.notes.extend(
        components
            .iter()
            .map(|(name, collectives)| components::reach(name, collectives)),
    );
    Ok(())
}

/// Where the rules reach further, or less far, than the sweep did.
fn reach(table: &Table, target: Target, tuned: &BTreeSet<Collective>) -> Vec<String> {
    let outranked = tuned.iter().filter(|&collective| {
        let off = table
            .source()
            .switch_off
            .get(collective)
            .is_some_and(|off| off.contains("han"));
        target == Target::OpenMpi5 && components::han_takes(collective) && !off
    });
    let outranked: Vec<_> = outranked.map(Collective::name).collect();
    let han = outranked.first().map(|first| {
        format!(
            "on communicators that span hosts, HAN takes {} first, and the rules steer only its steps; \
             `switch_off: {{{first}: [han]}}` under the table's `source` hands the whole call to the rules",
            outranked.join(", ")
        )
    });
    let intel = (target == Target::Intel && !tuned.is_empty()).then(|| {
        "the value for a job's size also governs that job's smaller communicators".to_owned()
    });
    han.into_iter().chain(intel).collect()
}

/// Where a table came from, in lines that are safe inside a comment.
pub(crate) fn provenance(source: &Source, target: Target) -> Vec<String> {
    let writer = format!(
        "written by colltune {} for {target}",
        env!("CARGO_PKG_VERSION")
    );
    let caveats = source
        .caveats
        .iter()
        .map(|caveat| format!("the timings were {}", caveat.name()));
    let fingerprint = source
        .fingerprint
        .iter()
        .map(|(name, value)| commented(&format!("{name}: {value}")));
    [writer]
        .into_iter()
        .chain(origin(source))
        .chain(caveats)
        .chain(fingerprint)
        .collect()
}

/// What was measured, and what is assumed.
pub(super) fn origin(source: &Source) -> [String; 2] {
    let measured = source.library.as_ref().or(source.runtime.as_ref());
    let assumed: Vec<_> = source.assume.iter().map(|promise| promise.name()).collect();
    [
        format!(
            "from timings of {}",
            commented(measured.map_or("an unnamed runtime", String::as_str))
        ),
        match assumed.is_empty() {
            true => "assumes: nothing about the programs".to_owned(),
            false => format!("assumes: {}", assumed.join(", ")),
        },
    ]
}

/// In Tcl, a backslash would continue a comment, and a brace counts even there.
fn commented(text: &str) -> String {
    text.replace(|c: char| c.is_control() || "\\{}".contains(c), " ")
}
