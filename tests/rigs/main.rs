//! colltune on the rigs in this folder: a real Slurm cluster, a slowed fabric, and a guest with Soft-RoCE.

mod components;
mod dead_nodes;
mod many_nodes;
mod preload;
mod rig;
mod slurm;
mod softroce;
