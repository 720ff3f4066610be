//! Times the built-in algorithms on a SimGrid platform.
//!
//! SimGrid aborts on any fault and holds one platform for the life of a process, so it runs in
//! child processes. This side records the schedules, and hands each child a stretch to time.

mod child;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use colltune_algorithms::algo::trace::{TooLong, Trace};
use colltune_algorithms::algo::{Algorithm, Kind};
use colltune_algorithms::steps::{Call, Placement};
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Choice, files};
use colltune_libraries::Target;
use colltune_models::cost::{self, Mapping};
use colltune_models::sampling::CellRequest;
use colltune_models::timings::{Failure, Micros, Origin, Row};
use rayon::prelude::*;

use self::child::SimulatorProcess;
use crate::protocol::simulation::Schedules;

/// Each child holds the whole platform, and one cell has only so much to share out.
const MOST_CHILDREN: usize = 8;

/// A stretch's hash, its schedules, and how often it occurs in its call.
type Weighted = (u64, Schedules, f64);

pub struct Simulator {
    children: Vec<SimulatorProcess>,
    hosts: u32,
    origin: Arc<Origin>,
    /// The microseconds of each stretch so far, by its hash. Many candidates share a schedule.
    known: HashMap<u64, f64>,
    hasher: RandomState,
}

impl Simulator {
    pub fn open(platform: &Path) -> Result<Self> {
        // A missing or binary file deserves a plainer message than SimGrid's.
        files::read_text(platform)?;
        let count = rayon::current_num_threads().min(MOST_CHILDREN);
        let started = (0..count).map(|_| SimulatorProcess::start(platform));
        let mut children = started.collect::<Result<Vec<_>>>()?;
        let mut hosts = 0;
        for child in &mut children {
            hosts = child.hosts()?;
        }
        let platform = platform.display();
        ensure!(hosts > 0, "{platform}: the platform has no hosts");
        let origin = Origin {
            runtime: Some(Target::BUILTIN.name().into()),
            caveats: [Caveat::Simulated].into(),
            ..Origin::default()
        };
        Ok(Self {
            children,
            hosts,
            origin: Arc::new(origin),
            known: HashMap::new(),
            hasher: RandomState::new(),
        })
    }

    pub fn hosts(&self) -> u32 {
        self.hosts
    }

    /// One row for each choice. A cell without a node count has a host for each rank.
    pub fn answer(&mut self, ask: &CellRequest) -> Result<Vec<Row>> {
        let placement = self.place(ask)?;
        let algorithms = ask.choices.iter().map(|it| resolve(ask, it, &placement));
        let algorithms = algorithms.collect::<Result<Vec<_>>>()?;
        let stretches = |&algorithm: &Option<Algorithm>| {
            let trace = cost::trace(algorithm, ask.cell, &placement, Trace::WHOLE)?;
            let schedules = |(stretch, weight): &(_, f64)| {
                let schedules = Schedules::new(stretch, &placement);
                (self.hasher.hash_one(&schedules), schedules, *weight)
            };
            Ok(Vec::from_iter(trace.stretches.iter().map(schedules)))
        };
        let stretches: Vec<Result<_, TooLong>> = algorithms.par_iter().map(stretches).collect();
        self.simulate(stretches.iter().flatten().flatten().map(|it| (it.0, &it.1)))?;

        let row = |(choice, stretches): (&Choice, &Result<Vec<Weighted>, TooLong>)| {
            let time = stretches.as_ref().map(|stretches| {
                let time: f64 = stretches.iter().map(|it| self.known[&it.0] * it.2).sum();
                // SimGrid counts nanoseconds, and a timing is never zero.
                Micros((time * 1e3).round().max(1.0) / 1e3)
            });
            Row {
                collective: ask.collective.clone(),
                choice: Arc::new(choice.clone()),
                cell: ask.cell,
                time: time.or(Err(Failure::TooLarge)),
                origin: Arc::clone(&self.origin),
            }
        };
        Ok(ask.choices.iter().zip(&stretches).map(row).collect())
    }

    fn place(&self, ask: &CellRequest) -> Result<Placement> {
        let (procs, most, hosts) = (ask.cell.procs.0, Trace::MOST_PROCS, self.hosts);
        let nodes = ask.cell.nodes.map_or(procs, |nodes| nodes.0);
        ensure!(
            procs <= most,
            "cannot simulate {procs} ranks; the limit is {most}"
        );
        ensure!(
            nodes <= hosts,
            "cannot simulate {nodes} nodes; the platform has {hosts} hosts"
        );
        let mut cell = ask.cell;
        cell.nodes = Some(colltune_decision_tables::Nodes(nodes));
        Ok(Mapping::Block.placement(cell))
    }

    /// Times those of `stretches` that are new, the longest first.
    fn simulate<'a>(
        &mut self,
        stretches: impl Iterator<Item = (u64, &'a Schedules)>,
    ) -> Result<()> {
        let new: HashMap<_, _> = stretches
            .filter(|it| !self.known.contains_key(&it.0))
            .collect();
        let mut queue = Vec::from_iter(new);
        queue.sort_by_cached_key(|(_, schedules)| schedules.steps());
        let queue = Mutex::new(queue);
        let drain = |child: &mut SimulatorProcess| {
            let stretches = std::iter::from_fn(|| queue.lock().ok()?.pop());
            stretches
                .map(|(key, schedules)| Ok((key, child.time(schedules)?)))
                .collect()
        };
        let times: Result<Vec<Vec<_>>> = self.children.par_iter_mut().map(drain).collect();
        self.known.extend(times?.into_iter().flatten());
        Ok(())
    }
}

/// `None` for a ping-pong.
fn resolve(ask: &CellRequest, choice: &Choice, placement: &Placement) -> Result<Option<Algorithm>> {
    Ok(match Kind::of(&ask.collective) {
        _ if cost::is_pingpong(&ask.collective) => None,
        Some(kind) if choice.is_default() => {
            let call = Call::at_rank_zero(placement, ask.cell.bytes.0 as usize, 1);
            Some(Algorithm::default_for(kind, &call))
        }
        _ => Some(Algorithm::resolve(&ask.collective, choice)?),
    })
}
