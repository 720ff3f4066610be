//! An MPI library as the runtime that a worker measures.

use std::ffi::c_int;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use colltune_decision_tables::Collective;

use super::own_algorithms::{OwnAlgorithms, forcing_rules};
use super::yielding::YieldTimer;
use super::{Backend, CollectiveCall, Prepared, Worker, WorkerRuntime};
use crate::protocol::{Element, Switch};
use colltune_mpi::{
    Comm, Exchange, Loaded, Mpi, Reduction, Tools, ask_object, ask_preload, to_int,
};
use colltune_preload::LAST_CHOICE;

type Controls = Vec<(String, i32)>;

/// Open MPI reads most control variables when a communicator is made, and MPICH at each call.
/// So a candidate has a communicator of its own, and its variables are set for both.
struct CandidateComm {
    comm: Comm,
    controls: Controls,
    /// For one of colltune's own algorithms.
    rules: Option<String>,
    /// A refused call may leave messages behind, which must not reach the communicator that
    /// would take this one's place.
    tainted: bool,
}

pub struct MpiBackend {
    mpi: Mpi,
    /// Opened on first use: it slows a start, and unmodified jobs run without it.
    tools: Option<Tools>,
    timer: Option<YieldTimer>,
    own: Option<OwnAlgorithms>,
    /// The selected ranks, on a communicator that no forcing has touched.
    members: Option<Comm>,
    candidates: Vec<CandidateComm>,
    active: usize,
    /// The launch's own values of the variables that are now changed.
    undo: Controls,
    /// The shares of the last reduce_scatter, kept so that a timed call allocates nothing.
    shares: (usize, Vec<c_int>),
}

impl MpiBackend {
    pub fn start(library: &Path) -> Result<Self> {
        super::canary::install()?;
        Ok(Self {
            mpi: Loaded::open(library)?.init()?,
            tools: None,
            timer: None,
            own: None,
            members: None,
            candidates: Vec::new(),
            active: 0,
            undo: Vec::new(),
            shares: (0, Vec::new()),
        })
    }

    /// For the tasks that only an MPI library can do.
    pub fn of(worker: &mut Worker) -> Result<&mut Self> {
        match &mut worker.runtime {
            WorkerRuntime::Mpi(backend) => Ok(backend),
            WorkerRuntime::Builtin(_) => bail!("this task needs an MPI library"),
        }
    }

    /// Makes `switch` the active candidate on `members`, and says whether this rank is one.
    pub fn enter(
        &mut self,
        members: &[u32],
        switch: &Switch,
        collective: &Collective,
    ) -> Result<bool> {
        self.provide_for(switch)?;
        self.select(members)?;
        if self.members.is_some() {
            let candidate = self.prepare(switch, collective)?;
            self.activate(candidate)?;
        }
        Ok(self.members.is_some())
    }

    pub fn finish(mut self) -> Result<()> {
        self.forget()?;
        // Open MPI 4.1 crashes if MPI_T outlives MPI.
        self.tools = None;
        Ok(self.mpi.finalize()?)
    }

    pub fn mpi(&self) -> &Mpi {
        &self.mpi
    }

    /// The active candidate's communicator.
    pub fn comm(&self) -> &Comm {
        &self.candidates[self.active].comm
    }

    /// The algorithm that colltune's shared object ran in this rank's latest collective.
    pub fn last_choice(&self) -> Option<String> {
        match &self.own {
            Some(own) => ask_object(&own.path, LAST_CHOICE),
            None => ask_preload(LAST_CHOICE),
        }
    }

    /// Says that a call on the active candidate went wrong.
    pub fn taint(&mut self) {
        self.candidates[self.active].tainted = true;
    }

    fn tools(&mut self) -> Result<&Tools> {
        let tools = self.tools.take().map_or_else(|| self.mpi.tools(), Ok)?;
        Ok(self.tools.insert(tools))
    }

    /// Returns to the launch's own settings, then applies `controls`.
    fn set(&mut self, controls: &Controls) -> Result<()> {
        while let Some((name, value)) = self.undo.pop() {
            self.tools()?.set(&name, value)?;
        }
        for (name, value) in controls {
            let old = self.tools()?.set(name, *value)?;
            self.undo.push((name.clone(), old));
        }
        Ok(())
    }

    fn add(&mut self, switch: &Switch, rules: Option<String>) -> Result<Prepared> {
        let number = |(name, value): &(String, String)| anyhow::Ok((name.clone(), value.parse()?));
        let controls = match switch {
            Switch::Untouched | Switch::Builtin(_) => Controls::new(),
            Switch::Variables(variables) => variables.iter().map(number).collect::<Result<_>>()?,
        };
        // MPICH makes a communicator with its own collectives, which must not be the forced ones.
        let at_creation = self
            .mpi
            .binds_controls_to_communicators()
            .then_some(&controls);
        self.set(at_creation.unwrap_or(&Controls::new()))?;
        let members = self.members.as_ref().context("this rank is not selected")?;
        let everyone: Vec<_> = (0..members.size() as u32).collect();
        let comm = members
            .subset(&everyone)?
            .context("a member was left out")?;
        let comm = match self.own.as_ref().filter(|_| rules.is_some()) {
            Some(own) => own.object.take(comm),
            None => comm,
        };
        self.candidates.push(CandidateComm {
            comm,
            rules,
            controls,
            tainted: false,
        });
        Ok(Prepared(self.candidates.len() - 1))
    }

    fn forget(&mut self) -> Result<()> {
        self.set(&Controls::new())?;
        // Freeing is collective, so the members first agree on what to keep.
        let Some(members) = self.members.take() else {
            return Ok(());
        };
        let mine = self.candidates.iter().any(|candidate| candidate.tainted);
        let tainted = members.any(mine)?;
        for candidate in self.candidates.drain(..).filter(|_| !tainted) {
            candidate.comm.free()?;
        }
        Ok(members.free()?)
    }

    fn update_shares(&mut self, count: usize) -> Result<()> {
        let size = self.comm().size();
        if (self.shares.0, self.shares.1.len()) != (count, size) {
            let share = |rank| to_int(count / size + usize::from(rank < count % size));
            self.shares = (count, (0..size).map(share).collect::<Result<_, _>>()?);
        }
        Ok(())
    }

    fn run(&self, call: &CollectiveCall, input: &[u8], output: &mut [u8]) -> Result<()> {
        let (comm, count, root) = (self.comm(), call.count, call.root as usize);
        let (byte, bytes) = (self.mpi.byte(), count * call.element.size());
        let op = match call.element {
            Element::Byte => self.mpi.sum_of_bytes(),
            Element::Float => self.mpi.sum_of_floats(),
        };
        Ok(
            match (&call.collective, exchange_of(&call.collective, root)) {
                (Collective::Barrier, _) => comm.barrier(),
                (Collective::Bcast, _) => comm.bcast(byte.sink(output, bytes), root),
                (Collective::Other(name), _) => bail!("colltune cannot call {name}"),
                (_, Some(kind)) => {
                    let (from, into) = (byte.source(input, bytes), byte.sink(output, bytes));
                    comm.exchange(kind, Some(from), Some(into))
                }
                (reduction, None) => {
                    let kind = reduction_of(reduction, count, root, &self.shares.1);
                    comm.reduce(kind, &op, Some(input), output)
                }
            }?,
        )
    }
}

pub fn exchange_of(collective: &Collective, root: usize) -> Option<Exchange> {
    match collective {
        Collective::Allgather => Some(Exchange::Allgather),
        Collective::Alltoall => Some(Exchange::Alltoall),
        Collective::Gather => Some(Exchange::Gather { root }),
        Collective::Scatter => Some(Exchange::Scatter { root }),
        _ => None,
    }
}

/// The reduction of `count` elements, which a reduce_scatter divides into `shares`.
pub fn reduction_of<'a>(
    collective: &Collective,
    count: usize,
    root: usize,
    shares: &'a [c_int],
) -> Reduction<'a> {
    match collective {
        Collective::Reduce => Reduction::Reduce { count, root },
        Collective::ReduceScatter => Reduction::ReduceScatter { counts: shares },
        Collective::ReduceScatterBlock => Reduction::ReduceScatterBlock {
            count: count / shares.len(),
        },
        _ => Reduction::Allreduce { count },
    }
}

/// Uneven shares grow with the rank, from nothing.
pub fn shares(count: usize, procs: usize, uneven: bool) -> Vec<c_int> {
    let start = |rank: usize| match uneven {
        true => count * (rank * rank - rank) / (procs * procs - procs),
        false => count / procs * rank,
    };
    let share = |rank| (start(rank + 1) - start(rank)) as c_int;
    (0..procs).map(share).collect()
}

impl Backend for MpiBackend {
    fn rank(&self) -> u32 {
        self.mpi.world().rank() as u32
    }

    fn size(&self) -> u32 {
        self.mpi.world().size() as u32
    }

    fn share_cores(&mut self) {
        // Without the timer the job is only slower.
        self.timer = YieldTimer::start().ok();
    }

    fn send(&mut self, to: u32, data: &[u8]) -> Result<()> {
        Ok(self.mpi.world().send(to as usize, data)?)
    }

    fn recv(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        Ok(self.mpi.world().receive(from as usize, data)?)
    }

    fn recv_idle(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        let wait = || self.mpi.world().await_idly(from as usize);
        self.timer
            .as_ref()
            .map_or_else(wait, |timer| timer.paused(wait))?;
        self.recv(from, data)
    }

    fn exchange(&mut self, to: u32, out: &[u8], from: u32, into: &mut [u8]) -> Result<()> {
        Ok(self
            .mpi
            .world()
            .swap(to as usize, out, from as usize, into)?)
    }

    fn provide_for(&mut self, switch: &Switch) -> Result<()> {
        if matches!(switch, Switch::Builtin(_)) && self.own.is_none() {
            self.own = Some(OwnAlgorithms::load(&self.mpi)?);
        }
        Ok(())
    }

    fn select(&mut self, members: &[u32]) -> Result<()> {
        self.forget()?;
        self.members = self.mpi.world().subset(members)?;
        Ok(())
    }

    fn prepare(&mut self, switch: &Switch, collective: &Collective) -> Result<Prepared> {
        let rules = match switch {
            Switch::Builtin(choice) if !choice.is_default() => {
                Some(forcing_rules(collective, choice)?)
            }
            _ => None,
        };
        self.add(switch, rules)
    }

    fn activate(&mut self, Prepared(index): Prepared) -> Result<()> {
        self.active = index;
        if let Some(own) = self.own.as_ref().filter(|it| it.can_run)
            && let Some(rules) = &self.candidates[index].rules
        {
            own.object.set_rules(rules);
        }
        self.set(&self.candidates[index].controls.clone())
    }

    fn call(&mut self, call: &CollectiveCall, input: &[u8], output: &mut [u8]) -> Result<()> {
        ensure!(
            self.candidates[self.active].rules.is_none()
                || self.own.as_ref().is_some_and(|it| it.can_run),
            "the shared object passes every call on"
        );
        if let Collective::ReduceScatter | Collective::ReduceScatterBlock = call.collective {
            self.update_shares(call.count)?;
        }
        self.run(call, input, output).inspect_err(|_| self.taint())
    }
}
