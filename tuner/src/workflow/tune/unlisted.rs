//! The evidence that admits an algorithm which the library has and the catalogue lacks.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use colltune_decision_tables::table::{Source, Swept, Tree};
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Assumption, Bytes, Choice, Collective, Procs, Table};
use colltune_libraries::Installation;

use super::trial::{install, release_files};
use crate::cluster::Cluster;
use crate::protocol::Layout;
use crate::workflow::safety::{self, Safety};
use crate::workflow::shipped_rules::{LARGEST_BUFFER, Shipped};
use crate::workflow::verify::InForce;

/// Ships a table of this one rule into a scratch folder under `folder`, and returns what goes
/// wrong under it. Forcing would prove nothing: a library turns away the calls that a forced
/// algorithm cannot do, and gives a rule no such fallback.
pub fn fault(
    cluster: &Cluster,
    library: &Installation,
    layout: Layout,
    (collective, choice, assume): (&Collective, &Choice, &BTreeSet<Assumption>),
    folder: &Path,
) -> Result<Option<String>> {
    let outranking = library.outranking(collective, layout.spans_nodes());
    let source = Source {
        assume: assume.clone(),
        checked: [(collective.clone(), [choice.algorithm.clone()].into())].into(),
        switch_off: [(collective.clone(), outranking)].into(),
        ..Source::default()
    };
    let tree = Tree {
        root: Node::Leaf(choice.clone()),
        swept: Some(Swept {
            procs: Procs(2)..=layout.procs,
            bytes: Bytes(0)..=LARGEST_BUFFER,
            layouts: Vec::new(),
        }),
        score: None,
    };
    let table = Table::new(source, [(collective.clone(), tree)].into());
    let scratch = tempfile::Builder::new()
        .prefix(".trial")
        .tempdir_in(folder)?;
    let ship = scratch.path().join("1");
    let packed = install(cluster, &release_files(cluster, &table, &ship)?, &ship)?;
    let shipped = Shipped {
        environment: &packed.environment(layout.procs)?,
        table: &table,
    };
    let checker = safety::MatrixRunner {
        cluster,
        library,
        shipped: &shipped,
        picks: &|collective, cell| packed.picks(collective, cell),
        limits: safety::SafetyLimits::default(),
    };
    let mut found = Safety::default();
    checker.check(layout, &mut Default::default(), &mut found)?;
    Ok(found.faults.into_iter().next().map(|(_, fault)| fault))
}
