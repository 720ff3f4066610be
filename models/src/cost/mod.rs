//! Cost models: what an algorithm's recorded schedule would take on a network of a few numbers.

mod accuracy;
mod calibrate;
mod forecast;
mod inference;
mod matching;
mod model;
mod network;
mod price;
mod samples;
mod setup;
mod solve;
#[cfg(test)]
mod tests;

pub use accuracy::Accuracy;
pub use calibrate::{Calibration, CalibrationOptions, CalibrationSource, CostError, FittedModel};
pub use forecast::{Curve, FastestRange, Forecast};
pub use matching::{ELEMENT, is_pingpong, trace};
pub use model::{CostModel, LinkKind, ModelParameter};
pub use setup::{Mapping, MeasurementSetup, Statistic};
