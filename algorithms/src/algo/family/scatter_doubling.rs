//! A binomial scatter, then an allgather by recursive doubling. No rank is sent what it
//! already holds.
//!
//! Cost: 2α log₂ p + 2nβ(p − 1)/p, and α + nβ more unless p is a power of two.
//! Restrictions: with fewer elements than ranks, some ranks have no block.

use crate::algo::catalogue::{Entry, Kind, Need, Settings};
use crate::algo::parts::butterfly::Hypercube;
use crate::algo::parts::group::{Group, Seating};
use crate::steps::{Call, StepError, Steps};

pub static BCAST: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Bcast, "scatter_doubling", bcast)
};

fn bcast(steps: &mut dyn Steps, call: &Call, _: Settings) -> Result<(), StepError> {
    let (seating, data) = (Seating::new(Group::everyone(call)), call.output());
    if let Some(host) = seating.host() {
        steps.recv(host, data)?;
        return steps.wait();
    }
    // At a level, the seats below 2^level scatter to the next 2^level.
    let wave = |level: u32| seating.seat >> level;
    for level in 0..seating.levels {
        let meeting = seating.meeting(Hypercube, data, level);
        match wave(level) {
            0 => steps.send(meeting.partner, meeting.theirs)?,
            1 => steps.recv(meeting.partner, meeting.mine)?,
            _ => {}
        }
        steps.wait()?;
    }
    for level in (0..seating.levels).rev() {
        let meeting = seating.meeting(Hypercube, data, level);
        if wave(level) != 1 {
            steps.send(meeting.partner, meeting.mine)?;
        }
        if wave(level) != 0 {
            steps.recv(meeting.partner, meeting.theirs)?;
        }
        steps.wait()?;
    }
    seating.dismiss(steps, data)
}
