//! From rows to CSV.

use std::borrow::Cow;

use super::{Failure, OK, Row};

/// The first line of a file whose rows state no conditions. `status` is last, so that a torn row shows.
pub const HEADER: &str = "collective,algorithm,procs,nodes,bytes,time_us,runtime,library,parameters,hosts,caveats,status\n";

pub const HEADER_WITH_CONDITIONS: &str = "collective,algorithm,procs,nodes,bytes,time_us,runtime,library,parameters,hosts,caveats,conditions,status\n";

const GUARD: char = '\'';
/// What makes a spreadsheet read a field as a formula, and the guard itself.
const GUARDED: [char; 7] = ['=', '+', '-', '@', '\t', '\r', GUARD];

/// A user's text as a CSV field that a spreadsheet will not run. The readers undo this.
pub fn as_text(text: &str) -> Cow<'_, str> {
    if text.starts_with(GUARDED) {
        format!("{GUARD}{text}").into()
    } else {
        text.into()
    }
}

pub(super) fn from_text(field: &str) -> &str {
    let guarded = field.strip_prefix(GUARD);
    guarded
        .filter(|text| text.starts_with(GUARDED))
        .unwrap_or(field)
}

/// A whole timings file. It has the column `conditions` only if a row needs it.
pub fn to_csv(rows: &[Row]) -> Vec<u8> {
    match rows.iter().any(|row| !row.origin.conditions.is_empty()) {
        true => append(HEADER_WITH_CONDITIONS.into(), rows, true),
        false => append(HEADER.into(), rows, false),
    }
}

/// Lines to append below one of the two headers. Times read back exactly.
pub fn encode(rows: &[Row], with_conditions: bool) -> Vec<u8> {
    append(Vec::new(), rows, with_conditions)
}

fn append(bytes: Vec<u8>, rows: &[Row], with_conditions: bool) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(bytes);
    for row in rows {
        let (cell, origin) = (row.cell, &row.origin);
        let caveats: Vec<_> = origin.caveats.iter().map(|caveat| caveat.name()).collect();
        let fields: [&str; 11] = [
            row.collective.name(),
            &row.choice.algorithm,
            &cell.procs.to_string(),
            &cell.nodes.map_or_else(String::new, |it| it.to_string()),
            &cell.bytes.0.to_string(),
            &row.time.map(|time| time.0.to_string()).unwrap_or_default(),
            origin.runtime.as_deref().unwrap_or_default(),
            origin.library.as_deref().unwrap_or_default(),
            &row.choice.parameters.to_string(),
            origin.hosts.as_deref().unwrap_or_default(),
            &caveats.join(" "),
        ];
        let conditions = origin
            .conditions
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let conditions = with_conditions.then(|| Vec::from_iter(conditions).join(" "));
        let status = row.time.map_or_else(Failure::name, |_| OK);
        let fields = fields
            .into_iter()
            .chain(conditions.as_deref())
            .chain([status]);
        let written = writer.write_record(fields.map(|text| as_text(text).into_owned()));
        written.expect("rows of one length can be written to memory");
    }
    writer.into_inner().expect("memory takes every byte")
}
