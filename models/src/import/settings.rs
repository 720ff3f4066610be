//! The columns of another tool's CSV that have no role: results, checks and settings.

use crate::timings::conditions::{FABRIC, MergePolicy};
use crate::timings::numbers::DecimalMark;
use crate::timings::read::{Field, FieldMap};
use crate::timings::sheet::{CsvFile, CsvRecord};
use crate::timings::source::InputFault;
use crate::timings::{Failure, Row};

/// A heading with one of these words holds a result, or tells repeats apart.
const NO_SETTINGS: &str = "min max avg mean median std stddev stdev sd var variance iqr ci \
    percentile outliers error errors defects validation latency time times bandwidth throughput \
    iter iters iteration iterations rep reps nrep repeat repeats repetition repetitions run runs \
    trial sample samples round seed index unnamed row job jobid date timestamp note notes comment \
    comments test_id id";

/// The columns that state how a row was measured, by name. They are all but those that `layout`
/// or the caller has `read`, and those whose heading or fractions show them to be results.
pub(super) fn columns(
    sheet: &CsvFile,
    layout: &FieldMap,
    read: &[&str],
    policy: &MergePolicy,
) -> Result<Vec<(String, Field)>, InputFault> {
    let names = sheet.columns();
    let is_result = |name: &str| {
        let words = name
            .split('_')
            .map(|word| word.trim_end_matches(char::is_numeric));
        // `test_id` numbers the rows, but `fabric_id` is a setting.
        let mut words = words.filter(|&word| word != "id").chain([name]);
        name.is_empty() || words.any(|word| NO_SETTINGS.split(' ').any(|it| it == word))
    };
    let asked = |at: usize| policy.selects(&names[at]) || names[at] == FABRIC;
    let unread = |&at: &usize| !layout.reads(at) && !read.contains(&&*names[at]);
    let candidates = (0..names.len()).filter(unread);
    let candidates = candidates.filter(|&at| asked(at) || !is_result(&names[at]));
    // Each column, with whether it holds anything.
    let mut candidates = Vec::from_iter(candidates.map(|at| (at, false)));
    let (mark, mut records) = (layout.decimal_mark(sheet)?, sheet.records());
    while !candidates.is_empty()
        && let Some(record) = records.advance()
    {
        candidates.retain_mut(|(at, filled)| {
            let (text, name) = (record.field(*at), &names[*at]);
            *filled |= !text.is_empty();
            let has_fraction = mark.number(text).is_some_and(|it| it.fract() != 0.0);
            !has_fraction
                || asked(*at)
                || ["version", "mpi", "lib"].iter().any(|it| name.contains(it))
        });
    }
    let filled = candidates.into_iter().filter(|&(_, filled)| filled);
    Ok(Vec::from_iter(
        filled.map(|(at, _)| (names[at].clone(), Field::Column(at))),
    ))
}

/// The columns in which a benchmark says whether its result was right.
pub(super) struct CheckColumns(Vec<usize>);

impl CheckColumns {
    pub fn of(sheet: &CsvFile) -> Self {
        let is_check =
            |&at: &usize| ["validation", "defects", "errors"].contains(&&*sheet.columns()[at]);
        Self((0..sheet.columns().len()).filter(is_check).collect())
    }

    pub fn apply(&self, row: &mut Row, record: &CsvRecord) {
        let says_wrong = |text: &str| {
            let number = DecimalMark::Point
                .number(text)
                .or(DecimalMark::Comma.number(text));
            number.map_or(text.to_lowercase().starts_with("fail"), |it| it != 0.0)
        };
        if self.0.iter().any(|&at| says_wrong(record.field(at))) {
            row.time = Err(Failure::WrongResult);
        }
    }
}
