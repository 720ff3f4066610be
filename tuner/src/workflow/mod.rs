//! The work behind the commands.

pub mod doctor;
pub mod explain;
pub mod export;
pub mod fit;
pub mod profile;
pub mod progress;
pub mod proof;
pub mod release;
pub mod replay;
pub mod safety;
mod shipped_rules;
pub mod simulate;
pub mod sweep;
pub mod text;
pub mod tune;
pub mod tuning_file;
pub mod verify;
