//! Timings to a table.
