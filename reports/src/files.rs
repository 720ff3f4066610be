//! Writes a report's folder: the page, the crossovers and a file for each plot.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use colltune_decision_tables::files::{WriteError, write_atomically};
use colltune_decision_tables::{Bytes, Procs};
use rayon::prelude::*;
use serde::Serialize;

use crate::figures::maps::Maps;
use crate::figures::{self, Figure};
use crate::plot::axis::Count;
use crate::plot::render;
use crate::slice::{self, Slice};
use crate::{Error, Report, page, records, words};

/// How many process counts, and how many sizes, get files unless the user names them.
const SLICES: usize = 4;

/// Which plots get files of their own. The page always holds them all.
#[derive(Default)]
pub struct Options {
    /// Whether each SVG has a PNG beside it.
    pub png: bool,
    /// The process counts at which to plot against size. If empty, a few that span the range.
    pub procs: Vec<Procs>,
    /// The sizes at which to plot against process count. If empty, a few that span the range.
    pub sizes: Vec<Bytes>,
}

impl Options {
    fn select<'a>(&self, slices: &'a [Slice]) -> Vec<&'a Slice> {
        let named = |slice: &&Slice| match slice.along {
            Count::Bytes => self.procs.contains(&slice.cells[0].procs),
            _ => self.sizes.contains(&slice.cells[0].bytes),
        };
        match slices.first().map(|slice| slice.along) {
            Some(Count::Bytes) if !self.procs.is_empty() => slices.iter().filter(named).collect(),
            Some(Count::Procs) if !self.sizes.is_empty() => slices.iter().filter(named).collect(),
            _ => slice::spread(slices.iter().collect(), SLICES),
        }
    }

    /// Refuses a list of which no value was measured.
    fn check(&self, report: &Report) -> Result<(), Error> {
        let cells = || report.studies().flat_map(|study| &study.cells);
        match (self.procs.first(), self.sizes.first()) {
            (Some(&procs), _) if !cells().any(|cell| self.procs.contains(&cell.procs)) => {
                Err(Error::NotMeasured(words::processes(procs)))
            }
            (_, Some(size)) if !cells().any(|cell| self.sizes.contains(&cell.bytes)) => {
                Err(Error::NotMeasured(size.to_string()))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Serialize)]
pub struct Written {
    pub report: PathBuf,
    pub crossovers: [PathBuf; 2],
    pub plots: Vec<PathBuf>,
}

/// A figure with the words of its file's name, and the line that says whose timings it shows.
struct Sheet {
    name: String,
    source: String,
    figure: Figure,
}

impl Report<'_> {
    /// Writes `report.html`, the crossovers and `plots/` into `folder`, which it makes if need be.
    pub fn write(&self, folder: &Path, options: &Options) -> Result<Written, Error> {
        options.check(self)?;
        let path = folder.join("plots");
        fs::create_dir_all(&path).map_err(|cause| WriteError { path, cause })?;

        let write = |name: String, content: &[u8]| {
            let path = folder.join(name);
            write_atomically(&path, content).map(|()| path)
        };
        let write_sheet = |Sheet {
                               name,
                               source,
                               figure,
                           }: &Sheet| {
            let warning = words::caveats(&figure.caveats).map(|caveats| {
                format!("Timings are {caveats}: they do not speak for real hardware.")
            });
            let drawing = figure
                .plot
                .standalone(&figure.title, source, warning.as_deref());
            let mut paths = vec![write(
                format!("plots/{name}.svg"),
                render::svg(&drawing).as_bytes(),
            )?];
            if options.png {
                paths.push(write(format!("plots/{name}.png"), &render::png(&drawing))?);
            }
            Ok(paths)
        };
        let plots: Result<Vec<_>, WriteError> =
            self.sheets(options).par_iter().map(write_sheet).collect();
        let plots = plots?.concat();
        let [csv, json] = records::files(self.studies());
        Ok(Written {
            report: write(
                "report.html".into(),
                page::render(self, &csv, &json).as_bytes(),
            )?,
            crossovers: [
                write("crossovers.csv".into(), csv.as_bytes())?,
                write("crossovers.json".into(), json.as_bytes())?,
            ],
            plots,
        })
    }

    fn sheets(&self, options: &Options) -> Vec<Sheet> {
        let mut sheets = Vec::new();
        let mut names = BTreeSet::new();
        let mut add = |prefix: &str, slice: Option<&Slice>, source: &str, figure: Figure| {
            let label = slice.map_or("", |slice| &slice.label);
            let stem = words::slug(&format!("{prefix:.80} {} {label}", figure.kind));
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            let name = [stem.clone()]
                .into_iter()
                .chain(numbered)
                .find(|n| names.insert(n.clone()));
            let (name, source) = (name.unwrap_or_default(), source.to_owned());
            sheets.push(Sheet {
                name,
                source,
                figure,
            });
        };
        for comparison in &self.comparisons {
            let prefix = format!("compare {}", comparison.collective());
            for slice in options.select(&comparison.slices) {
                for figure in figures::compare::figures(comparison, slice) {
                    add(&prefix, Some(slice), "", figure);
                }
            }
        }
        for study in self.studies() {
            let run = study.run;
            let source = run.subject().unwrap_or(&run.name);
            let prefix = match self.runs.len() {
                1 => study.collective().to_string(),
                _ => format!("{:.50} {}", run.name, study.collective()),
            };
            for slice in [&study.by_size, &study.by_procs]
                .iter()
                .flat_map(|s| options.select(s))
            {
                for figure in figures::times::figures(study, slice, &self.looks) {
                    add(&prefix, Some(slice), source, figure);
                }
            }
            let maps = Maps::new(study, &self.looks).map_or(Vec::new(), |maps| maps.figures());
            let others = [figures::table::figures, figures::cost::figures];
            let others = others
                .into_iter()
                .flat_map(|figures| figures(study, &self.looks));
            for figure in maps.into_iter().chain(others) {
                add(&prefix, None, source, figure);
            }
        }
        sheets
    }
}
