//! Intel MPI's `I_MPI_ADJUST_*` values, in a shell script or a configuration file.

mod commands;
mod lint;
mod script;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use self::script::{Mention, VariableAction};
use super::delivery::AdjustScript;
use crate::formats::export::{NewRules, Written};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{
    CallKind, FileKind, FileRule, FileSteps, Format, SizeThreshold, SizeUnit, TestedValues,
    TuningFile, content_lines, settings_file,
};
use colltune_decision_tables::{Bytes, Choice, Collective, Procs};

pub(super) const PREFIX: &str = "I_MPI_ADJUST_";
/// The shell function by which an exported script sets a value for some job sizes.
pub(super) const FUNCTION: &str = "colltune_adjust";
/// The library rejects a longer value, or loses its end.
const MAX_LENGTH: usize = 253;

const BINARY_FILES: [&str; 2] = ["I_MPI_TUNING_BIN", "I_MPI_TUNING"];

pub(super) fn recognise(text: &str) -> Option<FileKind> {
    let has = |part: &str| content_lines(text).any(|(_, line)| line.contains(part));
    if !text.contains('\0') && (has(PREFIX) || text.contains(write::BEGIN)) {
        return Some(FileKind::Readable);
    }
    has("I_MPI_").then(|| settings_file("Intel MPI", std::iter::empty()))
}

impl Format for AdjustScript {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        Ok(Box::new(AdjustValues::parse(text)?))
    }

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding> {
        lint::lint(text, context)
    }

    fn write(&self, rules: NewRules) -> Result<Written, LintFinding> {
        let mut mentions = rules.existing.into_iter().flat_map(script::mentions);
        let is_retuned = |it: &Mention| rules.plans.keys().any(|of| variable(of) == it.variable);
        if let Some(mention) = mentions.find(|it| is_retuned(it) && !it.has_own_line) {
            let cause = format!(
                "{} cannot be replaced without changing what else this line does",
                mention.variable
            );
            let remedy = "set it by a plain statement on a line of its own";
            return Err(LintFinding::fault(mention.line, cause, remedy));
        }
        write::write(rules)
    }

    fn key(&self, collective: &Collective, bytes: Bytes, procs: Procs) -> u64 {
        bytes.0.div_ceil(key_divisor(collective, procs))
    }

    /// The library reads an `int`, which names the size before the step.
    fn largest_key(&self) -> u64 {
        1 << 31
    }

    fn fits(&self, steps: &[(u64, Choice)]) -> bool {
        write::value(steps).len() <= MAX_LENGTH
    }
}

/// The values that a file sets.
#[derive(Clone, Debug, Default)]
pub struct AdjustValues {
    values: Vec<AdjustValue>,
    /// For each variable, the place of the value that holds from each job size on.
    in_force: BTreeMap<String, BTreeMap<u32, Option<usize>>>,
    /// What a collective gets without a preset, where a line unsets it or gives it an option.
    defaults: BTreeMap<Collective, FileRule>,
    /// The variables on which only running the file can tell.
    doubts: Vec<(String, LintFinding)>,
    binary_file: Option<Mention>,
}

#[derive(Clone, Debug)]
pub struct AdjustValue {
    pub variable: String,
    pub value: String,
    /// The job sizes for which the file sets it.
    pub procs: RangeInclusive<u32>,
    line: usize,
    /// Whether the shell ends the value at its first `;`.
    is_cut: bool,
    /// `None` if the library ignores the value.
    ranges: Option<Vec<PresetRange>>,
}

/// One condition of a value, with its preset.
#[derive(Clone, Debug)]
struct PresetRange {
    preset: u32,
    bytes: Option<Bounds>,
    procs: Option<Bounds>,
    outcome: FileRule,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Bounds {
    first: Option<u64>,
    last: u64,
}

impl AdjustValues {
    pub(super) fn parse(text: &str) -> Result<Self, LintFinding> {
        let mentions = script::mentions(text);
        if text.contains(write::BEGIN) && !text.contains(write::END) {
            let (cause, remedy) = ("the file is cut short", "export it again");
            return Err(LintFinding::fault(text.lines().count(), cause, remedy));
        } else if !text.contains(write::END)
            && !mentions.iter().any(|it| it.variable.starts_with(PREFIX))
        {
            let question = format!(
                "which presets apply, since this file does not itself set any {PREFIX} variable"
            );
            let remedy = "give the script or configuration file that does";
            return Err(LintFinding::unclear(None, question, remedy));
        }
        let mut all = Self::default();
        for mention in mentions {
            if mention.variable.starts_with(PREFIX) {
                all.apply(mention);
            } else if BINARY_FILES.contains(&&*mention.variable) {
                all.binary_file = Some(mention).filter(|it| it.action != VariableAction::Unsets);
            }
        }
        all.add_options();
        Ok(all)
    }

    fn apply(&mut self, mention: Mention) {
        let (line, variable) = (mention.line, mention.variable);
        if let Some(doubt) = mention.doubt {
            let question = format!("what {variable:.60} is, since {doubt}");
            let remedy =
                format!("give a file that sets it plainly, as `export {variable:.60}=VALUE`");
            self.doubts.push((
                variable.clone(),
                LintFinding::unclear(line, question, remedy),
            ));
        }
        match mention.action {
            VariableAction::Sets {
                mut value,
                procs,
                is_cut,
                ..
            } if !value.contains(['$', '`']) && !procs.is_empty() => {
                value.truncate(value.find(';').filter(|_| is_cut).unwrap_or(value.len()));
                let in_force = self.in_force.entry(variable.clone()).or_default();
                let mut later = in_force.split_off(procs.start());
                if let Some(next) = procs.end().checked_add(1) {
                    let goes_on = later
                        .range(..=next)
                        .next_back()
                        .or(in_force.last_key_value());
                    let goes_on = goes_on.and_then(|(_, &place)| place);
                    in_force.extend(later.split_off(&next).into_iter().chain([(next, goes_on)]));
                }
                in_force.insert(*procs.start(), Some(self.values.len()));
                let ranges = ranges(&value, line).filter(|_| value.len() <= MAX_LENGTH);
                self.values.push(AdjustValue {
                    variable,
                    value,
                    procs,
                    line,
                    is_cut,
                    ranges,
                });
            }
            VariableAction::Unsets if mention.doubt.is_none() => {
                self.in_force.remove(&variable);
                self.defaults.extend(
                    selected_by(&variable).map(|it| (it, FileRule::new(Choice::default(), line))),
                );
            }
            _ => {}
        }
    }

    /// Makes each option, such as `I_MPI_ADJUST_BCAST_SEGMENT`, a parameter of its collective's choices.
    fn add_options(&mut self) {
        let mut options = BTreeMap::<Collective, Vec<_>>::new();
        for value in self.iter() {
            if let Some((collective, name)) = option_of(&value.variable) {
                options.entry(collective).or_default().push((
                    name.to_lowercase(),
                    value.value.clone(),
                    value.line,
                ));
            }
        }
        for (collective, options) in options {
            let name = variable(&collective);
            let default = self
                .defaults
                .entry(collective)
                .or_insert(FileRule::new(Choice::default(), options[0].2));
            let values = self.values.iter_mut().filter(|it| it.variable == name);
            let ranges = values.flat_map(|it| it.ranges.iter_mut().flatten());
            for rule in ranges.map(|range| &mut range.outcome).chain([default]) {
                let with = |choice: Choice, (name, value, _): &(String, String, _)| {
                    choice.with(name, value)
                };
                rule.choice = options.iter().fold(rule.choice.clone(), with);
            }
        }
    }

    /// The values that the file does not unset, in its order. Of several for one job size, the last holds.
    pub fn iter(&self) -> impl Iterator<Item = &AdjustValue> {
        self.values
            .iter()
            .filter(|it| self.in_force.contains_key(&it.variable))
    }

    fn ranges(&self, collective: &Collective, procs: Procs) -> Option<&[PresetRange]> {
        let (_, &place) = self
            .in_force
            .get(&variable(collective))?
            .range(..=procs.0)
            .next_back()?;
        self.values[place?].ranges.as_deref()
    }
}

impl TuningFile for AdjustValues {
    fn collectives(&self) -> BTreeSet<Collective> {
        let variables = self
            .in_force
            .keys()
            .chain(self.doubts.iter().map(|it| &it.0));
        variables
            .filter_map(|it| steered_by(it))
            .chain(self.defaults.keys().cloned())
            .collect()
    }

    /// Only upper bounds count, the last range takes what is left, and with `@` sizes are ignored.
    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_> {
        let Some(ranges) = self.ranges(collective, call.procs) else {
            return vec![(SizeThreshold::ZERO, self.defaults.get(collective))];
        };
        let from = |size| SizeThreshold(size_unit(collective), size);
        let (mut steps, mut next, mut rest) = (Vec::new(), 0, ranges.last());
        if ranges.iter().any(|range| range.procs.is_some()) {
            let first = ranges.iter().find(|range| {
                range
                    .procs
                    .is_none_or(|it| u64::from(call.procs.0) <= it.last)
            });
            rest = first
                .and_then(|first| ranges.iter().rfind(|range| range.procs == first.procs))
                .or(rest);
        } else {
            for range in ranges {
                let Some(Bounds { last, .. }) = range.bytes else {
                    rest = Some(range);
                    break;
                };
                if last >= next {
                    steps.push((from(next), Some(&range.outcome)));
                    next = last + 1;
                }
            }
        }
        steps.push((from(next), rest.map(|range| &range.outcome)));
        steps
    }

    fn add_tested(&self, collective: &Collective, tested: &mut TestedValues) {
        let name = variable(collective);
        let values = self.iter().filter(|it| it.variable == name);
        let ranges = values.flat_map(|it| it.ranges.iter().flatten());
        let within = ranges.filter_map(|range| u32::try_from(range.procs?.last + 1).ok());
        let in_force = self.in_force.get(&name).into_iter();
        let job_sizes = in_force.flat_map(BTreeMap::keys).copied();
        tested.procs.extend(job_sizes.chain(within));
        tested.units.insert(size_unit(collective));
    }

    /// A name that is only partly written out may be any collective's.
    fn unclear(&self, collective: &Collective) -> Option<LintFinding> {
        let doubt = self
            .doubts
            .iter()
            .find(|(name, _)| steered_by(name).is_none_or(|it| it == *collective));
        doubt.map(|(_, finding)| finding.clone())
    }

    fn note(&self) -> Option<String> {
        self.binary_file.as_ref().map(|Mention { line, variable, .. }| {
            format!("{variable} on line {line} names a binary tuning file, which colltune cannot read, and which decides where no preset is set")
        })
    }
}

impl AdjustValue {
    /// `None` for a variable that selects no preset, such as `I_MPI_ADJUST_BCAST_SEGMENT`.
    fn collective(&self) -> Option<Collective> {
        selected_by(&self.variable)
    }
}

/// The collective whose preset a variable selects.
fn selected_by(name: &str) -> Option<Collective> {
    let collective = name.strip_prefix(PREFIX)?.parse().ok();
    collective.filter(|it: &Collective| it.is_standard() && variable(it) == name)
}

/// The collective whose name a variable continues, and the rest, such as `SEGMENT`.
fn option_of(name: &str) -> Option<(Collective, &str)> {
    let ends = name.match_indices('_').take(8).map(|it| it.0);
    let stems = ends.filter_map(|at| Some((selected_by(&name[..at])?, &name[at + 1..])));
    stems.last().filter(|_| selected_by(name).is_none())
}

fn steered_by(name: &str) -> Option<Collective> {
    selected_by(name).or_else(|| Some(option_of(name)?.0))
}

fn size_unit(collective: &Collective) -> SizeUnit {
    match key_divisor(collective, Procs(2)) {
        1 => SizeUnit::Message,
        _ => SizeUnit::PerRank,
    }
}

/// Intel MPI keys a reduce_scatter_block by one rank's block, where a table has the whole vector.
fn key_divisor(collective: &Collective, procs: Procs) -> u64 {
    match collective {
        Collective::ReduceScatterBlock => procs.0.max(1).into(),
        _ => 1,
    }
}

fn variable(collective: &Collective) -> String {
    format!("{PREFIX}{}", collective.name().to_uppercase())
}

/// Reads `PRESET[:BYTES[@PROCS][,...]][;...]`.
fn ranges(value: &str, line: usize) -> Option<Vec<PresetRange>> {
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let bounds = |text: &str| match text.split_once('-') {
        Some((first, last)) => Some(Bounds {
            first: Some(number(first)?),
            last: number(last)?,
        }),
        None => Some(Bounds {
            first: None,
            last: number(text)?,
        }),
    };
    let mut ranges = Vec::new();
    for entry in value.trim_end_matches(';').split(';') {
        let (preset, conditions) = entry
            .split_once(':')
            .map_or((entry, None), |(p, c)| (p, Some(c)));
        let preset = preset.parse().ok()?;
        let outcome = FileRule::new(Choice::named(format!("preset{preset}")), line);
        let bare = PresetRange {
            preset,
            bytes: None,
            procs: None,
            outcome,
        };
        let Some(conditions) = conditions else {
            ranges.push(bare);
            continue;
        };
        for condition in conditions.split(',') {
            let (bytes, procs) = match condition.split_once('@') {
                Some((bytes, procs)) => (bytes, Some(bounds(procs)?)),
                None => (condition, None),
            };
            ranges.push(PresetRange {
                bytes: Some(bounds(bytes)?),
                procs,
                ..bare.clone()
            });
        }
    }
    Some(ranges)
}
