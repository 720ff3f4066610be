//! The algorithms that the loaded library says it has.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use colltune_decision_tables::{Choice, Collective};

use super::{Family, Library};

impl Library {
    /// What a sweep measures besides `default`: the catalogue's candidates that this library has,
    /// then each of its algorithms that the catalogue lacks.
    pub fn candidates(&self, collective: &Collective) -> Result<Vec<Choice>> {
        let offered = self.algorithms(collective)?;
        let mut choices = self.catalogue.candidates(collective);
        choices.retain(|choice| offered.values().any(|name| *name == choice.algorithm));
        let unknown = |name: &String| self.catalogue.entry(collective, name).is_none();
        choices.extend(offered.into_values().filter(unknown).map(Choice::named));
        Ok(choices)
    }

    /// The control variable that forces an algorithm.
    pub(super) fn selector(&self, collective: &Collective) -> String {
        let upper = collective.name().to_uppercase();
        match self.family {
            Family::OpenMpi => format!("coll_tuned_{collective}_algorithm"),
            Family::Mpich => format!("MPIR_CVAR_{upper}_INTRA_ALGORITHM"),
            Family::Intel => format!("MPIR_CVAR_USE_{upper}"),
        }
    }

    /// The algorithms' names, by the number that forces each.
    pub fn algorithms(&self, collective: &Collective) -> Result<BTreeMap<i32, String>> {
        let selector = self.selector(collective);
        if !self.allows("tuned") {
            bail!(
                "the setting `coll` leaves out the component `tuned`, which runs {self}'s algorithms and reads its tables\n  \
                 remedy: allow `tuned` in OMPI_MCA_coll, --mca coll and mca-params.conf"
            );
        }
        let Some(variable) = self.variables.get(&selector) else {
            bail!(
                "{self} cannot be told which {collective} to run\n  \
                 cause: it has no variable {selector}\n  \
                 remedy: leave that collective out of --collectives"
            );
        };
        let mut names = match self.family {
            Family::Intel => return Ok(presets(&variable.description)),
            Family::OpenMpi => variable.names.clone(),
            Family::Mpich => {
                let known = self
                    .catalogue
                    .entries(collective)
                    .iter()
                    .map(|entry| &*entry.name);
                listed(&variable.description, &known.collect::<Vec<_>>())
            }
        };
        // 0 is the library's own decision.
        names.remove(&0);
        Ok(names)
    }
}

/// Intel MPI describes its presets as `range: 0-22`.
fn presets(description: &str) -> BTreeMap<i32, String> {
    let rest = description
        .split_once("range: 0-")
        .map_or("", |(_, rest)| rest);
    let highest = rest
        .split_whitespace()
        .next()
        .and_then(|word| word.parse().ok());
    let all = highest.into_iter().flat_map(|highest| 0..=highest);
    all.map(|number| (number, format!("preset{number}")))
        .collect()
}

/// MPICH lists `name - text` for each value in turn. Release 4.0 puts nothing between one text
/// and the next name, which only the `known` names can then tell apart.
fn listed(description: &str, known: &[&str]) -> BTreeMap<i32, String> {
    let name_ending = |text: &str| {
        let text = text.trim_end();
        let name = match text.rsplit_once('\n') {
            Some((_, name)) => name,
            None => {
                let endings = known.iter().copied().filter(|name| text.ends_with(name));
                let last_word = text.rsplit(' ').next().unwrap_or(text);
                endings.max_by_key(|name| name.len()).unwrap_or(last_word)
            }
        };
        name.trim().to_owned()
    };
    let before_each_dash = description
        .split(" - ")
        .take(description.matches(" - ").count());
    (0..).zip(before_each_dash.map(name_ending)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mpichs_values_are_read_with_and_without_line_breaks() {
        let lines =
            "Selects\nauto - By the tree\nk_brucks  - High radix\nbrucks - Plain\nnew - Unheard of";
        let names = |text: &str| listed(text, &["brucks", "k_brucks"]).split_off(&1);
        let expected = |last: &str| {
            [
                (1, "k_brucks".into()),
                (2, "brucks".into()),
                (3, last.into()),
            ]
            .into()
        };
        assert_eq!(names(lines), expected("new"));
        assert_eq!(names(&lines.replace('\n', "")), expected("Plainnew"));
    }

    #[test]
    fn intels_range_is_inclusive() {
        let found = presets("Presets.$ range: 0-2 @Alias:# I_MPI_ADJUST_BCAST");
        assert_eq!(
            Vec::from_iter(found.into_values()),
            ["preset0", "preset1", "preset2"]
        );
        assert!(presets("no range").is_empty());
    }
}
