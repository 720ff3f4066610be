//! The doctor module.
use crate::cluster::{Cluster, Job};
use std::collections::BTreeMap;
pub const TASKS: &[crate::worker::Handler] = &[];
#[derive(Default, serde::Serialize)]
pub struct Identity {
    pub fingerprint: BTreeMap<String, String>,
    pub emulated: bool,
}
#[derive(Default, serde::Serialize)]
pub struct Diagnosis {
    pub identity: Identity,
}
impl Diagnosis {
    pub fn has_fault(&self) -> bool {
        false
    }
    pub fn problems(&self) -> impl Iterator<Item = String> {
        std::iter::empty()
    }
}
pub fn examine(_: &Cluster, _: &mut Job) -> anyhow::Result<Diagnosis> {
    Ok(Diagnosis::default())
}
pub fn fingerprint(_: &Cluster, _: &mut Job) -> anyhow::Result<Identity> {
    Ok(Identity::default())
}
pub fn changes(_: &BTreeMap<String, String>, _: &BTreeMap<String, String>) -> Vec<String> {
    Vec::new()
}
