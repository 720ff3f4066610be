//! `colltune diff`.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_libraries::formats::diff::{ChoiceDifference, diff};
use serde_json::{Value, json};

use super::lookup::TuningFileFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::text::{columns, row};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A colltune table, or a library's own tuning file
    #[arg(value_name = "TABLE")]
    left: PathBuf,
    /// The one to compare it with, in any format
    #[arg(value_name = "TABLE")]
    right: PathBuf,
    #[command(flatten)]
    reading: TuningFileFlags,
}

pub fn run(args: DiffArgs, output: &Output) -> Result<Status> {
    let differences = diff(
        &args.reading.load(&args.left)?,
        &args.reading.load(&args.right)?,
    );
    let (left, right) = (args.left.display(), args.right.display());
    let mut text = match differences.is_empty() {
        true => format!("{left} and {right} choose alike everywhere."),
        false => format!("{left} -> {right}\n"),
    };
    for group in differences.chunk_by(|a, b| a.collective == b.collective) {
        writeln!(text, "{}", group[0].collective)?;
        let row = |it: &ChoiceDifference| row![it.region, format!("{} -> {}", it.left, it.right)];
        text += &columns(group.iter().map(row), 0..0);
    }
    let listed: Vec<_> = differences.iter().map(to_json).collect();
    output.result(&json!({ "differences": listed }), text)?;
    Ok(Status::Done)
}

/// Ranges include both ends, and `null` is no bound.
fn to_json(difference: &ChoiceDifference) -> Value {
    let ChoiceDifference {
        collective,
        region,
        left,
        right,
    } = difference;
    let range = |first: u64, last: u64, most: u64| json!({ "min": first, "max": (last < most).then_some(last) });
    let counts = |first: u32, last: u32| range(first.into(), last.into(), u32::MAX.into());
    json!({
        "collective": collective,
        "procs": counts(region.procs.start().0, region.procs.end().0),
        "nodes": counts(region.nodes.start().0, region.nodes.end().0),
        "bytes": range(region.bytes.start().0, region.bytes.end().0, u64::MAX),
        "left": left,
        "right": right,
    })
}
