//! Proof that forcing an algorithm reaches the library. Reading the setting back would be none.

use anyhow::Result;
use colltune_decision_tables::{Bytes, Choice, Collective};
use colltune_libraries::proof::ForcingCheck;

use crate::cluster::{Cluster, Job, Stop};
use crate::protocol::{Environment, Forcing, Layout, ObserveCall, Switch};

/// Fails unless forcing changes what the library does. `job` is a launch of `layout` under
/// `environment`. It serves if that is the candidates' own, and is otherwise ended. Once a sweep is enough.
pub fn forcing_works(
    cluster: &Cluster,
    layout: Layout,
    collectives: &[Collective],
    (job, environment): (&mut Option<Job>, &Environment),
) -> Result<()> {
    let Some(library) = cluster.runtime.library().filter(|_| layout.procs.0 > 1) else {
        return Ok(());
    };
    if let Some(job) = job.as_mut().filter(|_| library.is_via_preload()) {
        let (collective, choice) = (Collective::Bcast, Choice::named("binomial"));
        let switch = Switch::Builtin(choice.clone());
        return match super::preload::disobeying(job, &collective, layout.cell(Bytes(8)), &choice, switch)?[..] {
            [] => Ok(()),
            _ => Err(Stop::Failed(format!(
                "colltune's algorithms do not run inside {library} here\n  \
                 cause: most likely its ranks load a GPU runtime, and then keep the library's collectives\n  \
                 remedy: turn the library's GPU support off for jobs that use no GPU, or leave out --via preload"
            )).into()),
        };
    }
    let kind = library.library();
    let calls = match kind.forcing_check(library, collectives, layout.procs.0) {
        ForcingCheck::Calls(calls) => calls,
        ForcingCheck::Complaint(settings) => {
            *job = None;
            let mut job = Job::start(cluster, layout, &settings)?;
            let faults = super::environment::missing(&mut job, &settings)?;
            let complained = job.log().any(|line| kind.is_complaint(line));
            let ignored = settings.keys().next().filter(|_| !complained);
            let ignored = ignored.map(|name| format!("the library ignores {name}"));
            let cause = faults
                .iter()
                .chain(&ignored)
                .flat_map(|it| it.lines())
                .next();
            return match cause.zip(collectives.first()) {
                Some((cause, first)) => Err(no_effect(first, cause)),
                None => Ok(()),
            };
        }
    };
    for call in calls {
        let (collective, choice) = (call.collective, call.choice);
        let forcing = Forcing::from(library.forcing(&collective, &choice, layout.spans_nodes())?);
        if let Some(flag) = library.overridden(&forcing.environment).first() {
            let cause = format!("{flag} outranks the value that forcing needs");
            return Err(no_effect(&collective, &cause));
        }
        let request = ObserveCall {
            members: (0..layout.procs.0).collect(),
            switch: forcing.switch,
            collective: collective.clone(),
            bytes: call.bytes,
            sign: call.sign,
        };
        job.take_if(|_| forcing.environment != *environment);
        let seen = match job {
            Some(job) => job.ask(&request)?,
            None => Job::start(cluster, layout, &forcing.environment)?.ask(&request)?,
        };
        if seen[0].operands != call.operands || !seen.iter().all(|rank| rank.marked) {
            let cause = format!(
                "{library} was told to run {choice}, and ran something else. Likely the launcher drops or resets \
                 the ranks' environment, or the nodes have settings that this machine lacks"
            );
            return Err(no_effect(&collective, &cause));
        }
    }
    Ok(())
}

fn no_effect(collective: &Collective, cause: &str) -> anyhow::Error {
    Stop::Failed(format!(
        "forcing a {collective} algorithm had no effect, so all algorithms would time alike\n  \
         cause: {cause}\n  \
         remedy: remove such settings from --launcher, wrapper scripts and the nodes' configuration files"
    ))
    .into()
}
