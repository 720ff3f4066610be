//! The tables that benchmarks print, among whatever else a job's log holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};

use super::imb::Imb;
use super::launch::{LaunchFacts, LaunchLog};
use super::osu::Osu;
use super::reprompi::ReproMpi;
use super::table::{BenchmarkTable, Column, Heading, PrintedRow, blocking_collective, integer};
use super::{ImportOptions, Imported, InputFormat, Note, label, names};
use crate::cost::Statistic;
use crate::timings::conditions::STATISTIC;
use crate::timings::read::MOST_NAMED;
use crate::timings::source::{InputFault, InputFile, LINE_ENDS, excerpt};
use crate::timings::{Failure, Origin, Row, Timings};

/// No heading, row or command is longer. This bounds the work on one line.
const LONGEST_LINE: usize = 16 << 10;

/// Each benchmark's output holds one of these.
const MARKS: [&str; 5] = ["# OSU ", "# Size", "# Avg", "# Benchmarking ", "#@nprocs"];

pub(super) fn is_marked(file: &InputFile) -> bool {
    MARKS.iter().any(|mark| file.text.contains(mark))
}

/// `None` if the file has no heading of a known benchmark.
pub(super) fn read(
    file: &InputFile,
    options: &ImportOptions,
) -> Result<Option<Imported>, InputFault> {
    if !is_marked(file) {
        return Ok(None);
    }
    let mut reader = LogReader {
        file,
        options,
        offset: 0,
        choice: Arc::new(options.choice()),
        timings: Timings::default(),
        notes: BTreeSet::new(),
        launches: BTreeMap::new(),
        skipped: 0,
    };
    let (mut osu, mut imb, mut repro) = (Osu::default(), Imb::default(), ReproMpi::default());
    let (mut format, mut open, mut log) = (None, None, LaunchLog::default());
    let mut failed = BTreeSet::new();
    for raw in file.text.split_inclusive(LINE_ENDS) {
        let line = if raw.len() > LONGEST_LINE {
            ""
        } else {
            raw.trim_end()
        };
        // Text that was copied from a page has spaces that do not break.
        let line = &line.replace('\u{a0}', " ");
        let heading = (osu.heading(line).map(|it| (InputFormat::Osu, it)))
            .or_else(|| imb.heading(line).map(|it| (InputFormat::Imb, it)))
            .or_else(|| repro.heading(line).map(|it| (InputFormat::ReproMpi, it)));
        let ends_file = !raw.ends_with(LINE_ENDS);
        if let Some((suite, heading)) = heading {
            format = format.or(Some(suite));
            reader.close(open.take())?;
            if let Heading::Table(table) = heading {
                open = Some(reader.open(*table, &log)?);
            }
        } else if !open
            .as_mut()
            .is_some_and(|open| reader.line(open, line, ends_file))
        {
            log.read(line, reader.offset);
            failed.extend(collective_called_wrong(line));
        }
        reader.offset += raw.len();
    }
    reader.close(open)?;
    let rows = &mut reader.timings.rows;
    // Where the rows do not show which of them failed, none can be trusted.
    for row in rows
        .iter()
        .filter(|row| row.time == Err(Failure::WrongResult))
    {
        failed.remove(&row.collective);
    }
    for row in rows
        .iter_mut()
        .filter(|row| failed.contains(&row.collective))
    {
        row.time = Err(Failure::WrongResult);
    }
    if reader.skipped > MOST_NAMED {
        let text = format!("skipped {} lines in all", reader.skipped);
        reader.timings.warnings.push(file.whole().warning(text));
    }
    let unread = osu.unread.iter().map(|name| Note::Unread(excerpt(name)));
    reader.notes.extend(unread);
    Ok(format.map(|format| Imported {
        format,
        timings: reader.timings,
        notes: reader.notes,
    }))
}

/// A table whose rows are being read.
struct OpenTable {
    table: BenchmarkTable,
    time: Column,
    procs: Procs,
    nodes: Option<Nodes>,
    origin: Arc<Origin>,
    rows: Vec<PrintedRow>,
    /// The sizes that the benchmark's messages call wrong.
    wrong: BTreeSet<u64>,
    offset: usize,
}

struct LogReader<'a> {
    file: &'a InputFile,
    options: &'a ImportOptions,
    /// Where the current line starts.
    offset: usize,
    choice: Arc<Choice>,
    timings: Timings,
    notes: BTreeSet<Note>,
    /// The first launch of each collective and process count, with the offset of its table.
    launches: BTreeMap<(Collective, Procs), (LaunchFacts, usize)>,
    skipped: usize,
}

impl LogReader<'_> {
    fn fault(&self, cause: &str, remedy: &str) -> InputFault {
        self.file.place(self.offset).fault(cause, remedy)
    }

    fn open(
        &mut self,
        mut table: BenchmarkTable,
        log: &LaunchLog,
    ) -> Result<OpenTable, InputFault> {
        let options = self.options;
        let has = |column| table.columns.contains(&column);
        let statistic = options.statistic(has(Column::Slowest), has(Column::Mean));
        let statistic = statistic.map_err(|[cause, remedy]| self.fault(cause, remedy))?;
        let time = match statistic {
            Statistic::Slowest => Column::Slowest,
            Statistic::Mean => Column::Mean,
        };
        table.collective = table.collective.or(options.collective.clone());
        if table.collective.is_none() && !has(Column::Collective) {
            let cause = "the table has no title to name its collective";
            return Err(self.fault(cause, "give --collective"));
        }
        let facts = table.collective.as_ref().map(|it| log.facts(it));
        let launched = facts.as_ref().and_then(|facts| facts.procs.as_ref());
        let Some(procs) = (table.procs.or(options.procs)).or(launched.map(|it| it.value)) else {
            let remedy = "give --procs, with the number of ranks that the job ran";
            return Err(self.fault("the table does not state its process count", remedy));
        };
        if let Some(facts) = facts.filter(|_| !options.policy.merges("launch")) {
            self.check_launch(&table, procs, facts)?;
        }
        table.origin.set_condition(STATISTIC, statistic.into());
        (self.notes).extend((time == Column::Mean).then_some(Note::Averaged));
        (self.notes).extend(options.algorithm.is_none().then_some(Note::NoAlgorithm));
        // Some of a job's ranks occupy an unknown number of its nodes.
        let nodes = options
            .nodes
            .filter(|nodes| !table.subgroup || nodes.0 == 1);
        (self.notes).extend((nodes != options.nodes).then_some(Note::Subgroups));
        Ok(OpenTable {
            origin: Arc::new(table.origin.clone()),
            table,
            time,
            procs,
            nodes,
            rows: Vec::new(),
            wrong: BTreeSet::new(),
            offset: self.offset,
        })
    }

    /// Refuses a table whose launch contradicts the flags, or that of an earlier table of its kind.
    fn check_launch(
        &mut self,
        table: &BenchmarkTable,
        procs: Procs,
        facts: LaunchFacts,
    ) -> Result<(), InputFault> {
        let Some(collective) = &table.collective else {
            return Ok(());
        };
        let (file, label) = (self.file, &self.choice.algorithm);
        let refuse = |offset, cause: String, flag: &str| {
            let remedy = format!(
                "import each launch from a file of its own, with {flag}; \
                 --merge launch passes over what the log says of its launches"
            );
            Err(file.place(offset).fault(cause, remedy))
        };
        if let Some(count) = &facts.procs
            && table.procs.is_none()
            && count.value != procs
        {
            let cause = format!("this line starts {} ranks, not {procs}", count.value);
            return refuse(count.offset, cause, "its own --procs");
        }
        if let Some(forced) = &facts.forced
            && names::contradicts(self.options.target, collective, label, &forced.value)
        {
            let value = excerpt(&forced.value);
            let cause =
                format!("this line forces algorithm {value}, but its rows would be {label}");
            return refuse(forced.offset, cause, &format!("--algorithm {value}"));
        }
        let key = (collective.clone(), procs);
        let Some((first, table)) = self.launches.get(&key) else {
            self.launches.insert(key, (facts, self.offset));
            return Ok(());
        };
        let Some(offset) = facts.differs_from(first) else {
            return Ok(());
        };
        let cause = format!(
            "this launch differs from that of the table at {}",
            file.place(*table)
        );
        refuse(offset, cause, "its own flags")
    }

    /// Whether the line was a row.
    fn line(&mut self, open: &mut OpenTable, line: &str, ends_file: bool) -> bool {
        let (table, time) = (&open.table, &open.time);
        let texts = label::split(&table.label, line).unwrap_or_default();
        let rows = texts.iter().map(|text| table.row(text, *time, ends_file));
        let Some(rows) = rows
            .collect::<Option<Vec<_>>>()
            .filter(|rows| !rows.is_empty())
        else {
            open.wrong.extend(size_called_wrong(line));
            let text = label::strip(&table.label, line).unwrap_or(line);
            if resembles_row(text)
                && (table.columns.contains(&Column::Size) || open.rows.is_empty())
            {
                let why = if ends_file {
                    "may be cut off"
                } else {
                    "is not wholly a row"
                };
                self.skip(text, why);
            }
            return false;
        };
        for (row, text) in rows.into_iter().zip(texts) {
            if table.rising && open.rows.last().is_some_and(|last| last.size >= row.size) {
                self.skip(text, "does not continue the table's sizes");
            } else if row.time.is_none() && row.failure.is_none() {
                self.skip(text, "has no valid time");
            } else {
                open.rows.push(row);
            }
        }
        true
    }

    fn skip(&mut self, text: &str, why: &str) {
        self.skipped += 1;
        if self.skipped <= MOST_NAMED {
            let shown = excerpt(&Vec::from_iter(text.split_whitespace()).join(" "));
            let place = self.file.place(self.offset);
            (self.timings.warnings).push(place.warning(format!("skipped `{shown}`, which {why}")));
        }
    }

    fn close(&mut self, open: Option<OpenTable>) -> Result<(), InputFault> {
        let Some(mut open) = open else {
            return Ok(());
        };
        const WRONG: Option<Failure> = Some(Failure::WrongResult);
        for row in open
            .rows
            .iter_mut()
            .filter(|row| open.wrong.contains(&row.size))
        {
            row.failure = WRONG;
        }
        // A message may count in elements, or end the run before its row is printed.
        if let Some(&size) = open.wrong.first()
            && open.rows.iter().all(|row| row.failure != WRONG)
        {
            open.rows.push(PrintedRow {
                size,
                failure: WRONG,
                ..PrintedRow::default()
            });
        }
        let table = &open.table;
        let fault = |cause, remedy| self.file.place(open.offset).fault(cause, remedy);
        for row in open.rows {
            let Some(collective) = row.collective.or(table.collective.clone()) else {
                continue;
            };
            let parts = match (&collective, table.sizes_per_rank) {
                (Collective::Barrier, _) => 0,
                (Collective::ReduceScatter | Collective::ReduceScatterBlock, Some(true)) => {
                    open.procs.0
                }
                (Collective::ReduceScatter, None) => {
                    return Err(fault(
                        "the sizes of a reduce-scatter depend on the benchmark's release, which the log does not state",
                        "import the whole log, with its banner",
                    ));
                }
                _ => 1,
            };
            let out_of_range =
                || fault("a figure in this table is out of range", "delete its line");
            let bytes = (row.size.checked_mul(table.element))
                .and_then(|size| size.checked_mul(parts.into()));
            let time = || table.time_unit.micros(row.time?);
            self.timings.rows.push(Row {
                collective,
                choice: self.choice.clone(),
                cell: Cell {
                    procs: open.procs,
                    nodes: open.nodes,
                    bytes: Bytes(bytes.ok_or_else(out_of_range)?),
                },
                time: match row.failure {
                    Some(failure) => Err(failure),
                    None => Ok(time().ok_or_else(out_of_range)?),
                },
                origin: open.origin.clone(),
            });
        }
        Ok(())
    }
}

/// Whether a line that is no row may have held one, so that the user should hear of it.
fn resembles_row(text: &str) -> bool {
    let is_number = |field: &str| field.parse::<f64>().is_ok();
    let mut fields = text.split_whitespace();
    let first = fields.next().unwrap_or_default();
    is_number(first)
        || first.starts_with("MPI_")
        || fields.rev().take(2).filter(|it| is_number(it)).count() == 2
}

/// The size in OSU's `DATA VALIDATION ERROR: ... on message size 8.` or in IMB's
/// `3: Error Allreduce,size = 8,sample #0`.
fn size_called_wrong(line: &str) -> Option<u64> {
    let osu = || {
        line.split_once("DATA VALIDATION ERROR")?
            .1
            .split_once("message size")
    };
    let imb = || line.split_once(": Error ")?.1.split_once(",size =");
    let (_, rest) = osu().or_else(imb)?;
    integer(rest.trim_start().split(['.', ',', ' ']).next()?)
}

/// The collective in a line of IMB's closing list, such as `Allreduce : FAILED !!`.
fn collective_called_wrong(line: &str) -> Option<Collective> {
    blocking_collective(
        line.split_once(": FAILED !!")?
            .0
            .split_whitespace()
            .last()?,
    )
}
