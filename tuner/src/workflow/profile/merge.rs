//! Adds the ranks' reports up to a profile, in bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use colltune_decision_tables::{Bytes, Cell, Collective, Nodes, Procs};
use colltune_models::profile::{CallNote, Profile, ProfileRow};
use colltune_models::timings::Micros;
use colltune_preload::report::{
    CellCalls, DERIVED, NONCOMMUTATIVE, NOT_TUNED, Report, SAMPLED, rounded,
};
use serde::Serialize;

/// Beyond this many rows, the sizes of the shorter ones are rounded.
const MOST_ROWS: usize = 4096;
/// With this many cells in all groups, they are turned into rows.
const MOST_CELLS: usize = 1 << 18;
/// The most samples that wait for the other ranks'.
const MOST_WAITING: usize = 1 << 22;

/// How many ranks the profile speaks for.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RankCounts {
    pub jobs: usize,
    /// Of the jobs that were seen.
    pub ranks: u64,
    /// Those that reported at all, and those that did so from `MPI_Finalize`.
    pub started: u64,
    pub finalized: u64,
}

#[derive(Default)]
struct ProfiledJob {
    size: u64,
    ranks: HashSet<u64>,
    hosts: HashSet<u64>,
}

#[derive(Default)]
struct ProfiledGroup {
    procs: u64,
    members: u64,
    hosts: BTreeSet<u64>,
    /// By collective, algorithm and size.
    cells: HashMap<(String, String, u64), CellSums>,
}

/// Sums over the members.
#[derive(Default)]
struct CellSums {
    notes: u64,
    calls: f64,
    time: f64,
    /// Each rank's start and length of a sampled call, by the call's number.
    waiting: HashMap<u64, Vec<[u64; 2]>>,
    /// The calls that complete samples stand for, and their time after the last rank had come.
    sampled: [f64; 2],
}

#[derive(Default)]
pub struct Merger {
    jobs: Vec<ProfiledJob>,
    /// By job and key.
    groups: BTreeMap<(u64, u64), ProfiledGroup>,
    cells: usize,
    waiting: usize,
    rows: Vec<ProfileRow>,
    run_time: f64,
    finalized: u64,
}

impl Merger {
    /// Gives the number of the report's job. A new rank joins the latest job that lacks it.
    pub fn add(&mut self, mut report: Report) -> u64 {
        if report.job == 0 {
            let lacking = self
                .jobs
                .iter()
                .rposition(|job| job.size == report.size && !job.ranks.contains(&report.rank));
            self.jobs.extend(lacking.is_none().then(|| ProfiledJob {
                size: report.size,
                ..ProfiledJob::default()
            }));
            let index = lacking.unwrap_or(self.jobs.len() - 1);
            self.jobs[index].ranks.insert(report.rank);
            self.jobs[index].hosts.insert(report.host);
            report.job = index as u64 + 1;
        }
        self.run_time += report.elapsed as f64 / 1e3;
        self.finalized += u64::from(report.is_finalized);
        for calls in report.groups {
            let group = self.groups.entry((report.job, calls.key)).or_default();
            group.procs = calls.procs;
            group.members = calls.procs.min(group.members + u64::from(calls.is_new));
            group.hosts.insert(report.host);
            for CellCalls {
                collective,
                algorithm,
                bytes,
                notes,
                calls,
                time,
                samples,
            } in calls.cells
            {
                let is_symmetric =
                    ["allreduce", "barrier", "allgather", "alltoall"].contains(&&*collective);
                let sums = group
                    .cells
                    .entry((collective, algorithm, bytes))
                    .or_insert_with(|| {
                        self.cells += 1;
                        CellSums::default()
                    });
                (sums.notes, sums.calls, sums.time) = (
                    sums.notes | notes,
                    sums.calls + calls as f64,
                    sums.time + time as f64,
                );
                for [number, began, length] in samples {
                    if self.waiting >= MOST_WAITING && !sums.waiting.contains_key(&number) {
                        continue;
                    }
                    let ranks = sums.waiting.entry(number).or_default();
                    ranks.push([began, length]);
                    self.waiting += 1;
                    if ranks.len() as u64 == group.procs {
                        let stands_for = (number as f64 / SAMPLED as f64).max(1.0);
                        sums.sampled = [
                            sums.sampled[0] + stands_for,
                            sums.sampled[1] + stands_for * without_wait(ranks, is_symmetric),
                        ];
                        self.waiting -= ranks.len();
                        sums.waiting.remove(&number);
                    }
                }
            }
        }
        if self.cells >= MOST_CELLS {
            self.make_rows();
        }
        report.job
    }

    fn make_rows(&mut self) {
        for (&(job, _), group) in &mut self.groups {
            // A rank that was killed early has still said where it ran.
            let whole = self
                .jobs
                .get(job as usize - 1)
                .filter(|job| job.size == group.procs);
            let nodes = whole
                .map_or(0, |job| job.hosts.len())
                .max(group.hosts.len())
                .min(group.procs as usize);
            let members = group.members.max(1) as f64;
            for ((collective, algorithm, bytes), sums) in group.cells.drain() {
                let (calls, time) = (sums.calls / members, sums.time / members / 1e3);
                let own = (sums.sampled[1] / sums.sampled[0] * calls / 1e3).min(time);
                let notes = [
                    (NOT_TUNED, CallNote::NotTuned),
                    (NONCOMMUTATIVE, CallNote::Noncommutative),
                    (DERIVED, CallNote::DerivedDatatypes),
                ];
                self.rows.push(ProfileRow {
                    collective: collective
                        .parse()
                        .unwrap_or(Collective::Other(collective.into())),
                    cell: Cell {
                        procs: Procs(group.procs as u32),
                        nodes: Some(Nodes(nodes as u32)),
                        bytes: Bytes(bytes),
                    },
                    calls: calls.round() as u64,
                    time_us: Micros(own),
                    algorithm,
                    wait_us: Micros(((time - own).max(0.0) * 1e3).round() / 1e3),
                    notes: notes
                        .into_iter()
                        .filter(|(bit, _)| sums.notes & bit != 0)
                        .map(|(_, note)| note)
                        .collect(),
                });
            }
        }
        (self.cells, self.waiting) = (0, 0);
        let mut rows = Profile::new(std::mem::take(&mut self.rows), None).rows;
        for row in rows.iter_mut().skip(MOST_ROWS) {
            row.cell.bytes.0 = rounded(row.cell.bytes.0);
        }
        self.rows = rows;
    }

    pub fn into_profile(mut self) -> (Profile, RankCounts) {
        self.make_rows();
        let counts = RankCounts {
            jobs: self.jobs.len(),
            ranks: self.jobs.iter().map(|job| job.size).sum(),
            started: self.jobs.iter().map(|job| job.ranks.len() as u64).sum(),
            finalized: self.finalized,
        };
        (Profile::new(self.rows, Some(Micros(self.run_time))), counts)
    }
}

/// The average rank's time in one call, from the last arrival that it can have waited for.
///
/// Where no rank can leave before all have come, the last one's own time says that without any clock.
fn without_wait(ranks: &mut [[u64; 2]], is_symmetric: bool) -> f64 {
    if is_symmetric {
        return ranks.iter().map(|&[_, length]| length).min().unwrap_or(0) as f64;
    }
    ranks.sort_unstable();
    let own = |&[began, length]: &[u64; 2]| {
        let ended = began.saturating_add(length);
        (ended - ranks[ranks.partition_point(|&[other, _]| other <= ended) - 1][0]) as f64
    };
    ranks.iter().map(own).sum::<f64>() / ranks.len() as f64
}

#[cfg(test)]
mod tests {
    use colltune_preload::report::GroupCalls;

    use super::*;

    /// One rank's only report, through its text.
    fn report(merger: &mut Merger, rank: u64, size: u64, cells: Vec<CellCalls>) {
        let groups = vec![GroupCalls {
            key: 1,
            procs: size,
            is_new: true,
            cells,
        }];
        let report = Report {
            job: 0,
            rank,
            size,
            host: rank / 128,
            elapsed: 10_000_000,
            is_finalized: true,
            groups,
        };
        assert_eq!(Report::read(&report.to_string()).as_ref(), Some(&report));
        assert_eq!(merger.add(report), 1);
    }

    fn call(collective: &str, bytes: u64, [began, length]: [u64; 2]) -> CellCalls {
        let (collective, algorithm) = (collective.into(), "default".into());
        CellCalls {
            collective,
            algorithm,
            bytes,
            notes: 0,
            calls: 1,
            time: length,
            samples: vec![[1, began, length]],
        }
    }

    #[test]
    fn a_late_root_is_waited_for_and_a_late_leaf_is_not() {
        let mut merger = Merger::default();
        let late_root = [[9_000, 1_000], [0, 13_000], [1_000, 13_000]];
        let late_leaf = [[0, 1_000], [0, 4_000], [50_000, 1_000]];
        for rank in 0..3 {
            report(
                &mut merger,
                rank as u64,
                3,
                vec![
                    call("bcast", 8, late_root[rank]),
                    call("bcast", 16, late_leaf[rank]),
                ],
            );
        }
        let rows = merger.into_profile().0.rows;
        let times = Vec::from_iter(
            rows.iter()
                .map(|it| [it.time_us, it.wait_us].map(|time| (time.0 * 3.0).round())),
        );
        assert_eq!(times, [[10.0, 17.0], [6.0, 0.0]]);
    }

    #[test]
    fn thousands_of_ranks_and_very_many_sizes_give_few_rows_and_every_call() {
        let mut merger = Merger::default();
        for rank in 0..4096 {
            report(
                &mut merger,
                rank,
                4096,
                vec![call("allreduce", 8, [0, 1000 + rank])],
            );
        }
        let (profile, counts) = merger.into_profile();
        let [row] = &profile.rows[..] else {
            panic!("{profile:?}")
        };
        assert_eq!(
            (row.calls, row.cell.nodes, row.time_us.0, counts.finalized),
            (1, Some(Nodes(32)), 1.0, 4096)
        );

        let mut merger = Merger::default();
        report(
            &mut merger,
            0,
            1,
            (1..=20_000)
                .map(|bytes| call("bcast", bytes, [0, 10]))
                .collect(),
        );
        let rows = merger.into_profile().0.rows;
        assert!(rows.len() < MOST_ROWS + 100, "{}", rows.len());
        assert_eq!(rows.iter().map(|it| it.calls).sum::<u64>(), 20_000);
    }
}
