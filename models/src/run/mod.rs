//! The types that a run folder stores. The tuner writes them, and reports read them.

mod application;
mod conclusion;
mod diagnosis;
mod evidence;
mod fabric;
mod record;
mod secrets;
mod verification;

pub use application::ApplicationResult;
pub use conclusion::{Conclusion, Sensitivity, Verdict};
pub use diagnosis::{Carrier, Diagnosis, Finding, Fingerprint, Identity, Severity};
pub use evidence::{RunEvidence, ShippedContent, VERIFICATION};
pub use fabric::{MixedFabrics, SeenFabrics};
pub use record::{Excluded, Layout, RECORD_KEYS, RunRecord};
pub use secrets::{HIDDEN, Secrets};
pub use verification::{Assurance, SpeedUp, Verification, VerifiedCell};
