//! Solving for many tree sizes at once. A subtree's value is a row of slots, one for each size.

/// The number of prices, and so of trees on a curve of size against slowdown.
pub const PRICES: usize = 16;

/// Prices of a leaf, in mean loss. The first only breaks ties, and the last buys no split.
pub fn price(slot: usize) -> f32 {
    match slot {
        0 => 1e-7,
        _ if slot == PRICES - 1 => 50.0,
        _ => 5e-5 * 1.8_f32.powi(slot as i32 - 1),
    }
}

#[derive(Clone, Copy)]
pub enum Budget {
    /// A slot holds the least cost when each leaf has a price.
    Prices([f32; PRICES]),
    /// Slot `n` holds the least cost with at most `n + 1` leaves.
    Leaves { most: usize, price: f32 },
}

impl Budget {
    /// `weight` is the number of cells, which turns a mean loss into a cost.
    pub fn prices(weight: f32) -> Self {
        Self::Prices(std::array::from_fn(|slot| price(slot) * weight))
    }

    pub fn leaves(most: usize, weight: f32) -> Self {
        let price = price(0) * weight;
        Self::Leaves { most, price }
    }

    pub fn slots(&self) -> usize {
        match self {
            Self::Prices(_) => PRICES,
            Self::Leaves { most, .. } => *most,
        }
    }

    /// The slots whose trees are wanted.
    pub fn answers(&self) -> std::ops::Range<usize> {
        match self {
            Self::Prices(_) => 0..PRICES,
            Self::Leaves { most, .. } => most - 1..*most,
        }
    }

    /// The additions in one [`Self::join`].
    pub fn work(&self) -> usize {
        match self {
            Self::Prices(_) => PRICES,
            Self::Leaves { most, .. } => (most * most / 2).max(PRICES),
        }
    }

    /// The value of a leaf in one slot.
    pub fn leaf(&self, cost: f32, slot: usize) -> f32 {
        match self {
            Self::Prices(prices) => cost + prices[slot],
            Self::Leaves { price, .. } => cost + price,
        }
    }

    /// Lowers each slot of `best` to what a split into `yes` and `no` achieves.
    #[inline]
    pub fn join(&self, yes: &[f32], no: &[f32], best: &mut [f32]) {
        // Unlike `f32::min`, a plain comparison compiles to one vector instruction.
        let lower = |best: &mut f32, value: f32| *best = if value < *best { value } else { *best };
        match self {
            Self::Prices(_) => {
                let (yes, no, best) = (&yes[..PRICES], &no[..PRICES], &mut best[..PRICES]);
                (0..PRICES).for_each(|slot| lower(&mut best[slot], yes[slot] + no[slot]));
            }
            Self::Leaves { .. } => {
                let mut fewer = f32::INFINITY;
                for (slot, &value) in yes.iter().enumerate() {
                    if value < fewer {
                        let pairs = best[slot + 1..].iter_mut().zip(no);
                        pairs.for_each(|(best, no)| lower(best, value + no));
                        fewer = value;
                    }
                }
            }
        }
    }

    /// The best way for a split to fill `slot`: its value, and the slots of `yes` and `no`.
    pub fn share(&self, slot: usize, yes: &[f32], no: &[f32]) -> Option<(f32, [usize; 2])> {
        let valued = |[left, right]: [usize; 2]| (yes[left] + no[right], [left, right]);
        match self {
            Self::Prices(_) => Some(valued([slot, slot])),
            Self::Leaves { .. } => (0..slot)
                .map(|left| valued([left, slot - 1 - left]))
                .min_by(|a, b| a.0.total_cmp(&b.0)),
        }
    }
}
