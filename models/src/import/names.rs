//! Algorithms by the names that a library's catalogue gives them.

use std::collections::BTreeSet;
use std::sync::Arc;

use colltune_decision_tables::{Choice, Collective};
use colltune_libraries::catalogue::Catalogue;
use colltune_libraries::{LibraryVersion, TargetName};

use super::Note;
use crate::timings::Row;
use crate::timings::conditions::edit_origins;
use crate::timings::source::excerpt;

/// The least likeness, from 0 to 1, of a name that is suggested.
const LIKE: f64 = 0.8;

/// Whether a library that is given this value chooses for itself. So does 0, unless the library
/// numbers its algorithms from there.
fn is_unforced(catalogue: Option<&Catalogue>, name: &str) -> bool {
    let counts_from_zero =
        || catalogue.is_some_and(|it| it.entry(&Collective::Bcast, "0").is_some());
    [Choice::DEFAULT, "ignore", "auto"].contains(&name) || name == "0" && !counts_from_zero()
}

fn canonical(catalogue: Option<&Catalogue>, collective: &Collective, choice: &Choice) -> Choice {
    match catalogue {
        _ if is_unforced(catalogue, &choice.algorithm) => {
            Choice::new(Choice::DEFAULT, choice.parameters.clone())
        }
        Some(catalogue) => catalogue.canonical(collective, choice),
        None => choice.clone(),
    }
}

/// Whether rows called `label` cannot be those of a launch that forced `forced`.
pub(super) fn contradicts(
    target: Option<TargetName>,
    collective: &Collective,
    label: &str,
    forced: &str,
) -> bool {
    let catalogue = target.map(|target| Catalogue::new(target.target(None), None));
    let name = |name: &str| {
        canonical(
            catalogue.as_ref(),
            collective,
            &Choice::named(name.to_lowercase()),
        )
    };
    let [label, forced] = [label, forced].map(name);
    let is_number = |choice: &Choice| choice.algorithm.starts_with(|c: char| c.is_ascii_digit());
    // Without a catalogue, any name may stand for any number.
    label != forced
        && (label.is_default() || forced.is_default() || is_number(&label) == is_number(&forced))
}

/// Marks `rows` as one library's, with its own names for its algorithms.
pub(super) fn rename_for(target: TargetName, rows: &mut [Row]) -> BTreeSet<Note> {
    let library = rows.first().and_then(|row| row.origin.library.as_deref());
    let version = library.and_then(LibraryVersion::parse);
    let likely = version.and_then(|it| it.target().ok());
    let catalogue = Catalogue::new(target.target(likely), version);
    let mut named = BTreeSet::new();
    for run in rows.chunk_by_mut(|a, b| (&a.collective, &a.choice) == (&b.collective, &b.choice)) {
        let choice = match canonical(Some(&catalogue), &run[0].collective, &run[0].choice) {
            choice if choice.is_default() => Arc::default(),
            choice => Arc::new(choice),
        };
        named.insert((run[0].collective.clone(), choice.algorithm.clone()));
        run.iter_mut().for_each(|row| row.choice = choice.clone());
    }
    edit_origins(rows, |origin| origin.runtime = Some(target.to_string()));
    let unknown = named
        .iter()
        .filter_map(|(collective, name)| unknown(&catalogue, collective, name));
    unknown.map(Note::UnknownAlgorithm).collect()
}

/// What to tell the user if the catalogue has algorithms for `collective`, but none called `name`.
pub fn unknown(catalogue: &Catalogue, collective: &Collective, name: &str) -> Option<String> {
    let known: Vec<&str> = catalogue
        .entries(collective)
        .iter()
        .map(|it| &*it.name)
        .collect();
    if known.is_empty() || name == Choice::DEFAULT || catalogue.entry(collective, name).is_some() {
        return None;
    }
    let name = excerpt(name);
    let likeness =
        |other: &str| match name.len() > 3 && (other.contains(&name) || name.contains(other)) {
            true => 1.0 + strsim::normalized_levenshtein(&name, other),
            false => strsim::jaro_winkler(&name, other),
        };
    let nearest = known
        .iter()
        .copied()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let advice = match nearest.filter(|&other| likeness(other) >= LIKE) {
        Some(other) => format!("did you mean `{other}`?"),
        None => format!("it has {}", known.join(", ")),
    };
    Some(format!(
        "`{name}` is unknown to {} as an algorithm of {collective}, so no rule can pick it; {advice}",
        catalogue.target()
    ))
}
