//! How a selection tree reaches MPICH.

use std::path::Path;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::{Collective, Table};

use super::tree::{Installed, TreeFormat};
use super::{DEVICE, DEVICE_COLLECTIVES, MPICH, TREE_FILE, catalogue, control};
use crate::catalogue::Entry;
use crate::formats::export::{ExportError, Exported, names};
use crate::formats::{Format, is_json};
use crate::ship::{Activation, Scripts};
use crate::{Delivery, LibraryVersion, Target};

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

    fn likeness(&self, text: &str) -> u8 {
        3 * u8::from(is_json(text) && !text.contains("\"collectives\""))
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

    fn has_component(&self, component: &str) -> bool {
        component == DEVICE
    }

    /// The device layer never hands a whole call on to the tree, except by chance.
    fn add_switches(&self, _: &Table, exported: &mut Exported) -> Result<(), ExportError> {
        let Exported {
            tuned,
            switches,
            notes,
            ..
        } = exported;
        switches.extend(
            tuned
                .iter()
                .map(|it| (control(it, "DEVICE_COLLECTIVE"), "0".into())),
        );
        if !tuned.is_empty() {
            let names = names(&*tuned);
            notes.push(format!(
                "MPICH's device layer is switched off for {names}, at every job and message size"
            ));
        }
        Ok(())
    }

    fn activation(&self, scripts: &Scripts) -> Activation {
        let pins = scripts
            .tuned()
            .map(|it| format!("outranks {} auto", control(it, "INTRA_ALGORITHM")));
        let device = scripts
            .tuned()
            .next()
            .map(|_| format!("outranks {DEVICE_COLLECTIVES} percoll none"));
        Activation {
            site_file: "/etc/mpich.conf, which takes no path with a space.\n\
                # MPICH 4.0 reads no such file; there, have /etc/profile.d source env.sh instead",
            site_lines: scripts
                .assignments(TREE_FILE)
                .map(|(name, value)| format!("{name}={value}\n"))
                .collect(),
            ..scripts.by_file(TREE_FILE, pins.chain(device).collect())
        }
    }
}
