//! The plan's text, and the shared object in programs that have no MPI. The workspace's
//! `tests/mpi/guard` runs it on the real libraries.

use std::fs;
use std::process::Command;

use colltune_preload::plan::{Pin, PinEffect, PinSource, Plan, Setting, Value};
use colltune_preload::{FILE, SHARED_OBJECT};

fn random_plan(rng: &mut fastrand::Rng) -> Plan {
    let mut word = || -> String {
        let length = rng.usize(1..9);
        (rng.choose_multiple("ab_ (R):;,@-=é9".chars(), length)
            .iter())
        .collect()
    };
    let effects = [
        PinEffect::Stops,
        PinEffect::Outranks,
        PinEffect::SkipsBarrier,
        PinEffect::LeavesOut(word()),
        PinEffect::Sleeps {
            switch: word(),
            variable: word(),
        },
    ];
    let sources = [
        PinSource::Environment,
        PinSource::Control,
        PinSource::GivenControl,
    ];
    let pins = effects.into_iter().enumerate().map(|(at, effect)| Pin {
        name: word(),
        source: sources[at % 3],
        harmless: (0..at).map(|_| word()).collect(),
        effect,
    });
    let pins = pins.collect();
    let values = [Value::Text(word()), Value::File(word())];
    Plan {
        banner: word(),
        unpinned: word(),
        origin: Some(word()),
        forwarded: Some((word(), word())),
        size_variables: vec![word(), word()],
        settings: (values.into_iter().zip([4..=5, Setting::EVERY_JOB]))
            .map(|(value, procs)| Setting {
                procs,
                variable: word(),
                value,
            })
            .collect(),
        pins,
        rules: Some(word()),
        files: vec![(word(), rng.u64(..))],
        version: (0..rng.usize(..4)).map(|_| rng.u32(..)).collect(),
    }
}

#[test]
fn a_plan_is_read_back_whole_or_not_at_all() {
    let mut rng = fastrand::Rng::with_seed(10);
    for _ in 0..200 {
        let plan = random_plan(&mut rng);
        let text = plan.to_text();
        assert_eq!(Plan::from_text(&text), Some(plan));
        let cut: String = text
            .chars()
            .take(rng.usize(..text.chars().count()))
            .collect();
        assert_eq!(Plan::from_text(&cut), None, "{cut}");
        assert_eq!(Plan::from_text(&text.replacen("\t4\t5", "\t4\t6", 1)), None);
    }
}

#[test]
fn a_plan_serves_its_own_product_and_version() {
    let serves = |version: &[u32], banner: &str| {
        let plan = Plan {
            banner: "Some MPI:".into(),
            version: version.into(),
            ..Plan::default()
        };
        plan.serves(banner)
    };
    assert!(serves(&[4, 0, 2], "Some MPI:\t4.0.2\nDate"));
    assert!(serves(&[4, 1, 0], "Some MPI:   4.1 for Linux"));
    assert!(serves(&[4], "Some MPI:4.1.4, package"));
    assert!(serves(&[], "Some MPI: 2021.18"));
    for other in ["4.0.20", "4.0", "4.1.2", "14.0.2", "5.0.2", "", "x4.0.2"] {
        assert!(
            !serves(&[4, 0, 2], &format!("Some MPI: {other}")),
            "{other}"
        );
    }
    assert!(!serves(&[], "Other MPI: 4.0.2"));
}

#[test]
fn the_shared_object_loads_anywhere_and_brings_in_nothing() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::write(folder.join(FILE), SHARED_OBJECT).unwrap();
    let mut program = Command::new("cat");
    program.arg("/proc/self/maps").env("LD_BIND_NOW", "1");
    let output = (program.env("LD_PRELOAD", folder.join(FILE)).output()).unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let maps = String::from_utf8_lossy(&output.stdout);
    assert!(maps.contains(FILE) && !maps.contains("libgcc_s"), "{maps}");
    // A symbol version would keep every program of an older system from starting.
    assert!(!SHARED_OBJECT.windows(6).any(|bytes| bytes == b"GLIBC_"));
}
