//! The check that all ranks of a job have the same table.
//!
//! Ranks that run different algorithms in one collective hang or compute wrong results. A library
//! takes its tuning before its ranks can talk, and cannot give it back. So a job in which some
//! ranks lack the table can only be refused, before the program has done anything.

use alloc::format;
use core::time::Duration;

use colltune_mpi::abi::Handle;

use crate::library::Library;
use crate::system;

/// The variable that sets the timeout, in seconds.
const TIMEOUT: &str = "COLLTUNE_GUARD_TIMEOUT";

const POLL: Duration = Duration::from_micros(200);

pub struct Check {
    pub library: Library,
    pub choices: u64,
    pub init_is_barrier: bool,
}

impl Check {
    /// Ends the job unless every rank of `comm` makes this check with the same choices.
    pub fn run(&self, comm: Handle) {
        let Some((rank, size @ 2..)) = self.library.rank_and_size(comm) else {
            return;
        };
        let timeout = self.timeout(size as u32);
        // A rank without the guard never answers, so only time can tell. Sleeps are counted, not
        // the clock, so that a job that was suspended or starved of processors is not refused.
        let mut waited = Duration::ZERO;
        let wait = || {
            // Longer sleeps keep the count near the clock.
            let pause = (waited / 50).clamp(POLL, 25 * POLL);
            system::sleep(pause);
            waited += pause;
            waited < timeout
        };
        let mine = [self.choices, !self.choices];
        let cause = match self.library.or_of_all(comm, mine, wait) {
            Some(all) if all == mine => return,
            Some(_) => "another rank has another table".into(),
            None => format!(
                "some rank has not confirmed the table in {} s",
                timeout.as_secs()
            ),
        };
        system::say(&format!(
            "rank {rank} refuses to run, since {cause}, and their collectives would not match\n  \
             cause: a node cannot read the release, or its ranks got another LD_PRELOAD or other pins\n  \
             remedy: put ship/ where every node reads it, or run without the table; \
             {}=1 makes each rank say what it decided",
            crate::VERBOSE
        ));
        // Hydra drops the output that it has not yet read when a job aborts.
        system::sleep(Duration::from_millis(500));
        self.library.abort(comm);
    }

    fn timeout(&self, procs: u32) -> Duration {
        let usual = match self.init_is_barrier {
            true => Duration::from_secs(15),
            // One rank may compute for long before it starts MPI.
            false => Duration::from_secs(3600),
        };
        system::number(TIMEOUT).map_or(usual + Duration::from_millis(10) * procs, |seconds| {
            Duration::from_secs(seconds.into())
        })
    }
}
