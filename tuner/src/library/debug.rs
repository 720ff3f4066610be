//! Telling a debug build from a release build.

use std::path::Path;

use super::Family;
use super::inspect::Inspection;

/// A variable that Open MPI has only when configured with `--enable-debug`.
pub const DEBUG_ONLY: &str = "opal_progress_debug";

/// What shows that the library was built for debugging, and so is slower than the one jobs use.
pub fn evidence(family: Family, path: &Path, inspection: &Inspection) -> Option<String> {
    match family {
        Family::OpenMpi => (inspection.variables.contains_key(DEBUG_ONLY))
            .then(|| "it was configured with --enable-debug".to_owned()),
        Family::Intel => (path.parent()?.ends_with("debug"))
            .then(|| "it lies in Intel MPI's debug folder".to_owned()),
        Family::Mpich => {
            let words = inspection.version_text.split_whitespace();
            let flag = words
                .map(|word| word.trim_matches('\''))
                .find(slows_mpich)?;
            Some(format!("it was configured with {flag}"))
        }
    }
}

/// `--enable-g=dbg` only adds symbols, so it is not among these.
fn slows_mpich(flag: &&str) -> bool {
    let (name, values) = flag.split_once('=').unwrap_or((flag, ""));
    let any_of = |slow: &[&str]| values.split(',').any(|value| slow.contains(&value));
    match name {
        "--disable-fast" => true,
        "--enable-fast" => any_of(&["O0", "none"]),
        "--enable-g" => any_of(&["", "yes", "all", "most", "log", "mem", "memarena", "mutex"]),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_alone_make_no_debug_build() {
        let found = |flags: &str| {
            let inspection = Inspection {
                version_text: format!("MPICH configure: --prefix=/usr {flags}\nMPICH CC: gcc -g"),
                ..Inspection::default()
            };
            evidence(Family::Mpich, Path::new("/lib/libmpi.so"), &inspection)
        };
        assert_eq!(found("--enable-g=dbg --enable-fast=O2"), None);
        assert!(found("--enable-g=dbg,log").is_some());
        assert!(found("--enable-fast=O0").is_some());
    }
}
