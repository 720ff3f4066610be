//! From a sheet's records to rows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};
use strum::VariantArray;

use super::conditions::FABRIC;
use super::numbers::{DecimalMark, is_missing};
use super::sheet::{CsvFile, CsvRecord, same_name};
use super::source::{InputFault, InputFile, TimingsError, excerpt};
use super::{Failure, Micros, OK, Origin, Row, Timings};

const REQUIRED: [&str; 5] = ["collective", "algorithm", "procs", "bytes", "time_us"];
/// How many lines of one file are named as faulty, or as skipped.
pub(crate) const MOST_NAMED: usize = 10;

/// Reads timings files into one list. A file that has only its header gives no rows.
pub fn read(paths: &[impl AsRef<Path>]) -> Result<Timings, TimingsError> {
    let mut timings = Timings::default();
    for path in paths {
        timings.append(from_source(&InputFile::read(path.as_ref())?)?);
    }
    Ok(timings)
}

/// Reads a timings file that is in memory. `path` is for messages.
pub fn parse(path: &Path, content: &[u8]) -> Result<Timings, TimingsError> {
    from_source(&InputFile::new(path, content))
}

fn from_source(source: &InputFile) -> Result<Timings, TimingsError> {
    let sheet = CsvFile::with_columns(source, &REQUIRED).map_err(|mut fault| {
        fault.remedy += "; `colltune import` converts other files";
        fault
    })?;
    rows(&sheet, &FieldMap::of(&sheet)?, |_, _| Ok(()))
}

/// Where one of a row's values comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Column(usize),
    /// The same in every row.
    Given(String),
    Absent,
}

impl Field {
    /// The column called `name`, if there is one.
    pub fn named(sheet: &CsvFile, name: &str) -> Result<Self, InputFault> {
        Ok(sheet.column(name)?.map_or(Self::Absent, Self::Column))
    }

    pub fn text<'a>(&'a self, record: &CsvRecord<'a>) -> &'a str {
        match self {
            Self::Column(column) => record.field(*column),
            Self::Given(text) => text,
            Self::Absent => "",
        }
    }

    pub fn column(&self) -> Option<usize> {
        match self {
            Self::Column(column) => Some(*column),
            _ => None,
        }
    }
}

/// Where each of a row's values comes from.
pub(crate) struct FieldMap {
    pub collective: Field,
    pub algorithm: Field,
    pub parameters: Field,
    pub procs: Field,
    pub nodes: Field,
    pub bytes: Field,
    pub time: Field,
    pub status: Field,
    /// Runtime, library, hosts, caveats and conditions.
    pub origin: [Field; 5],
    /// The columns that hold one condition each, with its name.
    pub conditions: Vec<(String, Field)>,
    /// Whether another tool wrote the file. Then `NaN` is a missing time, and no `status` shows
    /// that the last row is whole.
    pub foreign: bool,
}

impl FieldMap {
    /// By colltune's own column names.
    pub fn of(sheet: &CsvFile) -> Result<Self, InputFault> {
        let field = |name| Field::named(sheet, name);
        Ok(Self {
            collective: field("collective")?,
            algorithm: field("algorithm")?,
            parameters: field("parameters")?,
            procs: field("procs")?,
            nodes: field("nodes")?,
            bytes: field("bytes")?,
            time: field("time_us")?,
            status: field("status")?,
            origin: [
                field("runtime")?,
                field("library")?,
                field("hosts")?,
                field("caveats")?,
                field("conditions")?,
            ],
            conditions: Vec::from_iter(
                sheet
                    .column(FABRIC)?
                    .map(|at| (FABRIC.into(), Field::Column(at))),
            ),
            foreign: false,
        })
    }

    pub fn decimal_mark(&self, sheet: &CsvFile) -> Result<DecimalMark, InputFault> {
        let numbers = [&self.time, &self.bytes, &self.procs];
        sheet.decimal_mark(&Vec::from_iter(
            numbers.into_iter().filter_map(Field::column),
        ))
    }

    /// Whether a row takes one of its own values from `column`.
    pub fn reads(&self, column: usize) -> bool {
        let Self {
            collective,
            algorithm,
            parameters,
            procs,
            nodes,
            bytes,
            time,
            status,
            origin,
            ..
        } = self;
        let fields = [
            collective, algorithm, parameters, procs, nodes, bytes, time, status,
        ];
        fields
            .into_iter()
            .chain(origin)
            .any(|field| field.column() == Some(column))
    }

    /// The last column that no row may leave off.
    fn last_needed(&self) -> usize {
        let needed = [
            &self.collective,
            &self.algorithm,
            &self.procs,
            &self.bytes,
            &self.time,
        ];
        let columns = needed.into_iter().filter_map(Field::column);
        columns.max().unwrap_or(0)
    }
}

/// Every row of `sheet` as `convert` leaves it, or the first few faults.
pub(crate) fn rows(
    sheet: &CsvFile,
    layout: &FieldMap,
    mut convert: impl FnMut(&mut Row, &CsvRecord) -> Result<(), InputFault>,
) -> Result<Timings, TimingsError> {
    let mut decoder = Decoder::new(sheet, layout)?;
    let mut timings = Timings::default();
    let (mut faults, mut skipped) = (Vec::new(), 0);
    let mut records = sheet.records();
    while let Some(record) = records.advance() {
        if layout.foreign && record.is_unterminated() && may_be_cut_short(sheet, layout, &record) {
            let text = "skipped the last row, which has no line end and so may be cut off; \
                        if it is whole, end the line";
            timings.warnings.push(record.place().warning(text));
            break;
        }
        let named = |field: &Field| same_name(field.text(&record), "total");
        if layout.foreign && (named(&layout.algorithm) || named(&layout.collective)) {
            timings
                .warnings
                .push(record.place().warning("skipped a row of totals"));
            continue;
        }
        match decoder.row(&record) {
            Ok(Some(mut row)) => match convert(&mut row, &record) {
                Ok(()) => timings.rows.push(row),
                Err(fault) => faults.push(fault),
            },
            Ok(None) => {
                skipped += 1;
                if skipped <= MOST_NAMED {
                    let warning = record.place().warning("skipped a row without a time");
                    timings.warnings.push(warning);
                }
            }
            Err(fault) => faults.push(fault),
        }
        if faults.len() == MOST_NAMED {
            break;
        }
        if record.is_unterminated() {
            let text = "the last row has no line end; if the file was cut off here, delete the row";
            timings.warnings.push(record.place().warning(text));
        }
    }
    if skipped > MOST_NAMED {
        let text = format!("skipped {skipped} rows without a time in all");
        timings.warnings.push(sheet.source.whole().warning(text));
    }
    if faults.is_empty() {
        Ok(timings)
    } else {
        Err(TimingsError::Faults(faults))
    }
}

/// Whether the file ends in a value that would be read, or before the row's last field.
fn may_be_cut_short(sheet: &CsvFile, layout: &FieldMap, record: &CsvRecord) -> bool {
    let last = record.len() - 1;
    let is_condition = layout
        .conditions
        .iter()
        .any(|it| it.1.column() == Some(last));
    let is_status = layout.status.column() == Some(last);
    record.len() < sheet.columns().len() || is_condition || layout.reads(last) && !is_status
}

/// Values parsed once for each spelling, and then shared.
struct Memo<T> {
    known: HashMap<String, T>,
    key: String,
}

impl<T: Clone> Memo<T> {
    fn new() -> Self {
        let (known, key) = Default::default();
        Self { known, key }
    }

    fn get(
        &mut self,
        texts: &[&str],
        make: impl FnOnce() -> Result<T, InputFault>,
    ) -> Result<T, InputFault> {
        self.key.clear();
        self.key.extend(texts.iter().flat_map(|text| [text, "\0"]));
        if let Some(value) = self.known.get(&self.key) {
            return Ok(value.clone());
        }
        let value = make()?;
        self.known.insert(self.key.clone(), value.clone());
        Ok(value)
    }
}

struct Decoder<'a> {
    sheet: &'a CsvFile<'a>,
    layout: &'a FieldMap,
    mark: DecimalMark,
    last_needed: usize,
    names: Memo<(Collective, Arc<Choice>)>,
    origins: Memo<Arc<Origin>>,
}

impl<'a> Decoder<'a> {
    fn new(sheet: &'a CsvFile, layout: &'a FieldMap) -> Result<Self, InputFault> {
        Ok(Self {
            sheet,
            layout,
            mark: layout.decimal_mark(sheet)?,
            last_needed: layout.last_needed(),
            names: Memo::new(),
            origins: Memo::new(),
        })
    }

    /// `None` for a row with neither a time nor a reason for having none.
    fn row(&mut self, record: &CsvRecord) -> Result<Option<Row>, InputFault> {
        record.check_shape(self.last_needed)?;
        let (sheet, layout, mark) = (self.sheet, self.layout, self.mark);
        let fields = Fields {
            sheet,
            layout,
            record,
            mark,
        };
        let Some(time) = fields.time()? else {
            return Ok(None);
        };
        let names = [&layout.collective, &layout.algorithm, &layout.parameters];
        let names = names.map(|field| field.text(record));
        let (collective, choice) = self.names.get(&names, || fields.names(names))?;
        let origin = layout
            .origin
            .iter()
            .chain(layout.conditions.iter().map(|it| &it.1));
        let origin: Vec<_> = origin.map(|field| field.text(record)).collect();
        Ok(Some(Row {
            collective,
            choice,
            cell: fields.cell()?,
            time,
            origin: self.origins.get(&origin, || fields.origin())?,
        }))
    }
}

/// One record, read field by field.
struct Fields<'a> {
    sheet: &'a CsvFile<'a>,
    layout: &'a FieldMap,
    record: &'a CsvRecord<'a>,
    mark: DecimalMark,
}

impl Fields<'_> {
    fn bad(&self, field: &Field, expected: &str) -> InputFault {
        let name = field
            .column()
            .map_or("the value", |at| &self.sheet.columns()[at]);
        let cause = match field.text(self.record) {
            "" => format!("{name} is empty"),
            text => format!("{name} is {}, which is not {expected}", excerpt(text)),
        };
        let remedy = if self.record.is_unterminated() {
            "delete this line if the file was cut off here, else correct it"
        } else {
            "correct or delete this line"
        };
        self.record.place().fault(cause, remedy)
    }

    fn time(&self) -> Result<Option<Result<Micros, Failure>>, InputFault> {
        let FieldMap { time, status, .. } = self.layout;
        let (text, state) = (time.text(self.record), status.text(self.record));
        let is = |name: &str| name.eq_ignore_ascii_case(state);
        if !is("") && !is(OK) {
            let failure = Failure::VARIANTS
                .iter()
                .copied()
                .find(|failure| is(failure.name()));
            let unknown = || {
                let names = Vec::from_iter(Failure::VARIANTS.iter().map(|it| it.name())).join(", ");
                self.bad(status, &format!("one of {OK}, {names}"))
            };
            return Ok(Some(Err(failure.ok_or_else(unknown)?)));
        }
        match self.mark.number(text) {
            Some(number) if number > 0.0 => Ok(Some(Ok(Micros(number)))),
            Some(_) => Err(self.bad(time, "a time above zero")),
            None if text.is_empty() || self.layout.foreign && is_missing(text) => Ok(None),
            None if DecimalMark::shown_by(text).is_some() => {
                Err(self.bad(time, "written with the decimal mark of the rows above"))
            }
            None => Err(self.bad(time, "a number")),
        }
    }

    fn count(&self, field: &Field) -> Result<u32, InputFault> {
        let whole = self.mark.whole(field.text(self.record));
        let count = whole.and_then(|count| u32::try_from(count).ok());
        let count = count.filter(|&count| count > 0);
        count.ok_or_else(|| self.bad(field, "a count of 1 or more"))
    }

    fn cell(&self) -> Result<Cell, InputFault> {
        let FieldMap { nodes, bytes, .. } = self.layout;
        let procs = self.count(&self.layout.procs)?;
        let node_count = match nodes.text(self.record) {
            "" => None,
            _ => Some(self.count(nodes)?),
        };
        if node_count > Some(procs) {
            return Err(self.bad(
                nodes,
                &format!("a node count that {procs} ranks can occupy"),
            ));
        }
        let size = self.mark.whole(bytes.text(self.record));
        Ok(Cell {
            procs: Procs(procs),
            nodes: node_count.map(Nodes),
            bytes: Bytes(size.ok_or_else(|| self.bad(bytes, "an exact size such as 4096 or 4K"))?),
        })
    }

    fn names(&self, texts: [&str; 3]) -> Result<(Collective, Arc<Choice>), InputFault> {
        let ([collective, algorithm, parameters], layout) = (texts, self.layout);
        let collective = collective
            .parse()
            .map_err(|_| self.bad(&layout.collective, "a name"))?;
        if algorithm.is_empty() {
            return Err(self.bad(&layout.algorithm, "a name"));
        }
        let unlike = |_| self.bad(&layout.parameters, "a list such as fanout=4 segment=8192");
        let choice = Choice::new(fold_case(algorithm), parameters.parse().map_err(unlike)?);
        Ok((collective, Arc::new(choice)))
    }

    fn origin(&self) -> Result<Arc<Origin>, InputFault> {
        let texts = self.layout.origin.each_ref().map(|it| it.text(self.record));
        let [runtime, library, hosts, caveats, conditions] = texts;
        let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let caveat = |word: &str| {
            let known = Caveat::ALL
                .into_iter()
                .find(|known| known.name().eq_ignore_ascii_case(word));
            known.ok_or_else(|| {
                let [.., field, _] = &self.layout.origin;
                let names = Caveat::ALL.map(Caveat::name).join(", ");
                self.bad(field, &format!("made of {names}"))
            })
        };
        let mut origin = Origin {
            runtime: stated(&fold_case(runtime)),
            library: stated(library),
            hosts: stated(hosts),
            caveats: caveats
                .split_whitespace()
                .map(caveat)
                .collect::<Result<_, _>>()?,
            ..Origin::default()
        };
        for condition in conditions.split_whitespace() {
            let bad = || self.bad(&self.layout.origin[4], "a list such as datatype=MPI_INT");
            let (name, value) = condition.split_once('=').ok_or_else(bad)?;
            origin.set_condition(name, value);
        }
        for (name, field) in &self.layout.conditions {
            let text = Some(field.text(self.record)).filter(|text| !text.is_empty());
            origin.set_condition(name, text.unwrap_or("none"));
        }
        Ok(Arc::new(origin))
    }
}

/// Libraries name their algorithms in lower case, so a plain name is folded. Other text is kept.
pub(crate) fn fold_case(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | ' ');
    if name.starts_with(char::is_alphabetic) && name.chars().all(plain) {
        name.to_ascii_lowercase()
    } else {
        name.to_owned()
    }
}
