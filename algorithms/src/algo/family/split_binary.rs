//! Each half of the data goes down its own binary tree, and then the trees swap halves in
//! pairs. With 7 ranks: 0→1→3,5 and 0→2→4,6, then 1↔2, 3↔4 and 5↔6.
//!
//! Cost: 2(k/2 + ⌊log₂ p⌋ − 1)(α + nβ/k) + α + nβ/2.
//! Restrictions: it takes three ranks and two elements to fill both trees.

use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Call, StepError, Steps};

pub static BCAST: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    needs: &[Need::Procs(3), Need::Elements(2)],
    ..Entry::new(Kind::Bcast, "split_binary", bcast)
};

fn bcast(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let (group, segment) = (Group::everyone(call), settings.segment_len(call));
    let halves = call.output().halves();
    let Some(below_root) = group.me.checked_sub(1) else {
        let [lower, mut upper] = halves.map(|half| half.segments(segment));
        for piece in lower {
            let pieces = [Some(piece), upper.next()].into_iter().flatten();
            for (top, piece) in (1..group.size).zip(pieces) {
                steps.send(group.rank(top), piece)?;
            }
            steps.wait()?;
        }
        // The last odd place may have no partner.
        if group.size.is_multiple_of(2) {
            steps.send(group.rank(group.size - 1), halves[1])?;
        }
        return steps.wait();
    };

    // Odd places form one heap, and even places the other.
    let (side, index) = (below_root % 2, below_root / 2);
    let place = move |index: usize| 1 + 2 * index + side;
    let parent = index.checked_sub(1).map_or(0, |index| place(index / 2));
    let links = group.links(Some(parent), (2 * index + 1..2 * index + 3).map(place));
    links.bcast(steps, halves[side], segment)?;

    let partner = 1 + (below_root ^ 1);
    if partner < group.size {
        steps.send(group.rank(partner), halves[side])?;
        steps.recv(group.rank(partner), halves[1 - side])?;
    } else {
        steps.recv(call.root, halves[1])?;
    }
    steps.wait()
}
