//! How a selection tree reaches MPICH.

use std::path::Path;

use colltune_decision_tables::Collective;
use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::table::Source;

use super::tree::{Installed, TreeFormat};
use super::{DEVICE, DEVICE_FILE, MPICH, TREE_FILE, catalogue};
use crate::catalogue::Entry;
use crate::formats::export::Exported;
use crate::ship::guard::Guard;

use crate::formats::{FileKind, Format};
use crate::{ComponentFile, Delivery, LibraryVersion, SwitchReach, Target};

pub struct TreeFile;

impl Delivery for TreeFile {
    fn target(&self) -> Target {
        MPICH
    }

    fn file_name(&self) -> &'static str {
        "tree.json"
    }

    fn file_variable(&self) -> Option<&'static str> {
        Some(TREE_FILE)
    }

    fn entries(&self, collective: &Collective, version: Option<LibraryVersion>) -> Vec<Entry> {
        catalogue::entries(collective, version)
    }

    fn recognise(&self, text: &str) -> Option<FileKind> {
        super::files::recognise(text)
    }

    /// A file replaces the whole tree, so it must start from the library's own.
    fn needs_library_file(&self) -> bool {
        true
    }

    fn format(&self, library_file: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(Some(Box::new(TreeFormat(
            library_file.map(Installed::read).transpose()?,
        ))))
    }

    fn reach_of(&self, component: &str) -> Option<SwitchReach> {
        (component == DEVICE).then_some(SwitchReach::Rules)
    }

    /// The device layer comes before every rule, so a table need not name it.
    fn hands_over(&self, _: &Source, _: &Collective, component: &str) -> bool {
        component == DEVICE
    }

    fn component_file(&self) -> Option<ComponentFile> {
        Some(ComponentFile {
            extension: "device.json",
            variable: DEVICE_FILE,
            enabled_by: None,
        })
    }

    fn guard(&self, exported: &Exported, version: Option<LibraryVersion>) -> Option<Guard> {
        Some(super::guard::guard(exported, version))
    }
}
