//! A rank's steps without their addresses, which lets repeated ones be stored once.

use std::ops::Range;

use super::TooLong;
use crate::algo::Algorithm;
use crate::steps::{Buffer, Call, Rank, Span, Step, StepError};

/// Admits a ring over 4,096 ranks, which takes a few seconds to follow.
const MOST_STEPS: usize = 1 << 27;
/// Keeps all ranks' batches within about 300 MB.
const MOST_STORED: usize = 1 << 23;
/// Ranks may use only their share of these limits, so that too long a schedule is refused at
/// once. A root can be this many times as busy as the rest.
const HEAD_START: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostKind {
    Send,
    Receive,
    Reduce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Post {
    pub kind: PostKind,
    pub peer: Rank,
    pub bytes: u64,
}

/// Batches of sends and receives, each ended by a wait.
#[derive(Default)]
pub struct Batches {
    posts: Vec<Post>,
    /// Each batch's place in `posts`, the messages that its wait leaves in flight, and how often
    /// it comes in a row.
    batches: Vec<(Range<usize>, usize, usize)>,
}

impl Batches {
    pub fn record_all(algorithm: Algorithm, call: &Call) -> Result<Vec<Self>, TooLong> {
        let (mut steps, mut stored) = (0, 0);
        let procs = call.placement.procs() as usize;
        let record = |call: Call| {
            let ranks = call.rank.0 as usize + HEAD_START;
            let mut recorded = Self::default();
            let mut recorder = |step| {
                recorded.add(step, call.element);
                steps += 1;
                let fits = steps <= MOST_STEPS / procs * ranks
                    && stored + recorded.posts.len() <= MOST_STORED / procs * ranks;
                fits.then_some(()).ok_or(StepError)
            };
            algorithm.run(&mut recorder, &call).or(Err(TooLong))?;
            stored += recorded.posts.len();
            Ok(recorded)
        };
        call.on_every_rank().map(record).collect()
    }

    /// Work within a rank is left out. A message that goes into scratch is reduced from there.
    fn add(&mut self, step: Step, element: usize) {
        let mut push = |kind, peer, data: Span| {
            let bytes = data.len as u64 * element as u64;
            self.posts.push(Post { kind, peer, bytes });
        };
        match step {
            Step::Send { to, data } => push(PostKind::Send, to, data),
            Step::Recv { from, data } if data.buffer == Buffer::Scratch => {
                push(PostKind::Reduce, from, data)
            }
            Step::Recv { from, data } => push(PostKind::Receive, from, data),
            Step::RecvReduce { from, into, .. } => push(PostKind::Reduce, from, into),
            Step::Wait => self.end_batch(0),
            Step::WaitAllBut(latest) => self.end_batch(latest),
            Step::Copy { .. } | Step::Reduce { .. } => {}
        }
    }

    fn end_batch(&mut self, latest: usize) {
        match self.batches.last_mut() {
            Some((last, left, repeats))
                if *left == latest && self.posts[last.clone()] == self.posts[last.end..] =>
            {
                *repeats += 1;
                self.posts.truncate(last.end);
            }
            last => {
                let start = last.map_or(0, |(last, ..)| last.end);
                self.batches.push((start..self.posts.len(), latest, 1));
            }
        }
    }

    pub fn batches(&self) -> impl Iterator<Item = (&[Post], usize)> {
        let repeated = |(posts, latest, repeats): &(Range<usize>, usize, usize)| {
            std::iter::repeat_n((&self.posts[posts.clone()], *latest), *repeats)
        };
        self.batches.iter().flat_map(repeated)
    }
}
