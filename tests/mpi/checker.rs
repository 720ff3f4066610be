//! Runs `safety.c` to its end under a shipped table, and holds each failure against its control.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use colltune_decision_tables::{Assumption, Collective};
use colltune_libraries::intel::INTEL;

use crate::common::full;
use crate::rig::{Rig, outcome};

/// The checker's words for the cases that break a promise. Each text is one set of cases.
pub fn breaking(promise: Assumption) -> &'static str {
    match promise {
        Assumption::Commutative => "op=non_commutative",
        Assumption::SameDatatypes => "types=mixed",
        Assumption::BasicDatatypes => "types=derived types=mixed",
        Assumption::ValidIgnoredArguments => {
            "ignored=zero_handle ignored=count_by_rank ignored=garbage"
        }
        Assumption::Under2GiB => "count=huge",
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    number: u64,
    /// The words that select the case.
    pub case: String,
    pub symptom: String,
}

struct Launch {
    cases: usize,
    failures: Vec<Failure>,
    /// The case to go on from, unless the launch reached the end.
    next: Option<u64>,
}

pub struct Checker<'a> {
    rig: &'a Rig,
    pub procs: u32,
    /// Runs about one case in so many.
    pub one_in: u32,
    /// Variables for jobs with the table and without.
    pub environment: Vec<(String, String)>,
    /// The cases that have run under a table.
    pub cases: usize,
    /// The cases that are known to fail untuned. No other case is excused.
    pub fail_untuned: BTreeSet<String>,
    /// What its jobs have printed.
    pub printed: RefCell<String>,
}

impl<'a> Checker<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        Self {
            rig,
            procs: 5,
            one_in: 1,
            environment: Vec::new(),
            cases: 0,
            fail_untuned: BTreeSet::new(),
            printed: RefCell::default(),
        }
    }

    /// Some of Intel MPI's algorithms, its defaults too, poll without giving their core away. Where
    /// ranks share one, a long case of the whole matrix then takes seconds, though it does not hang.
    pub fn wait_for_slow_cases(&mut self) {
        if full() && self.rig.target == INTEL {
            self.environment
                .push(("SAFETY_HANG_MS".into(), "60000".into()));
        }
    }

    /// A checker whose Intel MPI jobs send as they do between nodes, where other presets fail.
    pub fn over_libfabric(rig: &'a Rig) -> Option<Self> {
        // Connecting and copying take processor time, without being a hang.
        let variables = [("I_MPI_FABRICS", "ofi"), ("SAFETY_HANG_MS", "60000")];
        (rig.target == INTEL).then(|| Self {
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
            ..Self::new(rig)
        })
    }

    /// The first of the cases selected by `words` that fails under `ship`, and not without it.
    /// Programs keep the promises in `assume`.
    pub fn first_fault(
        &mut self,
        ship: &str,
        words: &str,
        assume: &BTreeSet<Assumption>,
    ) -> Option<Failure> {
        let mut next = Some(0);
        while let Some(from) = next {
            let promised = assume.iter().map(|&promise| breaking(promise));
            let skipped = promised.chain(self.fail_untuned.iter().map(String::as_str));
            let skipped = Vec::from_iter(skipped).join("\n");
            let launch = self.launch(Some(ship), words, from, &skipped, None);
            self.cases += launch.cases;
            next = launch.next;
            let Some(fault) = self.first_right_untuned(words, &launch.failures) else {
                continue;
            };
            // The library's own fault in an earlier case may have damaged the heap. Where the heap
            // lies otherwise, that case may show nothing itself.
            let fails_alone = |checker: &Self| {
                let only = Some(std::slice::from_ref(&fault));
                !checker
                    .launch(Some(ship), words, fault.number, "", only)
                    .failures
                    .is_empty()
            };
            let is_right_untuned = |checker: &Self| {
                checker
                    .launch(None, words, from, "", None)
                    .failures
                    .is_empty()
            };
            if fault.number == launch.failures[0].number
                && (fails_alone(self) || is_right_untuned(self))
            {
                return Some(fault);
            }
            next = Some(fault.number.max(from + 1));
        }
        None
    }

    #[track_caller]
    pub fn assert_right(&mut self, ship: &str, words: &str, assume: &BTreeSet<Assumption>) {
        let before = self.cases;
        let fault = self.first_fault(ship, words, assume);
        let table = fs::read_to_string(self.rig.path("table.yaml")).unwrap_or_default();
        if let Some(Failure { case, symptom, .. }) = fault {
            panic!("{case}: {symptom}\n{table}");
        }
        assert!(
            self.cases > before || self.one_in > 1,
            "no case has `{words}`"
        );
    }

    /// The failures without a table, up to the first that ends the launch.
    pub fn failures_without_table(&self, words: &str) -> Vec<Failure> {
        let launch = self.launch(None, words, 0, "", None);
        assert!(launch.cases > 0, "no case has `{words}`");
        launch.failures
    }

    fn first_right_untuned(&mut self, words: &str, failures: &[Failure]) -> Option<Failure> {
        let mut left = failures;
        while let Some(first) = left.first() {
            let control = self.launch(None, words, first.number, "", Some(left));
            let ran = left.partition_point(|it| control.next.is_none_or(|next| it.number < next));
            for failure in &left[..ran] {
                if !control.failures.iter().any(|it| it.case == failure.case) {
                    return Some(failure.clone());
                }
                self.fail_untuned.insert(failure.case.clone());
            }
            left = &left[ran..];
        }
        None
    }

    fn launch(
        &self,
        ship: Option<&str>,
        words: &str,
        from: u64,
        skipped: &str,
        only: Option<&[Failure]>,
    ) -> Launch {
        let [journal, skip] = ["journal", "skip"].map(|name| self.rig.path(name));
        fs::write(&journal, "").unwrap();
        fs::write(&skip, skipped).unwrap();
        let numbers = |failures: &[Failure]| {
            Vec::from_iter(failures.iter().map(|it| it.number.to_string())).join(" ")
        };
        let mut job = self.rig.job(ship, self.procs, "safety");
        job.args(words.split_whitespace())
            .envs([("SAFETY_JOURNAL", &journal), ("SAFETY_SKIP", &skip)])
            .env("SAFETY_FROM", from.to_string())
            .env("SAFETY_ONE_IN", self.one_in.to_string())
            .envs(only.map(|failures| ("SAFETY_ONLY", numbers(failures))))
            // Ranks that wait give their core away, and a crashed job ends at once.
            .envs([
                ("I_MPI_THREAD_YIELD", "2"),
                ("I_MPI_SPIN_COUNT", "1"),
                ("UCX_TLS", "self,sm"),
                ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
            ])
            // Gigabytes of scratch space then cost few page faults.
            .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
            .envs(self.environment.iter().cloned());
        let (_, output) = outcome(&mut job);
        self.printed.borrow_mut().push_str(&output);
        read_journal(&fs::read_to_string(journal).unwrap()).expect(&output)
    }
}

/// `None` if the launch failed before its first case.
fn read_journal(text: &str) -> Option<Launch> {
    let (mut begun, mut failures) = (Vec::new(), BTreeMap::new());
    let mut fail = |&(number, case): &(u64, &str), symptom: &str| {
        failures.entry(number).or_insert(Failure {
            number,
            case: case.into(),
            symptom: symptom.into(),
        });
    };
    for line in text.lines() {
        match line.split_once(' ') {
            Some(("case", rest)) => {
                let (number, case) = rest.split_once(' ')?;
                begun.push((number.parse().ok()?, case));
            }
            Some(("WRONG", rest)) => {
                let (case, symptom) = rest.split_once(": ")?;
                // A rank may fail before rank 0 has noted the case, or after the last case.
                let known = begun.iter().rfind(|begun| begun.1 == case);
                fail(known.or(begun.last())?, symptom);
            }
            _ => {}
        }
    }
    let next = match text.lines().any(|line| line == "end") {
        true => None,
        false => {
            fail(begun.last()?, "ended the job");
            Some(begun.last()?.0 + 1)
        }
    };
    Some(Launch {
        cases: begun.len(),
        failures: failures.into_values().collect(),
        next,
    })
}

/// The words that select these collectives.
pub fn names<'a>(collectives: impl IntoIterator<Item = &'a Collective>) -> String {
    Vec::from_iter(collectives.into_iter().map(Collective::name)).join(" ")
}
