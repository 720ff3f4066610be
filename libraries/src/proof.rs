//! The signs, other than timing, by which a library shows what it ran.

use colltune_decision_tables::{Bytes, Choice, Collective};
use serde::{Deserialize, Serialize};

use crate::Environment;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sign {
    /// The call fails with this error class.
    Refusal(i32),
    /// The call writes to standard error while these controls are set.
    Prints(Vec<(String, String)>),
    /// The lengths of the operands that a reduction hands to the user's operation.
    Operands,
    /// colltune's shared object names this algorithm as the one that it ran.
    Names(String),
}

/// How to show that forcing has an effect. Reading the setting back would not.
pub enum ForcingCheck {
    Calls(Vec<ForcedCall>),
    /// Under these settings, which name no algorithm, the library must complain.
    Complaint(Environment),
}

pub struct ForcedCall {
    pub collective: Collective,
    pub choice: Choice,
    pub bytes: Bytes,
    pub sign: Sign,
    /// What rank 0 must see of [`Sign::Operands`], in words. Empty for the other signs.
    pub operands: Vec<usize>,
}

/// How to show that a table is obeyed.
pub enum ProofMethod {
    /// Each rank loads a copy of its file in which every rule gives a sign.
    Canary {
        /// `None` if this build can give none.
        sign: Option<fn(&Collective) -> Sign>,
    },
    /// Each reduction combines its operands as it does when its algorithm is forced.
    Fingerprints,
}
