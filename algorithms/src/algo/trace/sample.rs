//! Picks the stretches of rounds that stand for a long schedule.

use std::collections::BTreeMap;

use super::lockstep::Delivery;
use super::{Event, Stretch};

/// A stretch begins with idle links, so it must be long enough for that not to matter: this
/// many rounds at least, and as many more as make it about `STRETCH_MESSAGES` long.
const STRETCH_ROUNDS: usize = 16;
const STRETCH_MESSAGES: usize = 1 << 13;
/// Of the stretches of one sort, between half this many and this many are kept.
const MOST_KEPT: usize = 4;

#[derive(Default)]
struct Window {
    deliveries: Vec<Delivery>,
    rounds: usize,
    /// The sends of each round's busiest rank, summed: a measure of the window's time.
    load: usize,
}

/// Stretches may stand for each other if they agree in their longest message's order of
/// magnitude, and in whether they reduce.
type Sort = (Option<u32>, bool);

/// Evenly spaced windows from a sequence whose length is not known in advance.
#[derive(Default)]
struct Spread {
    kept: Vec<Window>,
    seen: usize,
    load: usize,
    /// The last of every 2^thinnings windows is kept.
    thinnings: u32,
}

impl Spread {
    fn add(&mut self, window: Window) {
        self.load += window.load;
        self.seen += 1;
        if !self.seen.is_multiple_of(1 << self.thinnings) {
            return;
        }
        self.kept.push(window);
        if self.kept.len() == MOST_KEPT {
            self.kept = self.kept.drain(..).skip(1).step_by(2).collect();
            self.thinnings += 1;
        }
    }
}

pub struct StretchSampler {
    /// Every message so far, until there are more than `limit`.
    whole: Option<Vec<Delivery>>,
    limit: usize,
    procs: usize,
    window: Window,
    window_rounds: usize,
    sorts: BTreeMap<Sort, Spread>,
}

impl StretchSampler {
    pub fn new(procs: usize, limit: usize) -> Self {
        Self {
            whole: Some(Vec::new()),
            limit,
            procs,
            window: Window::default(),
            window_rounds: STRETCH_ROUNDS.max(STRETCH_MESSAGES / procs.max(1)),
            sorts: BTreeMap::new(),
        }
    }

    pub fn add_round(&mut self, deliveries: &[Delivery]) {
        self.whole.take_if(|whole| {
            whole.extend(deliveries);
            whole.len() > self.limit
        });
        self.window.deliveries.extend(deliveries);
        let mut sends = vec![0; self.procs];
        for delivery in deliveries {
            sends[delivery.message.from.0 as usize] += 1;
        }
        self.window.load += sends.into_iter().max().unwrap_or(0);
        self.window.rounds += 1;
        if self.window.rounds == self.window_rounds {
            self.end_window();
        }
    }

    fn end_window(&mut self) {
        let window = std::mem::take(&mut self.window);
        let messages = || window.deliveries.iter().map(|it| it.message);
        let longest = messages().map(|it| it.bytes).max();
        let sort = (
            longest.and_then(u64::checked_ilog2),
            messages().any(|it| it.reduces),
        );
        if longest.is_some() {
            self.sorts.entry(sort).or_default().add(window);
        }
    }

    pub fn finish(mut self) -> Vec<(Stretch, f64)> {
        if let Some(whole) = &self.whole {
            return vec![(stretch(whole), 1.0)];
        }
        self.end_window();
        let mut stretches: Vec<(Stretch, f64)> = Vec::new();
        for spread in self.sorts.values() {
            let kept_load: usize = spread.kept.iter().map(|it| it.load).sum();
            let weight = spread.load as f64 / kept_load as f64;
            for new in spread.kept.iter().map(|it| stretch(&it.deliveries)) {
                match stretches.iter_mut().find(|(known, _)| *known == new) {
                    Some((_, total)) => *total += weight,
                    None => stretches.push((new, weight)),
                }
            }
        }
        stretches
    }
}

fn stretch(deliveries: &[Delivery]) -> Stretch {
    let both = |(index, it): (u32, &Delivery)| {
        let (send, receive) = (Event::Send(index), Event::Receive(index));
        [(it.sent, send), (it.received, receive)]
    };
    let mut events: Vec<_> = (0..).zip(deliveries).flat_map(both).collect();
    events.sort_unstable_by_key(|&(number, _)| number);
    Stretch {
        messages: deliveries.iter().map(|it| it.message).collect(),
        events: events.into_iter().map(|(_, event)| event).collect(),
    }
}
