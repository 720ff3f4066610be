//! Agreement among ranks by point-to-point messages, since the collectives are what is in doubt.

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Backend;

/// Some of a launch's ranks, seen from one of them. The first is the leader.
pub struct RankGroup<'a> {
    pub backend: &'a mut dyn Backend,
    members: Vec<u32>,
    place: usize,
    /// Whether to sleep while waiting for a value.
    idle: bool,
}

impl<'a> RankGroup<'a> {
    /// Every rank of the launch. They sleep while they wait, so some may be busy for long.
    pub fn world(backend: &'a mut dyn Backend) -> Self {
        let everyone = Vec::from_iter(0..backend.size());
        let group = Self::of(backend, &everyone).expect("every rank is a member");
        Self {
            idle: true,
            ..group
        }
    }

    /// `None` on a rank that is not among `members`.
    pub fn of(backend: &'a mut dyn Backend, members: &[u32]) -> Option<Self> {
        let place = members.iter().position(|&rank| rank == backend.rank())?;
        Some(Self {
            backend,
            members: members.to_vec(),
            place,
            idle: false,
        })
    }

    /// This rank's number among the members.
    pub fn place(&self) -> usize {
        self.place
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// Gives every member the greatest of each word, in as many steps as a dissemination barrier.
    pub fn maxima<const N: usize>(&mut self, mut words: [i64; N]) -> Result<[i64; N]> {
        let size = self.size();
        for level in 0..size.next_power_of_two().ilog2() {
            let to = self.members[(self.place + (1 << level)) % size];
            let from = self.members[(self.place + size - (1 << level)) % size];
            let mut theirs = [0; N];
            self.backend
                .exchange(to, cast_slice(&words), from, cast_slice_mut(&mut theirs))?;
            words = std::array::from_fn(|at| words[at].max(theirs[at]));
        }
        Ok(words)
    }

    pub fn send_words<const N: usize>(&mut self, to: u32, words: [i64; N]) -> Result<()> {
        self.backend.send(to, cast_slice(&words))
    }

    pub fn receive_words<const N: usize>(&mut self, from: u32) -> Result<[i64; N]> {
        let mut words = [0; N];
        self.backend.recv(from, cast_slice_mut(&mut words))?;
        Ok(words)
    }

    /// Combines the members' values in their order. Only the leader gets the result.
    pub fn fold<T: Serialize + DeserializeOwned>(
        &mut self,
        mut value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        for child in self.children() {
            value = combine(value, self.receive(child)?);
        }
        match self.parent() {
            Some(parent) => self.send(parent, &value).map(|()| None),
            None => Ok(Some(value)),
        }
    }

    /// Gives the leader every member's value.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, value: T) -> Result<Option<Vec<T>>> {
        self.fold(vec![value], |mut all, more| {
            all.extend(more);
            all
        })
    }

    /// Gives every member the leader's value.
    pub fn share<T: Serialize + DeserializeOwned>(&mut self, value: Option<T>) -> Result<T> {
        let value = match self.parent() {
            Some(parent) => self.receive(parent)?,
            None => value.context("the leader has nothing to share")?,
        };
        for child in self.children().into_iter().rev() {
            self.send(child, &value)?;
        }
        Ok(value)
    }

    /// Like [`RankGroup::fold`], but every member gets the result.
    pub fn agree<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let folded = self.fold(value, combine)?;
        self.share(folded)
    }

    pub fn parent(&self) -> Option<u32> {
        (self.place > 0).then(|| self.members[self.place & (self.place - 1)])
    }

    /// The children in a binomial tree, nearest first.
    pub fn children(&self) -> Vec<u32> {
        (0..self.place.trailing_zeros())
            .map_while(|level| self.members.get(self.place + (1 << level)).copied())
            .collect()
    }

    fn send(&mut self, to: u32, value: &impl Serialize) -> Result<()> {
        let bytes = serde_json::to_vec(value)?;
        self.backend.send(to, &bytes.len().to_le_bytes())?;
        self.backend.send(to, &bytes)
    }

    fn receive<T: DeserializeOwned>(&mut self, from: u32) -> Result<T> {
        let mut length = [0; size_of::<usize>()];
        if self.idle {
            self.backend.recv_idle(from, &mut length)?;
        } else {
            self.backend.recv(from, &mut length)?;
        }
        let mut bytes = vec![0; usize::from_le_bytes(length)];
        self.backend.recv(from, &mut bytes)?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}
