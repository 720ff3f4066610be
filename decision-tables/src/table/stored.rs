//! The table as its YAML file holds it.
//!
//! A tree is stored as lists in which the first rule that holds decides, so that a row of
//! thresholds reads as a row. Checks run while parsing, which gives each error its line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Leaf, Names, Score, Source, Swept, Table, Tree, UNSWEPT, UNTUNED};
use crate::spelling::{Condition, Layouts, Span};
use crate::tree::Node;
use crate::yaml::{Checked, Text, Version};
use crate::{Bytes, Choice, Collective, Parameters, Procs};

pub(super) const HEADER: &str = "\
# A colltune decision table. In each list of rules, the first whose `if` holds decides.
# `default`, and any call outside `swept`, leaves the choice to the library.
# After an edit, run `colltune lint` on this file.
";

const MAX_RULES: usize = 100_000;
/// Trees are walked and dropped by recursion.
const MAX_DEPTH: usize = 2_000;
/// From this nesting on, the writer nests the smaller branch, to stay within YAML's limit.
const COMFORTABLE_NESTING: usize = 24;

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with `version` and `collectives`"
)]
pub(super) struct File {
    version: Version<1>,
    #[serde(default, skip_serializing_if = "is_default")]
    source: Source,
    collectives: Parts,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Serialize)]
struct Parts(BTreeMap<Collective, Part>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    swept: Option<StoredSwept>,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<Score>,
    rules: Rules,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "ranges for `procs` and `bytes`")]
struct StoredSwept {
    procs: Text<Span<Procs>>,
    bytes: Text<Span<Bytes>>,
    #[serde(default, skip_serializing_if = "is_default")]
    layouts: Text<Layouts>,
}

/// A list in which all rules but the last have a condition.
#[derive(Default, Serialize)]
#[serde(transparent)]
struct Rules {
    list: Vec<Rule>,
    #[serde(skip)]
    leaves: usize,
    #[serde(skip)]
    depth: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(rename = "if", skip_serializing_if = "Option::is_none")]
    condition: Option<Text<Condition>>,
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    algorithm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    with: Option<Text<Parameters>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<Rules>,
}

impl Rule {
    fn check(&self) -> Result<(), &'static str> {
        match (self.algorithm.as_deref().map(str::trim), &self.rules) {
            (Some(_), Some(_)) => Err("a rule has `use` or `rules`, not both"),
            (None | Some(""), None) => Err("a rule needs `use: ALGORITHM`, or `rules` of its own"),
            (None, _) if self.with.is_some() || self.name.is_some() => {
                Err("`with` and `name` belong beside a `use`")
            }
            (Some(Choice::DEFAULT), _) if self.with.is_some() => Err("`default` takes no `with`"),
            _ => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Rules::default())
    }
}

impl<'de> Visitor<'de> for Rules {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of rules, each starting with `- `")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        let open = |rules: &Self| rules.list.last().is_none_or(|r| r.condition.is_some());
        let checked = || Checked::new("a rule such as `use: binomial`", Rule::check);
        while let Some(rule) = items.next_element_seed(checked())? {
            if !open(&self) {
                let at = self.list.len();
                let cause = format!("rule {at} has no `if`, so nothing reaches the rules after it");
                return Err(A::Error::custom(cause));
            }
            let (leaves, depth) = rule.rules.as_ref().map_or((1, 0), |r| (r.leaves, r.depth));
            self.list.push(rule);
            self.leaves += leaves;
            self.depth = self.depth.max(self.list.len() + depth);
            if self.leaves > MAX_RULES || self.depth > MAX_DEPTH {
                return Err(A::Error::custom(format!(
                    "more than {MAX_RULES} rules, or {MAX_DEPTH} tests on the way to one"
                )));
            }
        }
        if open(&self) {
            let cause = "the list is cut short: end it with a rule that has no `if`, such as \
                         `- use: default`";
            return Err(A::Error::custom(cause));
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Parts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Parts(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Parts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("collectives by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let mut taken = BTreeSet::from([UNSWEPT.to_owned(), UNTUNED.to_owned()]);
        while let Some(collective) = entries.next_key::<Collective>()? {
            let repeated = self.0.contains_key(&collective);
            let check = |part: &Part| {
                // Timings may call a collective anything. Elsewhere an odd name is a typo.
                let fitted = part.swept.is_some() || part.score.is_some();
                if repeated {
                    Err(format!("`{collective}` appears twice"))
                } else if !fitted && !collective.is_standard() {
                    Err(format!("`{collective}` is not an MPI collective"))
                } else if let Some(name) = part.rules.first_repeat(&mut taken) {
                    Err(format!("the rule name `{name}` is already taken"))
                } else {
                    Ok(())
                }
            };
            let part = entries.next_value_seed(Checked::new("a collective's `rules`", check))?;
            self.0.insert(collective, part);
        }
        Ok(self)
    }
}

impl Rules {
    fn first_repeat(&self, taken: &mut BTreeSet<String>) -> Option<&str> {
        self.list.iter().find_map(|rule| match &rule.rules {
            Some(rules) => rules.first_repeat(taken),
            None => rule
                .name
                .as_deref()
                .filter(|&name| !taken.insert(name.into())),
        })
    }

    /// The tree, and its leaves' names in order.
    fn into_tree(self) -> (Node, Vec<Option<String>>) {
        let mut branches = self.list.into_iter().rev().map(|rule| {
            let branch = rule.rules.map(Self::into_tree).unwrap_or_else(|| {
                let algorithm = rule.algorithm.unwrap_or_default();
                let choice = Choice::new(algorithm, rule.with.unwrap_or_default().0);
                (Node::Leaf(choice), vec![rule.name])
            });
            (rule.condition, branch)
        });
        let (_, mut rest) = branches.next().expect("a parsed list has a last rule");
        for (condition, branch) in branches {
            let Text(Condition { test, answer }) = condition.expect("only the last has none");
            let (mut yes, no) = if answer {
                (branch, rest)
            } else {
                (rest, branch)
            };
            yes.1.extend(no.1);
            rest = (Node::split(test, yes.0, no.0), yes.1);
        }
        rest
    }

    fn from_tree(mut node: &Node, mut leaves: &[Leaf], nesting: usize) -> Self {
        let branch = |node: &Node, leaves: &[Leaf]| match node {
            Node::Leaf(choice) => Rule {
                algorithm: Some(choice.algorithm.clone()),
                with: Some(Text(choice.parameters.clone())).filter(|with| !with.0.is_empty()),
                name: Some(leaves[0].rule.clone()),
                ..Rule::default()
            },
            Node::Split { .. } => Rule {
                rules: Some(Self::from_tree(node, leaves, nesting + 1)),
                ..Rule::default()
            },
        };
        let mut rules = Self::default();
        while let Node::Split { test, yes, no } = node {
            let (first, second) = leaves.split_at(yes.leaf_count());
            let answer = nesting < COMFORTABLE_NESTING || first.len() <= second.len();
            let (yes, no) = ((&**yes, first), (&**no, second));
            let (nested, rest) = if answer { (yes, no) } else { (no, yes) };
            rules.list.push(Rule {
                condition: Some(Text(Condition {
                    test: *test,
                    answer,
                })),
                ..branch(nested.0, nested.1)
            });
            (node, leaves) = rest;
        }
        rules.list.push(branch(node, leaves));
        rules
    }
}

impl From<File> for Table {
    fn from(file: File) -> Self {
        let (mut trees, mut names) = (BTreeMap::new(), Names::new());
        for (collective, part) in file.collectives.0 {
            let (root, rule_names) = part.rules.into_tree();
            let swept = part.swept.map(|swept| Swept {
                procs: swept.procs.0.0,
                bytes: swept.bytes.0.0,
                layouts: swept.layouts.0.0,
            });
            names.insert(collective.clone(), rule_names);
            let score = part.score;
            trees.insert(collective, Tree { root, swept, score });
        }
        Self::with_names(file.source, trees, names)
    }
}

impl From<&Table> for File {
    fn from(table: &Table) -> Self {
        let part = |(collective, tree): (&Collective, &Tree)| {
            let part = Part {
                swept: tree.swept.clone().map(|swept| StoredSwept {
                    procs: Text(Span(swept.procs)),
                    bytes: Text(Span(swept.bytes)),
                    layouts: Text(Layouts(swept.layouts)),
                }),
                score: tree.score.clone(),
                rules: Rules::from_tree(&tree.root, table.leaves(collective), 0),
            };
            (collective.clone(), part)
        };
        Self {
            version: Version,
            source: table.source.clone(),
            collectives: Parts(table.trees.iter().map(part).collect()),
        }
    }
}
