//! Finds the pins that are in force for this rank, wherever they were given.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::library::Library;
use crate::plan::{Pin, PinEffect, PinSource, Plan, digest};
use crate::system;

/// Loading a library's components from a cold parallel file system can take this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The plan's pins that choose something, with their values. `None` if the library gives no answer.
pub fn find<'a>(library: &Library, plan: &'a Plan) -> Option<Vec<(&'a Pin, String)>> {
    let values = || {
        let values: Option<Vec<_>> = (plan.pins.iter())
            .map(|pin| value(library, plan, pin))
            .collect();
        Some(values?.join(&0))
    };
    let values = if (plan.pins.iter()).all(|pin| pin.source == PinSource::Environment) {
        values()
    } else {
        // A library reads its settings once, so the one that answers could not get ours afterwards.
        system::in_child(TIMEOUT, || library.start_tools().and_then(|()| values()))
    }?;
    let pins = plan.pins.iter().zip(values.split(|&byte| byte == 0));
    let chosen = pins.filter(|(pin, value)| !is_harmless(plan, pin, value));
    let readable = |(pin, value)| (pin, String::from_utf8_lossy(value).into());
    Some(chosen.map(readable).collect())
}

/// Empty if the pin is not set.
fn value(library: &Library, plan: &Plan, pin: &Pin) -> Option<Vec<u8>> {
    if let PinEffect::Sleeps { switch, .. } = &pin.effect
        && library.control(switch).is_some_and(|on| on.value != b"0")
    {
        return Some(Vec::new());
    }
    let value = match pin.source {
        PinSource::Environment => system::variable(&pin.name),
        PinSource::Control => library.control(&pin.name).map(|control| control.value),
        PinSource::GivenControl => match library.control(&pin.name) {
            Some(control) if library.was_given(plan.origin.as_ref()?, &control)? => {
                Some(control.value)
            }
            _ => None,
        },
    };
    Some(value.unwrap_or_default())
}

fn is_harmless(plan: &Plan, pin: &Pin, value: &[u8]) -> bool {
    let is_listed = |harmless: &String| harmless.as_bytes().eq_ignore_ascii_case(value);
    let names_a_copy_of_ours = || {
        let theirs = system::read_file(value).map(|content| digest(&content));
        plan.files.iter().any(|(_, ours)| Some(*ours) == theirs)
    };
    value.is_empty() || pin.harmless.iter().any(is_listed) || names_a_copy_of_ours()
}
