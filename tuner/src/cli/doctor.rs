//! `colltune doctor`.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use colltune_decision_tables::{Nodes, Procs};
use serde_json::json;

use crate::cli::output::{Output, Status};
use crate::cluster::{Cluster, Job, RuntimeFlags, RuntimeName, TimeSpan, WrongLauncher, signals};
use crate::protocol::{Environment, Layout};
use crate::workflow::doctor::watch::{Rate, Watch};
use crate::workflow::doctor::{self, Diagnosis};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 on a fault: TCP although an RDMA port is up, a launcher of the \
    wrong MPI, a debug build of the library, or libraries that differ between nodes."
)]
pub struct DoctorArgs {
    /// How many ranks to start [default: two on each node that has two slots]
    #[arg(long, value_name = "N", conflicts_with = "watch")]
    procs: Option<Procs>,
    /// How many nodes to examine [default: all of the allocation or host file]
    #[arg(long, value_name = "N")]
    nodes: Option<Nodes>,
    /// Show the nodes' RDMA and IP traffic live, while another job runs
    #[arg(long)]
    watch: bool,
    /// The time between the samples of --watch [default: 1s]
    #[arg(long, value_name = "TIME", requires = "watch")]
    interval: Option<TimeSpan>,
    /// Stop --watch after this many samples [default: at Ctrl-C]
    #[arg(long, value_name = "N", requires = "watch")]
    count: Option<NonZeroU64>,
    /// Read sys/ and proc/ under this folder, such as a copy of another node's
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

pub fn run(mut args: DoctorArgs, output: &Output) -> Result<Status> {
    args.root = std::path::absolute(&args.root)?;
    ensure!(
        args.root.is_dir(),
        "--root {} is not a folder",
        args.root.display()
    );
    if args.watch {
        return watch(args, output);
    }
    let diagnosis = diagnose(&args).or_else(|error| {
        error
            .downcast::<WrongLauncher>()
            .map(doctor::wrong_launcher)
    })?;
    output.result(&diagnosis, &diagnosis)?;
    Ok(if diagnosis.has_fault() {
        Status::Problem
    } else {
        Status::Done
    })
}

fn diagnose(args: &DoctorArgs) -> Result<Diagnosis> {
    let mut cluster = Cluster::open(&args.runtime)?;
    let hosts = cluster.pool.hosts().to_vec();
    let each = hosts.iter().map(|host| host.slots).fold(2, u32::min);
    let mut job = start(&mut cluster, args, |nodes| {
        args.procs
            .map_or(nodes.saturating_mul(each).max(2), |procs| procs.0)
    })?;
    let mut diagnosis = doctor::examine_under(&args.root, &cluster, &mut job)?;
    let dead = hosts
        .iter()
        .filter(|host| !cluster.pool.hosts().contains(host));
    doctor::note_dead(&mut diagnosis, dead.map(|host| host.name.as_str()));
    Ok(diagnosis)
}

/// Starts ranks on the nodes asked for, or on all that are alive.
fn start(cluster: &mut Cluster, args: &DoctorArgs, procs_on: impl Fn(u32) -> u32) -> Result<Job> {
    loop {
        let alive = cluster.pool.hosts().len() as u32;
        let nodes = args
            .nodes
            .map_or(alive.min(procs_on(alive)), |nodes| nodes.0);
        let layout = Layout::new(procs_on(nodes), nodes);
        ensure!(
            layout.procs.0 >= nodes,
            "--procs {} leaves some of {nodes} nodes empty",
            layout.procs
        );
        if let Some(job) = cluster.try_start(layout, &Environment::new())? {
            return Ok(job);
        }
    }
}

fn watch(mut args: DoctorArgs, output: &Output) -> Result<Status> {
    const POLL: Duration = Duration::from_millis(50);
    // The ranks only read counters, so they need no MPI.
    args.runtime.runtime.get_or_insert(RuntimeName::Builtin);
    let mut cluster = Cluster::open(&args.runtime)?;
    let job = match cluster.launcher {
        Some(_) => Some(start(&mut cluster, &args, |nodes| nodes)?),
        None => None,
    };
    signals::catch()?;
    let mut watch = Watch::start(job, args.root)?;
    let interval = args.interval.map_or(Duration::from_secs(1), |span| span.0);
    let show =
        |line: &dyn std::fmt::Display| output.is_json() || writeln!(io::stdout(), "{line}").is_ok();

    let mut kept = Vec::new();
    let mut follow = || {
        show(&Rate::HEADER);
        for _ in 0..args.count.map_or(u64::MAX, NonZeroU64::get) {
            while let Some(rest) = interval.checked_sub(watch.age()) {
                signals::check()?;
                thread::sleep(rest.min(POLL));
            }
            let rates = watch.sample()?;
            if output.is_json() {
                kept.extend(rates);
            } else if !rates.iter().all(|rate| show(rate)) {
                break;
            }
        }
        Ok(Status::Done)
    };
    let ended = follow();
    if output.is_json() {
        output.result(&json!({ "samples": kept }), "")?;
    }
    ended
}
