//! The grid of a sweep: which candidates are timed in which cells.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use colltune_decision_tables::{Bytes, Cell, Choice, Collective};
use colltune_libraries::Installation;
use colltune_models::sampling::CellRequest;
use itertools::{Itertools, iproduct};

use super::lists::Counts;
use super::{Excluded, GridSettings};
use crate::cluster::Runtime;
use crate::protocol::{Layout, PINGPONG};

/// Stands for the algorithm where a whole collective is left out.
pub const EVERY_ALGORITHM: &str = "all";
const DEFAULT_SIZES: &str = "4:4M";
const DEFAULT_COLLECTIVES: [Collective; 3] =
    [Collective::Bcast, Collective::Reduce, Collective::Allreduce];
/// Far above any grid that a cluster has the time for.
const MOST_CELLS: usize = 1_000_000;

#[derive(Default)]
pub struct SweepPlan {
    pub asks: Vec<CellRequest>,
    /// Pairs in which the runtime would refuse the candidate, or run it just as another.
    pub inapplicable: Vec<CellRequest>,
    pub excluded: Vec<Excluded>,
}

impl SweepPlan {
    pub fn new(grid: &GridSettings, runtime: &Runtime, layouts: &[Layout]) -> Result<Self> {
        let profiled = Vec::from_iter(grid.cells.iter().map(|it| it.0.clone()).dedup());
        let collectives = match &grid.collectives[..] {
            _ if !profiled.is_empty() => &profiled[..],
            [] => &DEFAULT_COLLECTIVES,
            named => named,
        };
        // A pin may work around a bug, so only naming the collective puts it up for tuning.
        let library = runtime.library().filter(|_| grid.collectives.is_empty());
        let pins = library.map(Installation::site_tuning).unwrap_or_default();
        let (mut offered, mut pinned) = (BTreeMap::new(), Vec::new());
        for collective in collectives {
            if let Some(pin) = pins.iter().find(|pin| pin.pins(collective)) {
                let reason =
                    format!("{pin}; name {collective} in --collectives to tune it all the same");
                pinned.push(Excluded {
                    collective: collective.clone(),
                    algorithm: EVERY_ALGORITHM.into(),
                    reason,
                });
                continue;
            }
            let mut choices = vec![Choice::default()];
            if collective.name() != PINGPONG {
                choices.extend(runtime.candidates(collective)?);
            }
            offered.insert(collective.clone(), choices);
        }
        let mut plan = Self {
            excluded: grid.select(&mut offered)?,
            ..Self::default()
        };
        plan.excluded.extend(pinned);
        let usual = || DEFAULT_SIZES.parse().expect("the default sizes are valid");
        let sizes = grid.sizes.clone().unwrap_or_else(usual).sizes();
        ensure!(
            offered.len() * layouts.len() * sizes.len() <= MOST_CELLS,
            "the grid has more than {MOST_CELLS} cells"
        );
        for (collective, choices) in offered {
            let sizes = match collective {
                Collective::Barrier => &[Bytes(0)][..],
                _ => &sizes,
            };
            let own = grid.cells.iter().filter(|it| it.0 == collective);
            let mut cells = Vec::from_iter(own.map(|it| it.1));
            if grid.cells.is_empty() {
                cells.extend(iproduct!(layouts, sizes).map(|(layout, &bytes)| layout.cell(bytes)));
            }
            for cell in cells {
                let (mut applicable, mut others) = (Vec::new(), Vec::new());
                for choice in &choices {
                    let is_timed = runtime.runs_as_named(&collective, choice, cell)
                        && !runtime.has_twin(&collective, choice, &applicable, cell.bytes);
                    match is_timed {
                        true => applicable.push(choice.clone()),
                        false => others.push(choice.clone()),
                    }
                }
                push(&mut plan.asks, &collective, cell, applicable);
                push(&mut plan.inapplicable, &collective, cell, others);
            }
        }
        ensure!(
            !plan.asks.is_empty(),
            "nothing is left to measure: each algorithm is excluded, pinned, or cannot run in this grid"
        );
        Ok(plan)
    }

    /// Every candidate that is timed somewhere.
    pub fn candidates(&self) -> BTreeSet<(Collective, Choice)> {
        let of = |ask: &CellRequest| iproduct!([ask.collective.clone()], ask.choices.clone());
        self.asks.iter().flat_map(of).collect()
    }

    /// The part of a recording's grid that the flags name.
    pub fn of_recording(grid: &GridSettings, mut asks: Vec<CellRequest>) -> Result<Self> {
        let within = |counts: &Option<Counts>, count: u32| {
            counts.iter().all(|it| it.0.contains(count.into()))
        };
        asks.retain(|ask| {
            let layout = Layout::of(ask.cell);
            (grid.collectives.is_empty() || grid.collectives.contains(&ask.collective))
                && (grid.sizes.as_ref()).is_none_or(|sizes| sizes.contains(ask.cell.bytes.0))
                && within(&grid.procs, layout.procs.0)
                && within(&grid.nodes, layout.nodes.0)
                && within(&grid.ranks_per_node, layout.ranks_per_node())
        });
        ensure!(
            !asks.is_empty(),
            "the timings hold no cell of the grid that the flags name"
        );
        let mut offered = BTreeMap::<_, Vec<Choice>>::new();
        for ask in &asks {
            let choices = offered.entry(ask.collective.clone()).or_default();
            for choice in &ask.choices {
                if !choices.contains(choice) {
                    choices.push(choice.clone());
                }
            }
        }
        let excluded = grid.select(&mut offered)?;
        for ask in &mut asks {
            ask.choices
                .retain(|choice| offered[&ask.collective].contains(choice));
        }
        asks.retain(|ask| !ask.choices.is_empty());
        Ok(Self {
            asks,
            excluded,
            ..Self::default()
        })
    }
}

fn push(asks: &mut Vec<CellRequest>, collective: &Collective, cell: Cell, choices: Vec<Choice>) {
    if !choices.is_empty() {
        asks.push(CellRequest {
            collective: collective.clone(),
            cell,
            choices,
        });
    }
}

impl GridSettings {
    /// Applies `--algorithms` and `--exclude`, and returns what the latter barred.
    fn select(&self, offered: &mut BTreeMap<Collective, Vec<Choice>>) -> Result<Vec<Excluded>> {
        for pattern in self.algorithms.iter().chain(&self.exclude) {
            let mut all = offered
                .iter()
                .flat_map(|(of, choices)| iproduct!([of], choices));
            if !all.any(|(collective, choice)| names(pattern, collective, choice)) {
                let list = |(of, choices): (_, &Vec<_>)| {
                    format!("\n  {of}: {}", algorithm_names(choices).join(", "))
                };
                let lists: String = offered.iter().map(list).collect();
                bail!("`{pattern}` is none of this sweep's algorithms, which are:{lists}");
            }
        }
        let mut excluded = Vec::new();
        for (collective, choices) in offered {
            let barred: Vec<_> = choices
                .extract_if(.., |choice| self.bars(collective, choice))
                .collect();
            excluded.extend(algorithm_names(&barred).map(|name| Excluded {
                collective: collective.clone(),
                algorithm: name.into(),
                reason: "barred by --exclude".into(),
            }));
            let wanted = &self.algorithms;
            choices.retain(|it| {
                wanted.is_empty() || wanted.iter().any(|name| names(name, collective, it))
            });
        }
        Ok(excluded)
    }

    pub fn bars(&self, collective: &Collective, choice: &Choice) -> bool {
        self.exclude
            .iter()
            .any(|pattern| names(pattern, collective, choice))
    }
}

/// Whether `pattern`, which is `ring` or `allreduce:ring`, names this candidate.
fn names(pattern: &str, collective: &Collective, choice: &Choice) -> bool {
    let plain = |name: &str| name.trim().to_lowercase().replace('-', "_");
    let (scope, name) = pattern
        .split_once(':')
        .unwrap_or((collective.name(), pattern));
    scope.parse().as_ref() == Ok(collective) && plain(name) == plain(&choice.algorithm)
}

fn algorithm_names(choices: &[Choice]) -> impl Iterator<Item = &str> {
    choices.iter().map(|choice| &*choice.algorithm).dedup()
}
