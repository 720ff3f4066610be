//! Numbers and names as a reader sees them.

use std::collections::BTreeSet;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Procs};
use colltune_models::timings::Micros;
use itertools::Itertools;

/// `value` to `digits` significant digits, without trailing zeros.
pub fn rounded(value: f64, digits: usize) -> f64 {
    let text = format!("{value:.*e}", digits - 1);
    text.parse().unwrap_or(value)
}

/// `value` in the largest of `units` that it reaches. Each unit is `step` times the one before.
fn in_units(mut value: f64, step: f64, digits: usize, units: &[&str]) -> String {
    let mut unit = 0;
    while unit + 1 < units.len() && rounded(value, digits) >= 1000.0 {
        value /= step;
        unit += 1;
    }
    format!("{} {}", short(rounded(value, digits)), units[unit])
}

/// A number, with an exponent where its digits would not fit a label.
pub fn short(value: f64) -> String {
    if value == 0.0 || (1e-4..1e9).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:.1e}")
    }
}

/// `380 ns`, `4.81 µs`, `1.2 s`.
pub fn time(Micros(micros): Micros) -> String {
    in_units(micros * 1e3, 1e3, 3, &["ns", "µs", "ms", "s"])
}

/// An estimated size: `730 B`, `12 KiB`.
pub fn rough_size(bytes: f64, digits: usize) -> String {
    in_units(
        bytes.round(),
        1024.0,
        digits,
        &["B", "KiB", "MiB", "GiB", "TiB"],
    )
}

/// A measured size: exact unless that takes more than five digits.
pub fn size(bytes: Bytes) -> String {
    let exact = bytes.to_string();
    match exact.find(' ') {
        Some(..=5) => exact,
        _ => rough_size(bytes.0 as f64, 4),
    }
}

/// `1.07×`, `12.5×`.
pub fn ratio(ratio: f64) -> String {
    if (0.1..10.0).contains(&ratio) {
        format!("{ratio:.2}×")
    } else {
        format!("{}×", short(rounded(ratio, 3)))
    }
}

/// `1 rule`, `2 rules`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `1 process`, `8 processes`.
pub fn processes(Procs(count): Procs) -> String {
    format!("{count} process{}", if count == 1 { "" } else { "es" })
}

/// `a, b and c`, or `None` if there is no item.
pub fn list(items: &[String]) -> Option<String> {
    Some(match items.split_last()? {
        (only, []) => only.clone(),
        (last, others) => format!("{} and {last}", others.join(", ")),
    })
}

/// `oversubscribed and emulated`, or `None` if there is no caveat.
pub fn caveats(caveats: &BTreeSet<Caveat>) -> Option<String> {
    list(&caveats.iter().map(|it| it.name().into()).collect_vec())
}

/// A user's text without the letters that a terminal would obey or that XML cannot hold.
pub fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'),
        " ",
    )
}

/// A name as part of a file's name: short, and free of anything that a path or a shell would read.
pub fn slug(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let mut slug = words.filter(|it| !it.is_empty()).join("-").to_lowercase();
    slug.truncate(160);
    slug
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_the_unit_that_suits_them() {
        assert_eq!(time(Micros(0.38)), "380 ns");
        assert_eq!(time(Micros(999.7)), "1 ms");
        assert_eq!(time(Micros(1_234_567.0)), "1.23 s");
        assert_eq!(rough_size(11_900.0, 2), "12 KiB");
        assert_eq!(size(Bytes(1000)), "1000 B");
        assert_eq!(size(Bytes(1_482_910)), "1.414 MiB");
    }

    #[test]
    fn a_slug_cannot_leave_its_folder() {
        assert_eq!(slug("../../etc/<Pass wd>"), "etc-pass-wd");
    }
}
