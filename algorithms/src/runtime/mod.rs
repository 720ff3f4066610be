//! Runs algorithms on real processes.
