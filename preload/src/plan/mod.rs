//! What the guard does for one release: the library that it serves, the variables that it sets,
//! and the settings that count as pins. Each library's folder in `colltune-libraries` fills it in.

mod text;

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

/// The file of a release that holds a plan for each library that it serves.
pub const FILE: &str = "guard.txt";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// How `MPI_Get_library_version` begins, up to the version.
    pub banner: String,
    /// The leading parts of the version. With none, any version is served.
    pub version: Vec<u32>,
    /// A function `int f(int index, void *, int *origin, void *)` of the library, which stores an
    /// origin other than 0 for a control variable that anybody has set.
    pub origin: Option<String>,
    /// The variable that is 1 on every rank if pins are not to stop the table.
    pub unpinned: String,
    /// Where the first variable is set, the table needs the second too. It shows that the launcher
    /// has handed the preload to every rank.
    pub forwarded: Option<(String, String)>,
    /// The variables that may hold the job's size, in order of trust.
    pub size_variables: Vec<String>,
    /// The files that must lie beside the plan, each with the [`digest`] of its content.
    pub files: Vec<(String, u64)>,
    /// The one of them that holds [`crate::rules`], for a table of colltune's own algorithms.
    pub rules: Option<String>,
    pub settings: Vec<Setting>,
    pub pins: Vec<Pin>,
}

/// A variable that the library gets while it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The sizes of job that get it.
    pub procs: RangeInclusive<u32>,
    pub variable: String,
    pub value: Value,
}

impl Setting {
    /// Every job, also one whose size is not known.
    pub const EVERY_JOB: RangeInclusive<u32> = 0..=u32::MAX;

    pub fn is_for(&self, procs: Option<u32>) -> bool {
        self.procs == Self::EVERY_JOB || procs.is_some_and(|procs| self.procs.contains(&procs))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    /// The path of the release's file of this name.
    File(String),
}

/// A setting by which a site or a job may have chosen for itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub name: String,
    pub source: PinSource,
    /// The values that choose nothing, in any letter case. The empty one never does.
    pub harmless: Vec<String>,
    pub effect: PinEffect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PinSource {
    /// An environment variable, after the library has added those of its own files.
    Environment,
    /// A control variable of MPI_T.
    Control,
    /// A control variable, unless it merely has its default. This needs [`Plan::origin`].
    GivenControl,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PinEffect {
    /// The table would override it, so the job runs untuned.
    Stops,
    /// The library ignores it while the control variable `switch` is 0, and the table turns that
    /// on, so the job runs untuned. An unpinned job instead gets `variable` set to 0.
    Sleeps { switch: String, variable: String },
    /// The library puts it before the table, which is set all the same.
    Outranks,
    /// This one variable of the table is left out.
    LeavesOut(String),
    /// No choice of tuning: with it, ranks leave `MPI_Init` without having waited for each other.
    SkipsBarrier,
}

impl Plan {
    /// Whether a library with this banner is the plan's own product and version.
    pub fn serves(&self, banner: &str) -> bool {
        let Some(rest) = banner.strip_prefix(&self.banner) else {
            return false;
        };
        let rest = rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
        let numbers = rest[..end.unwrap_or(rest.len())].split('.');
        let parts = numbers.map(|part| part.parse().ok());
        let parts = parts.chain(core::iter::repeat(Some(0)));
        (self.version.iter().zip(parts)).all(|(wanted, part)| part == Some(*wanted))
    }
}

/// FNV-1a. It tells a changed or truncated file from the shipped one, and is no signature.
pub fn digest(content: &[u8]) -> u64 {
    content.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
