//! Each scheduler's allocation, from its documented variables and files. Scripts stand in for
//! the clients of the schedulers that are not installed.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use assert_cmd::prelude::*;
use common::{json, run, script};
use predicates::str::contains;
use serde_json::json;

/// A command in `folder`, whose scripts come first on `PATH`.
fn inside(folder: &Path, variables: &[(&str, &str)], arguments: &str) -> Command {
    let mut command = run(folder, arguments);
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).envs(variables.iter().copied());
    command
}

#[test]
fn every_allocation_is_planned_in_full() {
    let dir = tempfile::tempdir().unwrap();
    let names = ["n08", "n09", "n10", "gpu1"];
    let lines = |line: &dyn Fn(&str) -> String| names.map(line).concat();
    let slots = lines(&|name| format!("{name}\n").repeat(128));
    let queues = lines(&|name| {
        format!("{name} 100 long.q@{name} UNDEFINED\n{name} 28 short.q@{name} 0,1:0,2\n")
    });
    fs::write(dir.path().join("slots"), &slots).unwrap();
    fs::write(dir.path().join("queues"), queues).unwrap();
    let resources = json!({"version": 1, "execution": {
        "R_lite": [{"rank": "3", "children": {"core": "0-63,128-191", "gpu": "0-3"}}, {"rank": "0-2", "children": {"core": "0-127"}}],
        "nodelist": ["n[08-10],gpu1"],
    }});
    script(&dir.path().join("flux"), &format!("echo '{resources}'"));
    script(&dir.path().join("mpirun"), "echo 'mpirun (Open MPI) 4.1.4'");
    let (counts, each_slot) = (
        lines(&|name| format!("{name} 128 ")),
        slots.replace('\n', " "),
    );
    for (variable, launcher) in [
        (("PBS_NODEFILE", "slots"), "mpirun"),
        (("LSB_MCPU_HOSTS", &*counts), "mpirun"),
        (("LSB_DJOB_HOSTFILE", "slots"), "mpirun"),
        (("LSB_HOSTS", &*each_slot), "mpirun"),
        (("PE_HOSTFILE", "queues"), "mpirun"),
        (("FLUX_URI", "local:///run/flux"), "'flux run'"),
        (("NONE", ""), "'mpirun --hostfile slots'"),
        (("NONE", ""), "'mpirun -machinefile=slots'"),
        (("NONE", ""), "'mpirun -H n08:128,n09:128,n10:128,gpu1:128'"),
    ] {
        let plan = format!("tune --runtime builtin --launcher {launcher} --sizes 8 --dry-run");
        let plan = json(&mut inside(dir.path(), &[variable], &plan));
        let largest = plan["layouts"].as_array().unwrap().last().unwrap();
        assert_eq!(*largest, json!({"procs": 512, "nodes": 4}), "{variable:?}");
        let launch = plan["launches"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .as_str()
            .unwrap();
        let named = match launcher {
            "'flux run'" => "--nodes=4 --ntasks=512 --requires=host:n08,n09,n10,gpu1 ",
            _ => "mpirun --host n08:128,n09:128,n10:128,gpu1:128 -n 512 ",
        };
        assert!(launch.contains(named), "{launch}");
    }
}

#[test]
fn a_plan_guesses_no_remote_cores_and_a_bad_allocation_is_named() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("hosts"), "a\nb\n").unwrap();
    let plan = "sweep --runtime builtin --launcher true --sizes 8 --dry-run";
    inside(dir.path(), &[], &format!("{plan} --hostfile hosts"))
        .assert()
        .success()
        .stdout(contains("layouts      2 ranks on 2 nodes\n"))
        .stderr(contains("one core to each host without a count"));
    inside(dir.path(), &[("LSB_MCPU_HOSTS", "a 4 b many")], plan)
        .assert()
        .code(2)
        .stderr(contains("LSB_MCPU_HOSTS, at its entry 2: `many`"));
}

#[test]
#[ignore = "needs Open MPI"]
fn the_jobs_time_left_ends_a_run() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("slots"), "localhost\nlocalhost\n").unwrap();
    fs::write(dir.path().join("queues"), "localhost 2 all.q UNDEFINED\n").unwrap();
    let pbs = [("PBS_NODEFILE", "slots"), ("PBS_JOBID", "7.head")];
    let lsf = [("LSB_MCPU_HOSTS", "localhost 2"), ("LSB_JOBID", "7")];
    let grid_engine = [("PE_HOSTFILE", "queues"), ("JOB_ID", "7")];
    let walltime = |used| {
        format!("    resources_used.walltime = {used}\n    Resource_List.walltime = 10:00:00")
    };
    let limit = |time| format!("hard resource_list:         h_rt={time},h_vmem=2G");
    for (variables, client, [late, early]) in [
        (pbs, "qstat", ["09:59:55", "00:00:05"].map(walltime)),
        (lsf, "bjobs", ["0:0 L", "1:30 L"].map(String::from)),
        (grid_engine, "qstat", ["5", "36000"].map(limit)),
    ] {
        let sweep = "sweep --runtime openmpi --sizes 8 --algorithms default";
        script(&dir.path().join(client), &format!("echo '{late}'"));
        let stopped = inside(dir.path(), &variables, sweep).assert().code(3);
        stopped.stderr(contains("time limit is near"));
        script(&dir.path().join(client), &format!("echo '{early}'"));
        inside(dir.path(), &variables, sweep).assert().success();
    }
}
