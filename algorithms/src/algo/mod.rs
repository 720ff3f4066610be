//! The collective algorithms, their catalogue and their checker.
