//! Figures beside their targets.

use std::fmt::Debug;
use std::ops::RangeBounds;

pub struct Targets {
    label: &'static str,
    missed: Vec<String>,
}

impl Targets {
    /// `label` follows each figure.
    pub fn labelled(label: &'static str) -> Self {
        Self {
            label,
            missed: Vec::new(),
        }
    }

    pub fn check(&mut self, name: &str, value: f64, target: impl RangeBounds<f64> + Debug) {
        let met = target.contains(&value);
        println!(
            "{name}: {value:.3}{}, target {target:?}{}",
            self.label,
            if met { "" } else { ", MISSED" }
        );
        self.missed.extend((!met).then(|| name.into()));
    }

    pub fn all_met(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.missed.is_empty(), "missed: {}", self.missed.join("; "));
        Ok(())
    }
}
