//! A prediction, as a person reads it.

use std::fmt::{self, Formatter};
use std::mem::take;

use colltune_decision_tables::Bytes;
use colltune_models::cost::{
    Accuracy, CalibrationSource, Forecast, LinkKind, Mapping, ModelParameter, Statistic,
};
use colltune_models::timings::Micros;
use itertools::{Itertools, chain};

use super::Prediction;
use crate::workflow::text::{columns, only_if, row};

/// Three significant digits, without an exponent.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}

fn roughly(Bytes(bytes): Bytes) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", rounded(bytes as f64 / 1024.0)),
        _ => format!("{} MiB", rounded(bytes as f64 / 1048576.0)),
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl fmt::Display for Prediction<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.write_setup(f)?;
        self.write_errors(f)?;
        self.write_parameters(f)?;
        for forecast in &self.forecasts {
            let (collective, procs, nodes) = (&forecast.collective, forecast.procs, forecast.nodes);
            let plural = only_if(nodes.0 != 1, "s");
            writeln!(
                f,
                "\n{collective}, {procs} ranks on {nodes} node{plural}, as {} predicts:",
                self.model
            )?;
            write_bands(f, forecast)?;
            if self.prints_all_times {
                write_times(f, forecast)?;
            }
        }
        if !self.calibration.unpriced.is_empty() {
            writeln!(f, "\nNot priced, as no built-in schedule matches:")?;
        }
        for (collective, names) in &self.calibration.unpriced {
            writeln!(f, "  {collective}: {}", names.iter().join(", "))?;
        }
        Ok(())
    }
}

impl Prediction<'_> {
    fn write_setup(&self, f: &mut Formatter) -> fmt::Result {
        let calibration = self.calibration;
        let count = calibration.models[0].in_sample.timings;
        let labels = self.caveats.iter().map(|it| format!("{} ", it.name()));
        let labels: String = labels.collect();
        let source = match calibration.source {
            CalibrationSource::All => "timings",
            CalibrationSource::PingPong => "point-to-point timings",
        };
        let statistic = match calibration.setup.statistic {
            Statistic::Slowest => "the slowest rank's time",
            Statistic::Mean => "the mean over ranks",
        };
        let mapping = match calibration.setup.mapping {
            Mapping::Block => "in blocks".into(),
            Mapping::Fill(each) => format!("{each} to a node"),
            Mapping::RoundRobin => "round robin".into(),
        };
        writeln!(
            f,
            "Cost models of {count} {labels}{source}, taken as {statistic}, with ranks placed {mapping}."
        )?;
        let counts = Vec::from_iter(&calibration.held_out_procs);
        let held_out = match (&counts[..], calibration.models[0].held_out) {
            (_, None) => "Nothing could be held out, so the true error is unknown".into(),
            ([], _) => "Held out: every collective's timings".into(),
            ([first, .., last], _) if counts.len() > 6 => format!(
                "Held out: {} process counts from {first} to {last}",
                counts.len()
            ),
            _ => format!(
                "Held out: the timings at {} ranks",
                counts.iter().join(", ")
            ),
        };
        writeln!(f, "{held_out}.")
    }

    fn write_errors(&self, f: &mut Formatter) -> fmt::Result {
        let mut rows = vec![
            row!["", "in sample", "held out"],
            row![
                "model",
                "median error",
                "median error",
                "90th percentile",
                "slowdown"
            ],
        ];
        for fitted in &self.calibration.models {
            let held_out = |show: fn(Accuracy) -> Option<String>| {
                fitted.held_out.and_then(show).unwrap_or("-".into())
            };
            rows.push(row![
                fitted.model,
                percent(fitted.in_sample.median_error),
                held_out(|it| Some(percent(it.median_error))),
                held_out(|it| Some(percent(it.p90_error))),
                held_out(|it| Some(format!("{:.3}", it.slowdown?)))
            ]);
        }
        write!(f, "\n{}", columns(rows, 1..5))
    }

    fn write_parameters(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "\nParameters (~ where other values would fit as well):")?;
        let show = |it: &ModelParameter| {
            let sign = if it.determined { '=' } else { '~' };
            format!("{} {sign} {} {}", it.name, rounded(it.value), it.unit)
        };
        let groups = [
            (Some(LinkKind::WithinNode), "within a node"),
            (Some(LinkKind::BetweenNodes), "between nodes"),
            (None, "reducing"),
        ];
        let mut rows = Vec::new();
        for fitted in &self.calibration.models {
            let mut model = fitted.model.to_string();
            for (link, mut title) in groups {
                let parameters = fitted.parameters.iter().filter(|it| it.link == link);
                for mut line in &parameters.map(show).chunks(4) {
                    rows.push(row![take(&mut model), take(&mut title), line.join(", ")]);
                }
            }
        }
        f.write_str(&columns(rows, 0..0))
    }
}

fn write_bands(f: &mut Formatter, forecast: &Forecast) -> fmt::Result {
    let mut rows = vec![row!["sizes", "fastest", "time (us)", "crossover"]];
    for band in &forecast.fastest {
        let sizes = band.bytes.iter().dedup().join(" to ");
        let times = band.time_us.iter().map(|it| rounded(it.0));
        let crossover = band.crossover.map(roughly).unwrap_or_default();
        rows.push(row![
            sizes,
            band.choice,
            times.dedup().join(" to "),
            crossover
        ]);
    }
    f.write_str(&columns(rows, 0..0))
}

fn write_times(f: &mut Formatter, forecast: &Forecast) -> fmt::Result {
    let sizes = forecast.bytes.iter().map(Bytes::to_string);
    let mut rows = vec![chain(row!["time (us)"], sizes).collect_vec()];
    for curve in &forecast.algorithms {
        let shown = |time: &Option<Micros>| time.map_or("-".into(), |it| rounded(it.0));
        rows.push(chain(row![curve.choice], curve.time_us.iter().map(shown)).collect());
    }
    write!(f, "\n{}", columns(rows, 1..forecast.bytes.len() + 1))
}
