//! The mpi module.
