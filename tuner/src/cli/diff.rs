//! `colltune diff`.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_libraries::formats::diff::{ChoiceDifference, TuningDiff, diff};
use colltune_libraries::formats::{SizeUnit, Tuning};
use serde_json::{Value, json};

use super::flags::TuningFileFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::text::{columns, row};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A colltune table, a library's own tuning file, a run folder or a ship folder
    #[arg(value_name = "TABLE")]
    left: PathBuf,
    /// The one to compare it with, in any format
    #[arg(value_name = "TABLE")]
    right: PathBuf,
    #[command(flatten)]
    reading: TuningFileFlags,
}

pub fn run(args: DiffArgs, output: &Output) -> Result<Status> {
    let reader = args.reading.reader()?;
    let sides = [reader.load(&args.left)?, reader.load(&args.right)?];
    let [(left, _), (right, _)] = &sides;
    for (tuning, file) in &sides {
        if left.component() != right.component() {
            tuning.check_picks_algorithms(file)?;
        }
        for collective in &(&left.collectives() | &right.collectives()) {
            tuning.check_understood(collective, file)?;
        }
    }
    let TuningDiff {
        differences,
        not_compared,
    } = diff(left, right);
    let has_note = |side: &Tuning| side.file().is_some_and(|it| it.note().is_some());
    let extent = match not_compared.is_empty() && !has_note(left) && !has_note(right) {
        true => "everywhere",
        false => "in all that colltune could compare",
    };
    if let Some(what) = left.component() {
        log::info!("Each of the two is {what}.");
    }
    let (left, right) = (args.left.display(), args.right.display());
    let mut text = match differences.is_empty() {
        true => format!("{left} and {right} choose alike {extent}.\n"),
        false => format!("{left} -> {right}\n"),
    };
    for group in differences.chunk_by(|a, b| a.collective == b.collective) {
        writeln!(text, "{}", group[0].collective)?;
        let row = |it: &ChoiceDifference| row![it.calls(), format!("{} -> {}", it.left, it.right)];
        text += &columns(group.iter().map(row), 0..0);
    }
    if !not_compared.is_empty() {
        writeln!(
            text,
            "Not compared: {} collectives that one side leaves to the library, and for which the other may \
             only copy the library's own rules. To compare them, name the library with --library.",
            not_compared.len()
        )?;
    }
    let listed: Vec<_> = differences.iter().map(to_json).collect();
    output.result(
        &json!({ "differences": listed, "not_compared": not_compared }),
        text,
    )?;
    Ok(Status::Done)
}

/// Ranges include both ends, and `null` is no bound.
fn to_json(difference: &ChoiceDifference) -> Value {
    let region = &difference.region;
    let range = |first: u64, last: u64, most: u64| json!({ "min": first, "max": (last < most).then_some(last) });
    let counts = |first: u32, last: u32| range(first.into(), last.into(), u32::MAX.into());
    let sizes = |unit| {
        let (first, last) = difference.sizes(unit).into_inner();
        range(first.0, last.0, u64::MAX)
    };
    json!({
        "collective": difference.collective,
        "procs": counts(region.procs.start().0, region.procs.end().0),
        "nodes": counts(region.nodes.start().0, region.nodes.end().0),
        "ranks_per_node": counts(*region.ranks_per_node.start(), *region.ranks_per_node.end()),
        "power_of_two": region.power_of_two,
        "bytes": sizes(SizeUnit::Message),
        "total_bytes": sizes(SizeUnit::Total),
        "bytes_per_rank": sizes(SizeUnit::PerRank),
        "conditions": difference.conditions,
        "left": difference.left,
        "right": difference.right,
    })
}
