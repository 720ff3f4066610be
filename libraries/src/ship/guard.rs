//! A release's guard: the shared object that jobs preload, and the plan that it follows.

use std::path::{Path, PathBuf};

use colltune_decision_tables::table::Source;
use colltune_preload::plan::{self, Pin, PinEffect, PinSource, Plan, Setting, Value, digest};
use colltune_preload::rules;

use super::ENV;
use crate::formats::export::{Destination, Exported};
use crate::{Identity, LibraryVersion, Target};

/// The variable in which the scripts record `COLLTUNE_UNPIN=1` for the guard.
pub const UNPINNED: &str = "COLLTUNE_UNPINNED";

/// What a library's folder says about guarding its tables.
#[derive(Default)]
pub struct Guard {
    /// One for each library that is served. They lack the files, and the variables that the export
    /// or [`crate::Delivery::file_variable`] names: [`Guard::new`] adds those.
    pub plans: Vec<Plan>,
    /// What makes the library's launcher hand `LD_PRELOAD` to other nodes, if it does not anyway.
    pub forwarding: Forwarding,
}

#[derive(Default)]
pub struct Forwarding {
    /// For a release whose path has only letters, digits and the like.
    pub plain_path: Vec<ListItem>,
    /// For any other. The guard is then found through `LD_LIBRARY_PATH`, which must arrive too.
    pub other_path: Vec<ListItem>,
    /// The files that these name, with their content.
    pub files: Vec<(&'static str, String)>,
}

impl Forwarding {
    pub(crate) fn add(&mut self, other: Self) {
        self.plain_path.extend(other.plain_path);
        self.other_path.extend(other.other_path);
        self.files.extend(other.files);
    }

    /// All that makes ranks preload `file`, from a folder with a plain path or from another.
    pub fn items(&self, file: &str, is_plain: bool) -> Vec<ListItem> {
        let item = |variable, in_release, text: &str| ListItem {
            variable,
            separator: ':',
            in_release,
            text: text.into(),
        };
        match is_plain {
            true => [
                &[item("LD_PRELOAD", true, &format!("/{file}"))],
                &self.plain_path[..],
            ]
            .concat(),
            // The loader splits LD_PRELOAD at spaces, but not its search path.
            false => [
                &[
                    item("LD_LIBRARY_PATH", true, ""),
                    item("LD_PRELOAD", false, file),
                ],
                &self.other_path[..],
            ]
            .concat(),
        }
    }
}

/// An item that the scripts put first in a variable's list. The other items stay.
#[derive(Clone)]
pub struct ListItem {
    pub variable: &'static str,
    pub separator: char,
    /// Whether the release's path comes before `text`.
    pub in_release: bool,
    /// It needs no escaping between double quotes.
    pub text: String,
}

impl Guard {
    /// For a library whose launcher passes the whole environment on.
    pub fn of(plan: Plan) -> Self {
        Self {
            plans: vec![plan],
            ..Self::default()
        }
    }

    /// `None` if the target's runtime is colltune's own, which checks a table itself.
    pub fn new(source: &Source, to: Destination, exported: &Exported) -> Option<Self> {
        let (target, version) = (to.target, to.library.or(Identity::of(source).version));
        let mut guard = target.guard(exported, version)?;
        let main = (
            target.file_variable(),
            target.file_name().into(),
            &exported.text,
        );
        let beside = (exported.component_file.iter())
            .map(|(file, text)| (Some(file.variable), file.name(target), text));
        let rules = exported
            .rules
            .iter()
            .map(|text| (None, rules::FILE.into(), text));
        let files = Vec::from_iter([main].into_iter().chain(beside).chain(rules));
        for plan in &mut guard.plans {
            if let Some(LibraryVersion { version, .. }) = version {
                // Without the library at hand, a table's `Open MPI 5` stands for any 5.x.
                let given = version.iter().rposition(|&part| part != 0);
                let parts = to.library.map_or(given.unwrap_or(0) + 1, |_| version.len());
                plan.version = version[..parts].into();
            }
            for (variable, name, text) in &files {
                plan.files.push((name.clone(), digest(text.as_bytes())));
                plan.settings
                    .extend(variable.map(|it| for_every_job(it, Value::File(name.clone()))));
            }
            let switches = exported.switches.iter();
            plan.settings.extend(
                switches.map(|(name, value)| for_every_job(name, Value::Text(value.clone()))),
            );
        }
        Some(guard)
    }

    /// Each file's name within the release, and its content.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let own = [
            (
                colltune_preload::FILE,
                colltune_preload::SHARED_OBJECT.into(),
            ),
            (
                plan::FILE,
                self.plans
                    .iter()
                    .map(Plan::to_text)
                    .collect::<String>()
                    .into_bytes(),
            ),
        ];
        let forwarding =
            (self.forwarding.files.iter()).map(|(name, text)| (*name, text.clone().into()));
        let files = own.into_iter().chain(forwarding);
        files
            .map(|(name, content)| (name.into(), content))
            .collect()
    }
}

pub fn for_every_job(variable: &str, value: Value) -> Setting {
    Setting {
        procs: Setting::EVERY_JOB,
        variable: variable.into(),
        value,
    }
}

pub fn pin(source: PinSource, name: &str, harmless: &[&str], effect: PinEffect) -> Pin {
    Pin {
        name: name.into(),
        source,
        harmless: harmless.iter().map(|&value| value.into()).collect(),
        effect,
    }
}

/// The first plan of the release in `folder`, if all are whole. They all name the same files.
pub fn read_plan(folder: &Path) -> Option<Plan> {
    Plan::read_all(&std::fs::read_to_string(folder.join(plan::FILE)).ok()?)?
        .into_iter()
        .next()
}

/// The files that every rank must be able to read. Empty for a release without a guard.
pub fn needed_files(folder: &Path) -> Vec<PathBuf> {
    let Some(plan) = read_plan(folder) else {
        return Vec::new();
    };
    let tuning = plan.files.iter().map(|(name, _)| &**name);
    let names = tuning.chain([plan::FILE, colltune_preload::FILE]);
    names.map(|name| folder.join(name)).collect()
}

/// Why the release in `folder` would break other libraries' jobs, or leave its own untuned.
pub fn faults(folder: &Path, target: Target) -> Vec<String> {
    let fault = |cause: String| format!("{cause}\n  remedy: ship the table again");
    let changed = |name: &str| {
        let path = folder.join(name);
        let path = path.display();
        fault(format!(
            "{path} is missing or was changed after shipping, so jobs run untuned"
        ))
    };
    if target.guard(&Exported::default(), None).is_none() {
        return Vec::new();
    }
    let has_guard = folder.join(colltune_preload::FILE).exists();
    match read_plan(folder) {
        None if !has_guard => vec![fault(format!(
            "{} is unsafe, since it has no guard: it hands the table to whichever MPI a job runs, \
             and can override a pin or bring one into effect",
            folder.join(ENV).display()
        ))],
        None => vec![changed(plan::FILE)],
        Some(_) if !has_guard => vec![changed(colltune_preload::FILE)],
        Some(plan) => {
            let found = |name: &str| Some(digest(&std::fs::read(folder.join(name)).ok()?));
            let files = plan.files.iter();
            let differing = files.filter(|(name, shipped)| found(name) != Some(*shipped));
            differing.map(|(name, _)| changed(name)).collect()
        }
    }
}
