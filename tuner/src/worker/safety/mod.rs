//! A rank's part in the safety cases.

mod buffer;
mod cases;
mod huge;
mod pattern;

use anyhow::Result;

use self::cases::Checker;
use super::{Backend, MpiBackend, RankGroup, Serve, Worker, step};
use crate::protocol::Switch;
use crate::protocol::safety::Trial;

impl Serve for Trial {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        let backend = MpiBackend::of(worker)?;
        if !backend.enter(&self.members, &Switch::Untouched, &self.collective)? {
            return Ok(None);
        }
        let mut checker = Checker::default();
        for (index, &case) in self.cases.iter().enumerate() {
            step(backend as &dyn Backend, Some(index.to_string()))?;
            let right = checker.is_right(backend.mpi(), backend.comm(), &self.collective, case)?;
            let mut group = RankGroup::of(backend, &self.members).expect("this rank entered");
            if !group.agree(right, |a, b| a && b)? {
                backend.taint();
                return Ok(Some(vec![index]));
            }
        }
        Ok(Some(Vec::new()))
    }
}
