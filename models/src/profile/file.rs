//! A profile's CSV file.

use std::path::Path;

use colltune_decision_tables::{Bytes, Cell, Choice, Nodes, Procs};

use super::{Profile, ProfileRow};
use crate::timings::numbers::DecimalMark;
use crate::timings::sheet::{CsvFile, CsvRecord};
use crate::timings::source::{InputFault, InputFile, excerpt};
use crate::timings::{Micros, TimingsError, as_text};

/// The first six are required.
const COLUMNS: [&str; 10] = [
    "collective",
    "procs",
    "nodes",
    "bytes",
    "calls",
    "time_us",
    "algorithm",
    "wait_us",
    "share",
    "notes",
];
const REQUIRED: usize = 6;
/// Three thousand years.
const LONGEST: f64 = 1e17;

/// One row of a file, whose fields are asked for by their columns' names.
struct Fields<'a> {
    record: CsvRecord<'a>,
    columns: &'a [Option<usize>],
    mark: DecimalMark,
}

impl Fields<'_> {
    fn text(&self, name: &str) -> &str {
        let column = COLUMNS
            .iter()
            .position(|it| *it == name)
            .and_then(|it| self.columns[it]);
        column.map_or("", |it| self.record.field(it))
    }

    fn get<T>(
        &self,
        name: &str,
        remedy: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<T, InputFault> {
        let text = self.text(name);
        read(text).ok_or_else(|| {
            self.record
                .place()
                .fault(format!("{name} is `{}`", excerpt(text)), remedy)
        })
    }

    fn count(&self, name: &str, most: u32) -> Result<u32, InputFault> {
        let remedy = format!("give a whole number from 1 to {most}");
        self.get(name, &remedy, |text| {
            u32::try_from(self.mark.whole(text)?)
                .ok()
                .filter(|it| (1..=most).contains(it))
        })
    }

    fn amount(&self, name: &str) -> Result<f64, InputFault> {
        self.get(name, "give a number that is not negative", |text| {
            self.mark
                .number(text)
                .filter(|it| (0.0..LONGEST).contains(it))
        })
    }

    fn optional_amount(&self, name: &str) -> Result<Option<f64>, InputFault> {
        (!self.text(name).is_empty())
            .then(|| self.amount(name))
            .transpose()
    }

    fn row(&self) -> Result<ProfileRow, InputFault> {
        let procs = self.count("procs", u32::MAX)?;
        let bytes = |text: &str| {
            self.mark
                .whole(text)
                .map(Bytes)
                .or_else(|| text.parse().ok())
        };
        let notes = |text: &str| text.split_whitespace().map(|it| it.parse().ok()).collect();
        Ok(ProfileRow {
            collective: self.get("collective", "name one, such as bcast", |text| {
                text.parse().ok()
            })?,
            cell: Cell {
                procs: Procs(procs),
                nodes: Some(Nodes(self.count("nodes", procs)?)),
                bytes: self.get("bytes", "give a size such as 4096 or 4K", bytes)?,
            },
            calls: self.get("calls", "give a whole number", |text| self.mark.whole(text))?,
            time_us: Micros(self.amount("time_us")?),
            algorithm: Some(self.text("algorithm"))
                .filter(|it| !it.is_empty())
                .unwrap_or(Choice::DEFAULT)
                .into(),
            wait_us: Micros(self.optional_amount("wait_us")?.unwrap_or(0.0)),
            notes: self.get(
                "notes",
                "the notes are not-tuned, noncommutative and derived-datatypes",
                notes,
            )?,
        })
    }
}

impl Profile {
    /// Reads several profiles as one mix, in which each counts by its ranks' time.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, TimingsError> {
        let (mut rows, mut run_time) = (Vec::new(), Some(0.0));
        for path in paths {
            let profile = Self::parse(&InputFile::read(path.as_ref())?)?;
            run_time = run_time
                .zip(profile.run_time)
                .map(|(sum, time)| sum + time.0);
            rows.extend(profile.rows);
        }
        Ok(Self::new(rows, run_time.map(Micros)))
    }

    pub fn parse(source: &InputFile) -> Result<Self, InputFault> {
        let sheet = CsvFile::with_columns(source, &COLUMNS[..REQUIRED])?;
        let columns = COLUMNS
            .iter()
            .map(|name| sheet.column(name))
            .collect::<Result<Vec<_>, _>>()?;
        let numbers = [1, 3, 4, 5, 7, 8].into_iter().filter_map(|it| columns[it]);
        let mark = sheet.decimal_mark(&Vec::from_iter(numbers))?;
        let last_needed = columns[..REQUIRED]
            .iter()
            .flatten()
            .max()
            .copied()
            .unwrap_or_default();
        let (mut rows, mut shares, mut records) = (Vec::new(), Some(0.0), sheet.records());
        while let Some(record) = records.advance() {
            record.check_shape(last_needed)?;
            let fields = Fields {
                record,
                columns: &columns,
                mark,
            };
            rows.push(fields.row()?);
            shares = shares
                .zip(fields.optional_amount("share")?)
                .map(|(sum, share)| sum + share);
        }
        if rows.is_empty() {
            return Err(sheet.header().fault(
                "the profile holds no call",
                "record one with `colltune profile`",
            ));
        }
        let time: f64 = rows.iter().map(ProfileRow::rank_time).sum();
        Ok(Self::new(
            rows,
            shares
                .filter(|&it| it > 0.0)
                .map(|shares| Micros(time / shares)),
        ))
    }

    pub fn to_csv(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let fields = |row: &ProfileRow| {
            [
                as_text(row.collective.name()).into(),
                row.cell.procs.to_string(),
                row.cell.nodes.unwrap_or(Nodes(1)).to_string(),
                row.cell.bytes.0.to_string(),
                row.calls.to_string(),
                format!("{:.3}", row.time_us.0),
                as_text(&row.algorithm).into(),
                format!("{:.3}", row.wait_us.0),
                self.share(row.rank_time())
                    .map_or(String::new(), |share| (share as f32).to_string()),
                Vec::from_iter(row.notes.iter().map(ToString::to_string)).join(" "),
            ]
        };
        for record in [COLUMNS.map(String::from)]
            .into_iter()
            .chain(self.rows.iter().map(fields))
        {
            writer
                .write_record(record)
                .expect("rows of one length can be written to memory");
        }
        writer.into_inner().expect("memory takes every byte")
    }
}
