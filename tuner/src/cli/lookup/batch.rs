//! The CSV that `lookup --batch` reads, and the one that it prints.

use std::path::Path;

use anyhow::{Context, Result};
use colltune_decision_tables::{Bytes, Cell, Collective, Nodes, Procs};
use colltune_models::timings::as_text;
use colltune_models::timings::sheet::CsvFile;
use colltune_models::timings::source::InputFile;

use super::Answer;

pub fn read(path: &Path) -> Result<Vec<(Collective, Cell)>> {
    let source = InputFile::read(path)?;
    let sheet = CsvFile::with_columns(&source, &["collective", "procs", "bytes"])?;
    let column = |name| {
        sheet
            .column(name)?
            .with_context(|| format!("no column is called {name}"))
    };
    let (collective, procs, bytes) = (column("collective")?, column("procs")?, column("bytes")?);
    let nodes = sheet.column("nodes")?;
    let mark = sheet.decimal_mark(&[procs, bytes])?;

    let (mut calls, mut records) = (Vec::new(), sheet.records());
    while let Some(record) = records.advance() {
        record.check_shape(collective.max(procs).max(bytes))?;
        let wrong = |name: &str, column: usize, remedy: &str| {
            record
                .place()
                .fault(format!("{name} is `{:.40}`", record.field(column)), remedy)
        };
        let number = |column| {
            let text = record.field(column);
            mark.whole(text)
                .or_else(|| text.parse().ok().map(|Bytes(number)| number))
        };
        let count = |name, column| {
            let count = number(column).and_then(|count| u32::try_from(count).ok());
            count
                .filter(|&count| count > 0)
                .ok_or_else(|| wrong(name, column, "give a whole number from 1"))
        };
        let nodes = nodes.filter(|&column| !record.field(column).is_empty());
        let procs = Procs(count("procs", procs)?);
        let nodes = nodes.map(|column| count("nodes", column)).transpose()?;
        let size =
            number(bytes).ok_or_else(|| wrong("bytes", bytes, "give a size such as 4096 or 4K"))?;
        let named = record.field(collective).parse();
        let named =
            named.map_err(|_| wrong("collective", collective, "name one, such as bcast"))?;
        calls.push((named, Cell::new(procs, nodes.map(Nodes), Bytes(size))));
    }
    Ok(calls)
}

pub(super) fn to_csv(answers: &[Answer]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["collective", "procs", "nodes", "bytes", "algorithm", "rule"])?;
    for it in answers {
        let texts = [it.collective.name(), &it.choice.algorithm, it.rule];
        let ([name, algorithm, rule], cell) = (texts.map(as_text), it.cell);
        writer.serialize((name, cell.procs, cell.nodes, cell.bytes, algorithm, rule))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
