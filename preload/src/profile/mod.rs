//! Records a rank's collective calls. It sends no MPI message, so it cannot change what the
//! program's calls meet, and works as well if other ranks lack it.
#![allow(unsafe_code)]

mod describe;
pub mod report;
mod sender;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use self::describe::Described;
use self::report::{CellCalls, GroupCalls, SAMPLED, rounded};
use self::sender::Sender;
use crate::calls::process::{Process, Thread};
use crate::calls::{Function, Shape};
use crate::library::Library;
use crate::run::CountedRule;
use crate::system::{self, Lock};

/// Once a group has this many cells, new sizes are rounded. Its members all meet them in one order.
const EXACT_CELLS: usize = 1024;
/// With this many cells, a rank reports and forgets them.
const MOST_CELLS: usize = 1 << 15;
/// In nanoseconds. A rank that is killed loses the calls since its last report.
const FIRST_INTERVAL: u64 = 100_000_000;
const LONGEST_INTERVAL: u64 = 30_000_000_000;

/// The members of a communicator.
#[derive(Clone, Copy)]
pub struct GroupId {
    /// The same on each of them.
    key: u64,
    procs: u32,
    /// `None` in an inter-communicator.
    rank: Option<i32>,
}

struct Cell {
    name: &'static str,
    rule: Option<&'static CountedRule>,
    /// All its calls so far.
    number: u64,
    /// What is yet to be reported.
    unsent: CellCalls,
}

struct Group {
    procs: u32,
    is_new: bool,
    /// By size, and by a number for the collective and the rule.
    cells: BTreeMap<(u64, usize), Cell>,
}

struct Records {
    sender: Sender,
    groups: BTreeMap<u64, Group>,
    cells: usize,
    interval: u64,
    next_report: u64,
}

pub struct Recorder(Lock<Records>);

// SAFETY: the rules are never changed or freed, but for an atomic count.
unsafe impl Send for Records {}

impl Recorder {
    /// `None` if no collector answers.
    pub fn start(library: &Library) -> Option<Self> {
        let sender = Sender::introduce(library.rank_and_size(library.abi.comm_world)?)?;
        system::at_exit(report_now);
        Some(Self(Lock::new(Records {
            sender,
            groups: BTreeMap::new(),
            cells: 0,
            interval: FIRST_INTERVAL,
            next_report: system::monotonic() + FIRST_INTERVAL,
        })))
    }

    pub fn finish(&self, is_finalized: bool) {
        self.0.with(|records| records.report(is_finalized));
    }

    /// # Safety
    /// The thread must just have made this call, with success.
    #[inline(never)]
    pub unsafe fn record(
        &self,
        process: &Process,
        thread: &mut Thread,
        function: &'static Function,
        arguments: &[usize],
        began: u64,
    ) {
        let (ended, comm) = (
            system::monotonic(),
            process.library.abi.returned(function.comm(arguments)),
        );
        // SAFETY: by the caller's terms.
        let Some(state) = (unsafe { thread.communicators.find(process, comm) }) else {
            return;
        };
        state.group = state.group.or_else(|| GroupId::of(&process.library, comm));
        let Some(id) = state.group else { return };
        // SAFETY: by the caller's terms.
        let Described { bytes, notes } =
            unsafe { describe::call(process, function, arguments, id) };
        let rule = thread.last_rule;
        let kind = rule.map_or(core::ptr::from_ref(function.name).addr(), |rule| {
            core::ptr::from_ref(rule).addr()
        });
        self.0.with(|records| {
            let new_group = || Group {
                procs: id.procs,
                is_new: true,
                cells: BTreeMap::new(),
            };
            let cells = &mut records.groups.entry(id.key).or_insert_with(new_group).cells;
            let is_exact = cells.len() < EXACT_CELLS || cells.contains_key(&(bytes, kind));
            let cell = cells
                .entry((if is_exact { bytes } else { rounded(bytes) }, kind))
                .or_insert_with(|| {
                    records.cells += 1;
                    Cell {
                        name: function.name,
                        rule,
                        number: 0,
                        unsent: CellCalls::default(),
                    }
                });
            cell.number += 1;
            cell.unsent.calls += 1;
            cell.unsent.time += ended - began;
            cell.unsent.notes |= notes;
            if function.shape != Shape::Nonblocking && is_sampled(cell.number) {
                cell.unsent
                    .samples
                    .push([cell.number, began, ended - began]);
            }
            if ended > records.next_report || records.cells >= MOST_CELLS {
                records.report(false);
            }
        });
    }
}

/// A hash keeps the samples out of step with the program's loops.
fn is_sampled(number: u64) -> bool {
    let hash = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (u128::from(hash) * u128::from(number)) >> 64 < u128::from(SAMPLED)
}

/// For a rank that ends without `MPI_Finalize`.
pub extern "C" fn report_now() {
    Process::get()
        .and_then(Process::recorder)
        .inspect(|it| it.finish(false));
}

impl Records {
    #[cold]
    fn report(&mut self, is_finalized: bool) {
        let unsent = |(&(bytes, _), cell): (&(u64, usize), &mut Cell)| {
            (cell.unsent.calls > 0).then(|| CellCalls {
                collective: cell.name.to_ascii_lowercase(),
                algorithm: cell.rule.map_or("default".into(), |it| {
                    String::from(it.rule.label.to_string_lossy())
                }),
                bytes,
                ..core::mem::take(&mut cell.unsent)
            })
        };
        let groups = self.groups.iter_mut().map(|(&key, group)| GroupCalls {
            key,
            procs: group.procs.into(),
            is_new: core::mem::take(&mut group.is_new),
            cells: group.cells.iter_mut().filter_map(unsent).collect(),
        });
        self.sender.send(
            Vec::from_iter(groups.filter(|it| !it.cells.is_empty())),
            is_finalized,
        );
        if self.cells >= MOST_CELLS {
            (self.groups, self.cells) = Default::default();
        }
        self.interval = LONGEST_INTERVAL.min(2 * self.interval);
        self.next_report = system::monotonic() + self.interval;
    }
}
