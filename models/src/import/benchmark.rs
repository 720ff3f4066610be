//! The tables that benchmarks print, among whatever else a job's log holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs};

use super::imb::Imb;
use super::osu::Osu;
use super::{ImportOptions, Imported, InputFormat, Note};
use crate::timings::read::MOST_NAMED;
use crate::timings::source::{InputFault, InputFile, LINE_ENDS, Place, excerpt};
use crate::timings::{Failure, Micros, Origin, Row, Timings};

/// What a line that is no row means.
pub(super) enum Heading {
    /// A benchmark starts, and the table before it ends.
    Title,
    /// The column names of a blocking collective's table.
    Table(Table),
}

/// A table as its headings describe it. Columns count from 0, and sizes are in the first.
pub(super) struct Table {
    pub collective: Option<Collective>,
    pub procs: Option<Procs>,
    pub sizes: Sizes,
    pub average: usize,
    pub slowest: Option<usize>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sizes {
    /// A barrier's table has one row and no size.
    Absent,
    AsOurs,
    /// One rank's part of a vector that colltune counts whole.
    PerRank,
}

/// The collective that a benchmark of this name times, if it is a blocking one of all ranks.
pub(super) fn blocking_collective(name: &str) -> Option<Collective> {
    const STEMS: [&str; 8] = [
        "bcast",
        "broadcast",
        "reduce",
        "gather",
        "scatter",
        "alltoall",
        "barrier",
        "scan",
    ];
    const OTHERS: [&str; 5] = [
        "non_blocking",
        "persistent",
        "partitioned",
        "multi",
        "local",
    ];
    let name = name
        .trim()
        .to_lowercase()
        .replace([' ', '-'], "_")
        .replace("all_to_all", "alltoall");
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let blocking = has(&STEMS) && !has(&OTHERS) && !name.starts_with('i');
    name.parse().ok().filter(|_| blocking)
}

/// `None` if the file has no heading of either benchmark suite.
pub(super) fn read(
    source: &InputFile,
    options: &ImportOptions,
) -> Result<Option<Imported>, InputFault> {
    let mut reader = Reader {
        options,
        choice: Arc::new(options.choice()),
        origin: Arc::default(),
        timings: Timings::default(),
        notes: BTreeSet::new(),
        skipped: 0,
    };
    let (mut osu, mut imb) = (Osu::default(), Imb::default());
    let (mut format, mut open) = (None, None);
    let mut end = 0;
    for raw in source.text.split_inclusive(LINE_ENDS) {
        end += raw.len();
        let at = || source.place(end - raw.len());
        let line = without_rank_label(raw).trim();
        let heading = (osu.heading(line).map(|heading| (InputFormat::Osu, heading)))
            .or_else(|| imb.heading(line).map(|heading| (InputFormat::Imb, heading)));
        if let Some((suite, heading)) = heading {
            format = format.or(Some(suite));
            open = match heading {
                Heading::Title => None,
                Heading::Table(table) => Some(reader.open(table, at)?),
            };
        } else if let Some(table) = &mut open {
            reader.line(table, line, !raw.ends_with(LINE_ENDS), at)?;
        }
    }
    if reader.skipped > MOST_NAMED {
        let text = format!("skipped {} rows in all", reader.skipped);
        reader.timings.warnings.push(source.whole().warning(text));
    }
    Ok(format.map(|format| Imported {
        format,
        timings: reader.timings,
        notes: reader.notes,
    }))
}

/// Drops what `srun --label`, `mpiexec -l` and `mpirun --tag-output` put before a line.
fn without_rank_label(line: &str) -> &str {
    let is_rank = |text: &str| text.trim().parse::<u32>().is_ok();
    let srun = || line.split_once(':').filter(|(label, _)| is_rank(label));
    let mpiexec = || {
        line.strip_prefix('[')?
            .split_once(']')
            .filter(|(label, _)| is_rank(label))
    };
    let labelled = line.split_once("<stdout>:").or_else(srun).or_else(mpiexec);
    labelled.map_or(line, |(_, rest)| rest)
}

/// A table whose rows are being read.
struct Open {
    collective: Collective,
    procs: Procs,
    sizes: Sizes,
    time: usize,
    last_size: Option<u64>,
}

struct Reader<'a> {
    options: &'a ImportOptions,
    choice: Arc<Choice>,
    origin: Arc<Origin>,
    timings: Timings,
    notes: BTreeSet<Note>,
    skipped: usize,
}

impl Reader<'_> {
    fn open(&mut self, table: Table, at: impl Fn() -> Place) -> Result<Open, InputFault> {
        let options = self.options;
        let Some(collective) = table.collective.or(options.collective.clone()) else {
            return Err(at().fault(
                "the table has no title to name its collective",
                "give --collective",
            ));
        };
        let Some(procs) = table.procs.or(options.procs) else {
            let remedy = "give --procs, with the number of ranks that the job ran";
            return Err(at().fault("the table does not state its process count", remedy));
        };
        let Some(time) = (if options.slowest {
            table.slowest
        } else {
            Some(table.average)
        }) else {
            let remedy = "leave out --slowest, or run the OSU benchmark again with -f";
            return Err(at().fault("the table has no column for the slowest rank", remedy));
        };
        self.notes.extend(table.notes);
        self.notes
            .extend((!options.slowest).then_some(Note::Averaged));
        self.notes
            .extend(options.algorithm.is_none().then_some(Note::NoAlgorithm));
        Ok(Open {
            collective,
            procs,
            sizes: table.sizes,
            time,
            last_size: None,
        })
    }

    fn line(
        &mut self,
        table: &mut Open,
        line: &str,
        ends_file: bool,
        at: impl Fn() -> Place,
    ) -> Result<(), InputFault> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let size = fields.first().and_then(|first| match table.sizes {
            Sizes::Absent => first.parse::<f64>().ok().map(|_| 0),
            Sizes::AsOurs => first.parse().ok(),
            Sizes::PerRank => first.parse::<u64>().ok()?.checked_mul(table.procs.0.into()),
        });
        let time = fields.get(table.time).and_then(|text| printed_time(text));
        // Sizes rise within a table, so other numbers are another program's.
        let continues = size > table.last_size;
        if ends_file && size.is_some() && time.is_none() && (continues || fields.len() == 1) {
            return Err(at().fault("the file is cut off mid-row", "delete this line"));
        }
        let Some(bytes) = size.filter(|_| continues) else {
            return Ok(());
        };
        let Some(time) = time.filter(|&time| time > 0.0) else {
            self.skipped += 1;
            if self.skipped <= MOST_NAMED {
                let text = format!(
                    "skipped `{}`, which has no time above zero",
                    excerpt(&fields.join(" "))
                );
                self.timings.warnings.push(at().warning(text));
            }
            return Ok(());
        };
        table.last_size = size;
        // OSU's validation adds a column that says `Pass` or `Fail`.
        let failed = fields.contains(&"Fail");
        self.timings.rows.push(Row {
            collective: table.collective.clone(),
            choice: self.choice.clone(),
            cell: Cell {
                procs: table.procs,
                nodes: None,
                bytes: Bytes(bytes),
            },
            time: if failed {
                Err(Failure::WrongResult)
            } else {
                Ok(Micros(time))
            },
            origin: self.origin.clone(),
        });
        Ok(())
    }
}

/// Both suites print at least two decimals, so a time with fewer was cut short or is no time.
fn printed_time(text: &str) -> Option<f64> {
    let (_, decimals) = text.split_once('.')?;
    text.parse()
        .ok()
        .filter(|time: &f64| decimals.len() >= 2 && time.is_finite())
}
