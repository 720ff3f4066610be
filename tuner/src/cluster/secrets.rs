//! The launcher's values that this process has seen. Whatever it prints, or stores for others to
//! read, passes through here.

use std::sync::{Mutex, MutexGuard, PoisonError};

use colltune_models::run::Secrets;
use serde::Serialize;

static SEEN: Mutex<Secrets> = Mutex::new(Secrets::NONE);

pub fn seen() -> MutexGuard<'static, Secrets> {
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Indented JSON, with a last line break and without the values.
pub fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    if seen().is_empty() {
        return Ok(serde_json::to_string_pretty(value)? + "\n");
    }
    let mut document = serde_json::to_value(value)?;
    seen().hide_in(&mut document);
    Ok(format!("{document:#}\n"))
}
