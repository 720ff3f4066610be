//! Host files as Open MPI (`a slots=4`), Hydra (`a:4`) and PBS (a line a slot) write them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use colltune_decision_tables::files;

use super::Host;

const MOST_SLOTS: u32 = 1 << 16;
const FORMS: &str = "write one host a line, as `name`, `name:4` or `name slots=4`";

/// Where the file only lists names, each once, every host gets `usual_slots`.
pub fn read(path: &Path, usual_slots: u32) -> anyhow::Result<Vec<Host>> {
    let text = files::read_text(path)?;
    let path = path.display();
    parse(&text, usual_slots).map_err(|error| anyhow!("{path}:{error}\n  remedy: {FORMS}"))
}

/// An error begins with its line number.
fn parse(text: &str, usual_slots: u32) -> anyhow::Result<Vec<Host>> {
    let mut hosts: Vec<Host> = Vec::new();
    let mut places = HashMap::new();
    let mut counted = false;
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let (name, slots) = parse_line(line).map_err(|cause| anyhow!("{number}: {cause}"))?;
        let place = *places.entry(name.to_lowercase()).or_insert(hosts.len());
        counted |= slots.is_some() || place < hosts.len();
        if place == hosts.len() {
            let name = name.into();
            hosts.push(Host { name, slots: 0 });
        }
        hosts[place].slots += slots.unwrap_or(1);
        ensure!(
            hosts[place].slots <= MOST_SLOTS,
            "{number}: {name} has more than {MOST_SLOTS} slots"
        );
    }
    ensure!(!hosts.is_empty(), "1: the file names no host");
    if !counted {
        hosts.iter_mut().for_each(|host| host.slots = usual_slots);
    }
    Ok(hosts)
}

fn parse_line(line: &str) -> anyhow::Result<(&str, Option<u32>)> {
    let separator = |c: char| c.is_whitespace() || matches!(c, ':' | '=');
    let mut words = line.split(separator).filter(|word| !word.is_empty());
    let name = words.next().unwrap_or_default();
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_' | '@');
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(legal),
        "`{name:.80}` is not a host name"
    );
    let mut slots = None;
    while let Some(word) = words.next() {
        let count = match word.to_lowercase().as_str() {
            "slots" | "cpu" | "count" => words.next().unwrap_or_default(),
            "max_slots" | "max-slots" | "ifhn" | "binding" | "user" => {
                words.next();
                continue;
            }
            _ if slots.is_none() && !word.starts_with(char::is_alphabetic) => word,
            _ => bail!("`{word:.80}` after {name} is not a slot count"),
        };
        let parsed = count.parse().ok().filter(|n| (1..=MOST_SLOTS).contains(n));
        slots = Some(parsed.with_context(|| {
            format!("`{count:.80}` is not a slot count from 1 to {MOST_SLOTS}")
        })?);
    }
    Ok((name, slots))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Vec<(String, u32)> {
        let hosts = parse(text, 8).unwrap().into_iter();
        hosts.map(|host| (host.name, host.slots)).collect()
    }

    #[test]
    fn every_dialect_gives_the_same_hosts() {
        for text in [
            "a slots=2\nb_1.site slots=1\n",
            "a:2\nb_1.site:1",
            "a\nb_1.site\nA\n",
            "# rack 1\r\n\r\na\tSlots = 2 max_slots=4 # new\r\n b_1.site 1\r\n",
        ] {
            assert_eq!(slots(text), [("a".into(), 2), ("b_1.site".into(), 1)]);
        }
        assert_eq!(slots("a\nb\n"), [("a".into(), 8), ("b".into(), 8)]);
    }

    #[test]
    fn a_bad_line_is_named() {
        for (text, message) in [
            ("a\nb slots=0", "2: `0` is not a slot count"),
            ("a slots=", "1: `` is not a slot count"),
            (
                "\n\n-oProxyCommand",
                "3: `-oProxyCommand` is not a host name",
            ),
            ("node[1-4]", "1: `node[1-4]` is not a host name"),
            ("My hosts\na", "1: `hosts` after My is not a slot count"),
            ("# none\n", "1: the file names no host"),
        ] {
            let error = parse(text, 1).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn random_text_gives_usable_hosts_or_an_error() {
        let pieces = [
            "a", "b", " ", ":", "=", "slots", "4", "0", "\n", "#", "é", "65536",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..12))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            for host in parse(&text, 1).unwrap_or_default() {
                assert!(!host.name.is_empty() && (1..=MOST_SLOTS).contains(&host.slots));
            }
        }
    }
}
