//! What an MPICH library's file holds as text: its default tree, and the leaves that it knows.

use std::collections::BTreeSet;
use std::path::Path;

use super::Selection;

use colltune_decision_tables::files::ReadError;

const LEAF: &str = "algorithm=MPIR_";

pub(super) const DEVICE_LEAF: &str = "composition=MPIDI_";

#[derive(Clone, Debug)]
pub struct Installed {
    pub(super) default: Selection,
    /// The device layer's tree. A build for another device than ch4 has none.
    pub(super) device: Option<Selection>,
    leaves: BTreeSet<String>,
}

impl Installed {
    pub fn read(library: &Path) -> Result<Self, ReadError> {
        let content =
            std::fs::read(library).map_err(|cause| ReadError::new(library, None, cause))?;
        let strings = content
            .split(|&byte| byte == 0)
            .filter(|string| string.len() > LEAF.len());
        let (mut default, mut device, mut leaves) = (None, None, BTreeSet::new());
        for string in strings {
            if let Some(leaf) = leaf_at_end(string) {
                leaves.insert(String::from_utf8_lossy(leaf).into_owned());
            } else if string.trim_ascii_end().ends_with(b"}}") {
                let string = String::from_utf8_lossy(string);
                default = default.or_else(|| tree_in(&string, LEAF));
                device = device.or_else(|| tree_in(&string, DEVICE_LEAF));
            }
        }
        let cause = "no default selection tree lies in this file\n  \
                     remedy: name the shared library of MPICH 4 or later, or of MVAPICH 4, with --library";
        let default = default.ok_or_else(|| ReadError::new(library, None, cause))?;
        Ok(Self {
            default,
            device,
            leaves,
        })
    }

    /// A build that keeps no leaf names as text gets the benefit of the doubt.
    pub(super) fn knows(&self, leaf: &str) -> bool {
        self.leaves.is_empty() || self.leaves.contains(leaf)
    }
}

/// A string ends at a zero byte, but other data may run into its start.
fn leaf_at_end(string: &[u8]) -> Option<&[u8]> {
    let sign = string
        .iter()
        .rposition(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')?;
    let leaf = &string[sign.checked_sub("algorithm".len())?..];
    leaf.starts_with(LEAF.as_bytes()).then_some(leaf)
}

/// The library holds several trees, which differ in how their leaves are named.
fn tree_in(string: &str, leaf: &str) -> Option<Selection> {
    let start = string[..string.find("\"collective=")?].rfind('{')?;
    string
        .contains(leaf)
        .then(|| Selection::parse(&string[start..]).ok())?
}
