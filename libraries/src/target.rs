//! The ways to deliver a table to a runtime.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::str::FromStr;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::yaml::Text;
use colltune_decision_tables::{Collective, Table};
use serde::{Deserialize, Deserializer, Serialize};

use crate::builtin::Builtin;
use crate::catalogue::{Abilities, Entry};
use crate::formats::Format;
use crate::formats::export::{ExportError, Exported};
use crate::ship::{Activation, Scripts};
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

    /// How well a text fits the format, from 0 for not at all. The best fit reads it.
    fn likeness(&self, text: &str) -> u8;

    /// Whether a file can only be written with the installed library at hand.
    fn needs_library_file(&self) -> bool {
        false
    }

    /// The file's reader and writer, or `None` where the runtime reads the table itself.
    fn format(&self, library_file: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError>;

    /// Adds the switches that the rules need besides their file, and notes on how far they reach.
    fn add_switches(&self, _table: &Table, _exported: &mut Exported) -> Result<(), ExportError> {
        Ok(())
    }

    /// Whether the table's `switch_off` may name this component.
    fn has_component(&self, _component: &str) -> bool {
        false
    }

    /// What puts a shipped file in force.
    fn activation(&self, scripts: &Scripts) -> Activation;
}

/// The name of a [`Delivery`], as flags and stored files spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Target(pub(crate) &'static str);

fn deliveries() -> impl Iterator<Item = &'static dyn Delivery> {
    let of_libraries = LIBRARIES
        .iter()
        .flat_map(|library| library.description().deliveries);
    [&Builtin as &dyn Delivery]
        .into_iter()
        .chain(of_libraries.copied())
}

impl Target {
    pub const BUILTIN: Self = Self("builtin");

    pub fn all() -> impl Iterator<Item = Self> {
        deliveries().map(Delivery::target)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// `None` for the built-in runtime.
    pub fn library(self) -> Option<&'static dyn Library> {
        let serves = |library: &&dyn Library| {
            library
                .description()
                .deliveries
                .iter()
                .any(|way| way.target() == self)
        };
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
        let names = || Vec::from_iter(Self::all().map(Self::name)).join(", ");
        found.ok_or_else(|| format!("`{text:.80}` is not one of {}", names()))
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|Text(target)| target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}
