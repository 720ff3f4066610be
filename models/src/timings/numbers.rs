//! Numbers as spreadsheets write them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5`.

use colltune_decision_tables::Bytes;

/// What parts a number from its fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that `text` must have been written with, unless it reads both ways or neither.
    pub fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.number(text), Self::Comma.number(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    /// A finite number.
    pub fn number(self, text: &str) -> Option<f64> {
        let plain = match self {
            Self::Point => text.parse().ok(),
            Self::Comma => None,
        };
        let number: f64 = plain.or_else(|| self.ungrouped(text)?.parse().ok())?;
        number.is_finite().then_some(number)
    }

    /// A size or a count: `4096`, `4096.0`, `4,096` or `4K`.
    pub fn whole(self, text: &str) -> Option<u64> {
        if let Ok(number) = text.parse() {
            return Some(number);
        }
        let Some(plain) = self.ungrouped(text) else {
            return text.parse().ok().map(|Bytes(size)| size);
        };
        let (digits, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
        let places = digits.split_once('.').map_or(0, |(_, rest)| rest.len());
        // A spreadsheet shows 1048576 as 1.05E+06, which is another size.
        let rounded = places > 0 && exponent.parse::<usize>().ok()? > places;
        let number: f64 = plain.parse().ok()?;
        let exact = (0.0..2f64.powi(f64::MANTISSA_DIGITS as i32)).contains(&number);
        (exact && !rounded && number.fract() == 0.0).then_some(number as u64)
    }

    /// `text` with a decimal point and no groups, if it is a number with this mark.
    fn ungrouped(self, text: &str) -> Option<String> {
        let (mark, other) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let mut groups = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
        let first = groups.next()?;
        let leads = matches!(first.trim_start_matches('-').as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3);
        let mut plain = first.to_owned();
        for group in groups {
            if !leads || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            plain.push_str(group);
        }
        if !fraction.is_empty() {
            plain.push('.');
            plain.push_str(fraction);
        }
        plain.parse::<f64>().is_ok().then_some(plain)
    }
}

/// Whether programs and spreadsheets write `text` where they have no number.
pub(crate) fn is_missing(text: &str) -> bool {
    const WORDS: [&str; 9] = [
        "", "nan", "inf", "na", "n/a", "#n/a", "none", "null", "nan(ind)",
    ];
    let word = text.trim_start_matches(['-', '+']);
    WORDS
        .iter()
        .any(|missing| missing.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{self, Comma, Point};

    #[test]
    fn groups_must_be_thousands() {
        assert_eq!(Point.number("1,234.5"), Some(1234.5));
        assert_eq!(Comma.number("1.234,5"), Some(1234.5));
        assert_eq!(Comma.number("1\u{a0}234,5"), Some(1234.5));
        assert_eq!(Comma.number("4,81E+02"), Some(481.0));
        for text in ["4,81", "0,123", "1234,567", "NaN", "inf", "1e999", "", "."] {
            assert_eq!(Point.number(text), None, "{text}");
        }
    }

    #[test]
    fn three_digits_after_a_mark_show_nothing() {
        assert_eq!(DecimalMark::shown_by("1,234"), None);
        assert_eq!(DecimalMark::shown_by("1.234"), None);
        assert_eq!(DecimalMark::shown_by("0,234"), Some(Comma));
        assert_eq!(DecimalMark::shown_by("1,234,567"), Some(Point));
    }

    #[test]
    fn a_whole_number_is_exact_or_refused() {
        for text in ["4096", "4096.0", "4,096", "4K", "4 KiB", "4.096e+03"] {
            assert_eq!(Point.whole(text), Some(4096), "{text}");
        }
        assert_eq!(Comma.whole("1.048.576"), Some(1 << 20));
        for text in ["1.05E+06", "4.5", "-4", "1e30", "nan", ""] {
            assert_eq!(Point.whole(text), None, "{text}");
        }
    }
}
