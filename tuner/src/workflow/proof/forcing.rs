//! Proof that forcing an algorithm reaches the library. Reading the setting back would be none.

use anyhow::Result;
use colltune_decision_tables::{Bytes, Choice, Collective};

use crate::cluster::{Cluster, Job, Stop};
use crate::library::{Family, Library};
use crate::protocol::{
    Environment, Layout, Observation, ObserveCall, SCHEDULE_DUMP, Sign, Switch, schedule_printing,
};

/// Fails unless forcing changes what the library does. `job` is a launch of `layout` under
/// `environment`, and serves if that is the candidates' own. Once a sweep is enough.
pub fn forcing_works(
    cluster: &Cluster,
    layout: Layout,
    collectives: &[Collective],
    (job, environment): (&mut Job, &Environment),
) -> Result<()> {
    let Some(library) = cluster.runtime.library().filter(|_| layout.procs.0 > 1) else {
        return Ok(());
    };
    let mut check = ForcingCheck {
        cluster,
        library,
        layout,
        job,
        environment,
    };
    match library.family {
        Family::OpenMpi => check.segments_show(),
        Family::Mpich if library.value(SCHEDULE_DUMP).is_none() => Ok(()),
        Family::Mpich => collectives
            .iter()
            .try_for_each(|collective| check.schedule_shows(collective)),
        Family::Intel => check.bad_presets_are_reported(collectives),
    }
}

struct ForcingCheck<'a> {
    cluster: &'a Cluster,
    library: &'a Library,
    layout: Layout,
    job: &'a mut Job,
    environment: &'a Environment,
}

impl ForcingCheck<'_> {
    /// A pipeline hands the user's operation one segment at a time.
    fn segments_show(&mut self) -> Result<()> {
        const SEGMENT_WORDS: usize = 7;
        let choice = Choice::named("pipeline").with("segment", 4 * SEGMENT_WORDS);
        let bytes = Bytes(4 * 3 * SEGMENT_WORDS as u64);
        self.expect(
            &Collective::Reduce,
            &choice,
            bytes,
            Sign::Operands,
            |observations| observations[0].operands == [SEGMENT_WORDS; 3],
        )
    }

    fn schedule_shows(&mut self, collective: &Collective) -> Result<()> {
        let bytes = Bytes(4 * u64::from(self.layout.procs.0));
        self.expect(
            collective,
            &Choice::named("nb"),
            bytes,
            Sign::Schedule,
            |observations| observations.iter().all(|observation| observation.marked),
        )
    }

    fn expect(
        &mut self,
        collective: &Collective,
        choice: &Choice,
        bytes: Bytes,
        sign: Sign,
        shows: impl Fn(&[Observation]) -> bool,
    ) -> Result<()> {
        let mut forcing = self
            .library
            .forcing(collective, choice, self.layout.spans_nodes())?;
        if let (Sign::Schedule, Switch::Variables(variables)) = (sign, &mut forcing.switch) {
            variables.extend(schedule_printing(collective));
        }
        let members = (0..self.layout.procs.0).collect();
        let probe = ObserveCall {
            members,
            switch: forcing.switch,
            collective: collective.clone(),
            bytes,
            sign,
        };
        let overridden = self.library.overridden(&forcing.environment);
        if let Some(flag) = overridden.first() {
            return Err(no_effect(
                collective,
                &format!("{flag} outranks the value that forcing needs"),
            ));
        }
        let observations = match forcing.environment == *self.environment {
            true => self.job.ask(&probe)?,
            false => Job::start(self.cluster, self.layout, &forcing.environment)?.ask(&probe)?,
        };
        match shows(&observations) {
            true => Ok(()),
            false => Err(no_effect(
                collective,
                &format!(
                    "{} was told to run {choice}, and ran something else. Likely the launcher drops or resets \
                 the ranks' environment, or the nodes have settings that this machine lacks",
                    self.library
                ),
            )),
        }
    }

    /// Intel MPI complains of a preset that it does not have, which shows that it read the variable.
    fn bad_presets_are_reported(&self, collectives: &[Collective]) -> Result<()> {
        let bad = |collective| {
            (
                self.library.pin_variable(collective),
                Some("999".to_owned()),
            )
        };
        let environment: Environment = collectives.iter().map(bad).collect();
        let mut job = Job::start(self.cluster, self.layout, &environment)?;
        let faults = super::environment::faults(&mut job, &environment, None)?;
        let complained = job.log().any(super::intel::is_complaint);
        match (faults.first(), collectives.first()) {
            (Some(fault), Some(first)) => {
                Err(no_effect(first, fault.lines().next().unwrap_or(fault)))
            }
            (None, Some(first)) if !complained => Err(no_effect(
                first,
                "the library ignores I_MPI_ADJUST_ variables",
            )),
            _ => Ok(()),
        }
    }
}

fn no_effect(collective: &Collective, cause: &str) -> anyhow::Error {
    Stop::Failed(format!(
        "forcing a {collective} algorithm had no effect, so all algorithms would time alike\n  \
         cause: {cause}\n  \
         remedy: remove such settings from --launcher, wrapper scripts and the nodes' configuration files"
    ))
    .into()
}
