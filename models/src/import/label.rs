//! What launchers and log collectors put before each line: ranks, hosts and time stamps.
//!
//! No list of their forms is complete. Whatever stands before a table's heading is its label, and
//! each row must start with a label that differs from it only as a time stamp does.

/// A number, a word or one other character.
fn token(text: &str) -> Option<&str> {
    let first = text.chars().next()?;
    let goes_on = |c: char| match first {
        '0'..='9' => c.is_ascii_digit(),
        _ => first.is_alphabetic() && c.is_alphabetic(),
    };
    let end = text.find(|c| !goes_on(c)).unwrap_or(text.len());
    Some(&text[..end.max(first.len_utf8())])
}

fn is_like(a: &str, b: &str) -> bool {
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    // Such as Tue, Mar and PM.
    let is_date = |text: &str| matches!(text.len(), 2 | 3) && text.starts_with(char::is_uppercase);
    a == b || is_number(a) && is_number(b) || is_date(a) && is_date(b)
}

/// `line` without its label, if it starts with one like `label`.
pub(super) fn strip<'a>(label: &str, line: &'a str) -> Option<&'a str> {
    let (mut label, mut line) = (label.trim_start(), line);
    while let Some(wanted) = token(label) {
        line = line.trim_start();
        let found = token(line).filter(|found| is_like(wanted, found))?;
        (label, line) = (label[wanted.len()..].trim_start(), &line[found.len()..]);
    }
    Some(line)
}

/// The texts after each label on `line`. There are several where a collector lost a line end.
pub(super) fn split<'a>(label: &str, line: &'a str) -> Option<Vec<&'a str>> {
    let (mut rest, mut texts) = (strip(label, line)?, Vec::new());
    // A label that starts with a digit cannot be told from the end of the number before it.
    let starts = |c: char| !(c.is_ascii_digit() || c.is_whitespace() || c == '.');
    if label.trim_start().starts_with(starts) {
        while let Some(at) = rest.find(starts)
            && let Some(next) = strip(label, &rest[at..])
        {
            texts.push(&rest[..at]);
            rest = next;
        }
    }
    texts.push(rest);
    Some(texts)
}
