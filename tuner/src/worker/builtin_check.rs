//! For the built-in runtime: proof that every rank obeys the table, and that results are right.

use anyhow::{Result, bail};
use colltune_algorithms::{Communicator, Custom, Sum};
use colltune_decision_tables::Collective;
use itertools::iproduct;

use super::{Serve, Worker};
use crate::protocol::{BuiltinReport, CheckBuiltin};

impl Serve for CheckBuiltin {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        let super::WorkerRuntime::Builtin(backend) = &mut worker.runtime else {
            bail!("this check needs the built-in runtime")
        };
        let ranks = &mut backend.communicator;
        let mut report = BuiltinReport::default();
        // The cell's own length goes last, so that it is what `last_ran` tells of.
        let (collective, last) = (&self.collective, ranks.size() - 1);
        let counts = [0, 1, last as usize, self.bytes.0 as usize];
        for (count, ordered, root) in iproduct!(counts, [true, false], [last, 0]) {
            report.cases += 1;
            if !is_right(ranks, collective, count, root, ordered)? {
                let not = if ordered { "non-" } else { "" };
                let case = format!("{collective} of {count} bytes, root {root}, {not}commutative");
                report.wrong.push(case);
            }
        }
        report.ran = ranks.last_ran();
        worker.world().gather(report)
    }
}

/// Composes maps x ↦ ax + b modulo 16, a nibble each: associative, but not commutative.
fn compose(first: u8, second: u8) -> u8 {
    let (a, b, c, d) = (first >> 4, first & 15, second >> 4, second & 15);
    ((a * c % 16) << 4) | ((b * c + d) % 16)
}

fn is_right(
    ranks: &mut Communicator,
    collective: &Collective,
    count: usize,
    root: u32,
    ordered: bool,
) -> Result<bool> {
    // An odd `a` keeps long products from decaying to a constant.
    let element = |rank: u32, index: usize| {
        ((index as u32 ^ rank << 20).wrapping_mul(0x9e37_79b1) >> 24) as u8 | 0x10
    };
    let vector = |rank| Vec::from_iter((0..count).map(|index| element(rank, index)));
    let (input, mut output) = (vector(ranks.rank()), vec![0; count]);
    match (collective, ordered) {
        (Collective::Bcast, _) => {
            output = input;
            ranks.broadcast(&mut output, root)?;
            return Ok(output == vector(root));
        }
        (Collective::Reduce, false) => ranks.reduce(&input, &mut output, Sum, root)?,
        (Collective::Reduce, true) => {
            ranks.reduce(&input, &mut output, Custom::ordered(compose), root)?
        }
        (_, false) => ranks.allreduce(&input, &mut output, Sum)?,
        (_, true) => ranks.allreduce(&input, &mut output, Custom::ordered(compose))?,
    }
    let combine = if ordered { compose } else { u8::wrapping_add };
    let expected = |index| {
        (0..ranks.size())
            .map(|rank| element(rank, index))
            .reduce(combine)
    };
    let receives = *collective == Collective::Allreduce || ranks.rank() == root;
    Ok(!receives || (0..count).all(|index| Some(output[index]) == expected(index)))
}
