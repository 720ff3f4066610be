//! The ways to deliver a table to a runtime.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::table::Source;
use colltune_decision_tables::yaml::Text;
use colltune_decision_tables::{Collective, Table};
use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::builtin::Builtin;
use crate::catalogue::{Abilities, Entry};
use crate::formats::export::{ExportError, Exported};
use crate::formats::{FileKind, Format};
use crate::preload::Preload;
use crate::ship::guard::Guard;
use crate::{LIBRARIES, Library, LibraryVersion};

/// One way to deliver a table to one runtime.
pub trait Delivery: Sync {
    fn target(&self) -> Target;

    /// The name, in a ship folder, of the file that the runtime reads.
    fn file_name(&self) -> &'static str;

    /// The environment variable that names that file, if the runtime opens it itself.
    fn file_variable(&self) -> Option<&'static str>;

    /// The algorithms that a rule can name. Without a version, those of the newest one.
    fn entries(&self, collective: &Collective, version: Option<LibraryVersion>) -> Vec<Entry>;

    fn abilities(&self, collective: &Collective) -> Abilities {
        Abilities::of_tuning_file(collective)
    }

    /// What a text is, if it shows signs of being one of the library's files.
    fn recognise(&self, _text: &str) -> Option<FileKind> {
        None
    }

    /// Whether a file can only be written with the installed library at hand.
    fn needs_library_file(&self) -> bool {
        false
    }

    /// The file's reader and writer, or `None` where the runtime reads the table itself.
    fn format(&self, library_file: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError>;

    /// Adds what the rules need besides their file, such as switches, and notes on how far those reach.
    fn add_switches(&self, _table: &Table, _exported: &mut Exported) -> Result<(), ExportError> {
        Ok(())
    }

    /// How far it reaches to switch this component off. `None` if the library has no such component.
    fn reach_of(&self, _component: &str) -> Option<SwitchReach> {
        None
    }

    /// Whether a release of this table makes `component` hand over the calls of `collective`'s rules.
    fn hands_over(&self, source: &Source, collective: &Collective, component: &str) -> bool {
        let named = source
            .switch_off
            .get(collective)
            .is_some_and(|off| off.contains(component));
        named && self.reach_of(component) == Some(SwitchReach::Rules)
    }

    /// The second file that confines a component's switch to the rules, if the library has one.
    fn component_file(&self) -> Option<ComponentFile> {
        None
    }

    /// How a shipped file is kept to its own library. `None` for a runtime that checks a table
    /// itself, and gets its path in [`Self::file_variable`].
    fn guard(&self, exported: &Exported, version: Option<LibraryVersion>) -> Option<Guard>;
}

/// The calls that a component loses when a table switches it off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchReach {
    /// Those that a rule decides.
    Rules,
    /// Every call of every job. Such a switch is shipped only if the site asks for it.
    Everywhere,
}

/// A file by which the component above the tuning file hands it exactly the rules' calls.
#[derive(Clone, Copy, Debug)]
pub struct ComponentFile {
    /// It replaces the tuning file's extension.
    pub extension: &'static str,
    /// The environment variable that names it.
    pub variable: &'static str,
    /// The variable that must be 1 for the library to read it.
    pub enabled_by: Option<&'static str>,
}

impl ComponentFile {
    /// Its name in a release.
    pub fn name(self, target: Target) -> String {
        self.beside(Path::new(target.file_name()))
            .display()
            .to_string()
    }

    pub fn beside(self, tuning_file: &Path) -> PathBuf {
        tuning_file.with_extension(self.extension)
    }
}

/// The name of a [`Delivery`], as flags and stored files spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display)]
pub struct Target(pub(crate) &'static str);

fn deliveries() -> impl Iterator<Item = &'static dyn Delivery> {
    let of_libraries = LIBRARIES
        .iter()
        .flat_map(|library| library.description().deliveries);
    [&Builtin as &dyn Delivery, &Preload]
        .into_iter()
        .chain(of_libraries.copied())
}

impl Target {
    pub const BUILTIN: Self = Self("builtin");
    pub const PRELOAD: Self = Self("preload");

    /// Whether its tables name the built-in algorithms, and not a library's.
    pub fn has_own_algorithms(self) -> bool {
        [Self::BUILTIN, Self::PRELOAD].contains(&self)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        deliveries().map(Delivery::target)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// The components that `collective`'s rules need switched off for every call of every job.
    pub fn unconfined<'a>(
        self,
        source: &'a Source,
        collective: &Collective,
    ) -> impl Iterator<Item = &'a String> + use<'a> {
        let off = source.switch_off.get(collective).into_iter().flatten();
        off.filter(move |it| self.reach_of(it) == Some(SwitchReach::Everywhere))
    }

    /// `None` for a target that is bound to no one library.
    pub fn library(self) -> Option<&'static dyn Library> {
        let serves = |library: &&'static dyn Library| library.targets().contains(&self);
        LIBRARIES.iter().copied().find(serves)
    }
}

impl Deref for Target {
    type Target = dyn Delivery;

    fn deref(&self) -> &'static Self::Target {
        let found = deliveries().find(|delivery| delivery.target() == *self);
        found.expect("each target's library is in the registry")
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::all().find(|target| target.0.eq_ignore_ascii_case(text.trim()));
        let names = || Self::all().join(", ");
        found.ok_or_else(|| format!("`{text:.80}` is not one of {}", names()))
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|Text(target)| target)
    }
}
