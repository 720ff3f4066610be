//! How a rules file reaches Open MPI.

use std::collections::BTreeSet;
use std::path::Path;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::{Collective, Table};
use itertools::Itertools;

use super::components::{self, HAN};
use super::{OPENMPI5, PREFIX, catalogue};
use crate::catalogue::Entry;
use crate::formats::export::{ExportError, Exported, names};
use crate::formats::{FileKind, Format};
use crate::ship::guard::Guard;
use crate::{ComponentFile, Delivery, LibraryVersion, SwitchReach, Target};

const FILE_VARIABLE: &str = "OMPI_MCA_coll_tuned_dynamic_rules_filename";

#[derive(Clone, Copy)]
pub struct RulesFile(pub Target);

impl Delivery for RulesFile {
    fn target(&self) -> Target {
        self.0
    }

    fn file_name(&self) -> &'static str {
        "rules.conf"
    }

    fn file_variable(&self) -> Option<&'static str> {
        Some(FILE_VARIABLE)
    }

    fn entries(&self, collective: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        catalogue::entries(collective, self.0)
    }

    fn recognise(&self, text: &str) -> Option<FileKind> {
        super::files::recognise(text, self.0)
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(Some(Box::new(*self)))
    }

    fn reach_of(&self, name: &str) -> Option<SwitchReach> {
        match name {
            "" | "device" | "tuned" => None,
            HAN => Some(SwitchReach::Rules),
            _ => name
                .bytes()
                .all(|b| b.is_ascii_lowercase())
                .then_some(SwitchReach::Everywhere),
        }
    }

    fn component_file(&self) -> Option<ComponentFile> {
        Some(ComponentFile {
            extension: "han.conf",
            variable: "OMPI_MCA_coll_han_dynamic_rules_filename",
            enabled_by: Some("OMPI_MCA_coll_han_use_dynamic_file_rules"),
        })
    }

    fn add_switches(&self, table: &Table, exported: &mut Exported) -> Result<(), ExportError> {
        let (source, tuned, notes) = (table.source(), &exported.tuned, &mut exported.notes);
        let off = |collective| source.switch_off.get(collective).into_iter().flatten();
        let unconfined = tuned.iter().flat_map(|it| self.0.unconfined(source, it));
        for component in BTreeSet::from_iter(unconfined) {
            let served = || tuned.iter().filter(|it| off(it).contains(component));
            for (name, value) in served().map(|it| components::switch_off(it, component)) {
                exported.switches.insert(format!("{PREFIX}{name}"), value);
            }
            notes.push(format!("{component} is switched off for all collectives, at every job and message size, for the sake of {}", names(served())));
        }
        let outranked = || {
            tuned.iter().filter(|it| {
                self.0 == OPENMPI5 && components::han_takes(it) && off(it).all(|name| name != HAN)
            })
        };
        notes.extend(outranked().next().map(|first| {
            format!(
                "on communicators that span hosts, HAN takes {} first, and the rules steer only its steps; \
                 `switch_off: {{{first}: [han]}}` under the table's `source` hands the whole call to the rules",
                names(outranked())
            )
        }));
        Ok(())
    }

    fn guard(&self, exported: &Exported, _: Option<LibraryVersion>) -> Option<Guard> {
        Some(super::guard::guard(self.0, exported))
    }
}
