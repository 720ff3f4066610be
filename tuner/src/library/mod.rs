//! The library module.
