//! An unmodified program runs the algorithms that a shipped table picks.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Choice, Collective};
use colltune_libraries::intel::INTEL;
use colltune_libraries::mpich::MPICH;

use crate::rig::{Rig, succeed};

/// Two reduce algorithms that add five ranks' operands in different orders.
pub fn unlike_reduces(rig: &Rig) -> [&'static str; 2] {
    match rig.target {
        MPICH => ["reduce_scatter_gather", "binomial"],
        INTEL => ["preset5", "preset2"],
        _ => ["linear", "in-order_binary"],
    }
}

/// Ships the first algorithm below 1 KiB, and the second from there on.
pub fn ship_threshold(rig: &Rig, collective: Collective, algorithms: [&str; 2]) {
    let [small, large] = algorithms.map(|name| Node::Leaf(Choice::named(name)));
    rig.ship([(
        collective,
        Node::split(Test::BytesBelow(Bytes(1024)), small, large),
    )]);
}

/// The first and the hundredth call just below the threshold, then the same at it.
fn fingerprints(job: &mut Command) -> Vec<String> {
    let text = succeed(job.args(["1020", "1024"]));
    let prints: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("fingerprint"))
        .map(String::from)
        .collect();
    assert_eq!(prints.len(), 4, "{text}");
    prints
}

on_each!(rounding_shows_the_chosen_reduce: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn rounding_shows_the_chosen_reduce(rig: Rig) {
    let algorithms = unlike_reduces(&rig);
    let pinned = |name| {
        fingerprints(
            rig.job(None, 5, "fingerprint")
                .envs(rig.pin(&Collective::Reduce, name)),
        )
    };
    let [small, large] = algorithms.map(pinned);
    assert!(
        small.iter().zip(&large).all(|(a, b)| a != b),
        "the algorithms cannot be told apart"
    );
    let expected = [&small[..2], &large[2..]].concat();
    assert_ne!(
        fingerprints(&mut rig.job(None, 5, "fingerprint")),
        expected,
        "the default would pass too"
    );

    ship_threshold(&rig, Collective::Reduce, algorithms);
    assert_eq!(
        fingerprints(&mut rig.job(Some("ship"), 5, "fingerprint")),
        expected
    );
}

on_each!(traffic_shows_the_chosen_tree: openmpi4 openmpi5);
fn traffic_shows_the_chosen_tree(rig: Rig) {
    ship_threshold(&rig, Collective::Reduce, ["linear", "in-order_binary"]);
    let receivers = |bytes: u64| -> BTreeSet<String> {
        let mut job = rig.job(Some("ship"), 5, "fingerprint");
        job.env("OMPI_MCA_pml", "ob1,monitoring")
            .env("OMPI_MCA_pml_monitoring_filename", rig.path("traffic"));
        job.env("OMPI_MCA_pml_monitoring_enable", "2")
            .env("OMPI_MCA_pml_monitoring_enable_output", "3");
        succeed(job.arg(bytes.to_string()));
        let read = |rank| fs::read_to_string(rig.path(&format!("traffic.{rank}.prof"))).unwrap();
        let traffic: String = (0..5).map(read).collect();
        let links = traffic
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let heavy = |link: &Vec<&str>| {
            link.first() == Some(&"I") && link[3].parse::<u64>().unwrap() >= 100 * bytes
        };
        links.filter(heavy).map(|link| link[2].to_owned()).collect()
    };
    assert_eq!(receivers(1020), BTreeSet::from(["0".into()]));
    assert!(receivers(1024).len() > 1);
}
