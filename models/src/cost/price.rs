//! Prices a call by following its messages.
//!
//! Every time is a sum of terms along some chain of events, so near given parameters a call's
//! time is linear in them. The price is that linear function: a *path*.

use colltune_algorithms::algo::trace::{Event, Message, Stretch};
use colltune_algorithms::steps::Placement;

use super::Statistic;
use super::matching::CallSchedule;
use super::model::{LinkKind, ParameterLayout, Term};

/// No library buffers a message longer than this, so its sender cannot leave the call before the
/// receiver has taken it. That shows only in the mean over ranks.
const BUFFERED: u64 = 64 << 10;

/// How often each parameter counts towards a time.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterCounts(pub Vec<f64>);

impl ParameterCounts {
    pub fn time(&self, values: &[f64]) -> f64 {
        self.0.iter().zip(values).map(|(a, b)| a * b).sum()
    }
}

pub fn link(placement: &Placement, message: &Message) -> LinkKind {
    match placement.node_of(message.from) == placement.node_of(message.to) {
        true => LinkKind::WithinNode,
        false => LinkKind::BetweenNodes,
    }
}

/// The path that decides `job`'s time when the parameters have these `values`.
pub fn price(
    job: &CallSchedule,
    form: ParameterLayout,
    values: &[f64],
    statistic: Statistic,
) -> ParameterCounts {
    let mut path = vec![0.0; form.len()];
    for (stretch, weight) in &job.trace.stretches {
        let mut timeline = Timeline::new(form, values);
        let ranks = timeline.follow(stretch, &job.placement);
        // In a schedule long enough to be sampled, all ranks stay nearly to the end.
        let ends: Vec<_> = if statistic == Statistic::Mean && *weight == 1.0 {
            let end = |rank: &Clocks| {
                let sent = timeline.later(rank.next_send, rank.last_taken);
                timeline.later(rank.processor, sent)
            };
            ranks.iter().map(end).collect()
        } else {
            let ends = ranks.iter().map(|rank| rank.processor);
            vec![ends.fold(START, |a, b| timeline.later(a, b))]
        };
        timeline.add_paths(&ends, weight / ends.len() as f64, &mut path);
    }
    ParameterCounts(path)
}

/// An index into [`Timeline::events`].
type EventIndex = usize;
const START: EventIndex = 0;

/// A time, which is an earlier one plus a cost.
struct TimedEvent {
    time: f64,
    after: EventIndex,
    cost: usize,
}

struct Cost {
    time: f64,
    factors: Vec<(usize, f64)>,
}

#[derive(Clone, Copy)]
struct Clocks {
    processor: EventIndex,
    next_send: EventIndex,
    last_arrival: Option<EventIndex>,
    /// When the last of its unbuffered messages was taken.
    last_taken: EventIndex,
}

struct Timeline<'a> {
    form: ParameterLayout,
    values: &'a [f64],
    /// The few sizes of message in a call. Each has its terms in `costs`, in order.
    sorts: Vec<(u64, LinkKind)>,
    costs: Vec<Cost>,
    events: Vec<TimedEvent>,
}

impl<'a> Timeline<'a> {
    fn new(form: ParameterLayout, values: &'a [f64]) -> Self {
        let (time, after, cost) = (0.0, START, 0);
        Self {
            form,
            values,
            sorts: Vec::new(),
            costs: Vec::new(),
            events: vec![TimedEvent { time, after, cost }],
        }
    }

    fn follow(&mut self, stretch: &Stretch, placement: &Placement) -> Vec<Clocks> {
        let idle = Clocks {
            processor: START,
            next_send: START,
            last_arrival: None,
            last_taken: START,
        };
        let mut ranks = vec![idle; placement.procs() as usize];
        let mut arrivals = vec![START; stretch.messages.len()];
        for &event in &stretch.events {
            let (Event::Send(index) | Event::Receive(index)) = event;
            let (message, arrival) = (
                &stretch.messages[index as usize],
                &mut arrivals[index as usize],
            );
            let sort = self.sort(message.bytes, link(placement, message));
            if let Event::Send(_) = event {
                let rank = &mut ranks[message.from.0 as usize];
                let start = self.later(rank.processor, rank.next_send);
                rank.processor = self.add(start, sort, Term::Overhead);
                rank.next_send = self.add(start, sort, Term::Gap);
                *arrival = self.add(start, sort, Term::Transit);
            } else {
                let rank = &mut ranks[message.to.0 as usize];
                let free = rank
                    .last_arrival
                    .map(|last| self.add(last, sort, Term::Gap));
                let mut arrived = self.later(*arrival, free.unwrap_or(START));
                if message.reduces {
                    arrived = self.add(arrived, sort, Term::Reduction);
                }
                rank.last_arrival = Some(arrived);
                rank.processor =
                    self.add(self.later(rank.processor, arrived), sort, Term::Overhead);
                if message.bytes > BUFFERED {
                    let sender = &mut ranks[message.from.0 as usize];
                    sender.last_taken = self.later(sender.last_taken, arrived);
                }
            }
        }
        ranks
    }

    fn sort(&mut self, bytes: u64, link: LinkKind) -> usize {
        if let Some(known) = self.sorts.iter().rposition(|&it| it == (bytes, link)) {
            return known;
        }
        for term in Term::ALL {
            let factors = self.form.factors(term, bytes, link);
            let time = factors.iter().map(|&(at, it)| self.values[at] * it).sum();
            self.costs.push(Cost { time, factors });
        }
        self.sorts.push((bytes, link));
        self.sorts.len() - 1
    }

    fn add(&mut self, after: EventIndex, sort: usize, term: Term) -> EventIndex {
        let cost = sort * Term::ALL.len() + term as usize;
        if self.costs[cost].factors.is_empty() {
            return after;
        }
        let time = self.events[after].time + self.costs[cost].time;
        self.events.push(TimedEvent { time, after, cost });
        self.events.len() - 1
    }

    fn later(&self, a: EventIndex, b: EventIndex) -> EventIndex {
        if self.events[b].time > self.events[a].time {
            b
        } else {
            a
        }
    }

    /// Adds `weight` times the chain that leads to each of `ends`.
    fn add_paths(&self, ends: &[EventIndex], weight: f64, path: &mut [f64]) {
        let (mut weights, mut uses) = (vec![0.0; self.events.len()], vec![0.0; self.costs.len()]);
        ends.iter().for_each(|&end| weights[end] += weight);
        for (at, moment) in self.events.iter().enumerate().skip(1).rev() {
            uses[moment.cost] += weights[at];
            weights[moment.after] += weights[at];
        }
        for (cost, uses) in self.costs.iter().zip(uses) {
            for &(parameter, factor) in &cost.factors {
                path[parameter] += uses * factor;
            }
        }
    }
}
