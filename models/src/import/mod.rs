//! Other tools' timings.
