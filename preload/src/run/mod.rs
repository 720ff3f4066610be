//! Runs colltune's algorithms for the program.
//!
//! Ranks that took different ways in one call would wait for each other for ever. So a call is
//! judged only by what all its ranks know alike, and any doubt passes it on.
#![allow(unsafe_code)]

mod channel;
mod copy;
mod gpu;
mod kernel;
mod links;
mod request;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use colltune_algorithms::algo::Kind;
use colltune_algorithms::steps::{Placement, Rank};
use colltune_mpi::abi::Handle;

use self::channel::Channel;
use self::gpu::GpuWatch;
pub use self::request::{Request, Workspace};
use crate::calls::process::{Process, Thread};
use crate::library::{Library, call};
use crate::rules::Rule;
use crate::system::{self, Lock};
use crate::{VERBOSE, loader};

pub struct CountedRule {
    pub rule: Rule,
    /// Counted only if it is to be printed.
    calls: AtomicU64,
}

/// What all ranks of the job have set up together.
pub struct Runner {
    /// Copies of the world and of this rank alone, whose errors come back as codes. Our messages
    /// travel in the first, where no receive of the program can take them.
    world: Handle,
    alone: Lock<Handle>,
    /// A number for the node of each rank of the world.
    hosts: Vec<u64>,
    rules: Lock<&'static [CountedRule]>,
    /// Whether all ranks have the same tools after this one. A tool may keep a call from coming back.
    pub lets_tools_see: bool,
    gpu: GpuWatch,
    is_verbose: bool,
}

/// The rules that can decide a call on one communicator.
pub struct CommRules {
    /// For each collective, by rising size.
    by_size: [Vec<&'static CountedRule>; Kind::ALL.len()],
    /// `None` if there are none.
    members: Option<Members>,
}

struct Members {
    rank: Rank,
    world_ranks: Vec<c_int>,
    placement: Placement,
    /// It is opened at the first call that a rule decides.
    channel: Option<Option<Channel>>,
}

/// [`set_rules`], in the profiler if the process has one, since that must see every call.
pub fn start(text: &str) -> Result<(), &'static str> {
    type SetRules = unsafe extern "C" fn(*const core::ffi::c_char) -> c_int;
    let mut objects = loader::Object::all().into_iter();
    let profiler = objects.find(|it| it.file_name() == crate::PROFILER_FILE.as_bytes());
    let Some((function, text)) = profiler
        .and_then(|it| it.symbol(crate::SET_RULES))
        .zip(alloc::ffi::CString::new(text).ok())
    else {
        return set_rules(text);
    };
    // SAFETY: the profiler exports it with this signature.
    let is_set =
        unsafe { core::mem::transmute::<loader::Address, SetRules>(function)(text.as_ptr()) } != 0;
    is_set
        .then_some(())
        .ok_or("the profiler cannot run the table here")
}

/// Has communicators that are yet to be used follow these rules. All ranks must make the first
/// call together. The error says why the job runs untuned.
pub fn set_rules(text: &str) -> Result<(), &'static str> {
    let rules = Rule::read_all(text).ok_or("the rules are those of another colltune")?;
    let process = Process::start().ok_or("the library refuses an attribute")?;
    if process.runner().is_none() {
        let runner = process
            .enter(|_| Runner::start(&process.library))
            .unwrap_or(Err("MPI is in a collective"))?;
        process.set_runner(runner);
    }
    let counted = rules.into_iter().map(|rule| CountedRule {
        rule,
        calls: AtomicU64::new(0),
    });
    let counted = &*Box::leak(counted.collect());
    process
        .runner()
        .and_then(|it| it.rules.with(|rules| *rules = counted));
    Ok(())
}

impl Runner {
    fn start(library: &Library) -> Result<Self, &'static str> {
        const FAILED: &str = "the library has no communicator to spare";
        let abi = &library.abi;
        let copy = |comm| {
            let mut copy = Handle::default();
            // SAFETY: both communicators are live, and so is the output.
            unsafe {
                call!(abi, MPI_Comm_dup(comm, &mut copy)).or(Err(FAILED))?;
                call!(
                    abi,
                    MPI_Comm_set_errhandler(abi.returned(copy), abi.errors_return)
                )
                .or(Err(FAILED))?;
            }
            Ok::<_, &str>(abi.returned(copy))
        };
        let (world, gpu) = (copy(abi.comm_world)?, GpuWatch::default());
        let tools = [c"MPI_Bcast", c"MPI_Reduce", c"MPI_Allreduce"].map(loader::has_later_tool);
        let tools = tools
            .into_iter()
            .fold(0, |bits, has| bits << 1 | u64::from(has));
        let all = library
            .allgather(world, [system::host(), gpu.has_runtime().into(), tools])
            .ok_or(FAILED)?;
        if all.iter().any(|&[_, has_gpu, _]| has_gpu != 0) {
            return Err("a rank has loaded a GPU runtime, so buffers may be in GPU memory");
        }
        Ok(Self {
            world,
            alone: Lock::new(copy(abi.comm_self)?),
            hosts: all.iter().map(|&[host, ..]| host).collect(),
            rules: Lock::new(&[]),
            lets_tools_see: all.iter().all(|&[.., theirs]| theirs == tools),
            gpu,
            is_verbose: system::number(VERBOSE) == Some(1),
        })
    }

    pub fn finish(&self, library: &Library) {
        let rules = self.rules.with(|rules| *rules).unwrap_or_default();
        for CountedRule { rule, calls } in rules.iter().filter(|it| it.calls.load(Relaxed) > 0) {
            let (kind, label) = (
                rule.algorithm.entry().kind.name(),
                String::from_utf8_lossy(rule.label.as_bytes()),
            );
            system::say(&format!(
                "{kind} ran {label} in {} calls",
                calls.load(Relaxed)
            ));
        }
        for mut comm in [Some(self.world), self.alone.with(|it| *it)]
            .into_iter()
            .flatten()
        {
            // SAFETY: the communicator is ours, and no later call reaches this runner.
            unsafe { (library.abi.functions.MPI_Comm_free)(&mut comm) };
        }
    }

    /// Runs the call if a rule decides it, and gives that rule and the call's code.
    ///
    /// # Safety
    /// The request must be a call that the program makes on `comm`.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        process: &Process,
        thread: &mut Thread,
        comm: Handle,
        request: &Request,
    ) -> Option<(&'static CountedRule, c_int)> {
        // SAFETY: by the caller's terms.
        let state = unsafe { thread.communicators.find(process, comm) }?;
        let CommRules { by_size, members } = state
            .rules
            .get_or_insert_with(|| self.rules_for(&process.library, comm));
        let (rules, members) = (&by_size[request.kind as usize], members.as_mut()?);
        let bytes = rules.first().and_then(|_| request.bytes(process))?;
        let rule = *rules.get(rules.partition_point(|it| *it.rule.bytes.end() < bytes))?;
        rule.rule.bytes.contains(&bytes).then_some(())?;
        // SAFETY: by the caller's terms.
        let outcome = unsafe {
            request.run(
                process,
                self,
                comm,
                members,
                rule.rule.algorithm,
                &mut thread.workspace,
            )
        }?;
        if self.is_verbose {
            rule.calls.fetch_add(1, Relaxed);
        }
        let raise = |code| {
            // The library may still write to it.
            core::mem::forget(core::mem::take(&mut thread.workspace));
            // SAFETY: the communicator is the caller's.
            unsafe { (process.library.abi.functions.MPI_Comm_call_errhandler)(comm, code) };
            code
        };
        Some((rule, outcome.map_or_else(raise, |()| 0)))
    }

    #[cold]
    fn rules_for(&self, library: &Library, comm: Handle) -> CommRules {
        let rules = self.rules.with(|rules| *rules).unwrap_or_default();
        let members = self.members(library, comm, rules);
        let by_size = Kind::ALL.map(|kind| {
            let holds = |rule: &Rule, placement: &Placement| {
                rule.algorithm.entry().kind == kind
                    && rule.holds_layout(placement.procs().into(), placement.nodes().len() as u64)
            };
            let mut own = Vec::from_iter(rules.iter().filter(|it| {
                members
                    .as_ref()
                    .is_some_and(|members| holds(&it.rule, &members.placement))
            }));
            own.sort_unstable_by_key(|it| *it.rule.bytes.start());
            own
        });
        CommRules { by_size, members }
    }

    fn members(&self, library: &Library, comm: Handle, rules: &[CountedRule]) -> Option<Members> {
        let (rank, size) = library.rank_and_size(comm)?;
        let is_ruled = rules
            .iter()
            .any(|it| it.rule.procs.contains(&(size as u64)));
        (is_ruled && size > 1 && library.remote_size(comm).is_none()).then_some(())?;
        let world_ranks = library.world_ranks(comm, false)?;
        // Another job's process may lack the table. Then each member sees a stranger.
        let hosts = world_ranks
            .iter()
            .map(|&rank| self.hosts.get(usize::try_from(rank).ok()?));
        Some(Members {
            rank: Rank(rank as u32),
            placement: Placement::new(hosts.collect::<Option<Vec<_>>>()?),
            world_ranks,
            channel: None,
        })
    }
}
