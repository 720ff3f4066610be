//! A prediction, as a person reads it.

use std::fmt::{self, Formatter};

use colltune_decision_tables::Bytes;
use colltune_models::cost::{
    Accuracy, CalibrationSource, Forecast, LinkKind, Mapping, ModelParameter, Statistic,
};

use super::Prediction;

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

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

impl fmt::Display for Prediction<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.write_setup(f)?;
        self.write_errors(f)?;
        self.write_parameters(f)?;
        for forecast in &self.forecasts {
            let Forecast {
                collective,
                procs,
                nodes,
                ..
            } = forecast;
            let plural = if nodes.0 == 1 { "" } else { "s" };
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
            writeln!(f, "  {collective}: {}", list(names))?;
        }
        Ok(())
    }
}

impl Prediction<'_> {
    fn write_setup(&self, f: &mut Formatter) -> fmt::Result {
        let calibration = self.calibration;
        let count = calibration.models[0].in_sample.timings;
        let labels: String = self
            .caveats
            .iter()
            .map(|it| format!("{} ", it.name()))
            .collect();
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
        let counts = &calibration.held_out_procs;
        match (
            counts.first().zip(counts.last()),
            calibration.models[0].held_out,
        ) {
            (_, None) => writeln!(
                f,
                "Nothing could be held out, so the true error is unknown."
            ),
            (None, _) => writeln!(f, "Held out: every collective's timings."),
            (Some((first, last)), _) if counts.len() > 6 => {
                writeln!(
                    f,
                    "Held out: {} process counts from {first} to {last}.",
                    counts.len()
                )
            }
            _ => writeln!(f, "Held out: the timings at {} ranks.", list(counts)),
        }
    }

    fn write_errors(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "\n{:<9}{:>14}{:>40}", "", "in sample", "held out")?;
        writeln!(
            f,
            "{:<9}{:>14}{:>14}{:>16}{:>10}",
            "model", "median error", "median error", "90th percentile", "slowdown"
        )?;
        for fitted in &self.calibration.models {
            let held_out = |show: fn(Accuracy) -> Option<String>| {
                fitted.held_out.and_then(show).unwrap_or("-".into())
            };
            writeln!(
                f,
                "{:<9}{:>14}{:>14}{:>16}{:>10}",
                fitted.model,
                percent(fitted.in_sample.median_error),
                held_out(|it| Some(percent(it.median_error))),
                held_out(|it| Some(percent(it.p90_error))),
                held_out(|it| Some(format!("{:.3}", it.slowdown?))),
            )?;
        }
        Ok(())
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
        for fitted in &self.calibration.models {
            let mut model = fitted.model.to_string();
            for (link, mut title) in groups {
                let parameters =
                    Vec::from_iter(fitted.parameters.iter().filter(|it| it.link == link));
                for line in parameters.chunks(4) {
                    let (model, title) = (std::mem::take(&mut model), std::mem::take(&mut title));
                    writeln!(
                        f,
                        "  {model:<9}{title:<15}{}",
                        list(line.iter().map(|it| show(it)))
                    )?;
                }
            }
        }
        Ok(())
    }
}

fn write_bands(f: &mut Formatter, forecast: &Forecast) -> fmt::Result {
    let range = |[first, last]: [String; 2]| {
        if first == last {
            first
        } else {
            format!("{first} to {last}")
        }
    };
    let names = forecast
        .fastest
        .iter()
        .map(|band| band.choice.to_string().len());
    let width = names.max().unwrap_or(0).max("fastest".len());
    writeln!(
        f,
        "  {:<20}{:<width$}  {:<18}crossover",
        "sizes", "fastest", "time (us)"
    )?;
    for band in &forecast.fastest {
        let sizes = range(band.bytes.map(|it| it.to_string()));
        let times = range(band.time_us.map(|it| rounded(it.0)));
        let crossover = band.crossover.map(roughly).unwrap_or_default();
        let line = format!(
            "  {sizes:<20}{:<width$}  {times:<18}{crossover}",
            band.choice
        );
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}

fn write_times(f: &mut Formatter, forecast: &Forecast) -> fmt::Result {
    let names = forecast
        .algorithms
        .iter()
        .map(|curve| curve.choice.to_string().len());
    let width = names.max().unwrap_or(0).max("time (us)".len());
    let sizes: String = forecast
        .bytes
        .iter()
        .map(|size| format!(" {size:>8}"))
        .collect();
    writeln!(f, "\n  {:<width$}{sizes}", "time (us)")?;
    for curve in &forecast.algorithms {
        let times = curve
            .time_us
            .iter()
            .map(|it| it.map_or("-".into(), |it| rounded(it.0)));
        let times: String = times.map(|time| format!(" {time:>8}")).collect();
        writeln!(f, "  {:<width$}{times}", curve.choice)?;
    }
    Ok(())
}
