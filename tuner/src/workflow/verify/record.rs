//! Enters what the pairs of launches showed into a verification.

use std::collections::BTreeMap;

use colltune_decision_tables::table::Caveat;
use colltune_models::run::{SpeedUp, Verification};
use itertools::Itertools;

use super::paired::CellTimes;
use super::probes::Probe;
use super::{InForce, PairedResults, ShippedTable, Verifier, call_text, speed_up_text};

impl Verifier<'_> {
    pub fn record(
        &self,
        shipped: &ShippedTable,
        results: &PairedResults,
        verification: &mut Verification,
    ) {
        let place = |probe: &Probe| call_text(&probe.collective, probe.cell);
        for (probe, failure) in &results.failed {
            let (place, how, rule) = (place(probe), failure.name(), &probe.rule);
            let fault = format!("{place} fails under the table ({how}), by rule {rule}");
            verification.faults.push(fault);
        }
        for (probe, failure) in &results.skipped {
            let (place, how) = (place(probe), failure.name());
            let note = format!("{place} was not timed: {how} also without the table");
            verification.notes.push(note);
        }
        let noise = results.noise();
        for cell in results.timed().filter(|it| noise.is_slower(it)) {
            let (speed_up, rule, place) = (
                speed_up_text(noise.of(cell)),
                &cell.probe.rule,
                place(&cell.probe),
            );
            let fault = format!("rule {rule} is slower than the default: {speed_up} for {place}");
            verification.faults.push(fault);
        }
        let ruled = results.timed().filter(|it| !it.probe.choice.is_default());
        let with_own_cores = ruled.clone().filter(|it| !it.oversubscribed);
        verification.speed_up = noise
            .speed_up(with_own_cores)
            .or_else(|| noise.speed_up(ruled));
        verification.overall_speed_up = self.overall(shipped, results);
        let sorted = results.timed().sorted_by_key(|it| &it.probe);
        verification.cells = sorted.map(|it| noise.comparison(it)).collect();
        if results.timed().any(|it| it.oversubscribed) {
            verification.caveats.insert(Caveat::Oversubscribed);
        }
    }

    /// The geometric mean over the sweep's cells. One without a rule counts as 1, and one that was
    /// not timed again as its rule's nearest cell.
    fn overall(&self, shipped: &ShippedTable, results: &PairedResults) -> Option<SpeedUp> {
        let mut by_rule = BTreeMap::<_, Vec<&CellTimes>>::new();
        for cell in results.timed().filter(|it| !it.probe.round_robin) {
            by_rule.entry(&*cell.probe.rule).or_default().push(cell);
        }
        let tuned = self
            .measured
            .iter()
            .filter(|(it, _)| shipped.table().trees().contains_key(it));
        let ruled = tuned
            .clone()
            .filter(|(collective, cell)| !shipped.picks(collective, *cell).is_default());
        let nearest = Vec::from_iter(ruled.filter_map(|(collective, cell)| {
            let apart = |a: u64, b: u64| ((a + 1) as f64 / (b + 1) as f64).ln().abs();
            let distance = |other: &CellTimes| {
                let other = other.probe.cell;
                apart(cell.bytes.0, other.bytes.0)
                    + apart(cell.procs.0.into(), other.procs.0.into())
                    + f64::from(cell.nodes != other.nodes)
            };
            let cells = by_rule.get(shipped.table().lookup(collective, *cell).rule)?;
            cells
                .iter()
                .copied()
                .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        }));
        let share = nearest.len() as f64 / tuned.count() as f64;
        let SpeedUp { ratio, low, high } = results.noise().speed_up(nearest)?;
        let [ratio, low, high] = [ratio, low, high].map(|it| it.powf(share));
        Some(SpeedUp { ratio, low, high })
    }
}

impl PairedResults {
    /// The speed-up over one rule's cells, and whether ranks outnumbered cores in any of them.
    pub fn of_rule(&self, rule: &str) -> Option<(SpeedUp, bool)> {
        let mut cells = self.timed().filter(|it| it.probe.rule == rule);
        Some((
            self.noise().speed_up(cells.clone())?,
            cells.any(|it| it.oversubscribed),
        ))
    }
}
