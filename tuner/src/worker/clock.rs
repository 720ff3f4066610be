//! The leader's clock, as each other rank estimates it from ping-pongs. No wall clock is read.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use anyhow::Result;
use nix::time::ClockId;

use super::RankGroup;

/// A reading of a monotonic clock, or the difference of two.
pub type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;
const PING_PONGS: usize = 8;
/// The drift is taken from the offsets of this long.
const WINDOW: Nanos = 8 * SECOND;

pub fn monotonic() -> Nanos {
    let now = ClockId::CLOCK_MONOTONIC.now();
    let now = now.expect("Linux has a monotonic clock");
    now.tv_sec() * SECOND + now.tv_nsec()
}

/// Equal in processes that read the same monotonic clock. 0 where that is not known.
pub fn monotonic_id() -> i64 {
    static ID: LazyLock<i64> = LazyLock::new(|| {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id");
        let namespace = std::fs::read_link("/proc/self/ns/time").ok();
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        boot.map_or(0, |boot| hasher.hash_one((boot, namespace)) as i64)
    });
    *ID
}

/// What the leader's clock was ahead of ours, at a time on ours.
#[derive(Clone, Copy, Default)]
struct Offset {
    at: Nanos,
    ahead: Nanos,
}

/// It lasts for a whole launch, since rank 0 leads every group.
#[derive(Default)]
pub struct LeaderClock {
    offsets: VecDeque<Offset>,
    /// What the leader's clock gains for each unit of ours.
    drift: f64,
    /// Whether this rank reads the leader's very clock.
    is_shared: bool,
    /// How long the latest synchronisation took.
    pub cost: Nanos,
}

impl LeaderClock {
    fn ahead_at(&self, local: Nanos) -> Nanos {
        let last = self.offsets.back().copied().unwrap_or_default();
        last.ahead + (self.drift * (local - last.at) as f64) as Nanos
    }

    pub fn to_leader(&self, local: Nanos) -> Nanos {
        local + self.ahead_at(local)
    }

    pub fn to_local(&self, leader: Nanos) -> Nanos {
        leader - self.ahead_at(leader - self.ahead_at(self.offsets.back().map_or(0, |it| it.at)))
    }

    /// An estimate serves for as long as its drift was observed, and at most for a second.
    /// Synchronising takes no more than a tenth of the time.
    pub fn is_stale(&self, now: Nanos) -> bool {
        let (Some(first), Some(last)) = (self.offsets.front(), self.offsets.back()) else {
            return true;
        };
        !self.is_shared && now - last.at > (last.at - first.at).min(SECOND).max(10 * self.cost)
    }

    /// Each member compares its clock with its parent's estimate, down the group's tree.
    pub fn synchronise(&mut self, group: &mut RankGroup) -> Result<()> {
        let own = group.backend.clock_id();
        match group.parent() {
            None => (self.offsets, self.is_shared) = ([Offset::default()].into(), true),
            Some(parent) => {
                group.send_words(parent, [own])?;
                let [same, is_shared, at, ahead, drift] = group.receive_words(parent)?;
                if same == 0 {
                    self.add(ping(group, parent)?);
                } else {
                    self.add(Offset { at, ahead });
                    self.drift = f64::from_bits(drift as u64);
                }
                self.is_shared = same != 0 && is_shared != 0;
            }
        }
        for child in group.children().into_iter().rev() {
            let same = group.receive_words(child)? == [own] && own != 0;
            let (now, drift) = (group.backend.now(), self.drift.to_bits() as i64);
            let estimate = [
                same.into(),
                self.is_shared.into(),
                now,
                self.ahead_at(now),
                drift,
            ];
            group.send_words(child, estimate)?;
            for _ in 0..if same { 0 } else { PING_PONGS } {
                group.receive_words::<1>(child)?;
                group.send_words(child, [self.to_leader(group.backend.now())])?;
            }
        }
        Ok(())
    }

    fn add(&mut self, offset: Offset) {
        while self.offsets.len() > 1 && offset.at - self.offsets[1].at > WINDOW {
            self.offsets.pop_front();
        }
        // Over a short time, the error of the two offsets would pass for drift.
        let first = self.offsets.front();
        if let Some(first) = first.filter(|first| offset.at - first.at > 5 * self.cost) {
            self.drift = (offset.ahead - first.ahead) as f64 / (offset.at - first.at) as f64;
        }
        self.offsets.push_back(offset);
    }
}

/// The offset that the quickest round trip gives, since it leaves the least doubt.
fn ping(group: &mut RankGroup, parent: u32) -> Result<Offset> {
    let mut best = (Nanos::MAX, Offset::default());
    for _ in 0..PING_PONGS {
        let sent = group.backend.now();
        group.send_words(parent, [0])?;
        let [leader] = group.receive_words(parent)?;
        let trip = group.backend.now() - sent;
        if trip < best.0 {
            let at = sent + trip / 2;
            best = (
                trip,
                Offset {
                    at,
                    ahead: leader - at,
                },
            );
        }
    }
    Ok(best.1)
}
