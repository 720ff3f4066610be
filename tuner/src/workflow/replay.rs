//! `--runtime replay:CSV`: a sweep whose measurements come from a timings file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use colltune_decision_tables::{Cell, Collective};
use colltune_models::sampling::CellRequest;
use colltune_models::timings::Row;
use itertools::Itertools;

/// Recorded timings, which give up a time only when asked for it.
pub struct RecordedTimings {
    cells: BTreeMap<(Collective, Cell), Vec<Row>>,
}

impl RecordedTimings {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let rows = super::fit::read_rows(&[path.into()], &Default::default())?;
        ensure!(
            rows.iter().any(|row| row.time.is_ok()),
            "{} holds no timings\n  remedy: replay a file that `sweep` or `import` wrote",
            path.display()
        );
        let mut cells = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            let key = (row.collective.clone(), row.cell);
            cells.entry(key).or_default().push(row);
        }
        Ok(Self { cells })
    }

    /// Every cell of the file, with the candidates that it holds there.
    pub fn plan(&self) -> Vec<CellRequest> {
        let ask = |((collective, cell), rows): (&(Collective, Cell), &Vec<Row>)| {
            let choices = rows.iter().map(|row| &*row.choice).sorted().dedup();
            CellRequest {
                collective: collective.clone(),
                cell: *cell,
                choices: choices.cloned().collect(),
            }
        };
        self.cells.iter().map(ask).collect()
    }

    /// All the recorded repeats of the pairs in `ask`, failures too.
    pub fn answer(&self, ask: &CellRequest) -> Vec<Row> {
        let rows = self.cells.get(&(ask.collective.clone(), ask.cell));
        let asked = |row: &&Row| ask.choices.contains(&row.choice);
        rows.into_iter().flatten().filter(asked).cloned().collect()
    }
}
