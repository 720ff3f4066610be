//! The flags of every command that reads several timings files as one.

use colltune_models::timings::conditions::{ConditionFilter, MergePolicy};

const MIXED: &str = "Timings taken under different conditions";

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct MergeFlags {
    /// Keep only the rows with this condition or column, such as mapping=core
    #[arg(long, value_name = "NAME=VALUE", help_heading = MIXED)]
    select: Vec<ConditionFilter>,
    /// Count rows alike although they differ in these, such as library or fabric
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = MIXED)]
    merge: Vec<String>,
}

impl MergeFlags {
    pub fn policy(&self) -> MergePolicy {
        MergePolicy {
            select: self.select.clone(),
            merge: self.merge.clone(),
        }
    }
}
