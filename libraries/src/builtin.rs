//! The built-in runtime, which loads the table as it is.

use std::path::Path;

use colltune_decision_tables::Collective;
use colltune_decision_tables::files::ReadError;

use crate::catalogue::{Abilities, Entry};
use crate::formats::Format;
use crate::ship::{Activation, ENV, Scripts, TABLE};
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
        Abilities {
            sizes: true,
            layouts: true,
            default_ranges: true,
        }
    }

    fn likeness(&self, _: &str) -> u8 {
        0
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(None)
    }

    fn activation(&self, scripts: &Scripts) -> Activation {
        Activation {
            site_file: "/etc/profile.d/colltune.sh",
            site_lines: format!(". {}\n", scripts.quoted(ENV)),
            ..scripts.by_file(FILE_VARIABLE, Vec::new())
        }
    }
}
