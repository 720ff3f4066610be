//! Where Intel MPI reads a value otherwise than its manual says.

use std::collections::{BTreeSet, HashMap};

use super::{AdjustValue, AdjustValues, Bounds, MAX_LENGTH, PresetRange, option_of};
use crate::catalogue::Refusal;
use crate::formats::TuningFile;
use crate::formats::lint::{LintContext, LintFinding};
use colltune_decision_tables::{Choice, Collective};

const INT_MAX: u64 = i32::MAX as u64;

pub(super) fn lint(text: &str, context: &LintContext) -> Vec<LintFinding> {
    let settings = match AdjustValues::parse(text) {
        Ok(settings) => settings,
        Err(fatal) => return vec![fatal],
    };
    let mut latest = HashMap::new();
    let mut findings = Vec::from_iter(settings.doubts.iter().map(|it| it.1.clone()));
    let in_doubt = BTreeSet::from_iter(settings.doubts.iter().map(|it| &it.0));
    findings.extend(settings.note().map(|note| {
        LintFinding::warning(None, note, "unset it to get the library's own defaults")
    }));
    for setting in settings.iter() {
        let AdjustValue {
            variable,
            line,
            procs,
            is_cut,
            ..
        } = setting;
        if *is_cut {
            findings.push(LintFinding::fault(
                *line,
                "the shell ends the value at its first `;`",
                "put it in quotes",
            ));
        }
        if let Some(earlier) = latest
            .insert((variable, procs), line)
            .filter(|_| !in_doubt.contains(variable))
        {
            findings.push(LintFinding::warning(
                *earlier,
                format!("line {line} sets {variable} again"),
                "keep one",
            ));
        }
        match setting.collective() {
            Some(collective) => findings.extend(value_findings(setting, &collective, context)),
            None if option_of(variable).is_none() && !in_doubt.contains(variable) => {
                findings.push(LintFinding::fault(
                    *line,
                    format!("Intel MPI ignores {variable:.60}"),
                    "check its spelling",
                ));
            }
            None => {}
        }
    }
    findings
}

fn value_findings(
    setting: &AdjustValue,
    collective: &Collective,
    context: &LintContext,
) -> Vec<LintFinding> {
    let AdjustValue {
        variable,
        value,
        line,
        ..
    } = setting;
    let fault = |cause: &str, remedy: &str| {
        LintFinding::fault(*line, format!("{variable}: {cause}"), remedy)
    };
    let Some(ranges) = &setting.ranges else {
        return vec![match value.len() > MAX_LENGTH {
            true => fault(
                &format!("Intel MPI ignores or cuts a value of more than {MAX_LENGTH} characters"),
                "use fewer ranges",
            ),
            false => fault(
                &format!("Intel MPI ignores or crashes on `{value:.60}`"),
                "write it like `7:0-400;3`",
            ),
        }];
    };
    let mut findings = Vec::new();
    let presets = context.catalogue.entries(collective).len() as u32;
    if let Some(range) = ranges
        .iter()
        .find(|range| presets > 0 && range.preset >= presets)
    {
        let cause = format!("there is no preset {}, so preset 0 runs", range.preset);
        findings.push(fault(&cause, &format!("use 0 to {}", presets - 1)));
    }
    for preset in BTreeSet::from_iter(ranges.iter().map(|range| range.preset)) {
        let choice = Choice::named(preset.to_string());
        if let Err(why @ Refusal::Unsafe { .. }) =
            context.catalogue.admit(collective, &choice, context.assume)
        {
            findings.push(fault(
                &format!("preset {preset} is unsafe: {why}"),
                "choose another",
            ));
        }
    }
    let by_procs = ranges.iter().any(|range| range.procs.is_some());
    if by_procs
        && ranges
            .iter()
            .any(|range| range.bytes.is_some_and(|bytes| bytes.first > Some(0)))
    {
        findings.push(fault(
            "with `@`, ranges of bytes do not work",
            "set a value without `@` for each job size",
        ));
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
            findings.push(fault(&cause, "sort the ranges by rising upper bound"));
        } else if let Some(first) = first.filter(|&first| first > next) {
            let cause = format!(
                "lower bounds are ignored, so preset {} also runs below {first} {unit}",
                range.preset
            );
            findings.push(fault(
                &cause,
                "leave no gap; no range can be handed back to the default",
            ));
        } else if last > INT_MAX && last != u64::MAX {
            findings.push(fault(
                &format!("{last} does not fit a C int"),
                "end with a preset that has no range",
            ));
        }
        covered = covered.max(Some(last));
    }
    if let Some(last) = covered.filter(|&last| last < INT_MAX) {
        let cause =
            format!("the last range takes all that is left, so it leaks past {last} {unit}");
        findings.push(fault(&cause, "end with a preset that has no range"));
    }
    if *setting.procs.end() == u32::MAX && !by_procs {
        let cause = format!("{variable} is set for every larger job");
        findings.push(LintFinding::warning(
            *line,
            cause,
            "set it only for the job sizes that were measured",
        ));
    }
    findings
}
