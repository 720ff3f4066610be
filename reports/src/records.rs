//! The content of `crossovers.csv` and `crossovers.json`.

use colltune_decision_tables::Cell;
use colltune_decision_tables::table::Caveat;
use colltune_models::timings::as_text;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::leaders::Change;
use crate::plot::axis::Dimension;
use crate::slice::Slice;

/// Every crossover, as CSV and as JSON.
pub fn files<'a>(analyses: impl Iterator<Item = &'a Analysis<'a>>) -> [String; 2] {
    let mut records = Vec::new();
    for analysis in analyses {
        for slice in analysis.slices() {
            let leaders = analysis.leaders.along(slice);
            records.extend(
                leaders
                    .crossovers()
                    .map(|c| CrossoverRow::new(analysis, slice, c)),
            );
        }
    }
    let mut csv = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::from(CrossoverRow::HEADER));
    for record in &records {
        csv.serialize(record.for_spreadsheets())
            .expect("a record is flat");
    }
    let csv = csv.into_inner().expect("writing into memory cannot fail");
    let json = serde_json::json!({ "version": 1, "crossovers": records });
    [
        String::from_utf8_lossy(&csv).into_owned(),
        format!("{json:#}\n"),
    ]
}

/// One crossover. The count that it lies `along` is empty, and `at`, `low` and `high` hold it.
#[derive(Clone, Serialize)]
struct CrossoverRow {
    run: String,
    collective: String,
    along: Dimension,
    procs: Option<u32>,
    nodes: Option<u32>,
    ranks_per_node: Option<u32>,
    bytes: Option<u64>,
    from: String,
    to: String,
    at: f64,
    low: u64,
    high: u64,
    caveats: String,
}

impl CrossoverRow {
    const HEADER: &str =
        "run,collective,along,procs,nodes,ranks_per_node,bytes,from,to,at,low,high,caveats\n";

    fn new(analysis: &Analysis, slice: &Slice, crossover: &Change) -> Self {
        fn constant<T: PartialEq>(slice: &Slice, part: fn(&Cell) -> Option<T>) -> Option<T> {
            let first = part(&slice.cells[0]);
            let same = slice.cells.iter().all(|cell| part(cell) == first);
            first.filter(|_| same)
        }
        let caveats = analysis
            .run
            .caveats_in(analysis.grid, &slice.cells)
            .into_iter();
        Self {
            run: analysis.run.name.clone(),
            collective: analysis.collective().to_string(),
            along: slice.along,
            procs: constant(slice, |cell| Some(cell.procs.0)),
            nodes: constant(slice, |cell| Some(cell.nodes?.0)),
            ranks_per_node: constant(slice, |cell| Some(cell.procs.0.div_ceil(cell.nodes?.0))),
            bytes: constant(slice, |cell| Some(cell.bytes.0)),
            from: analysis.grid.choices[crossover.from].to_string(),
            to: analysis.grid.choices[crossover.to].to_string(),
            at: (crossover.crossing.at * 10.0).round() / 10.0,
            low: crossover.crossing.low,
            high: crossover.crossing.high,
            caveats: caveats.map(Caveat::name).collect::<Vec<_>>().join(" "),
        }
    }

    /// With no name that a spreadsheet would run as a formula.
    fn for_spreadsheets(&self) -> Self {
        let mut record = self.clone();
        for name in [
            &mut record.run,
            &mut record.collective,
            &mut record.from,
            &mut record.to,
        ] {
            *name = as_text(name).into_owned();
        }
        record
    }
}
