//! Intel MPI's `I_MPI_ADJUST_*` values, in a shell script or a configuration file.

mod lint;
mod write;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::INTEL;
use super::delivery::AdjustScript;
use crate::catalogue::Catalogue;
use crate::formats::export::{Plans, Written, provenance};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{FileRule, Format, TuningFile};
use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs};

pub(super) const PREFIX: &str = "I_MPI_ADJUST_";
/// The shell function by which an exported script sets a value for some job sizes.
pub(super) const FUNCTION: &str = "colltune_adjust";
/// The library rejects a longer value, or loses its end.
const MAX_LENGTH: usize = 253;

impl Format for AdjustScript {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        Ok(Box::new(AdjustValues::parse(text)?))
    }

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding> {
        lint::lint(text, context)
    }

    fn write(
        &self,
        plans: &Plans,
        _: &Catalogue,
        source: &Source,
        existing: Option<&str>,
    ) -> Result<Written, LintFinding> {
        write::write(plans, &provenance(source, INTEL), existing)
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
#[derive(Clone, Debug)]
pub struct AdjustValues(Vec<AdjustValue>);

#[derive(Clone, Debug)]
pub struct AdjustValue {
    pub variable: String,
    pub value: String,
    /// The job sizes for which the file sets it.
    pub procs: RangeInclusive<u32>,
    line: usize,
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
        let mut settings = Vec::new();
        for (line, content) in (1..)
            .zip(text.lines())
            .filter(|(_, content)| content.contains(PREFIX))
        {
            let unclosed =
                || LintFinding::fault(line, "a quote is not closed", "close it on this line");
            let words = shlex::split(content).ok_or_else(unclosed)?;
            let procs = match &words[..] {
                [function, first, last, ..] if function == FUNCTION => {
                    let counts = first.parse().ok().zip(last.parse().ok());
                    let odd = || {
                        LintFinding::fault(
                            line,
                            "the job sizes are not numbers",
                            "give the first and the last",
                        )
                    };
                    counts.map(|(first, last)| first..=last).ok_or_else(odd)?
                }
                [first, ..] if first == "unset" => continue,
                _ => 1..=u32::MAX,
            };
            for (at, word) in words
                .iter()
                .enumerate()
                .filter(|(_, word)| word.starts_with(PREFIX))
            {
                let next = words[at + 1..]
                    .iter()
                    .find(|word| *word != "=")
                    .map_or("", String::as_str);
                let (variable, value) = word.split_once('=').unwrap_or((word, next));
                if word.contains('=') || !value.is_empty() {
                    let ranges = ranges(value, line).filter(|_| value.len() <= MAX_LENGTH);
                    settings.push(AdjustValue {
                        variable: variable.into(),
                        value: value.into(),
                        procs: procs.clone(),
                        line,
                        ranges,
                    });
                }
            }
        }
        if text.contains(write::BEGIN) && !text.contains(write::END) {
            return Err(LintFinding::fault(
                text.lines().count(),
                "the file is cut short",
                "export it again",
            ));
        } else if settings.is_empty() && !text.contains(write::END) {
            let cause = format!("the file sets no {PREFIX} variable");
            return Err(LintFinding::fault(
                None,
                cause,
                "give a script or configuration file that does; binary tuning files are opaque",
            ));
        }
        Ok(Self(settings))
    }

    /// In the file's order. Of several for one job size, the last holds.
    pub fn iter(&self) -> impl Iterator<Item = &AdjustValue> {
        self.0.iter()
    }

    fn ranges(&self, collective: &Collective, procs: Procs) -> &[PresetRange] {
        let variable = variable(collective);
        let setting = self
            .0
            .iter()
            .rfind(|s| s.procs.contains(&procs.0) && s.variable == variable);
        setting
            .and_then(|setting| setting.ranges.as_deref())
            .unwrap_or_default()
    }
}

impl TuningFile for AdjustValues {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.iter().filter_map(AdjustValue::collective).collect()
    }

    fn scales_with_procs(&self, collective: &Collective) -> bool {
        key_divisor(collective, Procs(2)) > 1
    }

    /// Only upper bounds count, the last range takes what is left, and with `@` sizes are ignored.
    fn lookup(&self, collective: &Collective, cell: Cell) -> Option<&FileRule> {
        let ranges = self.ranges(collective, cell.procs);
        let fits = |bounds: Option<Bounds>, value| bounds.is_none_or(|bounds| value <= bounds.last);
        let found = if ranges.iter().any(|range| range.procs.is_some()) {
            let first = ranges
                .iter()
                .find(|range| fits(range.procs, cell.procs.0.into()));
            first.and_then(|first| ranges.iter().rfind(|range| range.procs == first.procs))
        } else {
            ranges.iter().find(|range| {
                fits(
                    range.bytes,
                    cell.bytes.0 / key_divisor(collective, cell.procs),
                )
            })
        };
        found.or(ranges.last()).map(|range| &range.outcome)
    }

    fn count_cuts(&self, collective: &Collective) -> Vec<u32> {
        let settings = self
            .iter()
            .filter(|setting| setting.collective().as_ref() == Some(collective));
        let cuts = settings.flat_map(|setting| {
            let within = setting
                .ranges
                .iter()
                .flatten()
                .filter_map(|range| u32::try_from(range.procs?.last + 1).ok());
            within.chain([
                *setting.procs.start(),
                setting.procs.end().saturating_add(1),
            ])
        });
        cuts.collect()
    }

    fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64> {
        self.ranges(collective, procs)
            .iter()
            .filter_map(|range| Some((range.bytes?.last + 1) * key_divisor(collective, procs)))
            .collect()
    }
}

impl AdjustValue {
    /// `None` for a variable that selects no preset, such as `I_MPI_ADJUST_BCAST_SEGMENT`.
    fn collective(&self) -> Option<Collective> {
        let collective = self.variable[PREFIX.len()..].parse().ok();
        collective.filter(|c: &Collective| c.is_standard() && variable(c) == self.variable)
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
