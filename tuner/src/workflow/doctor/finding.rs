//! Lists of hosts for the doctor's findings.

pub use colltune_models::run::Finding;

/// The most hosts that one line names.
const SHOWN: usize = 8;

/// Gathers the hosts that have the same thing to say into one line each: `a, b: text`.
pub fn by_host<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> Vec<String> {
    let mut groups = std::collections::BTreeMap::<String, Vec<&str>>::new();
    for (host, text) in lines {
        let hosts = groups.entry(text).or_default();
        if hosts.last() != Some(&host) {
            hosts.push(host);
        }
    }
    let line = |(text, hosts): (String, Vec<&str>)| format!("{}: {text}", names(&hosts));
    groups.into_iter().map(line).collect()
}

/// A list of hosts that stays short on a large job.
pub fn names(hosts: &[&str]) -> String {
    match hosts.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => hosts.join(", "),
    }
}
