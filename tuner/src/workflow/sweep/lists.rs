//! The values of the grid's flags: lists, doubling ranges and budgets.

use std::str::FromStr;
use std::time::Duration;

use colltune_decision_tables::Bytes;
use serde::Serialize;

use crate::cluster::{TimeSpan, serialize_as};

/// Rising numbers, written `8,100,4K`, or `8:1M` for a range that doubles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumberList {
    text: String,
    values: Vec<u64>,
}

impl NumberList {
    pub fn sizes(&self) -> Vec<Bytes> {
        self.values.iter().copied().map(Bytes).collect()
    }

    pub fn contains(&self, value: u64) -> bool {
        self.values.binary_search(&value).is_ok()
    }
}

impl FromStr for NumberList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.parse::<Bytes>().map_err(|error| error.to_string());
        let mut values = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once(':').unwrap_or((part, part));
            let (first, last) = (number(first)?.0, number(last)?.0);
            if first > last {
                return Err(format!("the range `{part}` runs backwards"));
            }
            let doubles = std::iter::successors(Some(first), |value| {
                value.checked_mul(2).map(|next| next.max(1))
            });
            values.extend(doubles.take_while(|&value| value < last).chain([last]));
        }
        values.sort_unstable();
        values.dedup();
        Ok(Self {
            text: text.into(),
            values,
        })
    }
}

serialize_as!(NumberList, |it| it.text.clone());

/// A list of process or node counts.
#[derive(Clone, Debug, Serialize)]
pub struct Counts(pub NumberList);

impl Counts {
    pub fn values(&self) -> Vec<u32> {
        self.0.values.iter().map(|&count| count as u32).collect()
    }
}

impl FromStr for Counts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MOST: u64 = 1 << 24;
        let list: NumberList = text.parse()?;
        match list.values.iter().find(|count| !(1..=MOST).contains(count)) {
            Some(count) => Err(format!("{count} is not a count from 1 to {MOST}")),
            None => Ok(Self(list)),
        }
    }
}

/// How much a sweep may cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepBudget {
    Time(TimeSpan),
    /// A percentage of the grid's (cell, algorithm) pairs.
    Percent(f64),
}

impl SweepBudget {
    /// 0.25 for 25%.
    pub fn share(self) -> Option<f64> {
        match self {
            Self::Percent(percent) => Some(percent / 100.0),
            Self::Time(_) => None,
        }
    }

    pub fn time(self) -> Option<Duration> {
        match self {
            Self::Time(TimeSpan(time)) => Some(time),
            Self::Percent(_) => None,
        }
    }
}

impl FromStr for SweepBudget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let up_to = |most, text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|&it| it > 0.0 && it <= most)
        };
        let budget = match text.trim().strip_suffix('%') {
            Some(percent) => up_to(100.0, percent).map(Self::Percent),
            None if up_to(1.0, text).is_some() => {
                return Err("this could be a share or a time; give it a unit, as in 25% or 10m");
            }
            None => text.parse().ok().map(Self::Time),
        };
        budget.ok_or(
            "a budget is a time such as 600 (seconds) or 10m, or a share above 0% and up to 100%",
        )
    }
}

serialize_as!(SweepBudget, |budget| match budget {
    Self::Time(time) => humantime::format_duration(time.0).to_string(),
    Self::Percent(percent) => format!("{percent}%"),
});

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Result<Vec<u64>, String> {
        text.parse::<NumberList>().map(|series| series.values)
    }

    #[test]
    fn ranges_double_and_keep_both_ends() {
        assert_eq!(values("8:64"), Ok(vec![8, 16, 32, 64]));
        assert_eq!(values("2:5"), Ok(vec![2, 4, 5]));
        assert_eq!(values("0:4, 4K,100"), Ok(vec![0, 1, 2, 4, 100, 4096]));
        assert_eq!(
            values("1:18446744073709551615").map(|all| all.len()),
            Ok(65)
        );
    }

    #[test]
    fn bad_series_and_budgets_are_refused() {
        for text in ["", "8:", "1M:8", "4,,8", "-1", "1:2:4"] {
            assert!(values(text).is_err(), "{text}");
        }
        assert!("0:4".parse::<Counts>().is_err());
        for text in [
            "0", "0.25", "-5", "inf", "0%", "101%", "NaN%", "0s", "5000y",
        ] {
            assert!(text.parse::<SweepBudget>().is_err(), "{text}");
        }
        assert_eq!("25%".parse(), Ok(SweepBudget::Percent(25.0)));
        assert_eq!(
            "10m".parse(),
            Ok(SweepBudget::Time(TimeSpan(Duration::from_secs(600))))
        );
    }
}
