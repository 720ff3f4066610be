//! The matrix of legal ways to call a collective that an algorithm may get wrong.

use std::collections::BTreeSet;
use std::fmt;

use colltune_decision_tables::{Assumption, Collective};
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::Task;

/// A predefined datatype.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum ItemType {
    #[strum(to_string = "MPI_UNSIGNED")]
    Word,
    #[strum(to_string = "MPI_UNSIGNED_CHAR")]
    Byte,
    #[strum(to_string = "MPI_DOUBLE")]
    Double,
    #[strum(to_string = "MPI_DOUBLE_INT")]
    DoubleInt,
    #[strum(to_string = "MPI_SHORT_INT")]
    ShortInt,
}

impl ItemType {
    /// The bytes that a table counts, which leave out a pair's padding.
    pub fn size(self) -> u64 {
        match self {
            Self::Word => 4,
            Self::Byte => 1,
            Self::Double => 8,
            Self::DoubleInt => 12,
            Self::ShortInt => 6,
        }
    }

    fn is_pair(self) -> bool {
        matches!(self, Self::DoubleInt | Self::ShortInt)
    }
}

/// How a datatype places its items. Those that libraries most often get wrong come last.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum TypeShape {
    #[strum(to_string = "the predefined type")]
    Plain,
    #[strum(to_string = "one contiguous element")]
    Block,
    #[strum(to_string = "contiguous triples")]
    Triples,
    #[strum(to_string = "a type with gaps")]
    Gaps,
    #[strum(to_string = "a strided vector")]
    Vector,
    #[strum(to_string = "a vector that runs backwards")]
    Reversed,
    #[strum(to_string = "a matrix column")]
    Column,
    #[strum(to_string = "a struct's member")]
    Member,
    #[strum(to_string = "a type with a lower bound above 0")]
    LowerBound,
    #[strum(to_string = "a type with a lower bound below 0")]
    NegativeBound,
}

/// Who passes the shape. All others pass the predefined type.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum ShapeUsers {
    #[strum(to_string = "")]
    All,
    #[strum(to_string = " for sending only")]
    Senders,
    #[strum(to_string = " for receiving only")]
    Receivers,
    #[strum(to_string = " on the root only")]
    Root,
    #[strum(to_string = " off the root only")]
    OffRoot,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum ReduceOp {
    /// The collective only moves data.
    #[strum(to_string = "")]
    None,
    #[strum(to_string = " of MPI_SUM")]
    Sum,
    #[strum(to_string = " of MPI_BXOR")]
    Xor,
    #[strum(to_string = " of MPI_MAXLOC")]
    MaxLoc,
    #[strum(to_string = " of a user's commutative operation")]
    UserSum,
    #[strum(to_string = " of a non-commutative operation")]
    NonCommutative,
}

/// What the count and datatype hold where MPI ignores them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum IgnoredArguments {
    /// 0 and `MPI_DATATYPE_NULL`.
    #[strum(to_string = "")]
    Null,
    #[strum(to_string = " with an ignored datatype that is a zero handle")]
    ZeroHandle,
    #[strum(to_string = " with an ignored count that differs by rank")]
    CountByRank,
}

/// A call, but for its collective, count and root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallKind {
    pub item: ItemType,
    pub shape: TypeShape,
    pub users: ShapeUsers,
    pub op: ReduceOp,
    pub in_place: bool,
    pub ignored: IgnoredArguments,
    /// The shares of a reduce_scatter differ, and one is empty.
    pub uneven: bool,
}

impl CallKind {
    /// The kinds that programs may use if they keep the promises in `assume`. The first is the
    /// plainest.
    pub fn all(collective: &Collective, assume: &BTreeSet<Assumption>) -> Vec<Self> {
        let flags = &[false, true];
        let product = itertools::iproduct!(
            TypeShape::VARIANTS,
            ShapeUsers::VARIANTS,
            ItemType::VARIANTS,
            IgnoredArguments::VARIANTS,
            flags,
            ReduceOp::VARIANTS,
            flags
        );
        let kinds = product.map(
            |(&shape, &users, &item, &ignored, &uneven, &op, &in_place)| Self {
                item,
                shape,
                users,
                op,
                in_place,
                ignored,
                uneven,
            },
        );
        let allowed = |kind: &Self| !assume.iter().any(|&a| kind.breaks(collective, a));
        kinds
            .filter(|kind| kind.is_wanted(collective))
            .filter(allowed)
            .collect()
    }

    /// Whether all ranks pass `MPI_UNSIGNED`, and the usual values for what MPI ignores.
    pub fn is_plain(self) -> bool {
        (self.item, self.shape, self.ignored)
            == (ItemType::Word, TypeShape::Plain, IgnoredArguments::Null)
    }

    /// Whether MPI allows the kind, and whether it shows something that no other kind does.
    fn is_wanted(self, collective: &Collective) -> bool {
        use Collective::*;
        use ShapeUsers::{All, OffRoot, Receivers, Root, Senders};
        let Self {
            item, shape, users, ..
        } = self;
        let reduces = matches!(
            collective,
            Reduce | Allreduce | ReduceScatter | ReduceScatterBlock
        );
        let rooted = matches!(collective, Gather | Scatter);
        let predefined = shape == TypeShape::Plain;
        let item_fits = match shape {
            TypeShape::Plain => item != ItemType::Double && users == All,
            TypeShape::Member => item == ItemType::Double,
            _ => item == ItemType::Word,
        };
        let ignores = rooted || self.in_place && matches!(collective, Allgather | Alltoall);
        let ignored_fits = self.ignored == IgnoredArguments::Null
            || ignores && predefined && item == ItemType::Word;
        let op_fits = match self.op {
            ReduceOp::None => !reduces,
            _ if !reduces || users != All || shape == TypeShape::Reversed => false,
            ReduceOp::Sum => predefined && item == ItemType::Word,
            ReduceOp::Xor => item == ItemType::Byte,
            ReduceOp::MaxLoc => item.is_pair(),
            ReduceOp::UserSum | ReduceOp::NonCommutative => !predefined || item == ItemType::Word,
        };
        let shares_fit = !self.uneven
            || *collective == ReduceScatter && (predefined || shape == TypeShape::Member);
        let users_fit = match (collective, users) {
            (Other(_), _) => false,
            (Barrier, _) => self.is_plain() && !self.in_place,
            (Bcast, _) => !self.in_place && !matches!(users, Senders | Receivers),
            (_, All) => true,
            (_, Senders | Receivers) => !self.in_place,
            // With a root, the two sides already differ as the ranks do.
            (_, Root) => !rooted,
            (_, OffRoot) => false,
        };
        item_fits && ignored_fits && op_fits && shares_fit && users_fit
    }

    fn has_mixed_types(self, collective: &Collective) -> bool {
        match self.users {
            ShapeUsers::All => false,
            ShapeUsers::Root | ShapeUsers::OffRoot => true,
            ShapeUsers::Senders | ShapeUsers::Receivers => {
                matches!(collective, Collective::Gather | Collective::Scatter)
            }
        }
    }

    fn breaks(self, collective: &Collective, promise: Assumption) -> bool {
        match promise {
            Assumption::Commutative => self.op == ReduceOp::NonCommutative,
            Assumption::SameDatatypes => self.has_mixed_types(collective),
            Assumption::BasicDatatypes => self.shape != TypeShape::Plain || self.item.is_pair(),
            Assumption::ValidIgnoredArguments => self.ignored != IgnoredArguments::Null,
            Assumption::Under2GiB => false,
        }
    }
}

/// One call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case {
    pub kind: CallKind,
    /// The size as a table counts it, in items.
    pub count: usize,
    pub root: usize,
}

impl Case {
    /// A case of more bytes than this has only the ends of its blocks checked, in little memory.
    /// It must be of the plainest kind.
    pub const HUGE_FROM: u64 = 512 << 20;

    pub fn is_huge(self) -> bool {
        self.count as u64 * self.kind.item.size() >= Self::HUGE_FROM
    }

    pub fn describe(
        self,
        collective: &Collective,
        symptom: impl fmt::Display,
        procs: u32,
    ) -> String {
        let Self { kind, count, root } = self;
        let flag = |set, text| if set { text } else { "" };
        let shape = match kind.shape {
            TypeShape::Plain => String::new(),
            shape if kind.has_mixed_types(collective) => {
                format!(" with mixed datatypes ({shape}{})", kind.users)
            }
            shape => format!(" with {shape}{}", kind.users),
        };
        format!(
            "{collective}{}{}{}{}{shape} {symptom} on {procs} ranks, with {count} {} and root {root}",
            kind.op,
            flag(kind.in_place, " in place"),
            flag(kind.uneven, " with uneven shares"),
            kind.ignored,
            kind.item,
        )
    }
}

/// Calls the cases on a fresh communicator, and stops at the first that goes wrong: its stray
/// messages would spoil the rest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub members: Vec<u32>,
    pub collective: Collective,
    pub cases: Vec<Case>,
}

impl Trial {
    pub fn with(&self, cases: &[Case]) -> Self {
        Self {
            collective: self.collective.clone(),
            members: self.members.clone(),
            cases: cases.to_vec(),
        }
    }
}

impl Task for Trial {
    /// The index of the wrong case, if there is one. The step is the case under way.
    type Reply = Vec<usize>;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(collective: Collective, assume: &[Assumption]) -> Vec<String> {
        let kinds = CallKind::all(&collective, &assume.iter().copied().collect());
        let case = |kind| Case {
            kind,
            count: 5,
            root: 1,
        };
        let text = |kind| case(kind).describe(&collective, "fails", 3);
        kinds.into_iter().map(text).collect()
    }

    #[test]
    fn a_promise_removes_only_the_kinds_that_break_it() {
        use Assumption::*;
        for (collective, promise, sign) in [
            (Collective::Reduce, Commutative, "non-commutative"),
            (Collective::Bcast, SameDatatypes, "mixed datatypes"),
            (Collective::Allgather, SameDatatypes, "mixed datatypes"),
            (Collective::Scatter, ValidIgnoredArguments, "an ignored"),
        ] {
            let (gone, kept): (Vec<_>, Vec<_>) = texts(collective.clone(), &[])
                .into_iter()
                .partition(|text| text.contains(sign));
            assert!(!gone.is_empty());
            assert_eq!(texts(collective, &[promise]), kept);
        }
        assert_eq!(
            texts(Collective::Bcast, &[BasicDatatypes]),
            [
                "bcast fails on 3 ranks, with 5 MPI_UNSIGNED and root 1",
                "bcast fails on 3 ranks, with 5 MPI_UNSIGNED_CHAR and root 1"
            ]
        );
    }

    #[test]
    fn each_kind_reads_differently_and_the_first_is_plain() {
        for collective in Collective::SWEPT {
            let texts = texts(collective.clone(), &[]);
            assert_eq!(BTreeSet::from_iter(&texts).len(), texts.len());
            let first = CallKind::all(&collective, &BTreeSet::new())[0];
            assert!(first.is_plain() && !first.in_place && !first.uneven);
        }
    }
}
