//! A CSV file as people and spreadsheets save it: any common separator, a title above the
//! header, empty rows, comments, and the header again where files were joined.

use csv::{ReaderBuilder, StringRecord};

use super::numbers::DecimalMark;
use super::source::{InputFault, InputFile, LINE_ENDS, Place, excerpt};
use super::write::from_text;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a file its header is looked for.
const HEADER_WITHIN: usize = 64 << 10;

/// A file whose header has been found.
pub struct CsvFile<'a> {
    pub source: &'a InputFile,
    separator: u8,
    /// Where the header starts in the text.
    start: usize,
    columns: Vec<String>,
}

/// A heading without its case and punctuation: `Time (µs)` is `time_us`.
pub fn column_name(heading: &str) -> String {
    let lower = heading.to_lowercase().replace(['µ', 'μ'], "u");
    let words = lower.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_")
}

/// Whether two headings differ only in their case and separators.
pub fn same_name(a: &str, b: &str) -> bool {
    let letters = |text| {
        str::chars(text)
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
    };
    letters(a).eq(letters(b))
}

/// Between spaces, a run of them is one separator, and a unit in brackets stays with its heading.
fn join_spaces(record: &StringRecord) -> StringRecord {
    let mut fields: Vec<String> = Vec::new();
    for field in record.iter().flat_map(|field| field.split('\t')) {
        match fields.last_mut() {
            _ if field.is_empty() => {}
            Some(last) if field.starts_with(['(', '[']) => last.push_str(field),
            _ => fields.push(field.into()),
        }
    }
    fields.into()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

fn header_record(text: &str, separator: u8) -> StringRecord {
    let first = reader(text, separator).into_records().flatten().next();
    match first.unwrap_or_default() {
        record if separator == b' ' => join_spaces(&record)
            .iter()
            .skip_while(|it| *it == "#")
            .collect(),
        record => record,
    }
}

fn column_names(record: &StringRecord) -> Vec<String> {
    let mut names: Vec<_> = record.iter().map(column_name).collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    names
}

impl<'a> CsvFile<'a> {
    /// The sheet whose header has all the `required` columns.
    pub fn with_columns(source: &'a InputFile, required: &[&str]) -> Result<Self, InputFault> {
        let remedy = format!("the header must name the columns {}", required.join(", "));
        let Some(sheet) = Self::find(source, |name| required.iter().any(|it| same_name(it, name)))
        else {
            let cause = match source.text.trim() {
                "" => "the file is empty",
                _ => "no header row was found",
            };
            return Err(source.whole().fault(cause, remedy));
        };
        for name in required {
            if sheet.column(name)?.is_none() {
                let cause = format!("there is no column {name}");
                return Err(sheet.header().fault(cause, remedy));
            }
        }
        Ok(sheet)
    }

    /// The sheet whose header is the first line with the most `known` column names.
    pub fn find(source: &'a InputFile, known: impl Fn(&str) -> bool) -> Option<Self> {
        let [marked, spaced] = [&SEPARATORS[..], b" "].map(|it| Self::best(source, it, &known));
        // A title has spaces too, so they separate only where nothing else does.
        if marked.0 < 2 && spaced.0 >= 2 {
            spaced.1
        } else {
            marked.1
        }
    }

    /// The best header with one of these separators, and the number of its known names.
    fn best(
        source: &'a InputFile,
        separators: &[u8],
        known: impl Fn(&str) -> bool,
    ) -> (usize, Option<Self>) {
        let mut best = (0, None);
        let mut start = 0;
        for line in source.text.split_inclusive(LINE_ENDS) {
            if start + line.len() > HEADER_WITHIN {
                break;
            }
            let separates = |separator: &u8| line.as_bytes().contains(separator);
            let has_words = line.contains(char::is_alphabetic);
            for separator in separators
                .iter()
                .copied()
                .filter(|s| has_words && separates(s))
            {
                let columns = column_names(&header_record(line, separator));
                let score = columns.iter().filter(|name| known(name)).count();
                if score > best.0 {
                    let sheet = Self {
                        source,
                        separator,
                        start,
                        columns,
                    };
                    best = (score, Some(sheet));
                }
            }
            start += line.len();
        }
        best
    }

    /// The header's names, as [`column_name`] spells them.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn header(&self) -> Place {
        self.source.place(self.start)
    }

    /// The position of the one column called `name`.
    pub fn column(&self, name: &str) -> Result<Option<usize>, InputFault> {
        let mut found = (0..self.columns.len()).filter(|&at| same_name(&self.columns[at], name));
        match (found.next(), found.next()) {
            (_, Some(_)) => {
                let cause = format!("two columns are called {name}");
                Err(self.header().fault(cause, "rename or delete one of them"))
            }
            (column, None) => Ok(column),
        }
    }

    pub fn records(&self) -> CsvRecords<'_> {
        let text = &self.source.text[self.start..];
        let (mut reader, header) = (
            reader(text, self.separator),
            header_record(text, self.separator),
        );
        reader.records().next();
        CsvRecords {
            sheet: self,
            reader,
            header,
            fields: StringRecord::new(),
        }
    }

    /// The decimal mark that the numbers in `columns` were written with.
    pub fn decimal_mark(&self, columns: &[usize]) -> Result<DecimalMark, InputFault> {
        let mut records = self.records();
        let mut doubt = None;
        while let Some(record) = records.advance() {
            for text in columns.iter().map(|&column| record.field(column)) {
                if let Some(mark) = DecimalMark::shown_by(text) {
                    return Ok(mark);
                }
                if doubt.is_none()
                    && text.contains(',')
                    && DecimalMark::Point.number(text).is_some()
                {
                    doubt = Some((record.place(), excerpt(text)));
                }
            }
        }
        match doubt {
            None => Ok(DecimalMark::Point),
            // Spreadsheets use semicolons where the comma is taken.
            Some(_) if self.separator == b';' => Ok(DecimalMark::Comma),
            Some((at, text)) => Err(at.fault(
                format!("the comma in {text} may mark decimals or thousands"),
                "save the numbers with a decimal point and no thousands separator",
            )),
        }
    }
}

/// The rows below a header. They share one buffer, so this is no `Iterator`.
pub struct CsvRecords<'a> {
    sheet: &'a CsvFile<'a>,
    reader: csv::Reader<&'a [u8]>,
    header: StringRecord,
    fields: StringRecord,
}

impl CsvRecords<'_> {
    pub fn advance(&mut self) -> Option<CsvRecord<'_>> {
        loop {
            let start = self.offset();
            // Text in memory, with any number of fields allowed, cannot fail to read.
            if !self.reader.read_record(&mut self.fields).ok()? {
                return None;
            }
            if self.sheet.separator == b' ' {
                self.fields = join_spaces(&self.fields);
            }
            if self.holds_data() {
                return Some(CsvRecord {
                    sheet: self.sheet,
                    fields: &self.fields,
                    start,
                    end: self.offset(),
                });
            }
        }
    }

    fn offset(&self) -> usize {
        self.sheet.start + self.reader.position().byte() as usize
    }

    fn holds_data<'a>(&'a self) -> bool {
        let text = self.fields.as_slice().trim_start();
        // A spreadsheet's error, such as `#NAME?`, is no comment.
        let comment = text.starts_with("# ")
            || text.starts_with('#')
                && (self.fields.len() < self.sheet.columns.len() || self.sheet.separator == b' ');
        let words = |row: &'a str| row.trim_start_matches(|c: char| !c.is_alphanumeric());
        !text.is_empty()
            && !comment
            && !words(text).eq_ignore_ascii_case(words(self.header.as_slice()))
    }
}

pub struct CsvRecord<'a> {
    sheet: &'a CsvFile<'a>,
    fields: &'a StringRecord,
    start: usize,
    end: usize,
}

impl<'a> CsvRecord<'a> {
    /// The field without its padding, or the guard that [`super::as_text`] put on it.
    pub fn field(&self, column: usize) -> &'a str {
        from_text(self.fields.get(column).unwrap_or_default().trim())
    }

    pub(crate) fn len(&self) -> usize {
        self.fields.len()
    }

    fn raw(&self) -> &'a str {
        self.sheet.source.text[self.start..self.end].trim_start_matches(LINE_ENDS)
    }

    pub fn place(&self) -> Place {
        self.sheet.source.place(self.end - self.raw().len())
    }

    /// Whether the file ends in this row, before any line end.
    pub fn is_unterminated(&self) -> bool {
        self.is_last() && self.sheet.source.ends_mid_line()
    }

    fn is_last(&self) -> bool {
        self.end == self.sheet.source.text.len()
    }

    /// Checks that the row fits the header and reaches `last_needed`. Later fields may be left off.
    pub fn check_shape(&self, last_needed: usize) -> Result<(), InputFault> {
        let (found, expected) = (self.fields.len(), self.sheet.columns.len());
        let swallows_lines = || self.fields[found - 1].contains(LINE_ENDS);
        let (cause, remedy) =
            if self.is_last() && swallows_lines() && self.raw().matches('"').count() % 2 == 1 {
                ("a quote is never closed".into(), "close or remove it")
            } else if found < expected && self.is_unterminated() {
                (
                    format!("the file is cut off mid-row, in field {found} of {expected}"),
                    "delete this line, or continue the run that wrote it with --resume",
                )
            } else if found <= last_needed || found < expected && self.sheet.separator == b' ' {
                (
                    format!("the row is cut off after {found} of the header's {expected} fields"),
                    "complete or delete this line",
                )
            } else if (expected..found).any(|column| !self.field(column).is_empty()) {
                (
                    format!("the row has {found} fields, but the header has {expected}"),
                    "quote a field that holds the separator, as a decimal comma may",
                )
            } else {
                return Ok(());
            };
        Err(self.place().fault(cause, remedy))
    }
}
