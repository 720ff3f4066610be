//! The slurm module.
