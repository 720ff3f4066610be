//! Learns whether long messages from one peer come faster through the ring or by single copy.
//!
//! No constant can say. Two cores that share a cache move data through the ring at twice the speed
//! of the kernel's single copy, and two that do not may be slower than it.

use std::time::Duration;

use crate::ring::Content;

/// The slower way is tried again for one message in this many.
const RETRY: u32 = 32;

/// Messages whose lengths have the same highest bit.
#[derive(Clone, Copy, Default)]
struct Class {
    /// Seconds a byte, for each [`Content`]. Zero until measured, so that it is tried.
    cost: [f32; 2],
    messages: u32,
}

pub struct CopyTimes {
    classes: [Class; u64::BITS as usize],
    preference: SingleCopySizes,
}

/// The size classes that are faster by single copy, a bit each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SingleCopySizes(pub u64);

impl SingleCopySizes {
    pub fn contains(self, len: usize) -> bool {
        self.0 >> len.ilog2() & 1 == 1
    }
}

impl CopyTimes {
    pub fn new() -> Self {
        Self {
            classes: [Class::default(); _],
            preference: SingleCopySizes::default(),
        }
    }

    /// Notes what a message took, and returns the preference if that has changed it.
    pub fn record(&mut self, len: usize, way: Content, took: Duration) -> Option<SingleCopySizes> {
        let class = &mut self.classes[len.ilog2() as usize];
        let (cost, sample) = (
            &mut class.cost[way as usize],
            took.as_secs_f32() / len as f32,
        );
        // A cost rises only by steps, since one slow message may just have been interrupted.
        *cost = if *cost > 0.0 {
            sample.min(*cost * 1.5)
        } else {
            sample
        };
        class.messages = class.messages.wrapping_add(1);
        // Early retries come sooner, as the first messages also pay for page faults.
        let retry = class.messages.is_multiple_of(RETRY) || [4, 12].contains(&class.messages);
        let single_wins =
            class.cost[Content::Address as usize] < class.cost[Content::Data as usize];
        if self.preference.contains(len) == (single_wins != retry) {
            return None;
        }
        self.preference.0 ^= 1 << len.ilog2();
        Some(self.preference)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_preference_follows_whichever_way_is_faster() {
        const LEN: usize = 1 << 20;
        let (mut copy_times, mut preference) = (CopyTimes::new(), SingleCopySizes::default());
        let mut single_of_320 = |ring_micros| {
            let is_single = |_: &u32| {
                let (way, micros) = match preference.contains(LEN) {
                    true => (Content::Address, 100),
                    false => (Content::Data, ring_micros),
                };
                preference = (copy_times.record(LEN, way, Duration::from_micros(micros)))
                    .unwrap_or(preference);
                way == Content::Address
            };
            (0..320).filter(is_single).count()
        };
        assert!(single_of_320(50) < 16);
        assert!(single_of_320(200) > 300);
        assert!(single_of_320(50) < 48);
        assert!(!preference.contains(LEN / 2));
    }
}
