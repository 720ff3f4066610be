//! Where Intel MPI reads a value otherwise than its manual says.

use std::collections::{BTreeSet, HashMap};

use super::{AdjustValue, AdjustValues, Bounds, MAX_LENGTH, PresetRange, option_of};
use crate::catalogue::Refusal;
use crate::formats::TuningFile;
use crate::formats::lint::{Findings, LintContext, LintFinding};
use colltune_decision_tables::{Choice, Collective};

const INT_MAX: u64 = i32::MAX as u64;

pub(super) fn lint(text: &str, context: &LintContext) -> Vec<LintFinding> {
    let settings = match AdjustValues::parse(text) {
        Ok(settings) => settings,
        Err(fatal) => return vec![fatal],
    };
    let mut latest = HashMap::new();
    let mut found = Findings(settings.doubts.iter().map(|it| it.1.clone()).collect());
    let in_doubt = BTreeSet::from_iter(settings.doubts.iter().map(|it| &it.0));
    if let Some(note) = settings.note() {
        found.warn(None, note, "unset it to get the library's own defaults");
    }
    for setting in settings.iter() {
        let (variable, line) = (&setting.variable, setting.line);
        if setting.is_cut {
            let cause = "the shell ends the value at its first `;`";
            found.fault(line, cause, "put it in quotes");
        }
        let is_certain = !in_doubt.contains(variable);
        if let Some(earlier) = latest.insert((variable, &setting.procs), line)
            && is_certain
        {
            let cause = format!("line {line} sets {variable} again");
            found.warn(earlier, cause, "keep one");
        }
        if let Some(collective) = setting.collective() {
            check_value(setting, &collective, context, &mut found);
        } else if option_of(variable).is_none() && is_certain {
            let cause = format!("Intel MPI ignores {variable:.60}");
            found.fault(line, cause, "check its spelling");
        }
    }
    found.0
}

fn check_value(
    setting: &AdjustValue,
    of: &Collective,
    context: &LintContext,
    found: &mut Findings,
) {
    let (variable, value, line) = (&setting.variable, &setting.value, setting.line);
    let mut fault =
        |cause: &str, remedy: &str| found.fault(line, format!("{variable}: {cause}"), remedy);
    let Some(ranges) = &setting.ranges else {
        return match value.len() > MAX_LENGTH {
            true => fault(
                &format!("Intel MPI ignores or cuts a value of more than {MAX_LENGTH} characters"),
                "use fewer ranges",
            ),
            false => fault(
                &format!("Intel MPI ignores or crashes on `{value:.60}`"),
                "write it like `7:0-400;3`",
            ),
        };
    };
    let presets = context.catalogue.entries(of).len() as u32;
    if let Some(range) = ranges
        .iter()
        .find(|range| presets > 0 && range.preset >= presets)
    {
        let cause = format!("there is no preset {}, so preset 0 runs", range.preset);
        fault(&cause, &format!("use 0 to {}", presets - 1));
    }
    for preset in BTreeSet::from_iter(ranges.iter().map(|range| range.preset)) {
        let choice = Choice::named(preset.to_string());
        if let Err(why @ Refusal::Unsafe { .. }) =
            context.catalogue.admit(of, &choice, context.assume)
        {
            fault(
                &format!("preset {preset} is unsafe: {why}"),
                "choose another",
            );
        }
    }
    let by_procs = ranges.iter().any(|range| range.procs.is_some());
    if by_procs
        && ranges
            .iter()
            .any(|range| range.bytes.is_some_and(|bytes| bytes.first > Some(0)))
    {
        fault(
            "with `@`, ranges of bytes do not work",
            "set a value without `@` for each job size",
        );
    }
    let bounds = |range: &PresetRange| if by_procs { range.procs } else { range.bytes };
    let (unit, lowest) = if by_procs { ("procs", 2) } else { ("bytes", 1) };
    let mut covered: Option<u64> = None;
    for range in ranges {
        let Bounds { first, last } = bounds(range).unwrap_or(Bounds {
            first: None,
            last: u64::MAX,
        });
        let next = covered.map_or(lowest, |covered| covered.saturating_add(1));
        if covered >= Some(last) {
            let cause = format!(
                "the range for preset {} is unreachable, or hides an earlier one",
                range.preset
            );
            fault(&cause, "sort the ranges by rising upper bound");
        } else if let Some(first) = first.filter(|&first| first > next) {
            let cause = format!(
                "lower bounds are ignored, so preset {} also runs below {first} {unit}",
                range.preset
            );
            fault(
                &cause,
                "leave no gap; no range can be handed back to the default",
            );
        } else if last > INT_MAX && last != u64::MAX {
            fault(
                &format!("{last} does not fit a C int"),
                "end with a preset that has no range",
            );
        }
        covered = covered.max(Some(last));
    }
    if let Some(last) = covered.filter(|&last| last < INT_MAX) {
        let cause =
            format!("the last range takes all that is left, so it leaks past {last} {unit}");
        fault(&cause, "end with a preset that has no range");
    }
    if *setting.procs.end() == u32::MAX && !by_procs {
        let cause = format!("{variable} is set for every larger job");
        let remedy = "set it only for the job sizes that were measured";
        found.warn(line, cause, remedy);
    }
}
