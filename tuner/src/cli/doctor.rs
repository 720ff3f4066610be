//! `colltune doctor`.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use colltune_decision_tables::{Nodes, Procs};
use serde_json::json;

use super::flags::RuntimeFlags;
use crate::cli::output::{Output, Status};
use crate::cluster::{TimeSpan, signals};
use crate::workflow::doctor;
use crate::workflow::doctor::watch::{Rate, Watch};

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
    /// The time between the samples of --watch, such as 5 (seconds) or 100ms [default: 1s]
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
    let diagnosis = doctor::diagnose(&args.runtime.into(), args.procs, args.nodes, &args.root)?;
    output.result(&diagnosis, &diagnosis)?;
    Ok(match diagnosis.has_fault() {
        true => Status::Problem,
        false => Status::Done,
    })
}

fn watch(args: DoctorArgs, output: &Output) -> Result<Status> {
    const POLL: Duration = Duration::from_millis(50);
    let mut watch = Watch::start(args.runtime.into(), args.nodes, args.root)?;
    let interval = args.interval.map_or(Duration::from_secs(1), |span| span.0);
    let show =
        |line: &dyn std::fmt::Display| output.json || writeln!(io::stdout(), "{line}").is_ok();

    let mut kept = Vec::new();
    let mut follow = || {
        show(&Rate::HEADER);
        for _ in 0..args.count.map_or(u64::MAX, NonZeroU64::get) {
            while let Some(rest) = interval.checked_sub(watch.age()) {
                signals::check()?;
                thread::sleep(rest.min(POLL));
            }
            let rates = watch.sample()?;
            if output.json {
                kept.extend(rates);
            } else if !rates.iter().all(|rate| show(rate)) {
                break;
            }
        }
        Ok(Status::Done)
    };
    let ended = follow();
    if output.json {
        output.result(&json!({ "samples": kept }), "")?;
    }
    ended
}
