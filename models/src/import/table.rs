//! A benchmark's table, and the one rule for its rows: each heading has a field, each field is
//! what its heading says, and the line holds nothing else.

use colltune_decision_tables::{Collective, Procs};

use super::TimeUnit;
use crate::timings::numbers::is_missing;
use crate::timings::{Failure, Origin};

/// What a line that is no row means.
pub(super) enum Heading {
    /// A benchmark starts, and the table before it ends.
    Title,
    /// The column names of a blocking collective's table.
    Table(Box<BenchmarkTable>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Collective,
    Size,
    /// The time as a mean over ranks.
    Mean,
    /// The slowest rank's time.
    Slowest,
    /// Any other figure with decimals.
    Decimal,
    Integer,
    /// `Pass` or `Fail`.
    Validation,
    /// A figure that is zero where the result was right.
    Defects,
    /// A code that is zero where all ranks started on time.
    Late,
}

/// A table as its headings describe it.
pub(super) struct BenchmarkTable {
    /// What stands before the headings.
    pub label: String,
    pub columns: Vec<Column>,
    pub collective: Option<Collective>,
    pub procs: Option<Procs>,
    /// Whether only some of the job's ranks took part.
    pub subgroup: bool,
    /// The bytes in one unit of size.
    pub element: u64,
    /// Whether a reduce-scatter's size is one rank's part. `None` if the log does not tell.
    pub sizes_per_rank: Option<bool>,
    /// Whether the benchmark prints each size once, in rising order.
    pub rising: bool,
    pub time_unit: TimeUnit,
    /// The decimals that the benchmark prints.
    pub decimals: usize,
    pub origin: Origin,
}

/// One row as printed.
#[derive(Default)]
pub(super) struct PrintedRow {
    pub collective: Option<Collective>,
    pub size: u64,
    pub time: Option<f64>,
    pub failure: Option<Failure>,
}

/// What IMB prints in place of the figures where the buffers or their counts do not fit.
const TOO_LARGE: [&str; 2] = ["out-of-mem", "int-overflow"];
/// No benchmark prints fewer, so a figure with fewer was cut short or is another program's.
const LEAST_DECIMALS: usize = 2;

impl BenchmarkTable {
    pub fn new(label: &str, columns: Vec<Column>) -> Self {
        Self {
            label: label.into(),
            columns,
            collective: None,
            procs: None,
            subgroup: false,
            element: 1,
            sizes_per_rank: Some(false),
            rising: false,
            time_unit: TimeUnit::Microseconds,
            decimals: LEAST_DECIMALS,
            origin: Origin::default(),
        }
    }

    /// `None` unless all of `text` is a row. `time` is the column to take, and `ends_file` says
    /// that no line end follows.
    pub fn row(&self, text: &str, time: Column, ends_file: bool) -> Option<PrintedRow> {
        let fields: Vec<&str> = text.split_whitespace().collect();
        let mut row = PrintedRow::default();
        if let [size, word, ..] = fields[..]
            && self.columns.starts_with(&[Column::Size, Column::Integer])
            && TOO_LARGE.iter().any(|start| word.starts_with(start))
        {
            (row.size, row.failure) = (integer(size)?, Some(Failure::TooLarge));
            return Some(row);
        }
        if fields.len() != self.columns.len() {
            return None;
        }
        let (mut wrong, mut late) = (false, false);
        let decimals = if ends_file {
            self.decimals
        } else {
            LEAST_DECIMALS
        };
        for (&column, field) in self.columns.iter().zip(fields) {
            match column {
                Column::Collective => {
                    row.collective = Some(blocking_collective(field.strip_prefix("MPI_")?)?);
                }
                Column::Size => row.size = integer(field)?,
                Column::Integer => _ = integer(field)?,
                Column::Late => late = integer(field)? != 0,
                Column::Validation => match &*field.to_lowercase() {
                    "pass" | "passed" => {}
                    "fail" | "failed" => wrong = true,
                    _ => return None,
                },
                Column::Defects if is_missing(field) => wrong = true,
                Column::Defects => {
                    wrong |= decimal(field, decimals)
                        .or(integer(field).filter(|_| !ends_file).map(|it| it as f64))?
                        != 0.0
                }
                _ if is_missing(field) => {}
                _ if column == time => row.time = Some(decimal(field, decimals)?),
                _ => _ = decimal(field, decimals)?,
            }
        }
        row.time = row.time.filter(|&time| time > 0.0 && !late);
        row.failure = wrong.then_some(Failure::WrongResult);
        Some(row)
    }
}

pub(super) fn integer(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn decimal(text: &str, least_decimals: usize) -> Option<f64> {
    let (whole, decimals) = text.split_once('.')?;
    integer(whole)?;
    let complete = decimals.len() >= least_decimals && decimals.bytes().all(|b| b.is_ascii_digit());
    text.parse().ok().filter(|_| complete)
}

/// The collective that a benchmark of this name times, if it is a blocking one of all ranks.
pub(super) fn blocking_collective(name: &str) -> Option<Collective> {
    let has = |words: &str, name: &str| words.split(' ').any(|word| name.contains(word));
    let name = name.trim().to_lowercase().replace([' ', '-'], "_");
    let name = name.replace("all_to_all", "alltoall");
    let blocking = has(
        "bcast broadcast reduce gather scatter alltoall barrier scan",
        &name,
    ) && !has(
        "non_blocking persistent partitioned multi local _init",
        &name,
    ) && !name.starts_with('i')
        && name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    name.parse().ok().filter(|_| blocking)
}
