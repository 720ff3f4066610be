//! PICO's summaries. Their times are the slowest rank's, in nanoseconds, and their sizes are
//! those of the whole buffer.

use std::collections::BTreeSet;
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Choice, Procs};
use colltune_libraries::Product;
use colltune_libraries::catalogue::key_factor;

use super::columns::scale_time;
use super::{ImportOptions, Imported, InputFormat, TimeUnit, settings};
use crate::cost::Statistic;
use crate::timings::conditions::{BUFFERS, STATISTIC};
use crate::timings::numbers::DecimalMark;
use crate::timings::read::{self, Field, FieldMap};
use crate::timings::sheet::{CsvFile, CsvRecord};
use crate::timings::source::{InputFault, InputFile};
use crate::timings::{Row, TimingsError};

const COLUMNS: [&str; 6] = [
    "collective_type",
    "algo_name",
    "array_dim",
    "buffer_size",
    "nnodes",
    "median",
];

/// `None` if the file has other columns, or the user maps them.
pub(super) fn read(
    source: &InputFile,
    options: &ImportOptions,
) -> Result<Option<Imported>, TimingsError> {
    let sheet = CsvFile::with_columns(source, &COLUMNS).ok();
    let Some(sheet) = sheet.filter(|_| options.columns.is_empty()) else {
        return Ok(None);
    };
    let field = |name| Field::named(&sheet, name);
    let mut layout = FieldMap {
        collective: field("collective_type")?,
        algorithm: field("algo_name")?,
        // `PicoSummary::procs` replaces it.
        procs: field("nnodes")?,
        nodes: field("nnodes")?,
        bytes: field("buffer_size")?,
        time: field("median")?,
        foreign: true,
        ..FieldMap::of(&sheet)?
    };
    let summary = PicoSummary {
        options,
        mark: layout.decimal_mark(&sheet)?,
        elements: field("array_dim")?,
        tasks_per_node: field("tasks_per_node")?,
        library: field("mpi_lib")?,
        version: field("mpi_lib_version")?,
        on_device: field("gpu_awareness")?,
    };
    let read = [
        "array_dim",
        "tasks_per_node",
        "mpi_lib",
        "mpi_lib_version",
        "gpu_awareness",
    ];
    layout.conditions = settings::columns(&sheet, &layout, &read, &options.policy)?;
    let timings = read::rows(&sheet, &layout, |row, record| summary.convert(row, record))?;
    Ok(Some(Imported {
        format: InputFormat::Pico,
        timings,
        notes: BTreeSet::new(),
    }))
}

struct PicoSummary<'a> {
    options: &'a ImportOptions,
    mark: DecimalMark,
    elements: Field,
    tasks_per_node: Field,
    library: Field,
    version: Field,
    on_device: Field,
}

impl PicoSummary<'_> {
    fn convert(&self, row: &mut Row, record: &CsvRecord) -> Result<(), InputFault> {
        scale_time(row, record, TimeUnit::Nanoseconds)?;
        row.cell.procs = self.procs(row, record)?;
        row.cell.bytes = self.bytes(row, record)?;
        let name = &row.choice.algorithm;
        // PICO appends the library's name to the names of its own algorithms.
        if let Some((own, suffix)) = name.rsplit_once('_')
            && Product::named(suffix).is_some()
        {
            row.choice = Arc::new(Choice::new(own, row.choice.parameters.clone()));
        }
        let product = match self.library.text(record) {
            "CRAY_MPICH" => "Cray MPICH",
            other => Product::named(other).map_or(other, |product| product.title),
        };
        let library = format!("{product} {}", self.version.text(record));
        let origin = Arc::make_mut(&mut row.origin);
        origin.library = (!product.is_empty()).then(|| library.trim().into());
        origin.set_condition(STATISTIC, Statistic::Slowest.into());
        if self.on_device.text(record).eq_ignore_ascii_case("yes") {
            origin.set_condition(BUFFERS, "gpu");
        }
        Ok(())
    }

    fn procs(&self, row: &Row, record: &CsvRecord) -> Result<Procs, InputFault> {
        let nodes = row.cell.procs.0;
        let stated = self.mark.whole(self.tasks_per_node.text(record));
        let each = stated.or(self.options.ranks_per_node.map(|each| each.0.into()));
        let procs = each.and_then(|each| u32::try_from(each).ok()?.checked_mul(nodes));
        let procs = procs
            .filter(|&procs| procs > 0)
            .map(Procs)
            .or(self.options.procs);
        let open = || {
            record.place().fault(
                "the row does not state its ranks per node",
                "give --ranks-per-node",
            )
        };
        procs.ok_or_else(open)
    }

    /// PICO divides the elements, not the bytes, among the ranks.
    fn bytes(&self, row: &Row, record: &CsvRecord) -> Result<Bytes, InputFault> {
        let Bytes(buffer) = row.cell.bytes;
        let elements = self.mark.whole(self.elements.text(record));
        let Some(elements) = elements.filter(|&count| buffer.checked_rem(count) == Some(0)) else {
            let cause = "buffer_size is no multiple of array_dim";
            return Err(record.place().fault(cause, "correct or delete this line"));
        };
        let blocks = key_factor(&row.collective, row.cell.procs);
        Ok(Bytes(elements / blocks * (buffer / elements)))
    }
}
