//! Host files as Open MPI (`a slots=4`), Hydra (`a:4`) and PBS (a line a slot) write them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use colltune_decision_tables::files;

use super::Host;

const MOST_SLOTS: u32 = 1 << 16;
const FORMS: &str = "write one host a line, as `name`, `name:4` or `name slots=4`";

/// Where the file only lists names, each once, every host has [`Host::UNCOUNTED`] slots.
pub fn read(path: &Path) -> anyhow::Result<Vec<Host>> {
    read_with(path, Host::UNCOUNTED)
}

/// Reads a scheduler's file, which has a line for each slot.
pub fn read_slots(path: &Path) -> anyhow::Result<Vec<Host>> {
    read_with(path, 1)
}

fn read_with(path: &Path, usual_slots: u32) -> anyhow::Result<Vec<Host>> {
    let text = files::read_text(path)?;
    let path = path.display();
    parse(&text, usual_slots).map_err(|error| anyhow!("{path}:{error}\n  remedy: {FORMS}"))
}

/// One line of a host file.
struct HostLine<'a> {
    name: &'a str,
    slots: Option<u32>,
    /// Whether it counts in Open MPI's way, in which a host without a count has all of its cores.
    has_keyword: bool,
}

/// An error begins with its line number.
pub fn parse(text: &str, usual_slots: u32) -> anyhow::Result<Vec<Host>> {
    // With each host, whether the file says how many slots it has.
    let mut hosts: Vec<(Host, bool)> = Vec::new();
    let (mut places, mut has_keywords) = (HashMap::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let HostLine {
            name,
            slots,
            has_keyword,
        } = parse_line(line).map_err(|cause| anyhow!("{number}: {cause}"))?;
        let place = *places.entry(name.to_lowercase()).or_insert(hosts.len());
        if place == hosts.len() {
            let name = name.into();
            hosts.push((Host { name, slots: 0 }, false));
        }
        let (host, counted) = &mut hosts[place];
        *counted = slots.is_some() || host.slots > 0;
        host.slots += slots.unwrap_or(1);
        has_keywords |= has_keyword;
        ensure!(
            host.slots <= MOST_SLOTS,
            "{number}: {name} has more than {MOST_SLOTS} slots"
        );
    }
    ensure!(!hosts.is_empty(), "1: the file names no host");
    if has_keywords || hosts.iter().all(|(_, counted)| !counted) {
        let uncounted = hosts.iter_mut().filter(|(_, counted)| !counted);
        uncounted.for_each(|(host, _)| host.slots = usual_slots);
    }
    Ok(hosts.into_iter().map(|(host, _)| host).collect())
}

fn parse_line(line: &str) -> anyhow::Result<HostLine<'_>> {
    let separator = |c: char| c.is_whitespace() || matches!(c, ':' | '=');
    let mut words = line.split(separator).filter(|word| !word.is_empty());
    let name = words.next().unwrap_or_default();
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_' | '@');
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(legal),
        "`{name:.80}` is not a host name"
    );
    let count = |word: Option<&str>| {
        let word = word.unwrap_or_default();
        let count = word.parse().ok().filter(|n| (1..=MOST_SLOTS).contains(n));
        count.with_context(|| format!("`{word:.80}` is not a slot count from 1 to {MOST_SLOTS}"))
    };
    let (mut bare, mut slots, mut most) = (None, None, None);
    while let Some(word) = words.next() {
        let keyword = word.to_lowercase();
        match Vec::from_iter(keyword.split(['-', '_']))[..] {
            ["slots" | "cpu" | "count"] => slots = Some(count(words.next())?),
            ["max", "slots" | "cpu" | "count"] | ["slots" | "cpu" | "count", "max"] => {
                most = Some(count(words.next())?)
            }
            ["ifhn" | "binding" | "user" | "username" | "port"] | ["user", "name"] => {
                _ = words.next();
            }
            _ if bare.or(slots).is_none() && !word.starts_with(char::is_alphabetic) => {
                bare = Some(count(Some(word))?)
            }
            _ => bail!("`{word:.80}` after {name} is not a slot count"),
        }
    }
    let given = slots.or(bare);
    ensure!(
        most.is_none() || given <= most,
        "{name} has more slots than its max_slots"
    );
    Ok(HostLine {
        name,
        slots: given.or(most),
        has_keyword: slots.or(most).is_some(),
    })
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
    fn a_limit_without_a_count_is_the_count() {
        let sample = include_str!("../../../../tests/samples/hosts-max-slots");
        let counts = |text| Vec::from_iter(parse(text, 64).unwrap().iter().map(|host| host.slots));
        assert_eq!(counts(sample), [8, 8]);
        assert_eq!(
            counts("a max-slots=3\nb slots_max=4\nc max_slots=9 slots=2\nd\n"),
            [3, 4, 2, 64]
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        for (text, message) in [
            ("a\nb slots=0", "2: `0` is not a slot count"),
            (
                "a slots=4 max_slots=2",
                "1: a has more slots than its max_slots",
            ),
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
