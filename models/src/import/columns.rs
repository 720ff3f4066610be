//! Any CSV, by the headings that people use or by the user's mapping.

use std::collections::BTreeSet;
use std::str::FromStr;

use colltune_decision_tables::{Bytes, Collective, ParseError};
use strum::IntoEnumIterator;

use super::units::{TimeUnit, size_unit};
use super::{ImportOptions, Imported, InputFormat, Note, settings};
use crate::cost::Statistic;
use crate::timings::conditions::{STATISTIC, edit_origins};
use crate::timings::read::{self, Field, FieldMap};
use crate::timings::sheet::{CsvFile, CsvRecord, column_name, same_name};
use crate::timings::source::{InputFault, InputFile, excerpt};
use crate::timings::{Row, TimingsError};

const AVERAGES: [&str; 6] = ["avg_latency", "t_avg", "avg_time", "latency", "avg", "mean"];
const SLOWEST: [&str; 7] = [
    "max_latency",
    "t_max",
    "max_time",
    "latency_max",
    "time_max",
    "max",
    "slowest",
];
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
                role: Role::iter().find(|known| is_any(&role, &known.headings()))?,
                heading: Some(column_name(heading)).filter(|name| !name.is_empty())?,
            })
        });
        let expected =
            "collective, algorithm, parameters, procs, nodes, bytes or time, then = and a heading";
        mapping.ok_or_else(|| ParseError::new(text, expected))
    }
}

/// If `heading` is `usual` in any spelling, the unit that follows it, or else nothing.
fn unit_after(heading: &str, usual: &str) -> Option<String> {
    let rest = heading
        .replace('_', "")
        .strip_prefix(&usual.replace('_', ""))?
        .to_owned();
    let is_unit = rest.parse::<TimeUnit>().is_ok() || size_unit(&rest).is_some();
    // The s of `times` is no unit.
    let plural = rest.len() == 1 && !heading.ends_with(&format!("_{rest}"));
    (rest.is_empty() || is_unit && !plural).then_some(rest)
}

fn is_any(heading: &str, usual: &[&str]) -> bool {
    usual
        .iter()
        .any(|usual| unit_after(heading, usual).is_some())
}

/// The unit in any word of `heading`, or joined to a usual name.
fn stated_unit<T>(heading: &str, usual: &[&str], parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let joined = || {
        usual
            .iter()
            .find_map(|usual| parse(&unit_after(heading, usual)?))
    };
    heading.rsplit('_').find_map(&parse).or_else(joined)
}

pub(super) fn read(source: &InputFile, options: &ImportOptions) -> Result<Imported, TimingsError> {
    let usual: Vec<_> = Role::iter()
        .flat_map(Role::headings)
        .chain(SLOWEST)
        .collect();
    let mapped = |name: &str| {
        options
            .columns
            .iter()
            .any(|mapping| same_name(&mapping.heading, name))
    };
    let Some(sheet) = CsvFile::find(source, |name| mapped(name) || is_any(name, &usual)) else {
        return Err(source.whole().fault(
            "this is no output of the OSU benchmarks, IMB or ReproMPI, and no CSV with a known heading",
            "for a CSV, name its columns, as in --column bytes=LENGTH --column time=T",
        ).into());
    };
    let mut header = CsvHeader {
        sheet: &sheet,
        options,
        open: Vec::new(),
    };
    let mut layout = header.layout()?;
    let units = header
        .time_unit(&layout.time)
        .zip(header.size_unit(&layout.bytes));
    let Some((time_unit, Bytes(size_unit))) = units.filter(|_| header.open.is_empty()) else {
        return Err(TimingsError::Faults(header.open));
    };
    layout.conditions = settings::columns(&sheet, &layout, &[], &options.policy)?;
    let checks = settings::CheckColumns::of(&sheet);
    let mut timings = read::rows(&sheet, &layout, |row, record| {
        let bytes = row.cell.bytes.0.checked_mul(size_unit);
        row.cell.bytes = Bytes(bytes.ok_or_else(|| out_of_range(record, "size"))?);
        checks.apply(row, record);
        scale_time(row, record, time_unit)
    })?;
    let unnamed = options.algorithm.is_none() && matches!(layout.algorithm, Field::Given(_));
    let statistic = match header.heading(&layout.time).unwrap_or_default() {
        name if is_any(name, &AVERAGES) => Some(Statistic::Mean),
        name => is_any(name, &SLOWEST).then_some(Statistic::Slowest),
    };
    if let Some(statistic) = statistic {
        edit_origins(&mut timings.rows, |it| {
            it.set_condition(STATISTIC, statistic.into())
        });
    }
    let notes = [
        unnamed.then_some(Note::NoAlgorithm),
        (statistic == Some(Statistic::Mean)).then_some(Note::Averaged),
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
        let is_barrier = options.collective == Some(Collective::Barrier);
        let bytes = options.bytes.or(is_barrier.then_some(Bytes(0)));
        let own = FieldMap::of(self.sheet)?;
        Ok(FieldMap {
            collective: self.needed(Role::Collective, collective)?,
            algorithm: self.needed(Role::Algorithm, Some(options.choice().algorithm))?,
            parameters: self.column(Role::Parameters)?,
            procs: self.needed(Role::Procs, procs)?,
            nodes: self.column(Role::Nodes)?,
            bytes: self.needed(Role::Bytes, bytes.map(|size| size.0.to_string()))?,
            time: self.needed(Role::Time, None)?,
            foreign: true,
            ..own
        })
    }

    fn column(&self, role: Role) -> Result<Field, InputFault> {
        if let Some(ColumnMapping { heading, .. }) =
            self.options.columns.iter().rfind(|m| m.role == role)
        {
            let missing = || self.fault(format!("there is no column {heading}"), self.choose(role));
            return Ok(Field::Column(
                self.sheet.column(heading)?.ok_or_else(missing)?,
            ));
        }
        let usual = self.find(&role.headings());
        let found = match self.options.statistic {
            _ if role != Role::Time => usual,
            Some(Statistic::Slowest) => self.find(&SLOWEST),
            Some(Statistic::Mean) => self.find(&AVERAGES).or(usual),
            // Beside a plain time or a median, a maximum is that of the repeats.
            None if usual.is_some_and(|name| !is_any(name, &AVERAGES)) => usual,
            None => self.find(&SLOWEST).or(usual),
        };
        found.map_or(Ok(Field::Absent), |name| Field::named(self.sheet, name))
    }

    /// The column with the earliest of these headings.
    fn find(&self, usual: &[&str]) -> Option<&'a str> {
        let named = |usual| {
            self.sheet
                .columns()
                .iter()
                .find(|name| is_any(name, &[usual]))
        };
        usual.iter().copied().find_map(named).map(String::as_str)
    }

    fn needed(&mut self, role: Role, given: Option<String>) -> Result<Field, InputFault> {
        let field = match self.column(role)? {
            Field::Absent => given.map_or(Field::Absent, Field::Given),
            column => column,
        };
        if field == Field::Absent {
            let (name, choose) = (role.name(), self.choose(role));
            self.open.push(match role {
                Role::Time if self.options.statistic == Some(Statistic::Slowest) => self.fault(
                    "no column is known to hold the slowest rank's time".into(),
                    choose,
                ),
                Role::Time => self.fault(format!("no column is known to hold the {name}"), choose),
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
        let usual = [&Role::Time.headings(), &SLOWEST[..]].concat();
        let unit = |heading| stated_unit(heading, &usual, |word| word.parse().ok());
        // In `Latency (us),Min,Max` the first heading speaks for all three.
        let mean = self.find(&AVERAGES).filter(|_| is_any(heading, &SLOWEST));
        let stated = unit(heading).or_else(|| unit(mean?));
        let unit = stated.or(self.options.time_unit);
        if unit.is_none() {
            let cause = format!("the column {heading} does not state its unit");
            let remedy = "give --time-unit ns, us, ms or s; the OSU benchmarks print us";
            self.open.push(self.fault(cause, remedy.into()));
        }
        unit
    }

    fn size_unit(&mut self, size: &Field) -> Option<Bytes> {
        let Some(heading) = self.heading(size) else {
            return Some(Bytes(1));
        };
        let stated = stated_unit(heading, &Role::Bytes.headings(), size_unit);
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
