//! The safety module.
