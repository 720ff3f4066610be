//! Tells Open MPI's files apart.

use std::collections::BTreeSet;

use colltune_decision_tables::{Choice, Collective};

use super::{PREFIX, rules};
use crate::Target;
use crate::catalogue::{Catalogue, Refusal};
use crate::formats::{FileKind, is_json, settings_file, word_pairs};

pub fn recognise(text: &str, target: Target) -> Option<FileKind> {
    if is_json(text) {
        let keys = [
            "\"rule_file_version\"",
            "\"comm_size_m",
            "\"msg_size_m",
            "\"alg\"",
        ];
        let what = "a rules file in Open MPI 6's JSON format, which colltune does not read, and Open MPI 4 and 5 silently ignore";
        return keys
            .iter()
            .any(|key| text.contains(key))
            .then(|| FileKind::Unread(what.into()));
    } else if let Some(likely) = rules::likely_target(text) {
        return (likely == target).then_some(FileKind::Readable);
    }
    let is_setting = |name: &str| {
        [PREFIX, "coll_", "btl_", "pml_", "mca_base_"]
            .iter()
            .any(|it| name.starts_with(it))
            || matches!(name, "--mca" | "-mca")
    };
    let is_framework = |line: &str| {
        matches!(
            line.split_once('=').map(|it| it.0.trim()),
            Some("coll" | "btl" | "pml" | "mtl")
        )
    };
    let is_settings =
        word_pairs(text).any(|(_, name, _)| is_setting(name)) || text.lines().any(is_framework);
    is_settings.then(|| {
        let catalogue = Catalogue::new(target, None);
        let pins = word_pairs(text)
            .filter_map(|(line, name, value)| Some((line, pin(name, value, &catalogue)?)));
        settings_file("Open MPI", pins)
    })
}

/// Writes `allreduce to ring, which is unsafe: ...`.
fn pin(name: &str, value: &str, catalogue: &Catalogue) -> Option<String> {
    let name = name
        .trim_start_matches(PREFIX)
        .strip_prefix("coll_tuned_")?;
    let collective: Collective = name.strip_suffix("_algorithm")?.parse().ok()?;
    let choice = catalogue.canonical(&collective, &Choice::named(value));
    let harm = match catalogue.admit(&collective, &choice, &BTreeSet::new()) {
        Err(why @ (Refusal::Unsafe { .. } | Refusal::Broken(_))) => {
            format!(", which is unsafe: {why}")
        }
        _ => String::new(),
    };
    // `lint` takes no such file, so no promise would change its answer.
    let harm = harm.split("; `--assume").next().unwrap_or_default();
    (!matches!(value, "" | "0" | "ignore"))
        .then(|| format!("{collective:.40} to {choice:.40}{harm}"))
}
