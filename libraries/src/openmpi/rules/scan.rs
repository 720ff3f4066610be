//! The numbers in a rules file, as Open MPI's `fscanf("%li")` finds them.

use crate::formats::lint::LintFinding;
use itertools::Itertools;

/// Enough to show what is wrong with a file that is no rules file at all.
const MAX_FINDINGS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: i64,
    pub line: usize,
    /// Its place in the text.
    pub start: usize,
    pub end: usize,
}

/// The numbers from byte `at` on, and what a person would read otherwise than the library.
pub fn scan(text: &str, mut at: usize) -> (Vec<Number>, Vec<LintFinding>) {
    let (mut numbers, mut findings, mut line) = (Vec::new(), Vec::new(), 1);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        if first == '#' {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if first.is_ascii_whitespace() {
            line += usize::from(first == '\n');
            at += first.len_utf8();
        } else {
            let length = rest.find(|c: char| c == '#' || c.is_ascii_whitespace());
            let word = &rest[..length.unwrap_or(rest.len())];
            let known = numbers.len();
            numbers.extend(numbers_in(word, at, line));
            if findings.len() < MAX_FINDINGS {
                findings.extend(oddity(word, &numbers[known..], line));
            }
            at += word.len();
        }
    }
    (numbers, findings)
}

fn numbers_in(word: &str, offset: usize, line: usize) -> impl Iterator<Item = Number> {
    let (bytes, mut at) = (word.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(u8::is_ascii_digit)?;
        let (radix, first) = match bytes[start..] {
            [b'0', b'x' | b'X', ..] => (16, start + 2),
            [b'0', ..] => (8, start),
            _ => (10, start),
        };
        let digits = bytes[first..]
            .iter()
            .map_while(|&byte| char::from(byte).to_digit(radix));
        at = first + digits.clone().count();
        let grow = |sum: i64, digit: u32| {
            sum.saturating_mul(radix.into())
                .saturating_add(digit.into())
        };
        let sign = if bytes[..start].ends_with(b"-") {
            -1
        } else {
            1
        };
        Some(Number {
            value: sign * digits.fold(0, grow),
            line,
            start: offset + start,
            end: offset + at,
        })
    })
}

fn oddity(word: &str, numbers: &[Number], line: usize) -> Option<LintFinding> {
    let meant = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => part.parse().ok(),
    };
    let parts = word
        .split([',', ';'])
        .filter(|part| !part.is_empty())
        .map(meant);
    if parts.eq(numbers.iter().map(|number| Some(number.value))) {
        return None;
    }
    let word = format!("{word:.40}").escape_debug().to_string();
    let values = numbers.iter().take(8).map(|it| it.value).join(" and ");
    Some(match values.is_empty() {
        true => LintFinding::warning(
            line,
            format!("Open MPI skips `{word}`"),
            "start a comment with #",
        ),
        false => LintFinding::fault(
            line,
            format!("Open MPI reads `{word}` as {values}"),
            "write plain numbers, with no unit and no leading zero, and start a comment with #",
        ),
    })
}
