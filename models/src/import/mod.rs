//! Other tools' timings as colltune's rows.

mod benchmark;
mod columns;
mod imb;
mod osu;
mod pico;
mod units;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Parameters, Procs};
use colltune_libraries::Target;
use colltune_libraries::catalogue::Catalogue;
use serde::Serialize;

pub use columns::ColumnMapping;
pub use units::TimeUnit;

use crate::timings::read::fold_case;
use crate::timings::source::{InputFault, InputFile};
use crate::timings::{Origin, Row, Timings, TimingsError};

/// What the user says about the files. Where a file speaks for itself, it wins.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub collective: Option<Collective>,
    pub algorithm: Option<String>,
    pub parameters: Parameters,
    pub procs: Option<Procs>,
    pub nodes: Option<Nodes>,
    pub ranks_per_node: Option<Procs>,
    pub columns: Vec<ColumnMapping>,
    pub time_unit: Option<TimeUnit>,
    pub element_size: Option<Bytes>,
    /// Take the slowest rank's time, not the average over ranks.
    pub slowest: bool,
    /// The library that was timed, which turns its algorithms' numbers into names.
    pub target: Option<Target>,
}

impl ImportOptions {
    /// The choice of rows whose file names none.
    fn choice(&self) -> Choice {
        let algorithm = self.algorithm.as_deref().unwrap_or(Choice::DEFAULT);
        Choice::named(fold_case(algorithm.trim()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    Osu,
    Imb,
    Pico,
    Csv,
}

impl fmt::Display for InputFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Osu => "OSU micro-benchmarks",
            Self::Imb => "Intel MPI Benchmarks",
            Self::Pico => "PICO summary",
            Self::Csv => "CSV",
        })
    }
}

/// What the user should know about the rows. Many files share one, so it is said once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    Averaged,
    NoAlgorithm,
    NumberedAlgorithms,
    DeviceBuffers,
    SeveralDatatypes,
    /// A file contradicts this flag.
    Overruled(&'static str),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Averaged => {
                "the times are averages over ranks, which flatters algorithms in which most ranks \
                 leave early; --slowest takes the slowest rank's time where a file has it"
            }
            Self::NoAlgorithm => {
                "no algorithm is named, so the rows count as the library's default; \
                 --algorithm names one that was forced"
            }
            Self::NumberedAlgorithms => {
                "the algorithms are numbers; --for openmpi4, or another target, \
                 turns them into names and 0 into the default"
            }
            Self::DeviceBuffers => "these times may be of GPU buffers; colltune tunes host buffers",
            Self::SeveralDatatypes => "the times of several datatypes count as repeats",
            Self::Overruled(flag) => {
                return write!(f, "{flag} differs from what a file says, and the file wins");
            }
        })
    }
}

/// One file's rows.
#[derive(Clone, Debug)]
pub struct Imported {
    pub format: InputFormat,
    pub timings: Timings,
    pub notes: BTreeSet<Note>,
}

/// Reads one file, whose content tells its format.
pub fn import(source: &InputFile, options: &ImportOptions) -> Result<Imported, TimingsError> {
    if source.text.trim().is_empty() {
        let remedy = "check that the job which was to write it ran";
        return Err(source.whole().fault("the file is empty", remedy).into());
    }
    let mut imported = if let Some(read) = benchmark::read(source, options)? {
        read
    } else if let Some(read) = pico::read(source, options)? {
        read
    } else {
        columns::read(source, options)?
    };
    let rows = &mut imported.timings.rows;
    imported.notes.extend(overruled(rows, options));
    for row in &mut *rows {
        place(row, source, options)?;
        if row.choice.parameters.is_empty() && !options.parameters.is_empty() {
            row.choice = Arc::new(Choice::new(
                &row.choice.algorithm,
                options.parameters.clone(),
            ));
        }
    }
    match options.target {
        Some(target) => name_for(target, rows),
        None if rows
            .iter()
            .any(|row| row.choice.algorithm.parse::<u32>().is_ok()) =>
        {
            imported.notes.insert(Note::NumberedAlgorithms);
        }
        None => {}
    }
    if rows.is_empty() {
        let warning = source
            .whole()
            .warning("holds no timing of a blocking collective");
        imported.timings.warnings.push(warning);
    }
    Ok(imported)
}

fn overruled(rows: &[Row], options: &ImportOptions) -> impl Iterator<Item = Note> {
    let algorithm = options
        .algorithm
        .as_ref()
        .map(|_| options.choice().algorithm);
    let differences = move |row: &Row| {
        [
            (
                "--collective",
                options
                    .collective
                    .iter()
                    .any(|given| *given != row.collective),
            ),
            (
                "--algorithm",
                algorithm.iter().any(|given| *given != row.choice.algorithm),
            ),
            (
                "--procs",
                options.procs.is_some_and(|given| given != row.cell.procs),
            ),
            (
                "--nodes",
                options
                    .nodes
                    .zip(row.cell.nodes)
                    .is_some_and(|(a, b)| a != b),
            ),
        ]
    };
    let differences = rows.iter().flat_map(differences);
    differences.filter_map(|(flag, differs)| differs.then_some(Note::Overruled(flag)))
}

/// Gives a row without a node count the one that the flags imply.
fn place(row: &mut Row, source: &InputFile, options: &ImportOptions) -> Result<(), InputFault> {
    let procs = row.cell.procs;
    let filled = options
        .ranks_per_node
        .map(|each| Nodes(procs.0.div_ceil(each.0)));
    row.cell.nodes = row.cell.nodes.or(options.nodes).or(filled);
    match row.cell.nodes {
        Some(nodes) if nodes.0 > procs.0 => Err(source.whole().fault(
            format!("{procs} ranks cannot occupy {nodes} nodes"),
            "give --ranks-per-node instead of --nodes",
        )),
        _ => Ok(()),
    }
}

/// Marks `rows` as one library's, with its own names for its algorithms.
fn name_for(target: Target, rows: &mut [Row]) {
    /// How Open MPI, MPICH and Intel MPI are told to choose for themselves.
    const UNFORCED: [&str; 3] = ["0", "ignore", "auto"];
    let library = rows.first().and_then(|row| row.origin.library.as_deref());
    let catalogue = Catalogue::new(
        target,
        library.and_then(colltune_libraries::LibraryVersion::parse),
    );
    let alike = |a: &Row, b: &Row| {
        (&a.collective, &a.choice, &a.origin) == (&b.collective, &b.choice, &b.origin)
    };
    for run in rows.chunk_by_mut(alike) {
        let first = &run[0];
        let choice = Arc::new(if UNFORCED.contains(&&*first.choice.algorithm) {
            Choice::default()
        } else {
            catalogue.canonical(&first.collective, &first.choice)
        });
        let origin = Arc::new(Origin {
            runtime: Some(target.name().into()),
            ..Origin::clone(&first.origin)
        });
        for row in run {
            (row.choice, row.origin) = (choice.clone(), origin.clone());
        }
    }
}
