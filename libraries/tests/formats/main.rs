//! The libraries' tuning formats, through the crate's interface.

mod diff;
mod export;
mod kinds;
mod lint;
mod mpich;
#[path = "../../../decision-tables/tests/tables/random.rs"]
mod random;

use std::path::Path;

use colltune_decision_tables::{Bytes, Cell, Procs, Table};

fn parse(yaml: &str) -> Table {
    Table::from_yaml(yaml, Path::new("t.yaml")).unwrap()
}

fn cell(procs: u32, bytes: u64) -> Cell {
    Cell {
        procs: Procs(procs),
        nodes: None,
        bytes: Bytes(bytes),
    }
}
