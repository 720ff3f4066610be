//! The names of collective operations.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ParseError;

/// A collective operation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Collective {
    Bcast,
    Reduce,
    Allreduce,
    Allgather,
    Alltoall,
    ReduceScatter,
    ReduceScatterBlock,
    Gather,
    Scatter,
    Barrier,
    /// One that colltune can import, fit and plot, but not sweep. Parsing a name makes it.
    #[doc(hidden)]
    Other(Arc<str>),
}

impl Collective {
    /// The collectives that colltune can sweep.
    #[doc(hidden)]
    pub const SWEPT: [Self; 10] = [
        Self::Bcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Allgather,
        Self::Alltoall,
        Self::ReduceScatter,
        Self::ReduceScatterBlock,
        Self::Gather,
        Self::Scatter,
        Self::Barrier,
    ];

    /// Its place in [`Self::SWEPT`].
    #[inline]
    pub(crate) fn position(&self) -> Option<usize> {
        Some(match self {
            Self::Bcast => 0,
            Self::Reduce => 1,
            Self::Allreduce => 2,
            Self::Allgather => 3,
            Self::Alltoall => 4,
            Self::ReduceScatter => 5,
            Self::ReduceScatterBlock => 6,
            Self::Gather => 7,
            Self::Scatter => 8,
            Self::Barrier => 9,
            Self::Other(_) => return None,
        })
    }

    #[doc(hidden)]
    pub fn has_root(&self) -> bool {
        matches!(
            self,
            Self::Bcast | Self::Reduce | Self::Gather | Self::Scatter
        )
    }

    /// Whether the MPI standard has a collective of this name.
    #[doc(hidden)]
    pub fn is_standard(&self) -> bool {
        const UNSWEPT: [&str; 7] = [
            "allgatherv",
            "alltoallv",
            "alltoallw",
            "gatherv",
            "scatterv",
            "scan",
            "exscan",
        ];
        let blocking = self.name().strip_prefix('i').unwrap_or(self.name());
        let base = blocking.strip_prefix("neighbor_").unwrap_or(blocking);
        UNSWEPT.contains(&base) || Self::SWEPT.iter().any(|known| known.name() == base)
    }

    /// The name in files and on the command line, such as `reduce_scatter`.
    pub fn name(&self) -> &str {
        match self {
            Self::Bcast => "bcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Allgather => "allgather",
            Self::Alltoall => "alltoall",
            Self::ReduceScatter => "reduce_scatter",
            Self::ReduceScatterBlock => "reduce_scatter_block",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Barrier => "barrier",
            Self::Other(name) => name,
        }
    }
}

impl FromStr for Collective {
    type Err = ParseError;

    /// Takes any name but an empty one. Letter case and an `MPI_` prefix do not matter.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_lowercase();
        let name = lower.strip_prefix("mpi_").unwrap_or(&lower);
        let spelled = name.replace(['-', ' '], "_");
        match Self::SWEPT.iter().find(|known| known.name() == spelled) {
            Some(known) => Ok(known.clone()),
            None if name == "broadcast" => Ok(Self::Bcast),
            None if name.is_empty() => Err(ParseError::new(text, "a collective's name")),
            None => Ok(Self::Other(name.into())),
        }
    }
}

impl TryFrom<String> for Collective {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<Collective> for String {
    fn from(collective: Collective) -> Self {
        collective.name().to_owned()
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
