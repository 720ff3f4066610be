//! The built-in runtime, which loads the table as it is.

use std::path::Path;

use colltune_decision_tables::Collective;
use colltune_decision_tables::files::ReadError;

use crate::catalogue::{Abilities, Entry};
use crate::formats::Format;
use crate::formats::export::Exported;
use crate::ship::TABLE;
use crate::ship::guard::Guard;
use crate::{Delivery, LibraryVersion, Target};

pub struct Builtin;

const FILE_VARIABLE: &str = "COLLTUNE_TABLE";

impl Delivery for Builtin {
    fn target(&self) -> Target {
        Target::BUILTIN
    }

    fn file_name(&self) -> &'static str {
        TABLE
    }

    fn file_variable(&self) -> Option<&'static str> {
        Some(FILE_VARIABLE)
    }

    /// Its algorithms have a catalogue of their own.
    fn entries(&self, _: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        Vec::new()
    }

    fn abilities(&self, _: &Collective) -> Abilities {
        Abilities::ANYTHING
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(None)
    }

    fn guard(&self, _: &Exported, _: Option<LibraryVersion>) -> Option<Guard> {
        None
    }
}
