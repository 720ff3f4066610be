//! Tells MPICH's files apart.

use crate::formats::{FileKind, is_json, settings_file, word_pairs};

const PREFIXES: [&str; 5] = ["MPIR_CVAR_", "MPIR_PARAM_", "MPICH_", "MVP_", "MV2_"];

pub fn recognise(text: &str) -> Option<FileKind> {
    if is_json(text) {
        let unread = |what: &str| FileKind::Unread(format!("{what}, which colltune does not read"));
        return text.replace(' ', "").contains("\"collective=").then(|| {
            match text.contains("=MPIDI_POSIX_") {
                true => unread("the selection file of MPICH's shared-memory layer"),
                false => FileKind::Readable,
            }
        });
    }
    let settings = || {
        word_pairs(text).filter_map(|(line, name, value)| {
            Some((
                line,
                PREFIXES.iter().find_map(|it| name.strip_prefix(it))?,
                value,
            ))
        })
    };
    let pins = settings().filter_map(|(line, name, value)| {
        let collective = name.strip_suffix("_INTRA_ALGORITHM")?.to_lowercase();
        (!matches!(value, "" | "auto")).then(|| (line, format!("{collective:.40} to {value:.40}")))
    });
    settings().next().map(|_| settings_file("MPICH", pins))
}
