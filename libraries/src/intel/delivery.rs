//! How a script of `I_MPI_ADJUST_*` values reaches Intel MPI.

use std::path::Path;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::{Collective, Table};

use super::{INTEL, catalogue};
use crate::catalogue::{Abilities, Entry};
use crate::formats::export::{ExportError, Exported};
use crate::formats::{FileKind, Format};
use crate::ship::guard::Guard;
use crate::{Delivery, LibraryVersion, Target};

const FILE: &str = "adjust.sh";

pub struct AdjustScript;

impl Delivery for AdjustScript {
    fn target(&self) -> Target {
        INTEL
    }

    fn file_name(&self) -> &'static str {
        FILE
    }

    fn file_variable(&self) -> Option<&'static str> {
        None
    }

    fn entries(&self, collective: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        catalogue::entries(collective)
    }

    fn abilities(&self, collective: &Collective) -> Abilities {
        Abilities {
            default_ranges: false,
            ..Abilities::of_tuning_file(collective)
        }
    }

    fn recognise(&self, text: &str) -> Option<FileKind> {
        super::adjust::recognise(text)
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(Some(Box::new(Self)))
    }

    fn add_switches(&self, _: &Table, exported: &mut Exported) -> Result<(), ExportError> {
        let note = "the value for a job's size also governs that job's smaller communicators";
        exported
            .notes
            .extend(exported.tuned.first().map(|_| note.into()));
        Ok(())
    }

    fn guard(&self, exported: &Exported, _: Option<LibraryVersion>) -> Option<Guard> {
        Some(super::guard::guard(exported))
    }
}
