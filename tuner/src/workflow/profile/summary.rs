//! What `profile` tells the user.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use colltune_models::profile::{CallNote, Profile, ProfileRow};
use colltune_models::run::Layout;
use itertools::Itertools;
use serde::Serialize;

use super::RankCounts;
use crate::workflow::text::{columns, percent, row};

const MOST_SHOWN: usize = 8;
/// Fewer are shown if they hold this much of the time in collectives.
const ENOUGH: f64 = 0.95;

#[derive(Serialize)]
pub struct ProfileSummary<'a> {
    /// `None` if no call was recorded, and so nothing written.
    file: Option<&'a Path>,
    #[serde(flatten)]
    counts: RankCounts,
    collective_share: Option<f64>,
    longest: &'a [ProfileRow],
    #[serde(skip)]
    profile: &'a Profile,
}

impl<'a> ProfileSummary<'a> {
    pub fn new(file: &'a Path, profile: &'a Profile, counts: RankCounts) -> Self {
        let (total, mut sum) = (profile.rank_time(), 0.0);
        let needed = profile
            .rows
            .iter()
            .take(MOST_SHOWN)
            .take_while_inclusive(|row| {
                sum += row.rank_time();
                sum < ENOUGH * total
            });
        Self {
            file: (!profile.rows.is_empty()).then_some(file),
            counts,
            collective_share: profile.share(total),
            longest: &profile.rows[..needed.count()],
            profile,
        }
    }

    fn write_calls(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profile = self.profile;
        let waits = profile
            .rows
            .iter()
            .map(|it| it.wait_us.0 * f64::from(it.cell.procs.0));
        let [own, waiting] = [self.collective_share, profile.share(waits.sum())].map(percent);
        writeln!(
            f,
            "Collectives took {own} of the run, and waiting in them for the last rank {waiting}.\n"
        )?;
        let line = |it: &ProfileRow| {
            let [time, wait] =
                [it.time_us, it.wait_us].map(|time| format!("{:.3} s", time.0 / 1e6));
            row![
                it.collective,
                Layout::of(it.cell),
                it.algorithm,
                it.cell.bytes,
                it.calls,
                time,
                wait,
                percent(profile.share(it.rank_time()))
            ]
        };
        let header = row![
            "collective",
            "on",
            "algorithm",
            "size",
            "calls",
            "time",
            "waiting",
            "of the run"
        ];
        writeln!(
            f,
            "{}",
            columns(
                [header].into_iter().chain(self.longest.iter().map(line)),
                3..8
            )
        )?;
        let mut untuned = BTreeMap::<_, u64>::new();
        for row in profile
            .rows
            .iter()
            .filter(|it| it.notes.contains(&CallNote::NotTuned))
        {
            *untuned.entry(&row.collective).or_default() += row.calls;
        }
        if !untuned.is_empty() {
            let list = untuned
                .iter()
                .map(|(collective, calls)| format!("{collective} ({calls})"));
            writeln!(f, "Not tuned: {}.", list.format(", "))?;
        }
        for (note, what, promise) in [
            (
                CallNote::Noncommutative,
                "an operation that does not commute",
                "commutative",
            ),
            (
                CallNote::DerivedDatatypes,
                "a derived datatype",
                "basic-datatypes",
            ),
        ] {
            match profile.has_note(note) {
                true => writeln!(
                    f,
                    "Some calls had {what}, which speaks against `--assume {promise}`."
                )?,
                false => writeln!(
                    f,
                    "No call had {what}, which speaks for `--assume {promise}`."
                )?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for ProfileSummary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RankCounts {
            ranks,
            started,
            finalized,
            ..
        } = self.counts;
        if started == 0 {
            return write!(
                f,
                "Nothing was recorded, since no rank reported.\n  \
                 cause: the command started no dynamically linked MPI program, or its nodes cannot read \
                 the folder $XDG_CACHE_HOME (by default ~/.cache) or reach this machine over TCP"
            );
        }
        if started < ranks {
            writeln!(
                f,
                "Only {started} of {ranks} ranks reported, so the others' own communicators are missing."
            )?;
        }
        if finalized < started {
            writeln!(
                f,
                "{} of {started} ranks did not reach MPI_Finalize. Their calls were recorded up to their last reports.",
                started - finalized
            )?;
        }
        let Some(file) = self.file else {
            return write!(f, "No collective call was recorded, and no file written.");
        };
        self.write_calls(f)?;
        write!(f, "Recorded {started} ranks in {}.", file.display())
    }
}
