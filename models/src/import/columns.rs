//! Any CSV, by the headings that people use or by the user's mapping.

use std::collections::BTreeSet;
use std::str::FromStr;

use colltune_decision_tables::{Bytes, ParseError};
use strum::IntoEnumIterator;

use super::units::{TimeUnit, size_unit};
use super::{ImportOptions, Imported, InputFormat, Note};
use crate::timings::read::{self, Field, FieldMap};
use crate::timings::sheet::{CsvFile, CsvRecord, column_name};
use crate::timings::source::{InputFault, InputFile, excerpt};
use crate::timings::{Row, TimingsError};

const AVERAGES: [&str; 6] = ["avg_latency", "t_avg", "avg_time", "latency", "avg", "mean"];
const SLOWEST: [&str; 5] = ["max_latency", "t_max", "max_time", "max", "slowest"];
const ELEMENT_COUNTS: [&str; 4] = ["count", "elements", "element_count", "array_dim"];

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
enum Role {
    Collective,
    Algorithm,
    Parameters,
    Procs,
    Nodes,
    Bytes,
    Time,
}

impl Role {
    fn name(self) -> &'static str {
        self.headings()[0]
    }

    /// The usual headings, without their units. The earlier is the likelier.
    fn headings(self) -> Vec<&'static str> {
        match self {
            Self::Collective => vec!["collective", "operation", "benchmark"],
            Self::Algorithm => vec!["algorithm", "algo", "alg"],
            Self::Parameters => vec!["parameters"],
            Self::Procs => vec![
                "procs",
                "processes",
                "nprocs",
                "np",
                "ranks",
                "tasks",
                "ntasks",
                "cores",
            ],
            Self::Nodes => vec!["nodes", "nnodes"],
            Self::Bytes => [
                &["bytes", "message_size", "msg_size", "msize", "size"],
                &ELEMENT_COUNTS[..],
            ]
            .concat(),
            Self::Time => [&["time", "median"], &AVERAGES[..]].concat(),
        }
    }
}

/// `ROLE=HEADING`: the column that the user names for a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnMapping {
    role: Role,
    heading: String,
}

impl FromStr for ColumnMapping {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mapping = text.split_once('=').and_then(|(role, heading)| {
            let role = column_name(role);
            Some(Self {
                role: Role::iter().find(|known| known.headings().contains(&stem(&role)))?,
                heading: Some(column_name(heading)).filter(|name| !name.is_empty())?,
            })
        });
        let expected =
            "collective, algorithm, parameters, procs, nodes, bytes or time, then = and a heading";
        mapping.ok_or_else(|| ParseError::new(text, expected))
    }
}

/// A heading without its unit: `avg_latency` for `avg_latency_us`.
fn stem(heading: &str) -> &str {
    let is_unit = |word: &str| word.parse::<TimeUnit>().is_ok() || size_unit(word).is_some();
    let split = heading.rsplit_once('_').filter(|(_, last)| is_unit(last));
    split.map_or(heading, |(stem, _)| stem)
}

pub(super) fn read(source: &InputFile, options: &ImportOptions) -> Result<Imported, TimingsError> {
    let usual: Vec<_> = Role::iter().flat_map(Role::headings).collect();
    let mapped = |name: &str| {
        options
            .columns
            .iter()
            .any(|mapping| mapping.heading == name)
    };
    let Some(sheet) = CsvFile::find(source, |name| mapped(name) || usual.contains(&stem(name)))
    else {
        return Err(source.whole().fault(
            "this is no output of the OSU or Intel MPI benchmarks, and no CSV with a known heading",
            "for a CSV, name its columns, as in --column bytes=LENGTH --column time=T",
        ).into());
    };
    let mut header = CsvHeader {
        sheet: &sheet,
        options,
        open: Vec::new(),
    };
    let layout = header.layout()?;
    let units = header
        .time_unit(&layout.time)
        .zip(header.size_unit(&layout.bytes));
    let Some((time_unit, Bytes(size_unit))) = units.filter(|_| header.open.is_empty()) else {
        return Err(TimingsError::Faults(header.open));
    };
    let timings = read::rows(&sheet, &layout, |row, record| {
        let bytes = row.cell.bytes.0.checked_mul(size_unit);
        row.cell.bytes = Bytes(bytes.ok_or_else(|| out_of_range(record, "size"))?);
        scale_time(row, record, time_unit)
    })?;
    let unnamed = options.algorithm.is_none() && matches!(layout.algorithm, Field::Given(_));
    let averaged = header
        .heading(&layout.time)
        .is_some_and(|name| AVERAGES.contains(&stem(name)));
    let notes = [
        unnamed.then_some(Note::NoAlgorithm),
        averaged.then_some(Note::Averaged),
    ];
    Ok(Imported {
        format: InputFormat::Csv,
        timings,
        notes: BTreeSet::from_iter(notes.into_iter().flatten()),
    })
}

/// Turns a time that was read in `unit` into microseconds.
pub(super) fn scale_time(
    row: &mut Row,
    record: &CsvRecord,
    unit: TimeUnit,
) -> Result<(), InputFault> {
    if let Ok(time) = &mut row.time {
        *time = unit
            .micros(time.0)
            .ok_or_else(|| out_of_range(record, "time"))?;
    }
    Ok(())
}

fn out_of_range(record: &CsvRecord, what: &str) -> InputFault {
    record.place().fault(
        format!("the {what} is out of range"),
        "correct or delete this line",
    )
}

/// A header, read with the user's flags.
struct CsvHeader<'a> {
    sheet: &'a CsvFile<'a>,
    options: &'a ImportOptions,
    /// All that neither says, so that the user learns every missing flag at once.
    open: Vec<InputFault>,
}

impl<'a> CsvHeader<'a> {
    fn layout(&mut self) -> Result<FieldMap, InputFault> {
        let options = self.options;
        let collective = options.collective.as_ref().map(ToString::to_string);
        let procs = options.procs.map(|procs| procs.to_string());
        let own = FieldMap::of(self.sheet)?;
        Ok(FieldMap {
            collective: self.needed(Role::Collective, collective)?,
            algorithm: self.needed(Role::Algorithm, Some(options.choice().algorithm))?,
            parameters: self.column(Role::Parameters)?,
            procs: self.needed(Role::Procs, procs)?,
            nodes: self.column(Role::Nodes)?,
            bytes: self.needed(Role::Bytes, None)?,
            time: self.needed(Role::Time, None)?,
            ..own
        })
    }

    fn column(&self, role: Role) -> Result<Field, InputFault> {
        let columns = self.sheet.columns();
        if let Some(ColumnMapping { heading, .. }) =
            self.options.columns.iter().rfind(|m| m.role == role)
        {
            let missing = || self.fault(format!("there is no column {heading}"), self.choose(role));
            return Ok(Field::Column(
                self.sheet.column(heading)?.ok_or_else(missing)?,
            ));
        }
        let slowest = role == Role::Time && self.options.slowest;
        let headings = if slowest {
            SLOWEST.to_vec()
        } else {
            role.headings()
        };
        let found = headings
            .iter()
            .find_map(|usual| columns.iter().find(|name| stem(name) == *usual));
        found.map_or(Ok(Field::Absent), |name| Field::named(self.sheet, name))
    }

    fn needed(&mut self, role: Role, given: Option<String>) -> Result<Field, InputFault> {
        let field = match self.column(role)? {
            Field::Absent => given.map_or(Field::Absent, Field::Given),
            column => column,
        };
        if field == Field::Absent {
            let (name, choose) = (role.name(), self.choose(role));
            self.open.push(match role {
                Role::Time if self.options.slowest => self.fault(
                    "no column is known to hold the slowest rank's time".into(),
                    choose,
                ),
                Role::Time | Role::Bytes => {
                    self.fault(format!("no column is known to hold the {name}"), choose)
                }
                _ => self.fault(
                    format!("no column is known to hold the {name}"),
                    format!("give --{name}, or {choose}"),
                ),
            });
        }
        Ok(field)
    }

    fn time_unit(&mut self, time: &Field) -> Option<TimeUnit> {
        let heading = self.heading(time)?;
        let stated = heading.rsplit('_').find_map(|word| word.parse().ok());
        let unit = stated.or(self.options.time_unit);
        if unit.is_none() {
            let cause = format!("the column {heading} does not state its unit");
            let remedy = "give --time-unit ns, us, ms or s; the OSU benchmarks print us";
            self.open.push(self.fault(cause, remedy.into()));
        }
        unit
    }

    fn size_unit(&mut self, size: &Field) -> Option<Bytes> {
        let heading = self.heading(size)?;
        let stated = heading.rsplit('_').find_map(size_unit);
        let counts = ELEMENT_COUNTS.iter().any(|word| heading.contains(word));
        let unit = stated
            .or(self.options.element_size)
            .or((!counts).then_some(Bytes(1)));
        if unit.is_none() {
            let cause =
                format!("the column {heading} counts elements, and their size is not stated");
            self.open
                .push(self.fault(cause, "give --element-size, in bytes".into()));
        }
        unit
    }

    fn heading(&self, field: &Field) -> Option<&'a str> {
        Some(&self.sheet.columns()[field.column()?])
    }

    fn choose(&self, role: Role) -> String {
        let columns: Vec<_> = self
            .sheet
            .columns()
            .iter()
            .map(|name| excerpt(name))
            .collect();
        format!(
            "give --column {}=HEADING with one of {}",
            role.name(),
            columns.join(", ")
        )
    }

    fn fault(&self, cause: String, remedy: String) -> InputFault {
        self.sheet.header().fault(cause, remedy)
    }
}
