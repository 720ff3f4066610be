//! The program that ranks run: it joins the runtime and serves the command's requests.

mod backend;
mod buffers;
mod builtin;
mod builtin_check;
mod canary;
mod clock;
mod environment;
mod fabric;
mod group;
mod measure;
mod mpi;
mod observe;
mod own_algorithms;
mod rank;
mod safety;
pub mod simulator;
mod stopwatch;
mod yielding;

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use colltune_algorithms::Transport;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, raise};

use self::backend::{Backend, CollectiveCall, Prepared};
use self::builtin::BuiltinBackend;
use self::clock::LeaderClock;
use self::group::RankGroup;
use self::mpi::MpiBackend;
use crate::protocol::{RankInfo, Task, WorkerEvent, WorkerRequest, oversubscribed};

/// A rank's part in a task.
trait Serve: Task {
    /// Runs on every rank. Rank 0 returns the reply; what others return is dropped.
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>>;

    fn serve(self, worker: &mut Worker) -> Result<serde_json::Value> {
        Ok(serde_json::to_value(self.run(worker)?)?)
    }
}

/// One rank.
pub struct Worker {
    runtime: WorkerRuntime,
    clock: LeaderClock,
}

enum WorkerRuntime {
    Builtin(Box<BuiltinBackend>),
    Mpi(Box<MpiBackend>),
}

impl Worker {
    fn backend_and_clock(&mut self) -> (&mut dyn Backend, &mut LeaderClock) {
        match &mut self.runtime {
            WorkerRuntime::Builtin(backend) => (backend.as_mut(), &mut self.clock),
            WorkerRuntime::Mpi(backend) => (backend.as_mut(), &mut self.clock),
        }
    }

    pub fn backend(&mut self) -> &mut dyn Backend {
        self.backend_and_clock().0
    }

    pub fn world(&mut self) -> RankGroup<'_> {
        RankGroup::world(self.backend())
    }
}

/// On rank 0, shows the command that the launch lives, and names the step to blame if it dies.
pub fn step(backend: &dyn Backend, name: Option<String>) -> Result<()> {
    match backend.rank() {
        0 => send(&WorkerEvent::Step(name)),
        _ => Ok(()),
    }
}

/// Runs one rank until told to quit: of the MPI `library`, or else of the built-in runtime. With
/// `bind`, ranks that the launcher left on the same cores take one each.
pub fn serve(
    library: Option<&Path>,
    transport: Option<Transport>,
    pin: Option<usize>,
    bind: bool,
) -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    if let Some(index) = pin {
        rank::pin(index)?;
    }
    let runtime = match library {
        Some(path) => WorkerRuntime::Mpi(Box::new(MpiBackend::start(path)?)),
        None => WorkerRuntime::Builtin(Box::new(BuiltinBackend::start(transport)?)),
    };
    let clock = LeaderClock::default();
    let mut worker = Worker { runtime, clock };
    // Under a launcher that does not fit, every process is rank 0 of a job of its own, and most have
    // no input. They must first say hello, from which the command learns what is wrong.
    let leads = worker.backend().rank() == 0;
    let requests = (leads && worker.backend().size() > 1).then(listen);
    let mut rank_infos = worker.world().gather(RankInfo::here()?)?;
    let shares_cores = worker
        .world()
        .share(rank_infos.as_deref().map(oversubscribed))?;
    if shares_cores {
        worker.backend().share_cores();
    } else if bind {
        let places = worker
            .world()
            .share(rank_infos.as_deref().map(rank::places_on_shared_cpus))?;
        let (place, sharing) = places[worker.backend().rank() as usize];
        rank::bind(place, sharing)?;
        rank_infos = worker.world().gather(RankInfo::here()?)?;
    }
    if let Some(rank_infos) = rank_infos {
        send(&WorkerEvent::Hello(rank_infos))?;
    }
    let requests = requests.or_else(|| leads.then(listen));
    loop {
        let request = requests.as_ref().map(Receiver::recv).transpose()?;
        let reply = match worker.world().share(request)? {
            WorkerRequest::CheckBuiltin(task) => task.serve(&mut worker)?,
            WorkerRequest::SurveyNodes(task) => task.serve(&mut worker)?,
            WorkerRequest::CheckEnvironment(task) => task.serve(&mut worker)?,
            WorkerRequest::MeasureCell(task) => task.serve(&mut worker)?,
            WorkerRequest::ObserveCall(task) => task.serve(&mut worker)?,
            WorkerRequest::ReadCounters(task) => task.serve(&mut worker)?,
            WorkerRequest::Trial(task) => task.serve(&mut worker)?,
            WorkerRequest::Quit => break,
        };
        if requests.is_some() {
            send(&WorkerEvent::Reply(reply))?;
        }
    }
    match worker.runtime {
        WorkerRuntime::Mpi(backend) => backend.finish(),
        WorkerRuntime::Builtin(_) => Ok(()),
    }
}

/// Reads requests on a thread, so that the command's death ends even a rank that is stuck.
fn listen() -> Receiver<WorkerRequest> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        for request in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            let last = matches!(request, WorkerRequest::Quit);
            if sender.send(request).is_err() || last {
                return;
            }
        }
        let _ = raise(Signal::SIGKILL);
    });
    receiver
}

fn send(event: &WorkerEvent) -> Result<()> {
    Ok(std::io::stdout().write_all(event.line()?.as_bytes())?)
}
