//! colltune on the rigs in this folder: a real Slurm cluster, and a guest with Soft-RoCE.

mod rig;
mod slurm;
mod softroce;
